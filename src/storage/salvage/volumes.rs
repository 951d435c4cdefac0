//! Searching a store's volumes, with or without a manifest that lists them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::finds::{Finds, FoundBlock, FoundGraph};
use super::loose_frames::LooseFrames;
use crate::error::{Error, Result};
use crate::model::record::Ledger;
use crate::storage::files::free_ids::{StoredIds, ids_in};
use crate::storage::files::ledger::{Saved, decode_ledger};
use crate::storage::history::index::SegmentIndex;
use crate::storage::history::part::{End, decode_block};
use crate::storage::io::disk::Access;
use crate::storage::io::folder::Folder;
use crate::storage::io::frame::Content;
use crate::storage::io::names::{Role, VolumeName};
use crate::storage::io::volume::{HEADER, Volume, store_of};
use crate::storage::io::volumes::Volumes;
use crate::storage::manifest::{Manifest, StoredBase};
use crate::storage::values::packs::{Pack, Packs};

/// The volumes in a folder, oldest first.
pub(super) fn names_in(folder: &Folder) -> Result<Vec<VolumeName>> {
    let names = folder.names()?.unwrap_or_default();
    let mut names = Vec::from_iter(names.iter().filter_map(|name| VolumeName::parse(name)));
    names.retain(|name| *name != VolumeName::LEGACY);
    names.sort();
    Ok(names)
}

/// The store that most of the volumes belong to, by their headers.
pub(super) fn usual_store(folder: &Folder, names: &[VolumeName]) -> Option<u64> {
    let mut votes = BTreeMap::<u64, usize>::new();
    for name in names {
        let (file, mut header) =
            (folder.open(&name.to_string(), Access::Read), [0; HEADER as usize]);
        if file.is_ok_and(|file| file.read(0, &mut header).is_ok()) {
            store_of(&header).into_iter().for_each(|store| *votes.entry(store).or_default() += 1);
        }
    }
    Some(votes.into_iter().max_by_key(|(_, votes)| *votes)?.0)
}

/// The copies that a base's volume has of the state that began with it.
pub(super) struct FirstState {
    pub(super) saved: Saved,
    pub(super) manifest: Vec<u8>,
}

pub(super) struct Shelf {
    pub(super) volumes: Arc<Volumes>,
    pub(super) names: Vec<VolumeName>,
}

impl Shelf {
    fn all(&self, role: Role) -> impl DoubleEndedIterator<Item = Arc<Volume>> {
        let names = self.names.iter().filter(move |name| name.role == role);
        names.map(|name| self.volumes.existing(name.role, name.number))
    }

    /// That of the newest base that has one.
    pub(super) fn first_state(&self) -> Option<FirstState> {
        self.all(Role::Base).rev().find_map(|volume| {
            let frames = LooseFrames::of(&volume);
            let saved = decode_ledger(frames.payloads(Content::Ledger).next()?).ok()?;
            Some(FirstState {
                saved,
                manifest: frames.payloads(Content::Manifest).next()?.to_vec(),
            })
        })
    }

    /// Without `listed`, that of the newest base.
    pub(super) fn base(&self, listed: Option<&StoredBase>) -> Finds {
        let mut finds = Finds::default();
        let volume = listed.map(|base| self.volumes.existing(Role::Base, base.volume));
        let Some(volume) = volume.or_else(|| self.all(Role::Base).next_back()) else {
            return finds;
        };
        let frames = LooseFrames::of(&volume);
        let found = match listed {
            Some(base) => frames.at(&base.graph),
            None => frames.payloads(Content::Graph).next(),
        };
        match found {
            Some(bytes) => {
                finds.graphs.push(FoundGraph { position: 0, cut: None, bytes: bytes.into() })
            }
            None => {
                let fault = listed.and_then(|base| volume.scan(base.tip, |_| Ok(())).err());
                finds.blame(
                    fault.unwrap_or_else(|| volume.damaged("its graph", "it is missing")),
                    0..=0,
                );
            }
        }
        finds
    }

    /// What a part's volume holds, up to `end` if that is known.
    pub(super) fn part(&self, volume: &Volume, end: Option<&End>) -> Finds {
        let frames = LooseFrames::of(volume).up_to(end.map_or(u64::MAX, |end| end.tip.len));
        let mut finds = Finds::default();
        for bytes in frames.payloads(Content::Block) {
            let first =
                decode_block(bytes).ok().and_then(|records| Some(records.first()?.position));
            let block = |first_position| FoundBlock { first_position, bytes: bytes.to_vec() };
            finds.blocks.extend(first.map(block));
        }
        for index in frames.payloads(Content::Index).flat_map(SegmentIndex::decode) {
            finds.graphs.extend(index.graphs.into_iter().filter_map(|graph| {
                let bytes = frames.at(&graph.spot)?.to_vec();
                Some(FoundGraph { position: graph.position, cut: Some(graph.cut?), bytes })
            }));
        }
        finds
    }

    /// What all the parts hold, whether or not a snapshot has counted it.
    pub(super) fn all_parts(&self) -> Finds {
        let mut finds = Finds::default();
        for volume in self.all(Role::History) {
            finds.add(self.part(&volume, None));
            let len = self.volumes.folder().size_of(&volume.name.to_string());
            let frames = LooseFrames::of(&volume);
            let sound: u64 = frames.all().map(|(_, frame)| frame.len() as u64).sum();
            let torn = || volume.damaged("its frames", "some of their checksums are wrong");
            let fault = volume.check(HEADER).err().or_else(|| (HEADER + sound != len).then(torn));
            fault.into_iter().for_each(|error| finds.blame(error, 1..=u64::MAX));
        }
        finds
    }

    /// A pack that no prune has moved may have grown since `manifest`, or be newer than it.
    pub(super) fn packs(&self, manifest: Option<&mut Manifest>) -> Packs {
        let listed =
            manifest.map(|manifest| std::mem::take(&mut manifest.packs)).unwrap_or_default();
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
        let volume = self.volumes.existing(Role::Ids, stored.volume);
        let (frames, mut all, mut next) = (LooseFrames::of(&volume), Vec::new(), HEADER);
        for (offset, frame) in frames.all().take_while(|(offset, _)| *offset < stored.tip.len) {
            let Some(ids) = ids_in(frame).ok().filter(|_| offset == next) else { break };
            all.extend(ids);
            next += frame.len() as u64;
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
