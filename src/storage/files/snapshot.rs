//! `snapshot.redb`: the state at one checkpoint, and the list of the volumes that go with it.

use serde::Deserialize;

use super::header::Header;
use super::ledger::{SnapshotState, decode_ledger};
use super::stored::{Decoded, decode, decode_start, encode};
use crate::error::{Error, Result};
use crate::message::Message;
use crate::scene::SceneGraph;
use crate::storage::FORMAT_VERSION;
use crate::storage::codec::{decode_graph, decode_messages};
use crate::storage::io::names::{NEW_SNAPSHOT, SNAPSHOT};
use crate::storage::io::{Access, Db, Folder, Item, Kind, Mode};

const HEADER: Item = Item::new(Kind::SnapshotHeader, 0);
const LEDGER: Item = Item::new(Kind::Ledger, 0);
const FLOOR: Item = Item::new(Kind::Floor, 0);
const WINDOW: Item = Item::new(Kind::Window, 0);
const MANIFEST: Item = Item::new(Kind::Manifest, 0);

/// A snapshot's state, encoded.
pub(crate) struct EncodedState {
    pub(crate) ledger: Vec<u8>,
    /// `None` if it has a volume of its own.
    pub(crate) floor: Option<Vec<u8>>,
    pub(crate) window: Vec<u8>,
}

/// Writes a snapshot under its temporary name, durably.
pub(crate) fn prepare(
    folder: &Folder,
    header: &Header,
    encoded: &EncodedState,
    manifest: &[u8],
) -> Result<()> {
    let head = encode(header);
    let mut items = vec![(HEADER, &*head), (LEDGER, &encoded.ledger)];
    items.extend(encoded.floor.as_deref().map(|floor| (FLOOR, floor)));
    items.extend([(WINDOW, &*encoded.window), (MANIFEST, manifest)]);
    let bytes = Db::image(&folder.path_of(NEW_SNAPSHOT), header.store, &items)?;
    let written = folder.fill(NEW_SNAPSHOT, &folder.replace(NEW_SNAPSHOT)?, &bytes);
    // On a full disk, the journal needs the space more.
    written.inspect_err(|_| drop(folder.remove(NEW_SNAPSHOT)))
}

/// Makes the prepared snapshot the store's. After a failure, the old or the new one may be on disk.
pub(crate) fn publish(folder: &Folder) -> Result<()> {
    folder.rename(NEW_SNAPSHOT, SNAPSHOT)?;
    folder.sync()
}

/// A snapshot file whose pages have been checked. Every format keeps its version in the same row.
pub(crate) struct SnapshotFile {
    db: Db,
    header: Vec<u8>,
    pub(crate) format: u32,
}

impl SnapshotFile {
    pub(crate) fn open(folder: &Folder) -> Result<Self> {
        let file = folder.open(SNAPSHOT, Access::Read)?;
        let mut db = Db::open(&folder.path_of(SNAPSHOT), &file, Mode::OfflineReader, 0)?;
        db.adopt_id(HEADER)?;
        let header = db.read(HEADER)?;
        Ok(Self { format: read_format(folder, &header)?, db, header })
    }

    /// `T` is the header of this snapshot's format.
    pub(crate) fn header<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        decode(&self.header).map_err(|cause| self.db.damaged(HEADER, cause))
    }

    /// The part of the header that every format has.
    pub(crate) fn common_header(&self) -> Result<Header> {
        Ok(decode_start(&self.header).map_err(|cause| self.db.damaged(HEADER, cause))?.0)
    }

    pub(crate) fn manifest<T>(&self, load: impl FnOnce(&[u8]) -> Decoded<T>) -> Result<T> {
        self.db.decode(MANIFEST, load)
    }

    /// Its state, as it is stored.
    pub(crate) fn encoded_state(&self, has_floor: bool) -> Result<EncodedState> {
        let floor = has_floor.then(|| self.db.read(FLOOR)).transpose()?;
        Ok(EncodedState { ledger: self.db.read(LEDGER)?, floor, window: self.db.read(WINDOW)? })
    }

    /// The graph may have blob references.
    pub(crate) fn floor(&self) -> Result<SceneGraph> {
        self.db.decode(FLOOR, decode_graph)
    }

    /// As `saved`, without the window.
    pub(crate) fn ledger(&self) -> Result<SnapshotState> {
        self.db.decode(LEDGER, decode_ledger)
    }

    /// The window may have blob references, and the ledger lacks the ids that are in a volume.
    pub(crate) fn saved(&self) -> Result<SnapshotState> {
        let (db, mut saved) = (&self.db, self.ledger()?);
        saved.window = db.decode(WINDOW, decode_messages)?;
        let keys = saved.cut.iter().chain(saved.window.iter().map(Message::key));
        if !keys.is_sorted_by(|a, b| a < b) {
            return Err(db.damaged(WINDOW, "its messages are out of order"));
        }
        Ok(saved)
    }
}

/// The version at the start of a header.
pub(crate) fn read_format(folder: &Folder, header: &[u8]) -> Result<u32> {
    let damaged = |cause: String| Error::damaged(&folder.path_of(SNAPSHOT), HEADER, cause);
    match decode_start(header).map_err(damaged)?.0 {
        0 => Err(damaged("there is no format 0".into())),
        format => Ok(format),
    }
}

/// Refuses a format that only a later release knows.
pub(crate) fn check_format(folder: &Folder, found: u32) -> Result<()> {
    if found > FORMAT_VERSION {
        let path = folder.path().into();
        return Err(Error::NewerFormat { path, layer: "format", found, supported: FORMAT_VERSION });
    }
    Ok(())
}
