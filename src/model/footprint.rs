//! What an operation reads or writes. Operations whose footprints do not meet give the same graph
//! in either order.

use smallvec::SmallVec;

use super::Str;
use super::graph::SceneGraph;
use super::message::Message;
use super::operation::Operation;
use super::otype::OpType;

/// What an operation does with one node. The order is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    /// Reads or writes whether it exists, is a tombstone, or its properties and times.
    Node,
    /// Gives it a child, or lets it take children.
    Children,
    /// Changes its parent.
    Moved,
    /// Passes it on the way to the root, in search of a cycle.
    Climbed,
    /// Takes a child from it, which leaves the order of the others as it is.
    Left,
    /// Counts its children.
    Counted,
}

impl Use {
    /// Whether meeting its rival can change only the order of the node's children.
    pub(crate) fn only_orders(self, node_exists: bool) -> bool {
        matches!(self, Self::Left | Self::Counted) || (self == Self::Children && node_exists)
    }

    /// The use that this one meets.
    pub(crate) fn rival(self) -> Self {
        match self {
            Self::Node | Self::Children => self,
            Self::Moved => Self::Climbed,
            Self::Climbed => Self::Moved,
            Self::Left => Self::Counted,
            Self::Counted => Self::Left,
        }
    }
}

pub(crate) type Footprint = SmallVec<[(Use, Str); 2]>;

impl Operation {
    /// The keys that it names. The empty one stands for the root, where it names no parent.
    pub(crate) fn named_keys(&self) -> impl Iterator<Item = &str> {
        let parent = self.attaches().then(|| self.parent_key().unwrap_or_default());
        [self.key()].into_iter().chain(parent)
    }

    fn attaches(&self) -> bool {
        self.otype.is_structural() && self.otype != OpType::NodeRemove
    }
}

/// `key`, and the nodes above it.
pub(crate) fn climb<'a>(graph: &'a SceneGraph, key: &'a Str) -> impl Iterator<Item = Str> {
    graph.ancestors(key).chain([key]).cloned()
}

impl Operation {
    /// Whether it may take a node from its parent.
    pub(crate) fn may_detach(&self) -> bool {
        self.otype.is_structural() && self.otype != OpType::NodeInsert
    }

    /// Whether it looks for a cycle above its parent.
    pub(crate) fn climbs(&self) -> bool {
        self.attaches() && self.may_detach()
    }

    /// The parent that it may give its node, if it creates that. The nodes of `known` exist for
    /// certain, so an insert on one is a plain write.
    pub(crate) fn first_parent(&self, known: &SceneGraph) -> Option<Str> {
        (self.otype.may_create() && !known.has_node(&self.key)).then(|| self.parent_in(known))
    }
}

impl Message {
    /// When it applies to `known`. It also holds after other messages, unless it meets one of them.
    pub(crate) fn footprint(&self, known: &SceneGraph) -> Footprint {
        let mut uses = Footprint::new();
        let climbs = self.ops().iter().any(Operation::climbs);
        for op in self.ops().iter().filter(|op| !op.otype.is_meta()) {
            uses.push((Use::Node, op.key.clone()));
            let creates = op.first_parent(known).is_some();
            uses.extend(creates.then(|| (Use::Children, op.key.clone())));
            if op.may_detach() {
                uses.push((Use::Moved, op.key.clone()));
                uses.extend(known.parents(&op.key).map(|key| (Use::Left, key.clone())));
            }
            if op.attaches() && (creates || op.may_detach()) {
                let parent = op.parent_in(known);
                uses.push((Use::Children, parent.clone()));
                uses.extend(op.index().map(|_| (Use::Counted, parent.clone())));
                // A move may climb through a node that this message creates.
                if climbs {
                    uses.extend(climb(known, &parent).map(|key| (Use::Climbed, key)));
                }
            }
        }
        uses
    }
}
