//! Copies of the operations on the nodes that a part seldom writes. Those lie a few to a block, so
//! without the copies each would cost a block to read.

use std::sync::Arc;

use foldhash::HashMap;

use super::block::Block;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;

/// A node in fewer blocks than this is quick to read from those.
const LEAST_BLOCKS: usize = 3;
/// The copies take at most this many bytes as MessagePack, and one part in `SHARE` of the entries.
const MOST_BYTES: u64 = 512 << 10;
const SHARE: u64 = 16;
/// About the least that an entry takes as MessagePack.
const ENTRY_BYTES: u64 = 128;

/// The entries of `blocks` that have operations on the nodes that are `wanted`, with only those.
pub(super) fn read(blocks: &[Arc<Block>], wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for block in blocks {
        if block.may_touch(wanted)? {
            records.extend(block.records_on(wanted)?);
        }
    }
    records.iter_mut().for_each(|record| record.description = None);
    Ok(records)
}

/// Chooses among `nodes`, each of which comes with how many of `blocks` touch it. Returns their keys,
/// sorted, and their entries.
pub(super) fn copy<'a>(
    blocks: &[Arc<Block>],
    nodes: impl Iterator<Item = (&'a Str, usize)>,
) -> Result<(Vec<Str>, Vec<Record>)> {
    let entries: u64 = blocks.iter().map(|block| block.bounds().entries).sum();
    let room = MOST_BYTES.min(entries / SHARE * ENTRY_BYTES);
    let is_rare = |(_, count): &(_, usize)| (LEAST_BLOCKS..=blocks.len() / 2).contains(count);
    let mut rare = Vec::from_iter(nodes.filter(is_rare));
    rare.sort_unstable_by_key(|(key, count)| (*count, *key));
    let mut least = 0;
    rare.retain(|(_, count)| {
        least += *count as u64 * ENTRY_BYTES;
        least <= room
    });

    let mut sizes = HashMap::from_iter(rare.into_iter().map(|(key, _)| (key.clone(), 0)));
    let mut records = Vec::new();
    for block in blocks.chunks(1) {
        if sizes.is_empty() {
            return Ok(Default::default());
        }
        let found = read(block, &|key| sizes.contains_key(key))?;
        for Record { message, .. } in &found {
            let share = message.size().div_ceil(message.ops().len() as u64);
            message
                .ops()
                .iter()
                .for_each(|op| _ = sizes.get_mut(&op.key).map(|size| *size += share));
        }
        records.extend(found);
        // The largest give way, until the others fit.
        let count = sizes.len();
        while sizes.values().sum::<u64>() > room
            && let Some((key, _)) = sizes.iter().max_by_key(|(key, size)| (**size, *key))
        {
            sizes.remove(&key.clone());
        }
        if sizes.len() < count {
            let narrowed = |Record { position, message, description }| {
                let message = message.only(|op| sizes.contains_key(&op.key))?;
                Some(Record { position, message, description })
            };
            records = records.into_iter().filter_map(narrowed).collect();
        }
    }
    // A node that the part only names as a parent has no entries.
    let mut keys = Vec::from_iter(sizes.into_keys().filter(|_| !records.is_empty()));
    keys.sort_unstable();
    Ok((keys, records))
}
