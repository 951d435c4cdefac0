//! Finds the later entries that the scene at a time needs, because they create its nodes.

use foldhash::{HashMap, HashSet};

use crate::collections::{Str, lower};
use crate::error::Result;
use crate::ledger::Record;
use crate::message::{Operation, SortKey};
use crate::storage::blobs::Unresolved;
use crate::storage::history::Bounds;
use crate::store::state::Log;

/// A node that an entry outside the scene may create.
struct LateNode {
    /// The first such entry in the message order.
    creator: Record,
    /// The first of the scene's own entries that creates it.
    made: Option<SortKey>,
    /// The first of the scene's own entries that names it, and sorts after `creator`.
    named: Option<SortKey>,
}

impl LateNode {
    /// Whether an entry that names it, and sorts at `key`, would miss it without `creator`.
    fn is_missed_at(&self, key: &SortKey) -> bool {
        self.creator.key() < key && self.made.as_ref().is_none_or(|made| key < made)
    }

    /// Whether an entry from `key` on could still lower `made` or `named`.
    fn is_open_at(&self, key: &SortKey) -> bool {
        self.made.iter().chain(&self.named).all(|known| key < known)
    }
}

fn created(record: &Record) -> impl Iterator<Item = &Str> {
    record.message.ops().iter().filter(|op| op.otype.may_create()).map(|op| &op.key)
}

fn named(record: &Record) -> impl Iterator<Item = &str> {
    record.message.ops().iter().flat_map(Operation::named_keys)
}

/// A scene has the entries that `is_own` accepts, up to the position `last`, and lacks the `others`.
/// Returns the positions of the others that create a node which it needs. Undone entries must be in
/// neither group.
pub(super) fn creators(
    log: &Log,
    others: impl Iterator<Item = Result<Unresolved<Record>>>,
    is_own: impl Fn(&Record) -> bool,
    last: u64,
) -> Result<HashSet<u64>> {
    let mut nodes = HashMap::<Str, LateNode>::default();
    for record in others {
        let record = record?;
        for key in created(&record) {
            if nodes.get(key).is_none_or(|node| record.key() < node.creator.key()) {
                let creator = Record::clone(&record);
                nodes.insert(key.clone(), LateNode { creator, made: None, named: None });
            }
        }
    }
    if nodes.is_empty() {
        return Ok(HashSet::default());
    }
    let base = log.archive().base_graph()?;
    nodes.retain(|key, _| !base.has_node(key));

    let learn = |nodes: &mut HashMap<Str, LateNode>, record: &Record| {
        if record.position > last || !is_own(record) {
            return;
        }
        for key in created(record) {
            nodes.get_mut(key).into_iter().for_each(|node| lower(&mut node.made, record.key()));
        }
        for key in named(record) {
            let node = nodes.get_mut(key).filter(|node| node.creator.key() < record.key());
            node.into_iter().for_each(|node| lower(&mut node.named, record.key()));
        }
    };
    for block in log.blocks(|bounds: &Bounds| *bounds.positions.start() <= last) {
        let block = block?;
        let is_open = |node: &LateNode| node.is_open_at(block.bounds().keys.start());
        if nodes.values().any(is_open)
            && block.may_touch(|key| nodes.get(key).is_some_and(is_open))?
        {
            log.block(&block)?.iter().for_each(|record| learn(&mut nodes, record));
        }
    }
    log.tail().for_each(|record| learn(&mut nodes, record));

    let is_missed =
        |node: &&LateNode| node.named.as_ref().is_some_and(|key| node.is_missed_at(key));
    let (mut needed, mut found) =
        (Vec::from_iter(nodes.values().filter(is_missed)), HashSet::default());
    while let Some(LateNode { creator, .. }) = needed.pop() {
        if found.insert(creator.position) {
            let needs = named(creator).filter_map(|key| nodes.get(key));
            needed.extend(needs.filter(|node| node.is_missed_at(creator.key())));
        }
    }
    Ok(found)
}
