//! Searching history's parts, and telling them from those of a copy of the store.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use super::finds::{FoundGraph, FoundHistory};
use super::loose::LooseChunks;
use super::volumes::FoundVolumes;
use crate::ledger::Record;
use crate::message::{Id, Message};
use crate::storage::files::SnapshotState;
use crate::storage::history::block::decode_block;
use crate::storage::history::{PartEnd, SegmentIndex};
use crate::storage::io::volume::HEADER;
use crate::storage::io::{Content, Role, Volume};
use crate::storage::manifest::Manifest;

/// What a snapshot knows of the entries, by which a file from a copy of the store can be
/// recognised.
pub(crate) struct KnownEntries<'a> {
    pub(super) saved: &'a SnapshotState,
    pub(super) knows_free_ids: bool,
}

impl KnownEntries<'_> {
    /// Whether `finds` has an entry that the snapshot should know, but lacks or has with other
    /// contents.
    pub(crate) fn contradicts(&self, finds: &FoundHistory) -> bool {
        let SnapshotState { ledger, window, .. } = self.saved;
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

/// What the chunks that start within `span` hold.
fn search(chunks: &LooseChunks, span: Range<u64>) -> FoundHistory {
    let mut finds = FoundHistory::default();
    for (_, chunk) in chunks.all().filter(|(offset, _)| span.contains(offset)) {
        if chunk.holds(Content::Block)
            && let Some(first) = decode_block(chunk.payload).unwrap_or_default().first()
        {
            finds.add_block(first.position, chunk.payload);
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

/// Whether a valid chunk lies where the last index belongs, or another index covers the last entry.
/// Either shows a copy that took other writes: damage makes no valid chunk, and an older copy of
/// the file just ends sooner.
fn has_another_end(chunks: &LooseChunks, end: &PartEnd, last_position: u64) -> bool {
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

/// Searches a volume from the offset `start`, past what any manifest describes. `first` is the
/// least position that can be there.
fn unlisted(volume: &Volume, chunks: &LooseChunks, start: u64, first: u64) -> FoundHistory {
    let mut finds = search(chunks, start..u64::MAX);
    let sound = chunks.all().filter(|(offset, _)| *offset >= start);
    let sound: u64 = sound.map(|(_, chunk)| chunk.len() as u64).sum();
    let torn = || volume.damaged("its chunks", "some of their checksums are wrong");
    let fault = volume.check(start).err().or_else(|| (start + sound != chunks.len()).then(torn));
    fault.into_iter().for_each(|error| finds.blame(error, first..=u64::MAX));
    finds
}

/// Searches a part that failed its check. `None` if the file is another part, or comes from a copy
/// of the store.
fn damaged_part(
    chunks: &LooseChunks,
    end: &PartEnd,
    positions: &RangeInclusive<u64>,
    known: &KnownEntries,
) -> Option<FoundHistory> {
    let finds = search(chunks, 0..end.tip.len);
    let is_elsewhere = |record: Record| !positions.contains(&record.position);
    // Each index has the checksums of its blocks, and of the index before.
    let is_own = chunks.at(&end.index).is_some()
        || !(has_another_end(chunks, end, *positions.end())
            || finds.records().any(is_elsewhere)
            || known.contradicts(&finds));
    is_own.then_some(finds)
}

/// Searches the parts that `manifest` lists. If it `may_be_behind`, this also searches what was
/// written after it.
pub(super) fn all(
    volumes: &FoundVolumes,
    manifest: Option<Manifest>,
    may_be_behind: bool,
    known: &KnownEntries,
) -> FoundHistory {
    let (mut finds, mut first) = (FoundHistory::default(), 1);
    let (parts, next) = manifest.map(|m| (m.parts, m.next)).unwrap_or_default();
    let count = parts.len();
    for (index, part) in parts.into_iter().enumerate() {
        let positions = part.bounds.checked().map_or(1..=u64::MAX, |it| it.positions.clone());
        first = positions.end().saturating_add(1);
        let Some((number, end)) = part.volume else { continue };
        let volume = volumes.volume(Role::History, number);
        let chunks = LooseChunks::of(&volume);
        let found = match volume.verify(end.tip) {
            Ok(()) => Some(search(&chunks, 0..end.tip.len)),
            Err(error) => {
                finds.blame(error, positions.clone());
                damaged_part(&chunks, &end, &positions, known)
            }
        };
        if found.is_some() && may_be_behind && index + 1 == count {
            finds.add(unlisted(&volume, &chunks, end.tip.len, first));
        }
        finds.add(found.unwrap_or_default());
    }
    let newer = volumes.all(Role::History).filter(|volume| volume.name.number >= next);
    for volume in newer.filter(|_| may_be_behind) {
        let mut found = unlisted(&volume, &LooseChunks::of(&volume), HEADER, first);
        found.blocks.iter_mut().for_each(|block| block.unlisted = Some(volume.name.number));
        finds.add(found);
    }
    finds
}
