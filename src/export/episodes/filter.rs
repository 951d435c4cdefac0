//! Turns a store's entries into the messages of a copy of some episodes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashSet;

use super::role::{Role, Roles};
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::ids::numbered_id;
use crate::message::operation::NOWHERE;
use crate::message::{Message, OpType, Operation, SortKey, VectorClock};
use crate::query::property::{PropertyHistory, Source};
use crate::scene::{SceneGraph, SceneNode};
use crate::storage::random_token;
use crate::store::state::{LazyGraph, State};
use crate::time::episodes;
use crate::value::Value;

/// How many properties the warning names.
const MOST_LISTED: usize = 8;

/// A node's key and a path.
type Property = (Str, Str);

/// A session, and a stamp.
type Author = (Str, f64);

pub(super) struct Filter<'a> {
    state: &'a Arc<State>,
    chosen: &'a HashSet<String>,
    /// The source's scene so far, if it has character ids. They would mean nothing in the copy.
    scene: Option<LazyGraph<'a>>,
    /// What has been written outside the chosen episodes since the last of them: the operations on
    /// nodes, and for each property those from its last set on.
    structure: Vec<(Author, Operation)>,
    values: BTreeMap<Property, (Author, Vec<Operation>)>,
    /// The sessions that may have any of those values.
    writers: HashSet<Str>,
    /// The properties that the copy has a value of.
    copied: HashSet<Property>,
    /// Those whose value is from an episode that is left out.
    lost: BTreeSet<Property>,
    /// Those that were lost when the present episode began, and that it has not set; and the same
    /// for all earlier episodes.
    lacking: BTreeSet<Property>,
    lacked: BTreeSet<Property>,
    ready: VecDeque<(Author, Vec<Operation>)>,
    /// No id may stand for two messages, so the copy's sessions get this suffix.
    suffix: u32,
    clock: VectorClock,
    lamport_time: u64,
}

fn set((key, path): &Property, value: Value) -> Operation {
    Operation::new(OpType::StringSet, key, path, value)
}

fn overwrites(op: &Operation) -> bool {
    op.otype.is_set() || op.otype == OpType::TextInit
}

/// Whether it adds to a list, a text or a dict, or takes from one. Such an edit can be left out alone.
fn edits_items(op: &Operation) -> bool {
    let kind = op.otype.as_str().split('.').next();
    !overwrites(op) && matches!(kind, Some("array" | "object" | "string" | "text"))
}

/// The properties that an insert or a replace gives its node.
fn initial(op: &Operation) -> impl Iterator<Item = (Property, &Value)> {
    let all = op.value.as_object().filter(|_| op.otype.may_create());
    all.into_iter().flat_map(|it| it.iter()).map(|(path, it)| ((op.key.clone(), path.into()), it))
}

impl<'a> Filter<'a> {
    /// `folded` knows the episodes that the base holds.
    pub(super) fn new(
        state: &'a Arc<State>,
        chosen: &'a HashSet<String>,
        folded: &Roles,
    ) -> Result<Self> {
        let (structure, values, writers, copied, lost, lacking, lacked, ready) = Default::default();
        let (suffix, clock) = (random_token() as u32, VectorClock::new());
        let mut filter = Self {
            state,
            chosen,
            scene: None,
            structure,
            values,
            writers,
            copied,
            lost,
            lacking,
            lacked,
            ready,
            suffix,
            clock,
            lamport_time: 0,
        };
        let base = state.log.archive().base_graph()?.with_refs();
        filter.add_base(folded, &base);
        filter.scene =
            state.ledger.has_char_ids.then(|| LazyGraph::new(base, state.log.resolver()));
        Ok(filter)
    }

    fn add_base(&mut self, folded: &Roles, base: &SceneGraph) {
        let tops = base.nodes().filter(|node| base.parents(node.key()).next().is_none());
        let top =
            |node: &SceneNode| if node.key() == base.root_key() { None } else { Some(NOWHERE) };
        let mut left = VecDeque::from_iter(tops.map(|node| (node, top(node))));
        let mut seen = HashSet::default();
        while let Some((node, parent)) = left.pop_front() {
            if episodes::is_node(node.key()) || !seen.insert(node.key()) {
                continue;
            }
            left.extend(base.children(node.key()).map(|child| (child, Some(node.key()))));
            let (author, key) = (("base".into(), node.updated_at()), node.key());
            let insert = parent
                .into_iter()
                .fold(Operation::node_insert(key, node.tag()), Operation::with_parent);
            let remove = node.is_deleted().then(|| Operation::node_remove(key));
            [insert].into_iter().chain(remove).for_each(|op| self.hold(&author, op, false));
            for (path, value) in node.properties() {
                let op = set(&(key.into(), path.into()), value.clone());
                self.hold(&author, op, folded.has_left_out(node, path));
            }
        }
    }

    /// Drops what waits for a property, since a later write replaces it.
    fn overwrite(&mut self, property: &Property) {
        self.values.remove(property);
        self.lost.remove(property);
    }

    fn clear_node(&mut self, key: &Str) {
        let first = (key.clone(), Str::default());
        let waiting = self.values.range(&first..).map(|(own, _)| own).take_while(|it| it.0 == *key);
        let lost = self.lost.range(&first..).take_while(|it| it.0 == *key);
        Vec::from_iter(waiting.chain(lost).cloned()).iter().for_each(|own| self.overwrite(own));
    }

    /// Takes an operation from outside the chosen episodes.
    fn hold(&mut self, author: &Author, op: Operation, is_left_out: bool) {
        if op.otype.is_structural() {
            if op.otype == OpType::NodeReplace {
                self.clear_node(&op.key);
            }
            initial(&op)
                .for_each(|(own, it)| self.hold(author, set(&own, it.clone()), is_left_out));
            let value = if op.otype.may_create() { Value::Null } else { op.value.clone() };
            return self.structure.push((author.clone(), Operation { value, ..op }));
        }
        let property = (op.key.clone(), op.path.clone());
        let op = match is_left_out {
            _ if op.is_mark() => return,
            true if edits_items(&op) || !self.lost.insert(property.clone()) => return,
            true => {
                self.values.remove(&property);
                // An older value must not pass for the one that is lost.
                if !self.copied.contains(&property) {
                    return;
                }
                set(&property, Value::Null)
            }
            false if overwrites(&op) => {
                self.overwrite(&property);
                op
            }
            false if self.lost.contains(&property) => return,
            false => op,
        };
        self.writers.insert(author.0.clone());
        let (last, ops) =
            self.values.entry(property).or_insert_with(|| (author.clone(), Vec::new()));
        *last = author.clone();
        ops.push(op);
    }

    /// Passes on the waiting values that are `due`, and all the structure. With `author`, they become
    /// its own.
    fn release(&mut self, author: Option<&Author>, due: impl Fn(&Property, &Str) -> bool) {
        let author = |own: Author| author.cloned().unwrap_or(own);
        self.ready.extend(self.structure.drain(..).map(|(own, op)| (author(own), vec![op])));
        let (released, kept) = std::mem::take(&mut self.values)
            .into_iter()
            .partition::<BTreeMap<_, _>, _>(|(property, (own, _))| due(property, &own.0));
        self.values = kept;
        for (property, (own, ops)) in released {
            self.ready.extend(ops.into_iter().map(|op| (author(own.clone()), vec![op])));
            self.copied.insert(property);
        }
    }

    /// The property's value in the source, after the entry at `position`.
    fn value_at(&self, (key, path): &Property, position: u64) -> Result<Value> {
        let history =
            PropertyHistory::new(self.state, &Source::new(key, path), position..=position)?;
        let samples = history.map(|mut history| history.next()).transpose()?.flatten();
        samples.map_or(Ok(Value::Null), |samples| samples.value(0))
    }

    /// Takes the operations of a chosen episode's entry.
    fn copy(&mut self, author: &Author, ops: &mut [Operation], position: u64) -> Result<()> {
        let (mut edited, mut made_whole) = (Vec::new(), Vec::new());
        for op in ops.iter_mut() {
            if op.otype == OpType::NodeReplace {
                self.clear_node(&op.key);
            }
            let own = (!op.otype.is_structural()).then(|| (op.key.clone(), op.path.clone()));
            if let Some(own) = own.as_ref().filter(|_| !overwrites(op)) {
                // Without the value that it starts from, only its result keeps the samples right.
                if !edits_items(op) && (self.lost.contains(own) || made_whole.contains(own)) {
                    *op = set(own, self.value_at(own, position)?);
                    made_whole.push(own.clone());
                } else if self.values.contains_key(own) {
                    edited.push(own.clone());
                }
            }
            for property in initial(op).map(|(property, _)| property).chain(own) {
                if overwrites(op) || op.otype.may_create() {
                    self.overwrite(&property);
                    self.lacking.remove(&property);
                }
                self.copied.insert(property);
            }
        }
        // Another session's values may be for this episode, and yet sort after its begin.
        if self.writers.remove(&author.0) || !self.structure.is_empty() || !edited.is_empty() {
            self.release(None, |property, session| {
                *session == author.0 || edited.contains(property)
            });
        }
        Ok(())
    }

    /// Takes the next entry in the message order.
    pub(super) fn push(&mut self, role: Role, record: Record) -> Result<()> {
        let Record { position, message, .. } = record;
        let message =
            self.state.log.resolver().message_if(&message, Operation::has_paths_in_blob)?;
        let ops = match &mut self.scene {
            Some(scene) => scene.fold_by_position(&message, &self.state.undos)?,
            None => message.ops().iter().filter(|op| !op.otype.is_meta()).cloned().collect(),
        };
        if self.state.undos.undone_at(message.id()).is_some() {
            return Ok(());
        }
        let author = (message.key().session_id.clone(), message.timestamp());
        let (mut labels, mut ops): (Vec<_>, Vec<_>) =
            ops.into_iter().partition(|op| episodes::is_node(&op.key));
        labels.retain(|op| episodes::id_of(&op.key).is_none_or(|id| self.chosen.contains(id)));
        if labels.iter().all(|op| op.key == episodes::NODE) {
            labels.clear();
        } else if labels.iter().any(|op| op.parent_key() == Some(episodes::NODE)) {
            // Before its begin and in its session, these cannot pass for samples of the episode.
            self.release(Some(&author), |_, _| true);
            self.lacked.append(&mut std::mem::replace(&mut self.lacking, self.lost.clone()));
        }
        if role == Role::Chosen {
            self.copy(&author, &mut ops, position)?;
            labels.append(&mut ops);
        }
        ops.into_iter().for_each(|op| self.hold(&author, op, role == Role::LeftOut));
        self.ready.extend((!labels.is_empty()).then_some((author, labels)));
        Ok(())
    }

    /// The copy's next message, if one is ready.
    pub(super) fn pop(&mut self) -> Result<Option<Message>> {
        let Some(((session, stamp), ops)) = self.ready.pop_front() else { return Ok(None) };
        let session_id = Str::from(format!("{session}-{:08x}", self.suffix));
        let sequence = self.clock.get(&session_id) + 1;
        self.clock.set(&session_id, sequence);
        self.lamport_time += 1;
        let id = numbered_id(&session_id, sequence);
        let key = SortKey { lamport_time: self.lamport_time, session_id, id };
        let resolved = |op: Operation| {
            let value = self.state.log.resolver().value(&op.value)?;
            Ok(Operation { value: value.unwrap_or_else(|| op.value.clone()), ..op })
        };
        let ops = ops.into_iter().map(resolved).collect::<Result<_>>()?;
        Ok(Some(Message::from_parts(key, self.clock.clone(), stamp, ops)?))
    }

    pub(super) fn warning(&self) -> Option<String> {
        let all = || self.lacked.union(&self.lacking).map(|(key, path)| Source::new(key, path));
        let listed = Vec::from_iter(all().take(MOST_LISTED).map(|source| source.to_string()));
        let more = if all().nth(MOST_LISTED).is_some() { ", ..." } else { "" };
        (!listed.is_empty()).then(|| {
            let listed = listed.join(", ");
            format!("some copied episodes lack a value that a left-out one had set: {listed}{more}")
        })
    }
}
