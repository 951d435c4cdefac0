//! [`SceneGraph`]: the nodes by key, and an index of their parents.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::node::SceneNode;
use super::trace::{MissingNodeTrace, MissingNodeTraces, OpKey};
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::message::Operation;
use crate::value::Value;

/// A scene: nodes by key, tombstones included, and which of them is the root.
///
/// A clone costs the same for any size and is independent, so a graph taken from a store never
/// changes under its reader.
#[derive(Clone)]
pub struct SceneGraph(Arc<GraphData>);

#[derive(Clone, Default)]
struct GraphData {
    root_key: Str,
    nodes: OrderedMap<SceneNode>,
    /// The parents of each child, so that a removal need not search. Only an imported graph gives a
    /// child several. It is a B-tree, which takes far less memory than a hash trie.
    parents: imbl::OrdMap<Str, OrderedMap<()>>,
    missing: Arc<MissingNodeTraces>,
}

impl SceneGraph {
    /// A graph with only the root `scene`.
    pub fn new() -> Self {
        Self::with_root("scene")
    }

    /// A graph with only a root, which has this key.
    pub fn with_root(root_key: impl AsRef<str>) -> Self {
        let mut root = SceneNode::new(&root_key, "Scene");
        root.set_name("Root");
        Self::from_nodes(root_key, [root])
    }

    /// A graph of exactly these nodes.
    pub fn from_nodes(
        root_key: impl AsRef<str>,
        nodes: impl IntoIterator<Item = SceneNode>,
    ) -> Self {
        let root_key = root_key.as_ref().into();
        let mut graph = Self(Arc::new(GraphData { root_key, ..GraphData::default() }));
        nodes.into_iter().for_each(|node| graph.set_node(node));
        graph
    }

    /// The root's key.
    pub fn root_key(&self) -> &str {
        &self.0.root_key
    }

    /// How many nodes there are, the root and tombstones included.
    pub fn node_count(&self) -> usize {
        self.0.nodes.len()
    }

    /// The node with this key, even if it is a tombstone.
    pub fn node(&self, key: &str) -> Option<&SceneNode> {
        self.0.nodes.get(key)
    }

    /// Whether a node, or a tombstone, has this key.
    pub fn has_node(&self, key: &str) -> bool {
        self.node(key).is_some()
    }

    /// The property `path` of the node `key`.
    pub fn property(&self, key: &str, path: &str) -> Option<&Value> {
        self.node(key)?.property(path)
    }

    /// Every node, in the order of creation. A prune puts those that it folds first.
    pub fn nodes(&self) -> impl Iterator<Item = &SceneNode> {
        self.0.nodes.iter().map(|(_, node)| node)
    }

    /// The children of the node `key`, in order.
    pub fn children<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a SceneNode> + use<'a> {
        self.node(key).into_iter().flat_map(SceneNode::children).filter_map(|key| self.node(key))
    }

    /// The visible scene, depth first from the root: each node once, with its depth. Tombstones
    /// and what hangs from them are left out. Cycles and any depth are safe.
    pub fn walk(&self) -> impl Iterator<Item = (usize, &SceneNode)> {
        let mut stack = Vec::from_iter(self.node(self.root_key()).map(|root| (0, root)));
        let mut seen = HashSet::new();
        std::iter::from_fn(move || {
            loop {
                let (depth, node) = stack.pop()?;
                if !node.is_deleted() && seen.insert(node.key()) {
                    let start = stack.len();
                    stack.extend(self.children(node.key()).map(|child| (depth + 1, child)));
                    stack[start..].reverse();
                    return Some((depth, node));
                }
            }
        })
    }

    /// Adds a node to this copy of the graph, or replaces the one with its key.
    pub fn set_node(&mut self, node: SceneNode) {
        let (data, key) = (Arc::make_mut(&mut self.0), node.0.structure.key.clone());
        data.forget_children(&key);
        for (child, _) in node.0.structure.children.iter() {
            data.parents.entry(child.clone()).or_default().insert(key.clone(), ());
        }
        data.nodes.insert(key, node);
    }

    /// Takes a node out of this copy of the graph, leaving no tombstone. As in vuer, its parent
    /// still lists its key.
    pub fn remove_node(&mut self, key: &str) -> Option<SceneNode> {
        let data = Arc::make_mut(&mut self.0);
        data.forget_children(key);
        data.nodes.remove(key)
    }

    /// The caller must not change the node's children.
    pub(crate) fn node_mut(&mut self, key: &str) -> Option<&mut SceneNode> {
        Arc::make_mut(&mut self.0).nodes.get_mut(key)
    }

    /// The children of `parent`, if it exists, to which the caller must add `child`.
    pub(super) fn link(
        &mut self,
        child: &Str,
        parent: &str,
    ) -> Option<&mut OrderedMap<Option<OpKey>>> {
        let data = Arc::make_mut(&mut self.0);
        let node = data.nodes.get_mut(parent)?;
        data.parents.entry(child.clone()).or_default().insert(parent.into(), ());
        Some(&mut node.structure_mut().children)
    }

    /// Puts `child` last, unless it is there already. Returns whether the parent exists.
    pub(crate) fn attach(&mut self, child: &Str, parent: &str, op_key: Option<OpKey>) -> bool {
        let Some(children) = self.link(child, parent) else { return false };
        if children.get(child).is_none() {
            children.insert(child.clone(), op_key);
        }
        true
    }

    /// Takes `child` from all its parents, and returns them.
    pub(crate) fn detach(&mut self, child: &str) -> SmallVec<[Str; 1]> {
        let data = Arc::make_mut(&mut self.0);
        let parents = data.parents.remove(child).unwrap_or_default();
        for (parent, ()) in parents.iter() {
            if let Some(node) = data.nodes.get_mut(parent) {
                node.structure_mut().children.remove(child);
            }
        }
        parents.iter().map(|(parent, ())| parent.clone()).collect()
    }

    /// Moves `child` before the children of `parent` that `is_later` accepts, which must be the
    /// last. `is_later` gets this graph, the parent, a child and what attached it. `None` if it
    /// cannot tell.
    pub(crate) fn sort_child(
        &mut self,
        parent: &str,
        child: &Str,
        is_later: impl Fn(&Self, &SceneNode, &Str, &Option<OpKey>) -> Option<bool>,
    ) -> Option<()> {
        let node = self.node(parent)?;
        let mut children = node.0.structure.children.clone();
        children.sort_key(child, |other, link| Some(!is_later(self, node, other, link)?))?;
        self.node_mut(parent)?.structure_mut().children = children;
        Some(())
    }

    pub(crate) fn move_child(&mut self, parent: &str, child: &Str, index: usize) {
        if let Some(node) = self.node_mut(parent) {
            node.structure_mut().children.move_to(child, index);
        }
    }

    pub(crate) fn detach_from(&mut self, child: &str, parent: &str) {
        let data = Arc::make_mut(&mut self.0);
        data.nodes.get_mut(parent).map(|node| node.structure_mut().children.remove(child));
        data.parents.get_mut(child).map(|parents| parents.remove(parent));
    }

    pub(crate) fn table(&self) -> &OrderedMap<SceneNode> {
        &self.0.nodes
    }

    /// The caller may change only the order.
    pub(crate) fn table_mut(&mut self) -> &mut OrderedMap<SceneNode> {
        &mut Arc::make_mut(&mut self.0).nodes
    }

    pub(crate) fn parents<'a>(&'a self, child: &str) -> impl Iterator<Item = &'a Str> + use<'a> {
        self.0.parents.get(child).into_iter().flat_map(|set| set.iter().map(|(key, ())| key))
    }

    /// The nodes above `key`, each once, even in a cycle.
    pub(crate) fn ancestors<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a Str> + use<'a> {
        let (mut stack, mut seen) =
            (Vec::from_iter(self.parents(key)), foldhash::HashSet::default());
        std::iter::from_fn(move || {
            let next = std::iter::from_fn(|| stack.pop()).find(|key| seen.insert(*key))?;
            stack.extend(self.parents(next));
            Some(next)
        })
    }

    pub(crate) fn missing(&self) -> &Arc<MissingNodeTraces> {
        &self.0.missing
    }

    pub(crate) fn set_missing(&mut self, missing: Arc<MissingNodeTraces>) {
        Arc::make_mut(&mut self.0).missing = missing;
    }

    pub(crate) fn trace_missing(&mut self, key: &Str, trace: MissingNodeTrace) {
        Arc::make_mut(&mut Arc::make_mut(&mut self.0).missing).add(key, trace);
    }

    /// Whether both are clones of one graph. Much cheaper than `==`.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl GraphData {
    fn forget_children(&mut self, parent: &str) {
        for child in self.nodes.get(parent).into_iter().flat_map(SceneNode::children) {
            if let Some(parents) = self.parents.get_mut(child) {
                parents.remove(parent);
            }
        }
    }
}

impl Default for SceneGraph {
    fn default() -> Self {
        Self::new()
    }
}

impl PartialEq for SceneGraph {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other)
            || (self.0.root_key == other.0.root_key && self.0.nodes == other.0.nodes)
    }
}

impl Eq for SceneGraph {}

impl fmt::Debug for SceneGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SceneGraph")
            .field("root_key", &self.root_key())
            .field("nodes", &self.0.nodes)
            .finish()
    }
}

impl Operation {
    pub(crate) fn parent_in(&self, graph: &SceneGraph) -> Str {
        self.named_parent().unwrap_or(graph.root_key()).into()
    }
}
