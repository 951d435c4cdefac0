//! Making a new store in the current format, whole or not at all.

use std::time::Instant;

use super::archive::{Archive, FILE_BYTES};
use super::blobs::Packs;
use super::files::journal::empty_image;
use super::files::{Cursor, EncodedState, Header};
use super::io::names::{JOURNAL, NEW_JOURNAL, NEW_SNAPSHOT, SNAPSHOT};
use super::io::{Access, Folder, RETRY_PAUSE, Volumes, WRITER_TIMEOUT};
use super::random_token;
use crate::error::{Error, Result};

/// Makes a store in a folder that has none. `fill` gets its empty archive.
///
/// The folder is used in place, since it may be a mount point or have special permissions. The
/// store counts only once the journal gets its real name, which is the last step.
pub(crate) fn create(
    folder: &Folder,
    fill: impl FnOnce(Archive) -> Result<(Archive, EncodedState)>,
) -> Result<()> {
    let taken = || Error::AlreadyExists { path: folder.path().into() };
    if folder.has_store()? {
        return Err(taken());
    }
    folder.create()?;
    let journal = folder.open(NEW_JOURNAL, Access::Create)?;
    let (start, mut lock) = (Instant::now(), folder.try_lock(&journal)?);
    // Another process is creating it. The file becomes its journal, and so may stay locked.
    while lock.is_none() && !folder.has_store()? {
        if start.elapsed() > WRITER_TIMEOUT {
            return Err(Error::locked(folder.path()));
        }
        std::thread::sleep(RETRY_PAUSE);
        lock = folder.try_lock(&journal)?;
    }
    if folder.has_store()? {
        // Another process got there first.
        folder.remove(NEW_JOURNAL)?;
        return Err(taken());
    }
    let store = random_token();
    let volumes = Volumes::new(folder, store, 1, None);
    let build = || {
        folder.sync()?;
        let (archive, encoded) = fill(Archive::new(volumes.clone(), Packs::new(), FILE_BYTES))?;
        let header = Header::new(store, Cursor::default());
        archive.prepare_snapshot(&header, &encoded)?;
        archive.publish_snapshot()?;
        let start = Cursor { token: header.token, commit: 0 };
        folder.fill(NEW_JOURNAL, &journal, &empty_image(&folder.path_of(JOURNAL), store, start)?)
    };
    let built = build();
    volumes.close();
    if let Err(error) = built {
        // This only frees space: nothing in a folder with `journal.new` counts.
        let names = volumes.names().into_iter().map(|name| name.to_string());
        for name in names.chain([NEW_SNAPSHOT.into(), SNAPSHOT.into()]) {
            let _ = folder.remove(&name);
        }
        return Err(error);
    }
    folder.rename(NEW_JOURNAL, JOURNAL)?;
    folder.sync()
}
