//! Where the last folded writes to a node sort. With that, a message that sorts before them can be
//! applied on top of the base, and still give the scene that the message order would.

use super::trace::OpKey;
use crate::collections::ordered_map::OrderedMap;
use crate::message::SortKey;

/// An [`OpKey`] that is borrowed, and so needs no allocation.
pub(crate) type OpKeyRef<'a> = (&'a SortKey, usize);

/// The last folded operation of each kind. Like traces, these are no part of the scene.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LastWrites {
    /// The operation that created the node.
    pub(crate) born: Option<OpKey>,
    /// The last that gave it a parent.
    pub(crate) attached: Option<OpKey>,
    /// The last replacement or removal, which overwrote every property.
    pub(crate) cleared: Option<OpKey>,
    /// The last that set `updated_at`, other than by creating the node.
    pub(crate) updated: Option<OpKey>,
    /// The last that gave it a child.
    pub(crate) joined: Option<OpKey>,
    /// The children that were attached up to here may be in any order.
    pub(crate) shuffled: Option<OpKey>,
    /// For each property, the last that overwrote it since `cleared`.
    pub(crate) overwritten: OrderedMap<OpKey>,
    /// The Lamport time of the last set or replacement.
    pub(crate) set_at: u64,
    /// The node's Lamport time, where it comes from a write that is not listed here, as in an imported
    /// scene. An earlier set is dropped, as in vuer.
    pub(crate) guard: u64,
}

impl LastWrites {
    /// Its operation keys, in the order in which they are stored.
    pub(crate) fn op_keys(&self) -> [&Option<OpKey>; 6] {
        [&self.born, &self.attached, &self.cleared, &self.updated, &self.joined, &self.shuffled]
    }

    pub(crate) fn overwrites_after(&self, path: &str, origin: OpKeyRef) -> bool {
        is_after(self.cleared.as_ref(), origin) || is_after(self.overwritten.get(path), origin)
    }

    /// The Lamport time that these writes give the node.
    pub(crate) fn lamport_time(&self) -> u64 {
        let born = self.born.as_ref().map_or(0, |op_key| op_key.key().lamport_time);
        self.guard.max(self.set_at).max(born)
    }
}

pub(crate) fn is_after(op_key: Option<&OpKey>, (key, index): OpKeyRef) -> bool {
    op_key.is_some_and(|op_key| (op_key.key(), op_key.0.1) > (key, index as u64))
}
