//! What a message reads or writes. It can be applied on top of a later message, and still give the
//! scene that the message order would, unless their footprints conflict.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::by_node::writes_content;
use super::known_chars::KnownChars;
use crate::collections::Str;
use crate::message::{Message, OpType, Operation};
use crate::scene::last_writes::is_after;
use crate::scene::{OpKeyRef, SceneGraph, SceneNode};

/// What an operation does with one node. The index of each variant is its stored code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    /// Does anything with the node itself, in a base that has no last writes for it.
    Node,
    /// Gives it a child, or lets it take children, in such a base.
    Children,
    /// Changes its parent.
    Moved,
    /// Passes it on the way to the root, in search of a cycle.
    Climbed,
    /// Takes a child from it, which leaves the order of the others as it is.
    Left,
    /// Counts its children.
    Counted,
    /// Gives it a child.
    Joined,
    /// Creates it.
    Created,
    /// Names it while it is missing.
    Missed,
    /// Removes, moves or replaces it.
    Placed,
    /// Writes to any of its properties.
    Written,
    /// Works one property's value out from the one before.
    Edited,
    /// Edits one text, and finds the characters that it names.
    Merged,
    /// Writes to one property in any other way.
    Property,
    /// Creates it, although a later insert that is folded has.
    Recreated,
    /// Drops all its properties.
    Cleared,
}

impl Use {
    /// The uses of a later operation, on top of which this one cannot be applied.
    fn conflicts(self) -> &'static [Self] {
        use Use::*;

        match self {
            Node | Children | Edited => &[],
            Moved => &[Climbed],
            Climbed => &[Moved],
            Left => &[Counted],
            Counted => &[Children, Joined, Left],
            Joined => &[Children, Counted],
            Created => &[Node, Children, Created, Missed, Placed, Written],
            Recreated => &[Node, Children, Missed, Placed],
            Missed => &[Node, Children],
            Placed => &[Node, Placed],
            Written => &[Node],
            Merged => &[Edited],
            Property => &[Edited, Merged],
            Cleared => &[Created, Written],
        }
    }

    /// Whether any use conflicts with it. Only those need to be stored.
    pub(crate) fn is_stored(self) -> bool {
        !matches!(self, Self::Property | Self::Recreated | Self::Cleared)
    }

    /// Whether a conflict with it can change only the order of the node's children.
    pub(crate) fn only_orders(self) -> bool {
        matches!(self, Self::Left | Self::Counted | Self::Joined)
    }
}

/// A use, the node's key, and the property's path if the use is of one.
pub(crate) type Touch = (Use, Str, Str);
pub(crate) type Footprint = SmallVec<[Touch; 4]>;
/// Tells whether an operation is a text edit that finds its characters.
pub(crate) type IsMerged<'a> = &'a mut dyn FnMut(&Operation, OpKeyRef) -> bool;

/// The touches of a later message, on top of which one with this footprint cannot be applied.
pub(crate) fn conflicting_touches(footprint: &[Touch]) -> impl Iterator<Item = Touch> {
    footprint.iter().flat_map(|(used, key, path)| {
        used.conflicts().iter().map(|later| (*later, key.clone(), path.clone()))
    })
}

/// `key`, and the nodes above it.
pub(crate) fn with_ancestors<'a>(graph: &'a SceneGraph, key: &'a Str) -> impl Iterator<Item = Str> {
    graph.ancestors(key).chain([key]).cloned()
}

impl Operation {
    /// The keys that it names. The empty one stands for the root, where it names no parent.
    pub(crate) fn named_keys(&self) -> impl Iterator<Item = &str> {
        let parent = self.attaches().then(|| self.parent_key().unwrap_or_default());
        [self.key()].into_iter().chain(parent)
    }

    fn attaches(&self) -> bool {
        self.otype.is_structural() && self.otype != OpType::NodeRemove
    }

    /// Whether it may take a node from its parent.
    pub(crate) fn may_detach(&self) -> bool {
        self.otype.is_structural() && self.otype != OpType::NodeInsert
    }

    /// Whether it looks for a cycle above its parent.
    pub(crate) fn checks_for_cycle(&self) -> bool {
        self.attaches() && self.may_detach()
    }

    /// The parent that it may give its node, if it creates that. The nodes of `known` exist for
    /// certain, so an insert on one is a plain write.
    pub(crate) fn first_parent(&self, known: &SceneGraph) -> Option<Str> {
        (self.otype.may_create() && !known.has_node(&self.key)).then(|| self.parent_in(known))
    }

    /// `is_merged` says whether it is a text edit that finds its characters.
    fn add_content_uses(
        &self,
        known: &SceneGraph,
        origin: OpKeyRef,
        is_merged: bool,
        uses: &mut Footprint,
    ) {
        let is_edit = !self.otype.is_structural() && !self.otype.is_set();
        uses.push((Use::Written, self.key.clone(), Str::default()));
        if is_merged {
            return uses.push((Use::Merged, self.key.clone(), self.path.clone()));
        }
        for path in self.overwritten_paths().chain(is_edit.then_some(&self.path)) {
            // What a tombstone holds does not count, nor what has been overwritten since.
            let is_void =
                |node: &SceneNode| node.is_deleted() || node.is_overwritten_after(path, origin);
            if !known.node(&self.key).is_some_and(is_void) {
                uses.push((Use::Property, self.key.clone(), path.clone()));
            }
            uses.extend(is_edit.then(|| (Use::Edited, self.key.clone(), path.clone())));
        }
    }

    /// `checks_for_cycle` says whether any operation of its message looks for a cycle. `created` has the
    /// nodes that the earlier operations are sure to have created.
    fn add_node_uses<'a>(
        &'a self,
        known: &SceneGraph,
        origin: OpKeyRef,
        checks_for_cycle: bool,
        created: &mut HashSet<&'a str>,
        uses: &mut Footprint,
    ) {
        let mut add = |used, key: &Str| uses.push((used, key.clone(), Str::default()));
        let lacks =
            |key: &str| known.node_at(key, Some(origin)).is_none() && !created.contains(key);
        let is_missing = lacks(&self.key);
        let creates = is_missing && self.otype.may_create();
        let recreates = creates && known.has_node(&self.key);
        match (is_missing, creates, recreates) {
            (_, _, true) => add(Use::Recreated, &self.key),
            (_, true, _) => add(Use::Created, &self.key),
            (true, ..) => add(Use::Missed, &self.key),
            _ => {}
        }
        if self.otype == OpType::NodeReplace {
            add(Use::Cleared, &self.key);
        }
        if self.may_detach() {
            add(Use::Placed, &self.key);
        }
        if self.may_detach() || recreates {
            add(Use::Moved, &self.key);
            known.parents(&self.key).for_each(|key| add(Use::Left, key));
        }
        if self.attaches() && (creates || self.may_detach()) {
            let parent = self.parent_in(known);
            if lacks(&parent) {
                add(Use::Missed, &parent);
            }
            add(Use::Joined, &parent);
            // Behind a shuffle, a new child goes last, and no other can be sorted before it.
            let shuffled =
                known.node(&parent).and_then(|node| node.last_writes()?.shuffled.as_ref());
            if self.index().is_some() || is_after(shuffled, origin) {
                add(Use::Counted, &parent);
            }
            // A move may climb through a node that this message creates.
            if checks_for_cycle {
                with_ancestors(known, &parent).for_each(|key| add(Use::Climbed, &key));
            }
        }
        created.extend(creates.then_some(self.key()));
    }
}

impl Message {
    /// Its footprint when it applies to `known`. That stays true after any messages that it does
    /// not conflict with. The paths of its operations must not be in a blob.
    pub(crate) fn footprint(&self, known: &SceneGraph) -> Footprint {
        let mut chars = KnownChars::default();
        self.footprint_with(known, &mut |op, origin| chars.places(op, origin, known))
    }

    /// As `footprint`, where its text edits may find other characters than those of `known`.
    pub(crate) fn footprint_with(&self, known: &SceneGraph, is_merged: IsMerged) -> Footprint {
        let (mut uses, mut created) = (Footprint::new(), HashSet::default());
        let checks_for_cycle = self.ops().iter().any(Operation::checks_for_cycle);
        for (index, op) in self.ops().iter().enumerate().filter(|(_, op)| !op.otype.is_meta()) {
            let origin = (self.key(), index);
            if writes_content(op) {
                op.add_content_uses(known, origin, is_merged(op, origin), &mut uses);
            }
            op.add_node_uses(known, origin, checks_for_cycle, &mut created, &mut uses);
        }
        uses
    }
}
