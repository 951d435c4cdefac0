//! A store's volumes as the folder has them, and searching those that are not history's.

use std::sync::Arc;

use super::finds::{Finds, FoundGraph};
use super::loose_chunks::LooseChunks;
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::storage::blobs::packs::{Pack, Packs, StoredPack};
use crate::storage::files::free_ids::{StoredIds, ids_in};
use crate::storage::files::ledger::{Saved, decode_ledger};
use crate::storage::io::chunk::Content;
use crate::storage::io::disk::Access;
use crate::storage::io::folder::Folder;
use crate::storage::io::names::{Role, VolumeName};
use crate::storage::io::volume::{HEADER, Volume, store_of};
use crate::storage::io::volumes::Volumes;
use crate::storage::manifest::StoredBase;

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

/// The copy that a base's file has of the state that began with it.
#[derive(Default)]
pub(super) struct FirstState {
    pub(super) volume: u64,
    pub(super) saved: Saved,
    pub(super) manifest: Option<Vec<u8>>,
}

pub(super) struct Shelf {
    pub(super) volumes: Arc<Volumes>,
    pub(super) names: Vec<VolumeName>,
}

impl Shelf {
    pub(super) fn volume(&self, role: Role, number: u64) -> Arc<Volume> {
        self.volumes.existing(role, number)
    }

    pub(super) fn has(&self, name: VolumeName) -> bool {
        self.volumes.folder().size_of(&name.to_string()) > 0
    }

    /// Oldest first.
    pub(super) fn all(&self, role: Role) -> impl DoubleEndedIterator<Item = Arc<Volume>> {
        let names = self.names.iter().filter(move |name| name.role == role);
        names.map(|name| self.volume(name.role, name.number))
    }

    /// Newest first.
    pub(super) fn first_states(&self) -> impl Iterator<Item = FirstState> {
        self.all(Role::Base).rev().filter_map(|volume| {
            let chunks = LooseChunks::of(&volume);
            let saved = decode_ledger(chunks.payloads(Content::Ledger).next()?).ok()?;
            let manifest = Some(chunks.payloads(Content::Manifest).next()?.to_vec());
            Some(FirstState { volume: volume.name.number, saved, manifest })
        })
    }

    pub(super) fn base(&self, listed: &StoredBase) -> Finds {
        let volume = self.volume(Role::Base, listed.volume);
        let fault = || volume.scan(listed.tip, |_| Ok(())).err();
        base_finds(&volume, LooseChunks::of(&volume).at(&listed.graph), fault)
    }

    /// The newest base, for when no manifest is left. One that ends with its graph is of a prune
    /// that was never completed.
    pub(super) fn unlisted_base(&self) -> Option<Finds> {
        self.all(Role::Base).rev().find_map(|volume| {
            let chunks = LooseChunks::of(&volume);
            let graph = chunks.all().find(|(_, chunk)| chunk.holds(Content::Graph));
            let is_last = graph.is_some_and(|(at, graph)| at + graph.len() as u64 == chunks.len());
            (!is_last).then(|| base_finds(&volume, graph.map(|(_, graph)| graph.payload), || None))
        })
    }

    /// A pack that no prune has moved may have grown since it was `listed`, or be newer than that.
    pub(super) fn packs(&self, listed: Vec<StoredPack>) -> Packs {
        let mut packs: Packs = listed.into_iter().map(|p| Pack::load(p, &self.volumes)).collect();
        for volume in self.all(Role::Values) {
            let id = volume.name.number;
            if packs.get(&id).is_none_or(|pack| pack.volume.name.number == id) {
                // What is missing of it shows when that is read.
                packs.insert(id, Pack::whole(volume, u64::MAX));
            }
        }
        packs
    }

    /// Gives `ledger` the free-form ids up to the first damage, which it returns.
    pub(super) fn ids(&self, stored: &StoredIds, ledger: &mut Ledger) -> Option<Error> {
        let volume = self.volume(Role::Ids, stored.volume);
        let (chunks, mut all, mut next) = (LooseChunks::of(&volume), Vec::new(), HEADER);
        for (offset, chunk) in chunks.all().take_while(|(offset, _)| *offset < stored.tip.len) {
            let Some(ids) = ids_in(chunk).ok().filter(|_| offset == next) else { break };
            all.extend(ids);
            next += chunk.len() as u64;
        }
        let fault = volume.scan(stored.tip, |_| Ok(())).err();
        // Sound frames with the wrong digest are a copy's.
        if next >= stored.tip.len && fault.is_some() && volume.check(stored.tip.len).is_ok() {
            all.clear();
        }
        let is_whole = next == stored.tip.len && !all.is_empty();
        stored.share_out(all, ledger);
        fault.filter(|_| !is_whole)
    }
}

fn base_finds(volume: &Volume, graph: Option<&[u8]>, why: impl FnOnce() -> Option<Error>) -> Finds {
    let mut finds = Finds::default();
    let missing = || volume.damaged("its graph", "it is missing");
    match graph {
        Some(bytes) => {
            finds.graphs.push(FoundGraph { position: 0, cut: None, bytes: bytes.into() })
        }
        None => finds.blame(why().unwrap_or_else(missing), 0..=0),
    }
    finds
}
