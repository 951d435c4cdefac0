//! Reading a store in the current format, and checking that its files belong together.

use super::archive::{Archive, FILE_BYTES};
use super::blobs::BlobTable;
use super::files::journal;
use super::files::stored::decode;
use super::files::{Header, Journal, SnapshotFile, SnapshotState, StoredIds, StoredScene, Tail};
use super::io::db::file_error;
use super::io::names::{JOURNAL, RESERVE};
use super::io::{Access, File, Folder, IsDropped, Lock, VolumeName, Volumes};
use super::manifest::Manifest;
use crate::error::{Error, Result};
use crate::message::Message;
use crate::scene::SceneGraph;

/// What a store's files hold, with every blob reference resolved.
pub(crate) struct Opened {
    /// The format that the files have.
    pub(crate) format: u32,
    pub(crate) saved: SnapshotState,
    pub(crate) floor: SceneGraph,
    pub(crate) archive: Archive,
    /// `None` for a reader beside a live writer, unless it has read the feed.
    pub(crate) tail: Option<Tail>,
}

impl Opened {
    /// For a migration: earlier formats do not record when entries arrived, so all count from now.
    pub(super) fn all_arriving_now(mut self) -> Self {
        let (ledger, tail) = (&mut self.saved.ledger, self.tail.as_ref());
        let count = ledger.count + tail.map_or(0, |tail| tail.commit.records.len() as u64);
        ledger.arrivals.add(count, ledger.arrivals.now());
        self
    }
}

/// A copy of a journal that no writer was changing.
pub(super) struct IdleJournal {
    pub(super) file: File,
    /// A shared lock, if one was needed. In format 1 it keeps writers out until the reader has
    /// opened the history that goes with this copy.
    pub(super) _lock: Option<Lock>,
}

/// Returns the archive, and the scene's and the ids' volumes, which it does not load.
fn load_manifest(
    folder: &Folder,
    snapshot: &SnapshotFile,
    file_bytes: u64,
    is_dropped: Option<IsDropped>,
) -> Result<(Archive, Option<StoredScene>, Option<StoredIds>)> {
    let store = snapshot.header::<Header>()?.store;
    snapshot.manifest(|bytes| {
        let mut manifest: Manifest = decode(bytes)?;
        let volumes = Volumes::new(folder, store, manifest.next, is_dropped);
        let (scene, ids) = (manifest.scene.take(), manifest.ids.take());
        Ok((Archive::load(manifest, volumes, file_bytes)?, scene, ids))
    })
}

/// Resolves the blob references of a message that may be newer than the snapshot.
#[inline]
pub(super) fn resolve_recent(archive: &Archive, message: &mut Message) -> Result<()> {
    if message.has_refs() {
        message.for_each_ref(&mut |reference| archive.values().extend_packs_to(reference));
        *message = archive.resolver.message(message.clone())?;
    }
    Ok(())
}

/// Loads a store without changing it. Large values that `known` has in memory are not read again.
pub(super) fn load(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: Option<&File>,
    file_bytes: u64,
    is_dropped: Option<IsDropped>,
    known: Option<&BlobTable>,
) -> Result<Opened> {
    let (header, format) = (snapshot.header::<Header>()?, snapshot.format);
    let mut saved = snapshot.saved()?;
    let (mut archive, scene, ids) = load_manifest(folder, &snapshot, file_bytes, is_dropped)?;
    let inline = scene.is_none().then(|| snapshot.floor()).transpose()?;
    // Some file systems cannot replace it while it is open.
    drop(snapshot);

    let read = |file| journal::read(&folder.path_of(JOURNAL), file, &header, saved.ledger.count);
    let mut tail = journal.map(read).transpose()?;
    archive.open_oldest_files();
    known.inspect(|known| archive.values().take_over_from(known));
    archive.scene = scene.map(|scene| scene.load(&archive.resolver)).transpose()?;
    archive.free_ids = ids.map(|ids| ids.load(archive.volumes(), &mut saved.ledger)).transpose()?;
    let floor = match (&archive.scene, inline) {
        (Some(scene), _) => scene.graph.clone(),
        (None, inline) => archive.resolver.graph(&inline.unwrap_or_default())?,
    };
    let recent = tail.iter_mut().flat_map(|tail| &mut tail.commit.records);
    let recent = recent.map(|record| &mut record.message);
    for message in saved.window.iter_mut().chain(recent) {
        resolve_recent(&archive, message)?;
    }
    Ok(Opened { format, saved, floor, archive, tail })
}

/// Whether a later snapshot than the one with `token` has dropped the volume `name`.
fn is_dropped(folder: &Folder, token: u64, name: VolumeName) -> Result<bool> {
    let latest = SnapshotFile::open(folder)?;
    let is_listed =
        latest.manifest(|bytes| Ok(decode::<Manifest>(bytes)?.names().contains(&name)))?;
    Ok(latest.header::<Header>()?.token != token && !is_listed)
}

fn dropped_since(folder: &Folder, snapshot: &SnapshotFile) -> Result<Option<IsDropped>> {
    let (own, token) = (folder.clone(), snapshot.header::<Header>()?.token);
    Ok(Some(Box::new(move |name| is_dropped(&own, token, name).unwrap_or(false))))
}

/// The volumes of `snapshot` and its last position, for a reader that has its scene already.
pub(super) fn read_archive(folder: &Folder, snapshot: &SnapshotFile) -> Result<(Archive, u64)> {
    let is_dropped = dropped_since(folder, snapshot)?;
    let (mut archive, scene, ids) = load_manifest(folder, snapshot, FILE_BYTES, is_dropped)?;
    archive.open_oldest_files();
    archive.unread.scene = scene.map_or(0, |scene| scene.tip.len);
    archive.unread.ids = ids.map_or(0, |ids| ids.tip.len);
    Ok((archive, snapshot.ledger()?.ledger.count))
}

/// Loads a store for a reader. Beside a live writer there is no `journal`. The result is `None` if
/// a writer has removed files that `snapshot` needs.
pub(super) fn read(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: Option<IdleJournal>,
    known: Option<&BlobTable>,
) -> Result<Option<Opened>> {
    // This releases the lock. A writer can do no harm now, since it never changes what counts of a
    // volume.
    let journal = journal.map(|IdleJournal { file, .. }| file);
    let is_dropped = dropped_since(folder, &snapshot)?;
    match load(folder, snapshot, journal.as_ref(), FILE_BYTES, is_dropped, known) {
        Err(Error::Pruned { .. }) => Ok(None),
        opened => opened.map(Some),
    }
}

/// Lets the writer use the store's reserve, if it has one.
pub(super) fn adopt_reserve(folder: &Folder) -> Result<()> {
    let Some(file) = folder.try_open(RESERVE, Access::Write)? else { return Ok(()) };
    folder.reserve().adopt(file).map_err(|error| file_error(&folder.path_of(RESERVE), error))
}

/// Loads a store for its writer, and clears away what a crash left. Nothing is written until every
/// check has passed.
pub(super) fn recover(
    folder: &Folder,
    snapshot: SnapshotFile,
    journal: File,
    lock: Lock,
    file_bytes: u64,
) -> Result<(Opened, Journal)> {
    let header = snapshot.header::<Header>()?;
    let mut opened = load(folder, snapshot, Some(&journal), file_bytes, None, None)?;

    // A killed writer may have renamed the snapshot without syncing, and all that follows builds
    // on this one.
    folder.sync()?;
    let listed = opened.archive.volumes().names();
    folder.remove_leftovers(|name| listed.contains(&name))?;
    adopt_reserve(folder)?;
    let journal = folder.reserve().backing(journal, 0);
    let journal =
        Journal::open(folder, journal, lock, &header, opened.tail.get_or_insert_default())?;
    Ok((opened, journal))
}
