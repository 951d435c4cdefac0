//! The operations that keep a graph in step with a page.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;

use super::files::find_addresses;
use super::inputs::Sample;
use super::keys::{KeyAllocator, NodeKey, Vacant};
use super::layout::{self, CONNECTION, RECORDER};
use super::options::{Client, Options};
use super::page::{Changes, Content, Id, Page, ROOT};
use super::size::fits_a_message;
use crate::message::vector_clock::MAX_LAMPORT_TIME;
use crate::{NOWHERE, Operation, OperationMeta, SceneGraph, Value, apply_operation};

pub(super) struct Mirror<'a> {
    options: &'a Options,
    /// The stored graph, as it will be once all the operations so far are written.
    graph: SceneGraph,
    keys: KeyAllocator,
    ops: Vec<Operation>,
    meta: OperationMeta,
    /// The addresses of the app's files that the page has named since these were last taken.
    pub(super) addresses: Vec<String>,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(options: &'a Options, graph: SceneGraph) -> Self {
        // With the latest Lamport time that there is, no set is superseded.
        let meta = OperationMeta::new(MAX_LAMPORT_TIME, "");
        let keys = KeyAllocator::new(&graph);
        Self { options, keys, graph, ops: Vec::new(), meta, addresses: Vec::new() }
    }

    /// Brings the graph to `page`, whatever it held. That costs the size of both.
    pub(super) fn adopt(&mut self, page: &Page) -> Vec<Operation> {
        let vacant = self.keys.release_all(&self.graph);
        self.write(page, ROOT, None);
        let all = Changes { first_new: ROOT + 1, relisted: [ROOT].into(), ..Changes::default() };
        self.arrange(page, &all, vacant);
        // A file may have changed since an earlier page named it.
        for (_, node) in self.graph.walk().filter(|(_, node)| node.tag() != layout::TEXT_TAG) {
            for (_, value) in node.properties() {
                find_addresses(value, self.options.file_prefix.as_deref(), &mut self.addresses);
            }
        }
        take(&mut self.ops)
    }

    /// The same for a page that was in step before `changes`. That costs only their size.
    pub(super) fn follow(&mut self, page: &Page, changes: &Changes) -> Vec<Operation> {
        // A new tag may take an element out of the recording, or bring it in.
        let is_turned = |id: &Id| {
            page.get(*id).is_some()
                && page.is_skipped(*id, &self.options.skip) == self.keys.get(*id).is_some()
        };
        if changes.reshaped.range(..changes.first_new).any(is_turned) {
            return self.adopt(page);
        }
        let vacant = self.keys.release(&changes.dropped);
        // New elements have no nodes yet, and are written whole when they get them.
        for id in &changes.reshaped {
            let parent = page.get(*id).filter(|_| *id != ROOT).map(|element| element.parent);
            self.write(page, *id, parent.and_then(|id| self.keys.get(id)).as_deref());
        }
        for (id, field) in &changes.written {
            self.write_field(page, *id, field);
        }
        self.arrange(page, changes, vacant);
        let prefix = self.options.file_prefix.as_deref();
        for op in &self.ops {
            if self.graph.node(op.key()).is_some_and(|node| node.tag() != layout::TEXT_TAG) {
                find_addresses(op.value(), prefix, &mut self.addresses);
            }
        }
        take(&mut self.ops)
    }

    /// Every input is a sample, so it is written even if it repeats the last.
    pub(super) fn input(&mut self, sample: &Sample) -> Vec<Operation> {
        let Sample { node, input, arrival, connection, .. } = sample;
        self.insert_apart(node);
        let arrival = Value::from(*arrival);
        let values = [
            ("key", &input.key),
            ("value", &input.value),
            ("ts", &input.ts),
            ("arrival", &arrival),
        ];
        self.ops.extend(values.map(|(path, value)| layout::set(node, path, value)));
        self.set_changed(node, CONNECTION, &(*connection).into());
        take(&mut self.ops)
    }

    pub(super) fn file(&mut self, name: &str, data: &Value) -> Vec<Operation> {
        let node = format!("$file/{name}");
        self.insert_apart(&node);
        self.set_changed(&node, "data", data);
        take(&mut self.ops)
    }

    /// Says whose page the graph now holds. With `None`, it is that of a connection that has ended.
    pub(super) fn describe(&mut self, connection: Option<(u64, &Client)>) -> Vec<Operation> {
        self.insert_apart(RECORDER);
        if let Some(version) = &self.options.vuer {
            self.set_changed(RECORDER, "vuer", &version.as_str().into());
        }
        if let Some((_, client)) = connection {
            self.set_changed(RECORDER, "client", &client.version.as_deref().into());
        }
        self.set_changed(RECORDER, CONNECTION, &connection.map(|(number, _)| number).into());
        take(&mut self.ops)
    }

    /// Makes sure of a node that is not under the root.
    fn insert_apart(&mut self, key: &str) {
        if !self.graph.has_node(key) {
            self.emit(Operation::node_insert(key, "Group").with_parent(NOWHERE));
        }
    }

    /// Gives the new elements their nodes and places, and removes the nodes that stay vacant.
    fn arrange(&mut self, page: &Page, changes: &Changes, mut vacant: Vacant) {
        self.keys.assign(page, changes.first_new, &self.options.skip, &self.graph, &vacant);
        let mut lists = BTreeMap::<Id, Vec<Id>>::new();
        for (id, element) in page.elements_from(changes.first_new) {
            lists.entry(element.parent).or_default().push(id);
            lists.entry(id).or_default();
        }
        // Parents are in place before their children, so no move makes a cycle.
        for (id, children) in lists {
            let Some(parent) = self.keys.get(id) else { continue };
            if id >= changes.first_new || changes.relisted.contains(&id) {
                self.order_children(page, id, &parent, &mut vacant);
            } else {
                children.into_iter().for_each(|child| _ = self.place(page, child, &parent, None));
            }
        }
        for (key, parent) in vacant.into_iter().rev() {
            if !self.keys.is_taken(&key) {
                self.remove(key, &parent);
            }
        }
    }

    /// Puts all the children of `id` in order under its node. Those that are in order stay.
    fn order_children(
        &mut self,
        page: &Page,
        id: Id,
        parent: &NodeKey,
        vacant: &mut Vacant,
    ) -> Option<()> {
        let stored = Vec::from_iter(self.graph.node(parent)?.children().map(NodeKey::from));
        // A tombstone that comes back may still list children.
        for orphan in stored.iter().filter(|key| !self.keys.is_taken(key)) {
            vacant.entry(orphan.clone()).or_insert_with(|| parent.clone());
        }
        let children = page.get(id)?.children.iter();
        let children = Vec::from_iter(children.filter_map(|id| Some((*id, self.keys.get(*id)?))));
        let wanted = HashSet::<&NodeKey>::from_iter(children.iter().map(|(_, key)| key));
        let (mut stored, mut moved, mut index) = (stored.iter().peekable(), HashSet::new(), 0);
        for (child, key) in &children {
            // A child that is about to leave still counts for the index.
            while let Some(old) = stored.next_if(|old| moved.contains(old) || !wanted.contains(old))
            {
                index += u64::from(!moved.contains(old));
            }
            if stored.next_if_eq(&key).is_some() {
                self.write(page, *child, Some(parent));
            } else {
                self.place(page, *child, parent, stored.peek().map(|_| index));
                moved.insert(key);
            }
            index += 1;
        }
        Some(())
    }

    /// Writes the element's node, and puts it at `index` under `parent`, by default last.
    fn place(&mut self, page: &Page, id: Id, parent: &str, index: Option<u64>) -> Option<()> {
        let key = self.keys.get(id)?;
        let is_live = self.graph.node(&key).is_some_and(|node| !node.is_deleted());
        self.write(page, id, Some(parent));
        let step = Operation::node_move(&key).with_parent(parent);
        match index {
            Some(index) => self.emit(step.with_index(index)),
            None if is_live => self.emit(step),
            None => {}
        }
        Some(())
    }

    /// Gives the element's node its tag and exactly its properties. Only the root has no `parent`.
    fn write(&mut self, page: &Page, id: Id, parent: Option<&str>) -> Option<()> {
        let (element, key) = (page.get(id)?, self.keys.get(id)?);
        let (tag, properties) =
            (layout::tag(element), layout::properties(element, &key, id == ROOT));
        let whole = match self.graph.node(&key) {
            None => Some(Operation::node_insert(&key, tag)),
            Some(node) => {
                let has_extra = node.properties().any(|(path, _)| properties.get(path).is_none());
                let needs_replace = node.is_deleted() || node.tag() != tag || has_extra;
                needs_replace.then(|| Operation::node_replace(&key, tag))
            }
        };
        if let Some(mut bare) = whole {
            if let Some(parent) = parent {
                bare = bare.with_parent(parent);
            }
            let full = bare.clone().with_value(properties.clone());
            if !properties.is_empty() && fits_a_message(&full) {
                self.emit(full);
                return Some(());
            }
            self.emit(bare);
        }
        properties.iter().for_each(|(path, value)| self.set_changed(&key, path, value));
        Some(())
    }

    fn write_field(&mut self, page: &Page, id: Id, field: &str) -> Option<()> {
        let (Content::Fields(fields), key) = (&page.get(id)?.content, self.keys.get(id)?) else {
            return None;
        };
        self.set_changed(&key, &layout::path(field), fields.get(field)?);
        Some(())
    }

    fn set_changed(&mut self, key: &str, path: &str, value: &Value) {
        if self.graph.property(key, path) != Some(value) {
            self.emit(layout::set(key, path, value));
        }
    }

    /// A tombstone would keep its properties for ever, so they are cleared first.
    fn remove(&mut self, key: NodeKey, parent: &str) {
        let Some(node) = self.graph.node(&key) else { return };
        if node.properties().next().is_some() {
            self.emit(Operation::node_replace(&key, node.tag()).with_parent(parent));
        }
        self.emit(Operation::node_remove(&key));
        self.keys.retire(key);
    }

    fn emit(&mut self, op: Operation) {
        // If it fails, the store refuses it too, and the writer warns of that.
        let _ = apply_operation(&mut self.graph, &op, &self.meta);
        self.ops.push(op);
    }
}
