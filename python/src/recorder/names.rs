//! Which node holds which element.
//!
//! A tombstone stays for ever, and vuer numbers keyless components afresh at every `set`, in keys
//! that look like those an app may choose. So a number has its own node, as any key does, until many
//! numbered tombstones have piled up. From then on nodes with long numbers are *lent* to other
//! elements, as those with the recorder's own keys always are, and a loop of sets levels off.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use indexmap::IndexMap;
use scenelog::{SceneGraph, SceneNode, Value};

use super::event::Key;
use super::layout;
use super::page::{Content, Element, Id, Page, ROOT};
use super::weight::Weight;

/// Numbers of up to this many digits are the likeliest to be the app's own, and are few.
const SHORT_DIGITS: usize = 3;
/// How many spare nodes make a pile.
const PILE: usize = 1000;
/// A value of this size is worth a node under another key, to save storing it again.
const HEAVY_BYTES: usize = 4096;
/// How many nodes that might hold such a value are compared with it.
const MAX_COMPARED: usize = 8;

pub type Name = Arc<str>;

/// Nodes that show in the graph, but whose elements are gone. Each has its parent.
pub type Vacant = IndexMap<Name, Name>;

pub struct Names {
    of_element: HashMap<Id, Name>,
    taken: HashSet<Name>,
    /// The tombstones that may be lent. The recorder's own keys sort first.
    spare: BTreeSet<Name>,
    has_piled_up: bool,
    /// The number in the last key that the recorder made up.
    made_up: u64,
}

fn is_number(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_made_up(name: &str) -> bool {
    name.strip_prefix('$').is_some_and(is_number)
}

fn is_lendable(name: &str) -> bool {
    is_made_up(name) || (is_number(name) && name.len() > SHORT_DIGITS)
}

/// The largest of these values, with its size, if it is heavy.
fn heaviest<'a>(values: impl Iterator<Item = &'a Value>) -> Option<(usize, &'a Value)> {
    let sized = values.map(|value| (Weight::bytes_of(value), value));
    sized.filter(|(bytes, _)| *bytes >= HEAVY_BYTES).max_by_key(|(bytes, _)| *bytes)
}

impl Names {
    pub fn new(graph: &SceneGraph) -> Self {
        let spare = graph.nodes().filter(|node| node.is_deleted() && is_lendable(node.key()));
        let spare = spare.map(|node| node.key().into()).collect();
        Self {
            of_element: HashMap::new(),
            taken: HashSet::new(),
            spare,
            has_piled_up: false,
            made_up: 0,
        }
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
        if is_lendable(&name) {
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
                None => !is_number(name),
            };
            match (&element.content, self.own_key(element)) {
                (Content::List(list), _) => self.bind(id, format!("${list}").into()),
                (_, Some(name)) if is_free(&name) => self.bind(id, name),
                _ => others.push((id, element)),
            }
        }

        if others.is_empty() {
            return;
        }
        self.keep_heavy_values(&mut others, graph, vacant);
        self.has_piled_up |= self.spare.len() >= PILE;
        let has_piled_up = self.has_piled_up;
        let is_lent = |name: &str| is_made_up(name) || (has_piled_up && is_lendable(name));

        // A node with the same parent and tag most likely holds the same values already.
        let mut alike = HashMap::<(Name, String), VecDeque<Name>>::new();
        for (name, parent) in vacant {
            if is_lent(name) && !self.is_taken(name) {
                let tag = graph.node(name).map(SceneNode::tag).unwrap_or_default();
                alike.entry((parent.clone(), tag.into())).or_default().push_back(name.clone());
            }
        }
        for (id, element) in others {
            let own = self.own_key(element).filter(|name| !graph.has_node(name));
            let place = self.get(element.parent).map(|parent| (parent, layout::tag(element)));
            let name = (own.clone().filter(|name| !is_lent(name)))
                .or_else(|| alike.get_mut(&place?)?.pop_front())
                .or_else(|| self.spare.first().filter(|name| is_lent(name)).cloned())
                .or(own)
                .unwrap_or_else(|| self.make_up(graph));
            self.bind(id, name);
        }
    }

    /// Gives an element the numbered node, if one is vacant, that holds its heavy value already.
    /// Leaves the other elements in `new`.
    fn keep_heavy_values(
        &mut self,
        new: &mut Vec<(Id, &Element)>,
        graph: &SceneGraph,
        vacant: &Vacant,
    ) {
        let mut holders = HashMap::<usize, VecDeque<(&Name, &Value)>>::new();
        for name in vacant.keys().filter(|name| is_number(name) || is_made_up(name)) {
            let node = graph.node(name).filter(|_| !self.is_taken(name));
            if let Some((bytes, value)) =
                node.and_then(|node| heaviest(node.properties().map(|(_, value)| value)))
            {
                holders.entry(bytes).or_default().push_back((name, value));
            }
        }
        if holders.is_empty() {
            return;
        }
        let mut holder_for = |element: &Element| {
            let Content::Fields(fields) = &element.content else { return None };
            let (bytes, value) = heaviest(fields.values())?;
            let holders = holders.get_mut(&bytes)?;
            let index = holders.iter().take(MAX_COMPARED).position(|(_, held)| *held == value)?;
            holders.remove(index).map(|(name, _)| name.clone())
        };
        new.retain(|(id, element)| holder_for(element).map(|name| self.bind(*id, name)).is_none());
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
