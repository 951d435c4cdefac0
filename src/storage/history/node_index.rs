//! A full part's node index: which of its blocks touch each node. With it, reading a node that is
//! seldom written costs nothing for the other blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::block::{Block, Source, Stored};
use super::index::BlockEntry;
use super::rare_nodes;
use super::summary::Summary;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::storage::codec::{Packing, decode_names, encode_names, visit_names};
use crate::storage::files::stored::{
    Decoded, StoredBlock, decode, decode_with_rest, encode, ensure,
};
use crate::storage::io::Volume;

/// A node in more blocks than this is listed with none, which means that it may be in any. Reading
/// so many blocks costs more than reading every block's own list of nodes.
const MOST_BLOCKS: usize = 32;

#[derive(Default, PartialEq)]
pub(crate) struct NodeIndex {
    /// Each block's first position.
    firsts: Vec<u64>,
    /// For each node, indexes into `firsts`. A node that is in too many blocks has none.
    nodes: BTreeMap<Str, Vec<u32>>,
    /// The rare nodes, sorted, and their entries.
    copies: (Vec<Str>, Vec<Record>),
}

#[derive(Serialize, Deserialize)]
struct StoredNodeIndex<'a> {
    firsts: Vec<u64>,
    #[serde(with = "serde_bytes")]
    names: &'a [u8],
    /// How many of `blocks` each name takes.
    #[serde(with = "serde_bytes")]
    counts: &'a [u8],
    blocks: Vec<u32>,
}

/// This follows the node index, if there are rare nodes.
#[derive(Serialize, Deserialize)]
struct StoredCopies<'a> {
    #[serde(with = "serde_bytes")]
    names: &'a [u8],
    summary: Summary,
    #[serde(with = "serde_bytes")]
    block: &'a [u8],
}

/// What a node index says of some nodes.
pub(crate) struct Search {
    /// The first positions of the blocks that touch them. `None` if any block may.
    pub(crate) firsts: Option<BTreeSet<u64>>,
    /// A block with all of the part's operations on them, though not the rest of those entries.
    pub(crate) copies: Option<Arc<Block>>,
}

/// Calls `visit` with each node and its blocks, and returns the blocks' first positions.
fn read<'a>(
    bytes: &'a [u8],
    mut visit: impl FnMut(&str, &[u32]),
) -> Decoded<(Vec<u64>, Option<StoredCopies<'a>>)> {
    let (StoredNodeIndex { firsts, names, counts, blocks }, copies) = decode_with_rest(bytes)?;
    let (mut counts, mut rest, mut fits) = (counts.iter(), &blocks[..], true);
    let each = |name: &str| match counts.next().and_then(|n| rest.split_off(..usize::from(*n))) {
        Some(own) => visit(name, own),
        None => fits = false,
    };
    visit_names(names, each)?;
    let are_known = blocks.iter().all(|block| (*block as usize) < firsts.len());
    ensure(fits && are_known && counts.len() + rest.len() == 0, "its lists do not agree")?;
    Ok((firsts, copies))
}

impl NodeIndex {
    /// Reads the blocks' lists of nodes. `copy` gets every node, with how many blocks touch it.
    fn build(
        blocks: &[Arc<Block>],
        copy: impl FnOnce(&HashMap<Str, Vec<u32>>) -> Result<(Vec<Str>, Vec<Record>)>,
    ) -> Result<Self> {
        let (mut nodes, mut index) = (HashMap::<_, Vec<_>>::default(), 0);
        for alike in blocks.chunk_by(|a, b| a.nodes == b.nodes) {
            let (block, indexes) = (&alike[0], index..index + alike.len() as u32);
            let keys = block.node_keys()?.ok_or_else(|| block.damaged("it lists no nodes"))?;
            keys.into_iter().for_each(|key| nodes.entry(key).or_default().extend(indexes.clone()));
            index = indexes.end;
        }
        let copies = copy(&nodes)?;
        nodes.values_mut().filter(|own| own.len() > MOST_BLOCKS).for_each(Vec::clear);
        let firsts = blocks.iter().map(|block| *block.bounds().positions.start()).collect();
        Ok(Self { firsts, nodes: nodes.into_iter().collect(), copies })
    }

    /// The node index of a part that has these blocks.
    pub(crate) fn of(blocks: &[Arc<Block>]) -> Result<Self> {
        Self::build(blocks, |nodes| {
            rare_nodes::copy(blocks, nodes.iter().map(|(key, own)| (key, own.len())))
        })
    }

    #[cfg(any(test, feature = "_fuzzing"))]
    pub(crate) fn example(copied: &[Record]) -> Self {
        let nodes = [("j".into(), vec![0]), ("k".into(), vec![0, 1])].into();
        Self { firsts: vec![1, 9], nodes, copies: (vec!["k".into()], copied.into()) }
    }

    pub(crate) fn agrees_with(&self, blocks: &[Arc<Block>]) -> Result<bool> {
        let keys = &self.copies.0;
        let is_copied = |key: &str| keys.binary_search_by(|own| own.as_str().cmp(key)).is_ok();
        let blocks_to_copy = if keys.is_empty() { &[] } else { blocks };
        let copy = |_: &_| Ok((keys.clone(), rare_nodes::read(blocks_to_copy, &is_copied)?));
        Ok(*self == Self::build(blocks, copy)?)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let Self { firsts, nodes, copies: (keys, records) } = self;
        let mut bytes = encode(&StoredNodeIndex {
            firsts: firsts.clone(),
            names: &encode_names(&Vec::from_iter(nodes.keys())),
            counts: &Vec::from_iter(nodes.values().map(|blocks| blocks.len() as u8)),
            blocks: nodes.values().flatten().copied().collect(),
        });
        if let Some(summary) = Summary::of(records) {
            let block = &encode(&StoredBlock::of(records, Packing::Compressed, &mut Vec::new()));
            bytes.extend(encode(&StoredCopies { names: &encode_names(keys), summary, block }));
        }
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut nodes = BTreeMap::new();
        let (firsts, copies) =
            read(bytes, |key, blocks| _ = nodes.insert(key.into(), blocks.into()))?;
        let copies = copies.map(|StoredCopies { names, summary, block }| {
            let records = decode::<StoredBlock>(block)?.load()?;
            ensure(
                Summary::of(&records) == Some(summary),
                "its copies disagree with their summary",
            )?;
            Decoded::Ok((decode_names(names)?, records))
        });
        Ok(Self { firsts, nodes, copies: copies.transpose()?.unwrap_or_default() })
    }

    /// Looks `nodes` up in the stored node index of `volume`.
    pub(crate) fn search(
        volume: &Arc<Volume>,
        bytes: &[u8],
        nodes: &HashSet<Str>,
    ) -> Decoded<Search> {
        let (mut found, mut is_anywhere, mut uncopied) = (Vec::new(), false, 0_usize);
        let (firsts, copies) = read(bytes, |key, blocks| {
            if nodes.contains(key) {
                (is_anywhere, uncopied) = (is_anywhere | blocks.is_empty(), uncopied + 1);
                found.extend_from_slice(blocks);
            }
        })?;
        let firsts = (!is_anywhere).then(|| found.iter().map(|at| firsts[*at as usize]).collect());
        let Some(StoredCopies { names, summary, block }) = copies.filter(|_| uncopied > 0) else {
            return Ok(Search { firsts, copies: None });
        };
        visit_names(names, |key| uncopied = uncopied.saturating_sub(nodes.contains(key).into()))?;
        summary.bounds.checked()?;
        let (location, nodes, values, times, tracks) = Default::default();
        let entry = BlockEntry { location, summary, nodes, values, times, tracks };
        let copies = || Stored::new(&Source::Copies(volume.clone(), block.into()), entry);
        Ok(Search { firsts, copies: (uncopied == 0).then(copies) })
    }
}
