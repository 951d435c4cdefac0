//! Which node holds which element.
//!
//! A tombstone stays for ever, and vuer numbers keyless components afresh at every `set`. So a node
//! whose key is a number, or one of the recorder's own, is *anonymous*: it is used again for another
//! element, and a loop of sets needs no more nodes than two of its scenes.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use scenelog::{SceneGraph, SceneNode};

use super::event::Key;
use super::layout;
use super::page::{Content, Element, Id, Page, ROOT};

pub type Name = Arc<str>;

/// Nodes that show in the graph, but whose elements are gone. Each has its parent.
pub type Vacant = IndexMap<Name, Name>;

pub struct Names {
    of_element: HashMap<Id, Name>,
    taken: HashSet<Name>,
    /// The anonymous tombstones.
    spare: BTreeSet<Name>,
    /// The number in the last key that the recorder made up.
    made_up: u64,
}

fn is_anonymous(name: &str) -> bool {
    let digits = name.strip_prefix('$').unwrap_or(name);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

impl Names {
    pub fn new(graph: &SceneGraph) -> Self {
        let spare = graph.nodes().filter(|node| node.is_deleted() && is_anonymous(node.key()));
        let spare = spare.map(|node| node.key().into()).collect();
        Self { of_element: HashMap::new(), taken: HashSet::new(), spare, made_up: 0 }
    }

    pub fn get(&self, id: Id) -> Option<Name> {
        self.of_element.get(&id).cloned()
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    /// Frees the nodes of these elements, each of which comes with its parent.
    pub fn release(&mut self, dropped: &[(Id, Id)]) -> Vacant {
        let names = dropped.iter().filter_map(|(id, parent)| self.get(*id).zip(self.get(*parent)));
        let vacant: Vacant = names.collect();
        for name in dropped.iter().filter_map(|(id, _)| self.of_element.remove(id)) {
            self.taken.remove(&name);
        }
        vacant
    }

    /// Frees all that hangs from the root.
    pub fn release_all(&mut self, graph: &SceneGraph) -> Vacant {
        self.of_element.clear();
        self.taken.clear();
        self.bind(ROOT, graph.root_key().into());
        let (mut above, mut vacant) = (Vec::<Name>::new(), Vacant::new());
        for (depth, node) in graph.walk() {
            let name = Name::from(node.key());
            above.truncate(depth);
            vacant.extend(above.last().map(|parent| (name.clone(), parent.clone())));
            above.push(name);
        }
        vacant
    }

    /// Takes note of a new tombstone.
    pub fn retire(&mut self, name: Name) {
        if is_anonymous(&name) {
            self.spare.insert(name);
        }
    }

    /// Gives a node to each element from `first` on.
    pub fn assign(&mut self, page: &Page, first: Id, graph: &SceneGraph, vacant: &Vacant) {
        // Own keys go first, so that no other element takes their nodes.
        let mut others = Vec::new();
        for (id, element) in page.elements_from(first) {
            let is_free = |name: &str| match graph.node(name) {
                Some(node) => node.is_deleted() || vacant.contains_key(name),
                None => !is_anonymous(name),
            };
            match (&element.content, self.own_key(element)) {
                (Content::List(list), _) => self.bind(id, format!("${list}").into()),
                (_, Some(name)) if is_free(&name) => self.bind(id, name),
                _ => others.push((id, element)),
            }
        }

        // A node with the same parent and tag most likely holds the same values already.
        let mut alike = HashMap::<(Name, String), VecDeque<Name>>::new();
        for (name, parent) in vacant {
            if is_anonymous(name) && !self.is_taken(name) {
                let tag = graph.node(name).map(SceneNode::tag).unwrap_or_default();
                alike.entry((parent.clone(), tag.into())).or_default().push_back(name.clone());
            }
        }
        for (id, element) in others {
            let place = self.get(element.parent).map(|parent| (parent, layout::tag(element)));
            let name = place
                .and_then(|place| alike.get_mut(&place)?.pop_front())
                .or_else(|| self.spare.pop_first())
                .or_else(|| self.own_key(element).filter(|name| !graph.has_node(name)))
                .unwrap_or_else(|| self.make_up(graph));
            self.bind(id, name);
        }
    }

    /// The element's key, if a node may have it and no other element does.
    fn own_key(&self, element: &Element) -> Option<Name> {
        match &element.key {
            Key::Text(key) if layout::is_plain(key) && !self.is_taken(key) => Some(key.clone()),
            _ => None,
        }
    }

    fn make_up(&mut self, graph: &SceneGraph) -> Name {
        loop {
            self.made_up += 1;
            let name = format!("${}", self.made_up);
            if !graph.has_node(&name) {
                return name.into();
            }
        }
    }

    fn bind(&mut self, id: Id, name: Name) {
        self.spare.remove(&name);
        self.taken.insert(name.clone());
        self.of_element.insert(id, name);
    }
}
