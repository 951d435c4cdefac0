//! Chooses the node that holds each element.
//!
//! A tombstone stays for ever, and at every `set` vuer gives its keyless components new numbers as
//! keys. An app may choose such keys too, so at first a number gets its own node, as any key does.
//! Once there are many numbered tombstones, nodes with long numbers are reused for other elements.
//! Nodes with generated keys are always reused. So a loop of sets stops growing the graph.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;

use super::event::Key;
use super::layout;
use super::options::Patterns;
use super::page::{Content, Element, Id, Page, ROOT};
use crate::{SceneGraph, SceneNode, Value};

/// Numbers of up to this many digits are the likeliest to be the app's own, and are few.
const SHORT_DIGITS: usize = 3;
/// With this many spare nodes, those with long numbers begin to be reused.
const MAX_SPARE: usize = 1000;
/// An element with a value of this size takes the node that holds it, to save storing it again.
const LARGE_BYTES: usize = 4096;
/// How many nodes that might hold such a value are compared with it.
const MAX_COMPARED: usize = 8;

pub(super) type NodeKey = Arc<str>;

/// Nodes that show in the graph, but whose elements are gone. Each has its parent.
pub(super) type Vacant = IndexMap<NodeKey, NodeKey>;

#[derive(Default)]
pub(super) struct KeyAllocator {
    of_element: HashMap<Id, NodeKey>,
    taken: HashSet<NodeKey>,
    /// The tombstones that may be reused. Generated keys sort first.
    spare: BTreeSet<NodeKey>,
    reuses_numbers: bool,
    /// The number in the last key that the recorder generated.
    last_generated: u64,
}

fn is_number(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_generated(key: &str) -> bool {
    key.strip_prefix('$').is_some_and(is_number)
}

fn is_reusable(key: &str) -> bool {
    is_generated(key) || (is_number(key) && key.len() > SHORT_DIGITS)
}

/// The largest of these values, with its size, if it is large.
fn largest<'a>(values: impl Iterator<Item = &'a Value>) -> Option<(usize, &'a Value)> {
    let sized = values.map(|value| (value.size(), value));
    sized.filter(|(bytes, _)| *bytes >= LARGE_BYTES).max_by_key(|(bytes, _)| *bytes)
}

impl KeyAllocator {
    pub(super) fn new(graph: &SceneGraph) -> Self {
        let spare = graph.nodes().filter(|node| node.is_deleted() && is_reusable(node.key()));
        Self { spare: spare.map(|node| node.key().into()).collect(), ..Self::default() }
    }

    pub(super) fn get(&self, id: Id) -> Option<NodeKey> {
        self.of_element.get(&id).cloned()
    }

    pub(super) fn is_taken(&self, key: &str) -> bool {
        self.taken.contains(key)
    }

    /// Frees the nodes of these elements, each of which comes with its parent.
    pub(super) fn release(&mut self, dropped: &[(Id, Id)]) -> Vacant {
        let keys = dropped.iter().filter_map(|(id, parent)| self.get(*id).zip(self.get(*parent)));
        let vacant: Vacant = keys.collect();
        for key in dropped.iter().filter_map(|(id, _)| self.of_element.remove(id)) {
            self.taken.remove(&key);
        }
        vacant
    }

    /// Frees all that hangs from the root.
    pub(super) fn release_all(&mut self, graph: &SceneGraph) -> Vacant {
        self.of_element.clear();
        self.taken.clear();
        self.bind(ROOT, graph.root_key().into());
        let (mut above, mut vacant) = (Vec::<NodeKey>::new(), Vacant::new());
        for (depth, node) in graph.walk() {
            let key = NodeKey::from(node.key());
            above.truncate(depth);
            vacant.extend(above.last().map(|parent| (key.clone(), parent.clone())));
            above.push(key);
        }
        vacant
    }

    /// Notes a new tombstone, which may be reused.
    pub(super) fn retire(&mut self, key: NodeKey) {
        if is_reusable(&key) {
            self.spare.insert(key);
        }
    }

    /// Gives a node to each element from `first` on, unless it is skipped.
    pub(super) fn assign(
        &mut self,
        page: &Page,
        first: Id,
        skip: &Patterns,
        graph: &SceneGraph,
        vacant: &Vacant,
    ) {
        // Elements that can have their own keys go first, so that no other takes their nodes.
        let mut others = Vec::new();
        for (id, element) in page.elements_from(first).filter(|(id, _)| !page.is_skipped(*id, skip))
        {
            let is_free = |key: &str| match graph.node(key) {
                Some(node) => node.is_deleted() || vacant.contains_key(key),
                None => !is_number(key),
            };
            match (&element.content, self.own_key(element)) {
                (Content::List, _) => self.bind(id, layout::LIST_KEYS[id - 1].into()),
                (_, Some(key)) if is_free(&key) => self.bind(id, key),
                _ => others.push((id, element)),
            }
        }

        if others.is_empty() {
            return;
        }
        self.keep_large_values(&mut others, graph, vacant);
        self.reuses_numbers |= self.spare.len() >= MAX_SPARE;
        let reuses_numbers = self.reuses_numbers;
        let may_reuse = |key: &str| is_generated(key) || (reuses_numbers && is_reusable(key));

        // A node with the same parent and tag most likely holds the same values already.
        let mut alike = HashMap::<(NodeKey, String), VecDeque<NodeKey>>::new();
        for (key, parent) in vacant {
            if may_reuse(key) && !self.is_taken(key) {
                let tag = graph.node(key).map(SceneNode::tag).unwrap_or_default();
                alike.entry((parent.clone(), tag.into())).or_default().push_back(key.clone());
            }
        }
        for (id, element) in others {
            let own = self.own_key(element).filter(|key| !graph.has_node(key));
            let place = self.get(element.parent).map(|parent| (parent, layout::tag(element)));
            let key = (own.clone().filter(|key| !may_reuse(key)))
                .or_else(|| alike.get_mut(&place?)?.pop_front())
                .or_else(|| self.spare.first().filter(|key| may_reuse(key)).cloned())
                .or(own)
                .unwrap_or_else(|| self.generate(graph));
            self.bind(id, key);
        }
    }

    /// Gives an element the numbered node, if one is vacant, that holds its large value already.
    /// The other elements stay in `new`.
    fn keep_large_values(
        &mut self,
        new: &mut Vec<(Id, &Element)>,
        graph: &SceneGraph,
        vacant: &Vacant,
    ) {
        let mut holders = HashMap::<usize, VecDeque<(&NodeKey, &Value)>>::new();
        for key in vacant.keys().filter(|key| is_number(key) || is_generated(key)) {
            let node = graph.node(key).filter(|_| !self.is_taken(key));
            if let Some((bytes, value)) =
                node.and_then(|node| largest(node.properties().map(|(_, value)| value)))
            {
                holders.entry(bytes).or_default().push_back((key, value));
            }
        }
        if holders.is_empty() {
            return;
        }
        let mut holder_for = |element: &Element| {
            let Content::Fields(fields) = &element.content else { return None };
            let (bytes, value) = largest(fields.values())?;
            let holders = holders.get_mut(&bytes)?;
            let index = holders.iter().take(MAX_COMPARED).position(|(_, held)| *held == value)?;
            holders.remove(index).map(|(key, _)| key.clone())
        };
        new.retain(|(id, element)| holder_for(element).map(|key| self.bind(*id, key)).is_none());
    }

    /// The element's key, if a node may have it and no other element does.
    fn own_key(&self, element: &Element) -> Option<NodeKey> {
        match &element.key {
            Key::Text(key) if layout::is_plain(key) && !self.is_taken(key) => Some(key.clone()),
            _ => None,
        }
    }

    fn generate(&mut self, graph: &SceneGraph) -> NodeKey {
        loop {
            self.last_generated += 1;
            let key = format!("${}", self.last_generated);
            if !graph.has_node(&key) {
                return key.into();
            }
        }
    }

    fn bind(&mut self, id: Id, key: NodeKey) {
        self.spare.remove(&key);
        self.taken.insert(key.clone());
        self.of_element.insert(id, key);
    }
}
