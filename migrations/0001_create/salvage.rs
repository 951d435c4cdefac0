//! Salvaging `history.redb`, from the rows that a search of its bytes finds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::history::{LegacyExtent, decode_index};
use crate::error::Error;
use crate::storage::files::ledger::decode_ledger;
use crate::storage::files::stored::{StoredBlock, decode_start};
use crate::storage::io::Kind;
use crate::storage::io::row::PIECE;
use crate::storage::manifest::Manifest;
use crate::storage::salvage::copies::SearchedFile;
use crate::storage::salvage::finds::{FoundGraph, FoundHistory};
use crate::storage::salvage::loose::{Pieces, Version};
use crate::storage::salvage::parts::KnownEntries;
use crate::storage::salvage::volumes::BaseState;

/// What can still be read in the file.
pub(crate) struct FoundLegacy<'a> {
    file: &'a SearchedFile<'a>,
    finds: FoundHistory,
    /// For each segment whose index is readable, the extent that ends with it.
    pub(crate) extents: BTreeSet<LegacyExtent>,
}

impl<'a> FoundLegacy<'a> {
    /// Every segment counts, since one that an interrupted checkpoint left has true entries too.
    pub(crate) fn search(file: &'a SearchedFile) -> Self {
        let (mut finds, mut extents) = (FoundHistory::default(), BTreeSet::new());
        let mut indexes = BTreeMap::new();
        for (segment, bytes) in file.rows.whole(Kind::SegmentIndex) {
            if let Ok((token, index)) = decode_index(&bytes) {
                extents.insert(LegacyExtent { segments: segment.saturating_add(1), token });
                let block = index.blocks.first().map(|block| block.location.checksum);
                let digest = block.or(index.graphs.first().map(|graph| graph.location.checksum));
                indexes.insert((segment, digest), index);
            }
        }
        for (&Version { number: segment, digest, .. }, data) in
            file.rows.versions(Kind::SegmentData)
        {
            let fragments = fragments(data);
            let Some(index) = indexes.get(&(segment, Some(digest))) else {
                for (offset, bytes) in &fragments {
                    search_without_index(&mut finds, bytes, segment == 0 && *offset == 0);
                }
                continue;
            };
            for block in &index.blocks {
                if let Some(bytes) = span_of(&fragments, &block.location.span) {
                    finds.add_block(*block.summary.bounds.positions.start(), bytes);
                }
            }
            finds.graphs.extend(index.graphs.iter().filter_map(|graph| {
                let bytes = span_of(&fragments, &graph.location.span)?.to_vec();
                Some(FoundGraph { position: graph.position, cut: graph.cut.clone(), bytes })
            }));
        }
        Self { file, finds, extents }
    }

    /// The copy of the ledger from when the file was begun.
    pub(crate) fn base_state(&self) -> Option<BaseState> {
        let saved = decode_ledger(&self.file.rows.only(Kind::FirstLedger)?).ok()?;
        Some(BaseState { volume: 0, saved, manifest: None })
    }

    /// Whether the file has more segments than `extent` counts.
    pub(crate) fn goes_past(&self, extent: LegacyExtent) -> bool {
        self.extents.last().is_some_and(|last| last.segments > extent.segments)
    }

    /// What belongs to a store with this `extent` and `manifest`. That is nothing if the store no
    /// longer uses the file, or if the file comes from a copy of the store.
    pub(crate) fn select(
        self,
        extent: Option<LegacyExtent>,
        manifest: Option<Manifest>,
        known: &KnownEntries,
    ) -> FoundHistory {
        let Self { file, mut finds, extents } = self;
        if extent.is_none() && (manifest.is_some() || !file.exists()) {
            return FoundHistory::default();
        }
        let mut fault = file.open().err();
        if let Some(extent) = extent.filter(|extent| !extents.contains(extent)) {
            let reaches = extents.last().is_some_and(|last| last.segments >= extent.segments);
            if (reaches && fault.is_none()) || known.contradicts(&finds) {
                (finds, fault) = (FoundHistory::default(), Some(file.of_another_checkpoint()));
            }
            let older = "it is older than the other files";
            fault.get_or_insert_with(|| Error::damaged(file.path(), "its end", older));
        }
        // After a migration, volumes have the later entries, and perhaps the base.
        let positions = manifest.map_or(0..=u64::MAX, |manifest| {
            let own = manifest.parts.into_iter().find(|part| part.volume.is_none());
            let last = own.and_then(|part| Some(*part.bounds.checked().ok()?.positions.end()));
            u64::from(manifest.base.is_some())..=last.unwrap_or(0)
        });
        finds.blocks.retain(|block| positions.contains(&block.first_position));
        finds.graphs.retain(|graph| match graph.cut {
            None => positions.contains(&0),
            Some(_) => positions.contains(&graph.position),
        });
        fault.into_iter().for_each(|error| finds.blame(error, positions.clone()));
        finds
    }
}

/// The runs of an item's bytes that have no gap, each with its offset.
fn fragments(pieces: &Pieces) -> Vec<(u64, Vec<u8>)> {
    let mut fragments: Vec<(u64, Vec<u8>)> = Vec::new();
    for (piece, payload) in &pieces.found {
        let offset = u64::from(*piece) * PIECE as u64;
        match fragments.last_mut() {
            Some((start, bytes)) if *start + bytes.len() as u64 == offset => bytes.extend(*payload),
            _ => fragments.push((offset, payload.to_vec())),
        }
    }
    fragments
}

/// The bytes `span` of an item, if one of its `fragments` has them all.
fn span_of<'a>(fragments: &'a [(u64, Vec<u8>)], span: &Range<u64>) -> Option<&'a [u8]> {
    fragments.iter().find_map(|(offset, bytes)| {
        let within = |at: u64| usize::try_from(at.checked_sub(*offset)?).ok();
        bytes.get(within(span.start)?..within(span.end)?)
    })
}

/// Finds the blocks in a fragment of a segment, by trying to decode one at each offset.
fn search_without_index(finds: &mut FoundHistory, bytes: &[u8], starts_with_base: bool) {
    let (mut at, mut first_block) = (0, bytes.len());
    while at < bytes.len() {
        let block = decode_start::<StoredBlock>(&bytes[at..]).ok();
        match block.and_then(|(block, rest)| Some((block.load().ok()?.first()?.position, rest))) {
            Some((first_position, rest)) => {
                let end = bytes.len() - rest.len();
                finds.add_block(first_position, &bytes[at..end]);
                (first_block, at) = (first_block.min(at), end);
            }
            None => at += 1,
        }
    }
    if starts_with_base {
        finds.add_base(&bytes[..first_block]);
    }
}
