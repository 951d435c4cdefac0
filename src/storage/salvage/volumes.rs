//! The volumes that a damaged store's folder has, and searching those that are not parts of
//! history.

use std::sync::Arc;

use super::finds::FoundHistory;
use super::loose::LooseChunks;
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::storage::blobs::{Pack, Packs, StoredPack};
use crate::storage::files::free_ids::ids_in;
use crate::storage::files::ledger::decode_ledger;
use crate::storage::files::{SnapshotState, StoredIds};
use crate::storage::io::volume::{HEADER, store_of};
use crate::storage::io::{Access, Content, Folder, Role, Volume, VolumeName, Volumes};
use crate::storage::manifest::BaseVolume;

/// The volumes in a folder, oldest first.
pub(super) fn names_in(folder: &Folder) -> Result<Vec<VolumeName>> {
    let names = folder.names()?.unwrap_or_default();
    let mut names = Vec::from_iter(names.iter().filter_map(|name| VolumeName::parse(name)));
    names.retain(|name| *name != VolumeName::LEGACY);
    names.sort();
    Ok(names)
}

/// The store that a volume's header names.
pub(super) fn store_in(folder: &Folder, name: VolumeName) -> Option<u64> {
    let mut header = [0; HEADER as usize];
    folder.open(&name.to_string(), Access::Read).ok()?.read(0, &mut header).ok()?;
    store_of(&header)
}

/// The copies of the ledger and the manifest that were made with a base.
#[derive(Default)]
pub(crate) struct BaseState {
    pub(crate) volume: u64,
    pub(crate) saved: SnapshotState,
    pub(crate) manifest: Option<Vec<u8>>,
}

pub(super) struct FoundVolumes {
    pub(super) registry: Arc<Volumes>,
    pub(super) names: Vec<VolumeName>,
}

impl FoundVolumes {
    pub(super) fn volume(&self, role: Role, number: u64) -> Arc<Volume> {
        self.registry.existing(role, number)
    }

    pub(super) fn has(&self, name: VolumeName) -> bool {
        self.registry.folder().size_of(&name.to_string()) > 0
    }

    /// Oldest first.
    pub(super) fn all(&self, role: Role) -> impl DoubleEndedIterator<Item = Arc<Volume>> {
        let names = self.names.iter().filter(move |name| name.role == role);
        names.map(|name| self.volume(name.role, name.number))
    }

    /// Newest first.
    pub(super) fn base_states(&self) -> impl Iterator<Item = BaseState> {
        self.all(Role::Base).rev().filter_map(|volume| {
            let chunks = LooseChunks::of(&volume);
            let saved = decode_ledger(chunks.payloads(Content::Ledger).next()?).ok()?;
            let manifest = Some(chunks.payloads(Content::Manifest).next()?.to_vec());
            Some(BaseState { volume: volume.name.number, saved, manifest })
        })
    }

    pub(super) fn base(&self, listed: &BaseVolume) -> FoundHistory {
        let volume = self.volume(Role::Base, listed.volume);
        let fault = || volume.verify(listed.tip).err();
        base_finds(&volume, LooseChunks::of(&volume).at(&listed.graph), fault)
    }

    /// The newest base, for when no manifest is left. A volume that ends with its graph is skipped,
    /// since its prune was never completed.
    pub(super) fn unlisted_base(&self) -> Option<FoundHistory> {
        self.all(Role::Base).rev().find_map(|volume| {
            let chunks = LooseChunks::of(&volume);
            let graph = chunks.all().find(|(_, chunk)| chunk.holds(Content::Graph));
            let is_last = graph.is_some_and(|(at, graph)| at + graph.len() as u64 == chunks.len());
            (!is_last).then(|| base_finds(&volume, graph.map(|(_, graph)| graph.payload), || None))
        })
    }

    /// The `listed` packs and any newer ones. A pack that no prune has moved may have grown since
    /// it was listed.
    pub(super) fn packs(&self, listed: Vec<StoredPack>) -> Packs {
        let mut packs: Packs = listed.into_iter().map(|p| Pack::load(p, &self.registry)).collect();
        for volume in self.all(Role::Values) {
            let id = volume.name.number;
            if packs.get(&id).is_none_or(|pack| pack.volume.name.number == id) {
                // Its length is unknown. A missing value shows when it is read.
                packs.insert(id, Pack::whole(volume, u64::MAX));
            }
        }
        packs
    }

    /// Adds to `ledger` the free-form ids up to the first damage, and returns that damage.
    pub(super) fn ids(&self, stored: &StoredIds, ledger: &mut Ledger) -> Option<Error> {
        let volume = self.volume(Role::Ids, stored.volume);
        let (chunks, mut all, mut next) = (LooseChunks::of(&volume), Vec::new(), HEADER);
        for (offset, chunk) in chunks.all().take_while(|(offset, _)| *offset < stored.tip.len) {
            let Some(ids) = ids_in(chunk).ok().filter(|_| offset == next) else { break };
            all.extend(ids);
            next += chunk.len() as u64;
        }
        let fault = volume.verify(stored.tip).err();
        // Valid chunks with the wrong digest come from a copy of the store.
        if next >= stored.tip.len && fault.is_some() && volume.check(stored.tip.len).is_ok() {
            all.clear();
        }
        let is_whole = next == stored.tip.len && !all.is_empty();
        stored.load_into(all, ledger);
        fault.filter(|_| !is_whole)
    }
}

fn base_finds(
    volume: &Volume,
    graph: Option<&[u8]>,
    why: impl FnOnce() -> Option<Error>,
) -> FoundHistory {
    let mut finds = FoundHistory::default();
    let missing = || volume.damaged("its graph", "it is missing");
    match graph {
        Some(bytes) => finds.add_base(bytes),
        None => finds.blame(why().unwrap_or_else(missing), 0..=0),
    }
    finds
}
