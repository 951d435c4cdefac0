//! Keeps the page off the nodes that other sessions write.
//!
//! A control loop may log to "robot" while the page has an element with that key. The tracker
//! cannot know, since it never reads the store. So the writer looks, and from then on sends the
//! element's operations to another node. The logged node is never replaced or removed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::keys::is_reusable;
use super::layout::{self, RECORDER};
use super::shared::{Job, Timestamp, options};
use super::size::into_messages;
use crate::message::vector_clock::MAX_LAMPORT_TIME;
use crate::{NOWHERE, OpType, Operation, OperationMeta, SceneGraph, Store, apply_operation};

/// The parent of the nodes that were taken out of the page. No operation just detaches a node.
const LOGGED: &str = "$logged";
/// A look must first read what other processes have written, so most batches go without one.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct LoggedNodes {
    /// The graph as the tracker believes it to be, after the batches so far.
    believed: SceneGraph,
    /// The store's graph at the last look.
    seen: SceneGraph,
    looked_at: Instant,
    /// The page's nodes that were written after an earlier run's last connection had ended.
    written_between_runs: Vec<String>,
    /// How many messages the recorders of other machines had written at the last look.
    remote_messages: Option<u64>,
    /// The node that holds the element, for each key that has been given up.
    aliases: HashMap<String, String>,
    last_time: Timestamp,
    meta: OperationMeta,
}

/// Whether a program may log to a node with this key.
fn is_shared(key: &str) -> bool {
    layout::is_plain(key) && !is_reusable(key)
}

fn is_on_page(graph: &SceneGraph, key: &str) -> bool {
    graph.ancestors(key).any(|above| above == graph.root_key())
}

impl LoggedNodes {
    /// `graph` is what the tracker starts from.
    pub(super) fn new(graph: SceneGraph, now: Timestamp) -> Self {
        let ended = graph.node(RECORDER).filter(|node| layout::has_no_connection(node));
        let ended = ended.map_or(u64::MAX, |node| node.lamport_time());
        let later = graph.walk().filter(|(depth, node)| *depth > 0 && node.lamport_time() > ended);
        Self {
            written_between_runs: later.map(|(_, node)| node.key().into()).collect(),
            believed: graph.clone(),
            seen: graph,
            looked_at: Instant::now(),
            remote_messages: None,
            aliases: HashMap::new(),
            last_time: now,
            meta: OperationMeta::new(MAX_LAMPORT_TIME, ""),
        }
    }

    /// Changes `batch` so that it spares the logged nodes. The session's `stored` earlier messages
    /// must be durable.
    pub(super) fn spare(&mut self, batch: &mut Vec<Job>, store: &Store, session: (&str, u64)) {
        let is_risky = |op: &Operation| op.otype().is_structural() && is_shared(op.key());
        let needs_look = |job: &Job| match job {
            Job::Commit(ops, ..) => ops.iter().any(is_risky),
            job => matches!(job, Job::Flush(_)),
        };
        let is_due = self.looked_at.elapsed() >= LOOK_EVERY || batch.iter().any(needs_look);
        let moves = if is_due { self.look(batch, store, session) } else { Vec::new() };
        let options = options(self.last_time).description("logged");
        for job in batch.iter_mut() {
            let Job::Commit(ops, _, time) = job else { continue };
            self.last_time = self.last_time.max(*time);
            for op in ops {
                let _ = apply_operation(&mut self.believed, op, &self.meta);
                self.redirect(op);
            }
        }
        let moves = into_messages(moves).into_iter();
        batch.splice(..0, moves.map(|(ops, _)| Job::Commit(ops, options.clone(), self.last_time)));
    }

    /// Gives up each node that another session has written, and returns the operations for that.
    fn look(&mut self, batch: &[Job], store: &Store, (id, stored): (&str, u64)) -> Vec<Operation> {
        let (have, mut ops) = (store.have(), Vec::new());
        // A view that lacks the recorder's own writes would show every node as changed.
        if have.get(id) < stored {
            return ops;
        }
        let remote = have.iter().filter(|(other, _)| layout::is_remote_recorder(other, id));
        let remote = remote.fold(0, |sum, (_, count)| count.saturating_add(sum));
        let is_mixed = self.remote_messages.replace(remote).is_some_and(|before| before != remote);
        let before = std::mem::replace(&mut self.seen, store.graph());
        self.looked_at = Instant::now();

        let mut keys = std::mem::take(&mut self.written_between_runs);
        // What another recorder writes is a page too, and the app has been warned of it.
        if !is_mixed {
            let changed = before.changed_keys(&self.seen).into_iter();
            keys.extend(changed.filter(|key| self.is_written_over(key)));
        }
        let commits = batch.iter().flat_map(|job| match job {
            Job::Commit(ops, ..) => &ops[..],
            _ => &[],
        });
        let is_live = |graph: &SceneGraph, key| graph.node(key).is_some_and(|n| !n.is_deleted());
        let created = commits.filter(|op| op.otype().may_create()).map(Operation::key);
        let taken = created.filter(|key| !is_live(&self.believed, key) && is_live(&self.seen, key));
        keys.extend(taken.map(String::from));

        for key in keys {
            if is_shared(&key) && !self.aliases.contains_key(&key) {
                self.give_up(key, &mut ops);
            }
        }
        ops
    }

    fn is_written_over(&self, key: &str) -> bool {
        let Some((own, stored)) = self.believed.node(key).zip(self.seen.node(key)) else {
            return false;
        };
        let is_same = || {
            own.tag() == stored.tag()
                && stored.properties().all(|(path, value)| own.property(path) == Some(value))
        };
        is_on_page(&self.believed, key) && !stored.is_deleted() && !is_same()
    }

    /// Copies the element to a new node in the same place, and takes the old node out of the page.
    fn give_up(&mut self, key: String, ops: &mut Vec<Operation>) {
        let mut alias = format!("$page/{key}");
        while self.seen.has_node(&alias) {
            alias.push('\'');
        }
        self.aliases.insert(key.clone(), alias);
        let parent = self.believed.parents(&key).next().and_then(|key| self.believed.node(key));
        let first = ops.len();
        if let Some((node, parent)) = self.believed.node(&key).zip(parent) {
            let index = parent.children().take_while(|child| *child != key).count();
            ops.push(Operation::node_insert(&key, node.tag()).with_parent(parent.key()));
            ops.extend(node.properties().map(|(path, value)| layout::set(&key, path, value)));
            ops.push(Operation::node_move(&key).with_parent(parent.key()).with_index(index as u64));
            ops.extend(node.children().map(|child| Operation::node_move(child).with_parent(&key)));
        }
        ops[first..].iter_mut().for_each(|op| self.redirect(op));
        if is_on_page(&self.seen, &key) {
            ops.push(Operation::node_insert(LOGGED, "Group").with_parent(NOWHERE));
            ops.push(Operation::node_move(&key).with_parent(LOGGED));
        }
    }

    fn redirect(&self, op: &mut Operation) {
        if let Some(alias) = op.parent_key().and_then(|parent| self.aliases.get(parent)) {
            *op = op.clone().with_parent(alias);
        }
        let Some(alias) = self.aliases.get(op.key()) else { return };
        if matches!(op.otype(), OpType::NodeInsert | OpType::NodeReplace) {
            op.value = layout::with_key(op.value(), op.key());
        }
        op.key = alias.as_str().into();
    }
}
