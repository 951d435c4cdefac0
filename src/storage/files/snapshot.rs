//! `snapshot.redb`: everything that open needs, as of one checkpoint.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::history::Extent;
use super::journal::Cursor;
use super::stored::{Clock, Decoded, Ids, Key, counter, decode, decode_start, encode, ensure};
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::message::{Message, SortKey};
use crate::model::record::{Base, Ledger, Mark, Target};
use crate::storage::FORMAT_VERSION;
use crate::storage::codec::{Packing, decode_graph, decode_messages, encode_messages};
use crate::storage::io::db::{Db, Mode};
use crate::storage::io::disk::File;
use crate::storage::io::folder::{Folder, NEW_SNAPSHOT, SNAPSHOT};
use crate::storage::io::row::{Item, Kind};

const HEADER: Item = Item(Kind::SnapshotHeader, 0);
const LEDGER: Item = Item(Kind::Ledger, 0);
const FLOOR: Item = Item(Kind::Floor, 0);
const WINDOW: Item = Item(Kind::Window, 0);

/// What ties the three files together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// First in every format.
    format: u32,
    pub(crate) store: u64,
    /// Random for each checkpoint.
    pub(crate) token: u64,
    /// Where the journal ended.
    pub(crate) journal: Cursor,
    pub(crate) history: Extent,
}

impl Header {
    pub(crate) fn new(store: u64, journal: Cursor, history: Extent) -> Self {
        Self {
            format: FORMAT_VERSION,
            store,
            token: crate::storage::random_token(),
            journal,
            history,
        }
    }
}

/// A snapshot's contents, apart from the floor graph.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Saved {
    pub(crate) ledger: Ledger,
    pub(crate) marks: Vec<Mark>,
    pub(crate) targets: Vec<Target>,
    /// The floor graph holds every entry up to this key; `window` has the rest, in order.
    pub(crate) cut: Option<SortKey>,
    pub(crate) window: Vec<Message>,
}

#[derive(Serialize, Deserialize)]
struct StoredLedger<'a> {
    count: u64,
    lamport_time: u64,
    #[serde(borrow)]
    ids: Ids<'a>,
    unacked: Ids<'a>,
    clock: Clock<'a>,
    held: Clock<'a>,
    base: StoredBase<'a>,
    /// Target, the meta message's key, the operation's index, position, the undo's timestamp.
    marks: Vec<(&'a str, Key<'a>, u64, u64, Option<f64>)>,
    targets: Vec<(Key<'a>, bool)>,
    cut: Option<Key<'a>>,
}

#[derive(Serialize, Deserialize)]
struct StoredBase<'a> {
    entries: u64,
    position: u64,
    lamport_time: u64,
    #[serde(borrow)]
    ids: Ids<'a>,
    key: Option<Key<'a>>,
    timestamp: Option<f64>,
    clock: Clock<'a>,
    imported: Clock<'a>,
}

pub(crate) fn encode_ledger(Saved { ledger, marks, targets, cut, .. }: &Saved) -> Vec<u8> {
    let base = &*ledger.base;
    let marks = marks.iter().map(|mark| {
        (&*mark.target, Key::from(&mark.order.0), mark.order.1, mark.position, mark.undone_at)
    });
    encode(&StoredLedger {
        count: ledger.count,
        lamport_time: ledger.lamport_time,
        ids: Ids::of(&ledger.ids),
        unacked: Ids::of(&ledger.unacked),
        clock: Clock::of(&ledger.clock),
        held: Clock::of(&ledger.held),
        base: StoredBase {
            entries: base.entries,
            position: base.position,
            lamport_time: base.lamport_time,
            ids: Ids::of(&base.ids),
            key: base.key.as_ref().map(Key::from),
            timestamp: base.timestamp,
            clock: Clock::of(&base.clock),
            imported: Clock::of(&base.imported),
        },
        marks: marks.collect(),
        targets: targets.iter().map(|target| (Key::from(&target.key), target.is_edit)).collect(),
        cut: cut.as_ref().map(Key::from),
    })
}

/// Leaves the window empty.
pub(crate) fn decode_ledger(bytes: &[u8]) -> Decoded<Saved> {
    let stored: StoredLedger = decode(bytes)?;
    let base = stored.base;
    ensure(base.entries.max(base.position) <= stored.count, "the base is past the last entry")?;
    let base = Arc::new(Base {
        ids: base.ids.load()?,
        entries: base.entries,
        position: base.position,
        key: base.key.map(Into::into),
        timestamp: base.timestamp,
        clock: base.clock.load()?,
        imported: base.imported.load()?,
        lamport_time: counter(base.lamport_time)?,
    });
    let marks = stored.marks.into_iter().map(|(target, key, index, position, undone_at)| Mark {
        target: target.into(),
        order: (key.into(), index),
        position,
        undone_at,
    });
    let target = |(key, is_edit): (Key, bool)| Target { key: key.into(), is_edit };
    Ok(Saved {
        ledger: Ledger {
            count: counter(stored.count)?,
            ids: stored.ids.load()?,
            unacked: stored.unacked.load()?,
            clock: stored.clock.load()?,
            held: stored.held.load()?,
            lamport_time: counter(stored.lamport_time)?,
            base,
        },
        marks: marks.collect(),
        targets: stored.targets.into_iter().map(target).collect(),
        cut: stored.cut.map(Into::into),
        window: Vec::new(),
    })
}

/// Writes a snapshot under its temporary name, durably. `floor` is the encoded graph.
pub(crate) fn prepare(folder: &Folder, header: &Header, saved: &Saved, floor: &[u8]) -> Result<()> {
    let window = encode_messages(saved.window.iter(), Packing::Compressed);
    let (head, ledger) = (encode(header), encode_ledger(saved));
    let items = [(HEADER, &*head), (LEDGER, &ledger), (FLOOR, floor), (WINDOW, &window)];
    let image = Db::image(&folder.path_of(NEW_SNAPSHOT), header.store, &items)?;
    let written = folder.fill(NEW_SNAPSHOT, &folder.replace(NEW_SNAPSHOT)?, &image);
    // On a full disk, the journal needs the space more.
    written.inspect_err(|_| drop(folder.remove(NEW_SNAPSHOT)))
}

/// Makes the prepared snapshot the store's. After a failure, either may be on disk.
pub(crate) fn publish(folder: &Folder) -> Result<()> {
    folder.rename(NEW_SNAPSHOT, SNAPSHOT)?;
    folder.sync()
}

/// A snapshot file whose pages and format version have been checked.
pub(crate) struct SnapshotFile {
    db: Db,
    header: Vec<u8>,
    pub(crate) format: u32,
}

impl SnapshotFile {
    pub(crate) fn open(folder: &Folder, file: &File) -> Result<Self> {
        let mut db = Db::open(&folder.path_of(SNAPSHOT), file, Mode::OfflineReader, 0)?;
        db.adopt_id(HEADER)?;
        let header = db.read(HEADER)?;
        Ok(Self { format: read_format(folder, &header)?, db, header })
    }

    pub(crate) fn header(&self) -> Result<Header> {
        decode(&self.header).map_err(|cause| self.db.damaged(HEADER, cause))
    }

    pub(crate) fn contents(&self) -> Result<(Saved, SceneGraph)> {
        let db = &self.db;
        let mut saved = decode_ledger(&db.read(LEDGER)?).map_err(|e| db.damaged(LEDGER, e))?;
        let floor = decode_graph(&db.read(FLOOR)?).map_err(|e| db.damaged(FLOOR, e))?;
        saved.window = decode_messages(&db.read(WINDOW)?).map_err(|e| db.damaged(WINDOW, e))?;
        let keys = saved.cut.iter().chain(saved.window.iter().map(Message::key));
        if !keys.is_sorted_by(|a, b| a < b) {
            return Err(db.damaged(WINDOW, "its messages are out of order"));
        }
        Ok((saved, floor))
    }
}

/// The version at the start of a header, if this release can read it.
pub(crate) fn read_format(folder: &Folder, header: &[u8]) -> Result<u32> {
    let damaged = |cause: String| Error::damaged(&folder.path_of(SNAPSHOT), HEADER, cause);
    match decode_start(header).map_err(damaged)?.0 {
        0 => Err(damaged("there is no format 0".into())),
        format @ ..=FORMAT_VERSION => Ok(format),
        found => {
            Err(Error::NewerFormat { path: folder.path().into(), found, supported: FORMAT_VERSION })
        }
    }
}
