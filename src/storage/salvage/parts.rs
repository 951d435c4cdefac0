//! Searching history's parts, and telling them from those of a copy of the store.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use super::finds::{Finds, FoundBlock, FoundGraph};
use super::loose_chunks::LooseChunks;
use super::shelf::Shelf;
use crate::ledger::record::Record;
use crate::message::Message;
use crate::message::ids::Id;
use crate::storage::files::ledger::Saved;
use crate::storage::history::index::SegmentIndex;
use crate::storage::history::part::{End, decode_block};
use crate::storage::io::chunk::Content;
use crate::storage::io::names::Role;
use crate::storage::io::volume::{HEADER, Volume};
use crate::storage::manifest::Manifest;

/// What a snapshot knows of the entries.
pub(super) struct Witness<'a> {
    pub(super) saved: &'a Saved,
    pub(super) knows_free_ids: bool,
}

impl Witness<'_> {
    /// Whether `finds` have an entry that it should know, and does not.
    pub(super) fn disowns(&self, finds: &Finds) -> bool {
        let Saved { ledger, window, .. } = self.saved;
        let recent: HashMap<&str, &Message> = window.iter().map(|m| (m.id(), m)).collect();
        finds.records().filter(|record| record.position <= ledger.count).any(|record| {
            let (id, message) = (record.message.parsed_id(), &record.message);
            let is_listed =
                ledger.ids.contains(id) || (!self.knows_free_ids && matches!(id, Id::Free(_)));
            !is_listed
                || recent.get(message.id()).is_some_and(|m| !message.has_refs() && *m != message)
        })
    }
}

/// What the frames that start within `span` hold.
fn search(chunks: &LooseChunks, span: Range<u64>) -> Finds {
    let mut finds = Finds::default();
    for (_, chunk) in chunks.all().filter(|(offset, _)| span.contains(offset)) {
        if chunk.holds(Content::Block)
            && let Some(first) = decode_block(chunk.payload).unwrap_or_default().first()
        {
            finds.blocks.push(FoundBlock::new(first.position, chunk.payload.to_vec()));
        } else if chunk.holds(Content::Index)
            && let Ok(index) = SegmentIndex::decode(chunk.payload)
        {
            finds.graphs.extend(index.graphs.into_iter().filter_map(|graph| {
                let bytes = chunks.at(&graph.location)?.to_vec();
                Some(FoundGraph { position: graph.position, cut: Some(graph.cut?), bytes })
            }));
        }
    }
    finds
}

/// Whether a sound frame lies where the last index belongs, or does that index's job. Damage makes
/// no sound frame, and an older copy of the file just ends sooner.
fn has_another_end(chunks: &LooseChunks, end: &End, last_position: u64) -> bool {
    let place = &end.index.span;
    let indexes_last = |index: SegmentIndex| {
        index.blocks.iter().any(|block| *block.summary.bounds.positions.end() >= last_position)
    };
    chunks.all().take_while(|(offset, _)| *offset < place.end).any(|(offset, chunk)| {
        offset + chunk.len() as u64 > place.start
            || (chunk.holds(Content::Index)
                && SegmentIndex::decode(chunk.payload).is_ok_and(indexes_last))
    })
}

/// What a volume holds from the offset `start`, where no manifest says what it should. `first` is
/// the least position that it can have.
fn unlisted(volume: &Volume, chunks: &LooseChunks, start: u64, first: u64) -> Finds {
    let mut finds = search(chunks, start..u64::MAX);
    let sound = chunks.all().filter(|(offset, _)| *offset >= start);
    let sound: u64 = sound.map(|(_, chunk)| chunk.len() as u64).sum();
    let torn = || volume.damaged("its chunks", "some of their checksums are wrong");
    let fault = volume.check(start).err().or_else(|| (start + sound != chunks.len()).then(torn));
    fault.into_iter().for_each(|error| finds.blame(error, first..=u64::MAX));
    finds
}

/// `None` if the file is some other part, or a copy's.
fn damaged_part(
    chunks: &LooseChunks,
    end: &End,
    positions: &RangeInclusive<u64>,
    witness: &Witness,
) -> Option<Finds> {
    let finds = search(chunks, 0..end.tip.len);
    let is_elsewhere = |record: Record| !positions.contains(&record.position);
    // Each index has the checksums of its blocks, and of the index before.
    let is_own = chunks.at(&end.index).is_some()
        || !(has_another_end(chunks, end, *positions.end())
            || finds.records().any(is_elsewhere)
            || witness.disowns(&finds));
    is_own.then_some(finds)
}

/// What the parts that `manifest` lists hold; and what was written since, if it `may_be_behind`.
pub(super) fn all(
    shelf: &Shelf,
    manifest: Option<Manifest>,
    may_be_behind: bool,
    witness: &Witness,
) -> Finds {
    let (mut finds, mut first) = (Finds::default(), 1);
    let (parts, next) = manifest.map(|m| (m.parts, m.next)).unwrap_or_default();
    let count = parts.len();
    for (index, part) in parts.into_iter().enumerate() {
        let positions = part.bounds.load().map_or(1..=u64::MAX, |bounds| bounds.positions);
        first = positions.end().saturating_add(1);
        let Some((number, end)) = part.volume else { continue };
        let volume = shelf.volume(Role::History, number);
        let chunks = LooseChunks::of(&volume);
        let found = match volume.scan(end.tip, |_| Ok(())) {
            Ok(()) => Some(search(&chunks, 0..end.tip.len)),
            Err(error) => {
                finds.blame(error, positions.clone());
                damaged_part(&chunks, &end, &positions, witness)
            }
        };
        if found.is_some() && may_be_behind && index + 1 == count {
            finds.add(unlisted(&volume, &chunks, end.tip.len, first));
        }
        finds.add(found.unwrap_or_default());
    }
    let newer = shelf.all(Role::History).filter(|volume| volume.name.number >= next);
    for volume in newer.filter(|_| may_be_behind) {
        let mut found = unlisted(&volume, &LooseChunks::of(&volume), HEADER, first);
        found.blocks.iter_mut().for_each(|block| block.unlisted = Some(volume.name.number));
        finds.add(found);
    }
    finds
}
