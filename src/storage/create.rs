//! Making a new store in the current format, whole or not at all.

use super::codec::encode_graph;
use super::files::header::{Cursor, Header};
use super::files::history::Archive;
use super::files::journal::empty_image;
use super::files::ledger::Saved;
use super::files::snapshot;
use super::io::disk::Access;
use super::io::folder::{Folder, Survey};
use super::io::names::new_history;
use super::io::names::{HISTORY, JOURNAL, NEW_JOURNAL, NEW_SNAPSHOT, SNAPSHOT};
use super::random_token;
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;

/// What a new store starts with.
pub(crate) struct Contents {
    pub(crate) archive: Archive,
    pub(crate) saved: Saved,
    /// The encoded floor graph.
    pub(crate) floor: Vec<u8>,
}

/// Makes a store with no entries, whose base is the empty scene.
pub(super) fn create_empty(folder: &Folder) -> Result<()> {
    create(folder, |archive| {
        let floor = encode_graph(&SceneGraph::new());
        let mut segment = archive.next_segment();
        segment.add_graph(0, None, &floor);
        Ok(Contents { archive: archive.append(segment)?, saved: Saved::default(), floor })
    })
}

/// Makes a store in a vacant folder. `fill` gets its empty history.
///
/// The folder is used in place, as it may be a mount point or have its owner's permissions. Until
/// the journal gets its real name, last of all, the folder still counts as vacant.
pub(crate) fn create(
    folder: &Folder,
    fill: impl FnOnce(Archive) -> Result<Contents>,
) -> Result<()> {
    let taken = || Error::AlreadyExists { path: folder.path().into() };
    if folder.survey()? == Survey::Store {
        return Err(taken());
    }
    folder.create()?;
    let journal = folder.open(NEW_JOURNAL, Access::Create)?;
    let _lock = folder.lock(&journal)?;
    if folder.survey()? == Survey::Store {
        // Another process got there first.
        folder.remove(NEW_JOURNAL)?;
        return Err(taken());
    }
    let build = || {
        folder.sync()?;
        let store = random_token();
        let Contents { archive, saved, floor } = fill(Archive::create(folder, store, 0)?)?;
        archive.keep_first_ledger(&saved)?;
        archive.close()?;
        folder.rename(&new_history(0), HISTORY)?;
        let header = Header::new(store, Cursor::default(), archive.extent());
        snapshot::prepare(folder, &header, &saved, &floor)?;
        snapshot::publish(folder)?;
        let start = Cursor { token: header.token, commit: 0 };
        folder.fill(NEW_JOURNAL, &journal, &empty_image(&folder.path_of(JOURNAL), store, start)?)
    };
    if let Err(error) = build() {
        // This only frees space: with `journal.new` in it, the folder counts as vacant anyway.
        for name in [&new_history(0), HISTORY, NEW_SNAPSHOT, SNAPSHOT] {
            let _ = folder.remove(name);
        }
        return Err(error);
    }
    folder.rename(NEW_JOURNAL, JOURNAL)?;
    folder.sync()
}
