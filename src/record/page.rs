//! What one page of vuer's client holds, and what each event does to it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use indexmap::IndexMap;

use super::event::{Child, ElementData, Key, LISTS, MAX_DEPTH, Step, Target};
use super::options::{Patterns, Quirks};
use crate::Value;

/// Ids only grow, and the page only appends. So parents have lower ids than their children, and
/// siblings are in the order of their ids.
pub(super) type Id = usize;

/// The first ids stand for the [`LISTS`]. The root stands for the first list, and holds the others.
pub(super) const ROOT: Id = 0;
const BACKGROUND: Id = 2;

/// The ids from a list down to an element. Elements never move, and the page's depth-first search
/// meets them in the order of their paths.
type Path = Arc<[Id]>;

#[derive(Clone)]
pub(super) enum Content {
    /// One of the root's other lists. The element's id says which.
    List,
    Bare(Value),
    /// The fields include `tag` and `key`.
    Fields(IndexMap<String, Value>),
}

#[derive(Clone)]
pub(super) struct Element {
    pub(super) key: Key,
    pub(super) content: Content,
    pub(super) parent: Id,
    pub(super) children: BTreeSet<Id>,
    path: Path,
}

/// What one event did. Some of the ids may be gone again.
#[derive(Clone, Default)]
pub(super) struct Changes {
    /// Elements from this id on are new.
    pub(super) first_new: Id,
    /// The removed elements, each with its parent. Siblings are in order.
    pub(super) dropped: Vec<(Id, Id)>,
    /// The elements whose children were all replaced.
    pub(super) relisted: BTreeSet<Id>,
    /// The elements that lost a field or have another tag.
    pub(super) reshaped: BTreeSet<Id>,
    /// The other fields that have new values.
    pub(super) written: Vec<(Id, String)>,
    /// Whether elements were left out for their depth.
    pub(super) is_too_deep: bool,
}

#[derive(Clone)]
pub(super) struct Page {
    elements: BTreeMap<Id, Element>,
    next_id: Id,
    by_key: BTreeSet<(Key, Path)>,
    by_parent: BTreeSet<(Id, Key, Id)>,
    /// The elements that the next sweep could change.
    unswept: BTreeSet<Id>,
    changes: Changes,
    pub(super) quirks: Quirks,
}

impl Page {
    /// A page with four empty lists. A real page starts with more.
    pub(super) fn blank(quirks: Quirks) -> Self {
        let list = |id| {
            let (content, children) = match id {
                ROOT => {
                    let fields = IndexMap::from([("tag".into(), "Scene".into())]);
                    (Content::Fields(fields), (1..LISTS.len()).collect())
                }
                _ => (Content::List, BTreeSet::new()),
            };
            (id, Element { key: Key::Absent, content, parent: ROOT, children, path: [id].into() })
        };
        Self {
            elements: (0..LISTS.len()).map(list).collect(),
            next_id: LISTS.len(),
            by_key: BTreeSet::new(),
            by_parent: BTreeSet::new(),
            unswept: BTreeSet::new(),
            changes: Changes::default(),
            quirks,
        }
    }

    pub(super) fn get(&self, id: Id) -> Option<&Element> {
        self.elements.get(&id)
    }

    pub(super) fn elements_from(&self, first: Id) -> impl Iterator<Item = (Id, &Element)> {
        self.elements.range(first..).map(|(id, element)| (*id, element))
    }

    pub(super) fn apply(&mut self, steps: Vec<Step>) -> Changes {
        self.changes.first_new = self.next_id;
        for step in steps {
            self.step(step);
        }
        take(&mut self.changes)
    }

    /// `None` if the step finds nothing to work on.
    fn step(&mut self, step: Step) -> Option<()> {
        let quirks = self.quirks;
        match step {
            Step::Set(element) if quirks.set_clears => self.overwrite(ROOT, self.clearing(element)),
            Step::Set(element) | Step::UpdateRoot(element) => self.overwrite(ROOT, element),
            Step::Add(to, child) if quirks.add_searches_children => {
                let parent = match to {
                    Target::Unnamed => ROOT,
                    Target::List(list) => self.find(&Key::Text(LISTS[list].into()), &[ROOT])?,
                    Target::Key(key) => self.find(&key, &[ROOT])?,
                };
                self.append(parent, child)
            }
            Step::Add(to, child) => self.append(self.resolve(&to)?, child),
            Step::Update(element) => self.overwrite(self.find(&element.key, &[])?, element),
            Step::Upsert(Target::Key(_), _) if quirks.upsert_needs_list => None,
            Step::Upsert(to, element) => {
                let parent = self.resolve(&to)?;
                let within = match to {
                    Target::Unnamed if !quirks.upsert_searches_children => &[][..],
                    _ => &self.get(parent)?.path,
                };
                match self.find(&element.key, within) {
                    Some(id) => self.overwrite(id, element),
                    None => self.append(parent, Child::Element(element)),
                }
            }
            Step::Remove(keys) if quirks.remove_takes_first => {
                for key in keys {
                    let first = self.items(ROOT).next()?;
                    if key == Key::Unique || self.get(first)?.key != key {
                        self.remove(first);
                    }
                }
                Some(())
            }
            Step::Remove(keys) if quirks.remove_searches_tops => {
                for key in keys {
                    let mut lists =
                        (0..LISTS.len()).map(|list| Vec::from_iter(self.among(list, &key)));
                    for id in lists.find(|found| !found.is_empty()).unwrap_or_default() {
                        self.remove(id);
                    }
                }
                Some(())
            }
            Step::Remove(keys) => {
                for key in keys {
                    self.find_to_remove(&key).and_then(|id| self.remove(id));
                }
                self.sweep();
                Some(())
            }
        }
    }

    /// `set`, and the removal of each of the root's fields and lists that it lacks.
    fn clearing(&self, mut set: ElementData) -> ElementData {
        if let Some(Content::Fields(fields)) = self.get(ROOT).map(|root| &root.content) {
            let given = BTreeSet::from_iter(set.fields.iter().map(|(name, _)| name.clone()));
            let lost = fields.keys().filter(|name| *name != "tag" && !given.contains(*name));
            set.fields.extend(lost.map(|name| (name.clone(), None)));
        }
        for list in 0..LISTS.len() {
            if set.lists.iter().all(|(given, _)| *given != list) {
                set.lists.push((list, Vec::new()));
            }
        }
        set
    }

    /// Whether the key or the tag of this element, or of one above it, is among the patterns.
    pub(super) fn is_skipped(&self, id: Id, skip: &Patterns) -> bool {
        let matches = |element: &Element| match &element.content {
            Content::Fields(fields) => ["key", "tag"].iter().any(|name| {
                fields.get(*name).and_then(Value::as_str).is_some_and(|n| skip.matches(&n))
            }),
            _ => false,
        };
        let path = || self.get(id).map_or(&[][..], |element| &element.path[1..]);
        !skip.0.is_empty() && path().iter().filter_map(|id| self.get(*id)).any(matches)
    }

    fn resolve(&self, to: &Target) -> Option<Id> {
        match to {
            Target::Unnamed => Some(ROOT),
            Target::List(list) => Some(*list),
            Target::Key(key) => self.find(key, &[]),
        }
    }

    /// The first element with `key`, at the path `within` or below it.
    fn find(&self, key: &Key, within: &[Id]) -> Option<Id> {
        let (found, path) = self.by_key.range((key.clone(), within.into())..).next()?;
        path.last().copied().filter(|_| found == key && path.starts_with(within))
    }

    /// A removal looks along a whole list before it goes into any item.
    fn find_to_remove(&self, key: &Key) -> Option<Id> {
        let path = &self.get(self.find(key, &[])?)?.path;
        path.iter().find_map(|parent| self.among(*parent, key).next())
    }

    /// The children of `parent` that have `key`.
    fn among(&self, parent: Id, key: &Key) -> impl Iterator<Item = Id> {
        let range = (parent, key.clone(), Id::MIN)..=(parent, key.clone(), Id::MAX);
        self.by_parent.range(range).map(|(.., id)| *id)
    }

    /// The children of `id`, without the root's other lists.
    pub(super) fn items(&self, id: Id) -> impl Iterator<Item = Id> {
        self.get(id).into_iter().flat_map(|parent| parent.children.range(LISTS.len()..)).copied()
    }

    fn append(&mut self, parent: Id, child: Child) -> Option<()> {
        let (id, holder) = (self.next_id, self.elements.get_mut(&parent)?);
        if holder.path.len() > MAX_DEPTH {
            self.changes.is_too_deep = true;
            return None;
        }
        self.next_id += 1;
        holder.children.insert(id);
        if let Content::Fields(fields) = &mut holder.content
            && fields.shift_remove("children").is_some()
        {
            self.changes.reshaped.insert(parent);
        }
        let path: Path = holder.path.iter().copied().chain([id]).collect();
        let (key, content, lists) = match child {
            Child::Bare(value) => (Key::Absent, Content::Bare(value), Vec::new()),
            Child::Element(ElementData { key, fields, lists }) => {
                let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
                (key, Content::Fields(fields.collect()), lists)
            }
        };
        if key != Key::Unique {
            self.by_key.insert((key.clone(), path.clone()));
            self.by_parent.insert((parent, key.clone(), id));
        }
        if content.is_group() || matches!(content, Content::Bare(_)) {
            self.unswept.insert(id);
        }
        self.elements.insert(id, Element { key, content, parent, children: BTreeSet::new(), path });
        for child in lists.into_iter().flat_map(|(_, children)| children) {
            self.append(id, child);
        }
        Some(())
    }

    fn overwrite(&mut self, id: Id, element: ElementData) -> Option<()> {
        let Content::Fields(fields) = &mut self.elements.get_mut(&id)?.content else { return None };
        for (name, value) in element.fields {
            if name == "key" || fields.get(&name) == value.as_ref() {
                continue;
            }
            if name == "tag" || value.is_none() {
                self.changes.reshaped.insert(id);
                self.unswept.insert(id);
            } else {
                self.changes.written.push((id, name.clone()));
            }
            match value {
                Some(value) => fields.insert(name, value),
                None => fields.shift_remove(&name),
            };
        }
        for (list, children) in element.lists {
            let parent = if id == ROOT { list } else { id };
            self.changes.relisted.insert(parent);
            for old in Vec::from_iter(self.items(parent)) {
                self.remove(old);
            }
            for child in children {
                self.append(parent, child);
            }
        }
        Some(())
    }

    /// Takes `id` away with all below it, and returns its parent.
    fn remove(&mut self, id: Id) -> Option<Id> {
        let Element { key, parent, children, path, .. } = self.elements.remove(&id)?;
        self.by_key.remove(&(key.clone(), path));
        self.by_parent.remove(&(parent, key, id));
        self.unswept.remove(&id);
        self.changes.dropped.push((id, parent));
        for child in children {
            self.remove(child);
        }
        self.elements.get_mut(&parent)?.children.remove(&id);
        self.unswept.insert(parent);
        Some(parent)
    }

    /// After a `REMOVE` the page drops empty groups. In passing it turns the strings that it meets
    /// into objects without a tag, which show nothing.
    ///
    /// What a sweep cannot reach now it never will, as a string that begins a list stays there.
    fn sweep(&mut self) {
        let reached =
            Vec::from_iter(take(&mut self.unswept).into_iter().filter(|id| self.is_swept(*id)));
        for id in &reached {
            if let Some(Element { content: content @ Content::Bare(_), .. }) =
                self.elements.get_mut(id)
            {
                *content = Content::Fields(IndexMap::new());
                self.changes.reshaped.insert(*id);
            }
        }
        let is_empty_group =
            |element: &Element| element.content.is_group() && element.children.is_empty();
        for id in reached {
            let mut next = Some(id);
            while let Some(id) = next.filter(|id| self.get(*id).is_some_and(is_empty_group)) {
                next = self.remove(id);
            }
        }
    }

    /// The sweep goes through two of the lists, and into no list that begins with a string.
    fn is_swept(&self, id: Id) -> bool {
        let begins_with_text = |parent: &Id| {
            let first = self.items(*parent).next().and_then(|first| self.get(first));
            matches!(first, Some(Element { content: Content::Bare(Value::String(_)), .. }))
        };
        match self.get(id).map(|element| &element.path[..]) {
            Some([above @ .., _]) => {
                matches!(above, [ROOT | BACKGROUND, ..]) && !above.iter().any(begins_with_text)
            }
            _ => false,
        }
    }
}

impl Content {
    fn is_group(&self) -> bool {
        let Self::Fields(fields) = self else { return false };
        fields.get("tag").and_then(Value::as_str).is_some_and(|t| t.eq_ignore_ascii_case("group"))
    }
}
