//! What an operation reads or writes. Operations whose footprints do not meet give the same graph
//! in either order.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::Str;
use super::graph::SceneGraph;
use super::message::Message;
use super::operation::Operation;
use super::otype::OpType;

/// What an operation does with one node.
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

/// Every parent that a node may have had, whichever of the messages so far take effect.
pub(crate) struct Ancestry {
    base: SceneGraph,
    named: HashMap<Str, SmallVec<[Str; 1]>>,
    links: HashSet<(Str, Str)>,
}

impl Ancestry {
    pub(crate) fn new(base: SceneGraph) -> Self {
        Self { base, named: HashMap::default(), links: HashSet::default() }
    }

    pub(crate) fn base(&self) -> &SceneGraph {
        &self.base
    }

    fn parents(&self, key: &str) -> impl Iterator<Item = &Str> {
        self.base.parents(key).chain(self.named.get(key).into_iter().flatten())
    }

    fn climb<'a>(&'a self, from: &'a Str) -> HashSet<&'a Str> {
        let (mut stack, mut seen) = (vec![from], HashSet::default());
        while let Some(key) = stack.pop() {
            if seen.insert(key) {
                stack.extend(self.parents(key));
            }
        }
        seen
    }

    /// It must have been given every message that sorts before this one. The nodes of `known` exist
    /// for certain, so an insert on one is a plain write.
    pub(crate) fn footprint(&mut self, message: &Message, known: &SceneGraph) -> Footprint {
        let mut uses = Footprint::new();
        for op in message.ops().iter().filter(|op| !op.otype.is_meta()) {
            uses.push((Use::Node, op.key.clone()));
            let creates = op.otype.may_create() && !known.has_node(&op.key);
            let moves = op.otype.is_structural() && op.otype != OpType::NodeInsert;
            uses.extend(creates.then(|| (Use::Children, op.key.clone())));
            if moves {
                uses.push((Use::Moved, op.key.clone()));
                uses.extend(self.parents(&op.key).map(|key| (Use::Left, key.clone())));
            }
            if op.attaches() && (creates || moves) {
                let parent = op.parent_in(&self.base);
                uses.push((Use::Children, parent.clone()));
                uses.extend(op.index().map(|_| (Use::Counted, parent.clone())));
                if moves {
                    uses.extend(self.climb(&parent).into_iter().map(|k| (Use::Climbed, k.clone())));
                }
                if self.links.insert((op.key.clone(), parent.clone())) {
                    self.named.entry(op.key.clone()).or_default().push(parent);
                }
            }
        }
        uses
    }
}
