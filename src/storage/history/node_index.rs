//! A full part's node index: which of its blocks touch each node. With it, reading a node that is
//! seldom written costs nothing for the other blocks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::collections::Str;
use crate::storage::codec::{encode_names, visit_names};
use crate::storage::files::stored::{Decoded, decode, encode, ensure};

/// A node in more blocks than this is listed with none, which means that it may be in any. Reading
/// so many blocks costs more than reading every block's own list of nodes.
const MOST_BLOCKS: usize = 32;

#[derive(Default, PartialEq)]
pub(crate) struct NodeIndex {
    /// Each block's first position.
    firsts: Vec<u64>,
    /// For each node, indexes into `firsts`. A node that is in too many blocks has none.
    nodes: foldhash::HashMap<Str, SmallVec<[u32; 4]>>,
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

/// Calls `visit` with each node and its blocks, and returns the blocks' first positions.
fn read(bytes: &[u8], mut visit: impl FnMut(&str, &[u32])) -> Decoded<Vec<u64>> {
    let StoredNodeIndex { firsts, names, counts, blocks } = decode(bytes)?;
    let (mut counts, mut rest, mut fits) = (counts.iter(), &blocks[..], true);
    let each = |name: &str| match counts.next().and_then(|n| rest.split_off(..usize::from(*n))) {
        Some(own) => visit(name, own),
        None => fits = false,
    };
    visit_names(names, each)?;
    let are_known = blocks.iter().all(|block| (*block as usize) < firsts.len());
    ensure(fits && are_known && counts.len() + rest.len() == 0, "its lists do not agree")?;
    Ok(firsts)
}

impl NodeIndex {
    /// Adds the next block.
    pub(crate) fn add(&mut self, first: u64, keys: Vec<Str>) {
        let block = self.firsts.len() as u32;
        self.firsts.push(first);
        for key in keys {
            let also = |blocks: &mut SmallVec<_>| match blocks.len() {
                0 => {}
                MOST_BLOCKS => *blocks = SmallVec::new(),
                _ => blocks.push(block),
            };
            self.nodes.entry(key).and_modify(also).or_insert_with(|| [block][..].into());
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let nodes = BTreeMap::from_iter(&self.nodes);
        encode(&StoredNodeIndex {
            firsts: self.firsts.clone(),
            names: &encode_names(&Vec::from_iter(nodes.keys())),
            counts: &Vec::from_iter(nodes.values().map(|blocks| blocks.len() as u8)),
            blocks: nodes.values().flat_map(|blocks| blocks.iter().copied()).collect(),
        })
    }

    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Self> {
        let mut nodes = foldhash::HashMap::default();
        let firsts = read(bytes, |key, blocks| _ = nodes.insert(key.into(), blocks.into()))?;
        Ok(Self { firsts, nodes })
    }

    /// The first positions of the blocks that touch a node that is `wanted`. `None` if any block
    /// may.
    pub(crate) fn find(
        bytes: &[u8],
        wanted: impl Fn(&str) -> bool,
    ) -> Decoded<Option<BTreeSet<u64>>> {
        let (mut found, mut is_anywhere) = (Vec::new(), false);
        let firsts = read(bytes, |key, blocks| {
            if wanted(key) {
                is_anywhere |= blocks.is_empty();
                found.extend_from_slice(blocks);
            }
        })?;
        Ok((!is_anywhere).then(|| found.iter().map(|block| firsts[*block as usize]).collect()))
    }
}
