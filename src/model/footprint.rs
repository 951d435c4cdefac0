//! What an operation reads or writes. Operations whose footprints do not meet give the same graph
//! in either order.

use super::operation::Operation;
use super::otype::OpType;

/// A part of a graph. `K` is a node's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Part<K> {
    /// Whether the node exists, is a tombstone, and its properties and times.
    Node(K),
    /// Whether the node can take children, and the order in which it got them. The empty key
    /// stands for the root where an insert names no parent.
    Children(K),
}

impl<K> Part<K> {
    pub(crate) fn map<T>(self, convert: impl FnOnce(K) -> T) -> Part<T> {
        match self {
            Self::Node(key) => Part::Node(convert(key)),
            Self::Children(key) => Part::Children(convert(key)),
        }
    }
}

impl Operation {
    /// An insert on a node that `exists` for certain is a plain write to it. A removal leaves the
    /// order of the other children as it is.
    pub(crate) fn footprint(
        &self,
        exists: impl FnOnce(&str) -> bool,
    ) -> impl Iterator<Item = Part<&str>> {
        let creates = self.otype == OpType::NodeInsert && !exists(&self.key);
        let parts = [
            (!self.otype.is_meta()).then(|| Part::Node(self.key())),
            creates.then(|| Part::Children(self.key())),
            creates.then(|| Part::Children(self.parent_key().unwrap_or_default())),
        ];
        parts.into_iter().flatten()
    }
}
