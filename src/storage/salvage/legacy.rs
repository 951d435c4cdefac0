//! Searching `history.redb`.

use std::collections::{BTreeMap, BTreeSet};

use super::finds::{Finds, FoundBlock, FoundGraph};
use super::loose_rows::{LooseRows, Version, span_of};
use crate::storage::files::stored::{Block, decode_start};
use crate::storage::history::legacy::{LegacyExtent, decode_index};
use crate::storage::io::row::Kind;

/// A segment that an interrupted checkpoint left is as true as any other, so all count. Also returns
/// the extent that ends with each segment whose index is readable.
pub(super) fn search(rows: &LooseRows) -> (Finds, BTreeSet<LegacyExtent>) {
    let (mut finds, mut indexes, mut extents) =
        (Finds::default(), BTreeMap::new(), BTreeSet::new());
    for (segment, bytes) in rows.whole(Kind::SegmentIndex) {
        if let Ok((token, index)) = decode_index(&bytes) {
            extents.insert(LegacyExtent { segments: segment.saturating_add(1), token });
            let block = index.blocks.first().map(|block| block.location.checksum);
            let digest = block.or(index.graphs.first().map(|graph| graph.location.checksum));
            indexes.insert((segment, digest), index);
        }
    }
    for (&Version { number: segment, digest, .. }, data) in rows.versions(Kind::SegmentData) {
        let stretches = data.stretches();
        let Some(index) = indexes.get(&(segment, Some(digest))) else {
            for part in &stretches {
                search_without_index(&mut finds, &part.bytes, segment == 0 && part.offset == 0);
            }
            continue;
        };
        finds.blocks.extend(index.blocks.iter().filter_map(|block| {
            let bytes = span_of(&stretches, &block.location.span)?.to_vec();
            Some(FoundBlock::new(*block.summary.bounds.positions.start(), bytes))
        }));
        finds.graphs.extend(index.graphs.iter().filter_map(|graph| {
            let bytes = span_of(&stretches, &graph.location.span)?.to_vec();
            Some(FoundGraph { position: graph.position, cut: graph.cut.clone(), bytes })
        }));
    }
    (finds, extents)
}

/// Finds the blocks in a stretch of a segment.
fn search_without_index(finds: &mut Finds, bytes: &[u8], starts_with_base: bool) {
    let (mut at, mut first_block) = (0, bytes.len());
    while at < bytes.len() {
        let block = decode_start::<Block>(&bytes[at..]).ok();
        match block.and_then(|(block, len)| Some((block.load().ok()?.first()?.position, len))) {
            Some((first_position, len)) => {
                finds.blocks.push(FoundBlock::new(first_position, bytes[at..at + len].to_vec()));
                (first_block, at) = (first_block.min(at), at + len);
            }
            None => at += 1,
        }
    }
    if starts_with_base {
        finds.graphs.push(FoundGraph {
            position: 0,
            cut: None,
            bytes: bytes[..first_block].into(),
        });
    }
}
