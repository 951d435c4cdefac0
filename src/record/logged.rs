//! Keeps the page off the nodes that other sessions write.
//!
//! A control loop may log to "robot" while the page has an element with that key. The tracker
//! cannot know, since it never reads the store. So the writer looks, and from then on sends the
//! element's operations to another node. The logged node is never replaced or removed.
//!
//! Each write to [`RECORDER`] follows a look. So however a run ends, the next has only the history
//! after the last such write to search.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::clock::Timestamp;
use super::layout::{self, CONNECTION, RECORDER, is_plain};
use super::shared::{Job, options};
use super::size::into_messages;
use crate::collections::Str;
use crate::message::vector_clock::MAX_LAMPORT_TIME;
use crate::{NOWHERE, OpType, Operation, OperationMeta, SceneGraph, Store, apply_operation};

/// The parent of the nodes that were taken out of the page. No operation just detaches a node.
const LOGGED: &str = "$logged";
/// A look must first read what other processes have written, so most batches go without one.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// [`RECORDER`] is written again after this many entries, to keep that search short.
const NOTE_EVERY: u64 = 20_000;

pub(super) struct LoggedNodes {
    /// The graph as the tracker believes it to be, after the batches so far.
    believed: SceneGraph,
    /// The store's graph at the last look.
    seen: SceneGraph,
    looked_at: Instant,
    /// The position up to which history has been searched. `None` before the first look.
    searched: Option<u64>,
    /// That of the last write to [`RECORDER`], or a little less.
    noted: u64,
    /// The page's nodes that were written after an earlier run's last connection had ended. The
    /// graph shows this even after a prune.
    written_between_runs: Vec<String>,
    /// How many messages the recorders of other machines had written at the last look.
    remote_messages: Option<u64>,
    /// The node that holds the element, for each key that has been given up.
    aliases: HashMap<String, String>,
    last_time: Timestamp,
    meta: OperationMeta,
}

/// Those of `keys` that a session other than a recorder's has written after `position`.
fn written_by_others(store: &Store, position: u64, mut keys: HashSet<Str>) -> Vec<String> {
    let mut found = Vec::new();
    if keys.is_empty() || store.have().iter().all(|(session, _)| layout::is_recorder(session)) {
        return found;
    }
    let records = store.0.caught_up().log.records(position.saturating_add(1)..=u64::MAX);
    for record in records.touching(keys.iter().cloned().collect()).map_while(Result::ok) {
        if !layout::is_recorder(&record.key().session_id) {
            let is_write = |op: &&Operation| op.otype().may_create() || !op.otype().is_structural();
            let written = record.message.ops().iter().filter(is_write);
            found.extend(written.filter(|op| keys.remove(&op.key)).map(|op| op.key().into()));
        }
        if keys.is_empty() {
            break;
        }
    }
    found
}

/// The position of the last write to [`RECORDER`], or 0 if history has none. It searches from the
/// end, so a long recording costs no more than a short one.
fn last_noted(store: &Store) -> u64 {
    let state = store.0.caught_up();
    let last_up_to = |end: u64| {
        let records = state.log.records(end.saturating_sub(NOTE_EVERY) + 1..=end);
        let records = records.only_on(Str::new(RECORDER)).map_while(Result::ok);
        records.filter(|record| record.message.ops().iter().any(|op| op.key() == RECORDER)).last()
    };
    let kept = state.ledger.base.position.saturating_add(1)..=state.ledger.count;
    let last = kept.rev().step_by(NOTE_EVERY as usize).find_map(last_up_to);
    last.map_or(0, |record| record.position)
}

fn is_on_page(graph: &SceneGraph, key: &str) -> bool {
    graph.ancestors(key).any(|above| above == graph.root_key())
}

impl LoggedNodes {
    /// `graph` is what the tracker starts from.
    pub(super) fn new(graph: SceneGraph, store: &Store, now: Timestamp) -> Self {
        // Before the first recording, what was under the root was not a page.
        let noted = if graph.has_node(RECORDER) { last_noted(store) } else { store.position() };
        let ended = graph.node(RECORDER).filter(|node| layout::has_no_connection(node));
        let ended = ended.map_or(u64::MAX, |node| node.lamport_time());
        let later = graph.walk().filter(|(depth, node)| *depth > 0 && node.lamport_time() > ended);
        Self {
            written_between_runs: later.map(|(_, node)| node.key().into()).collect(),
            believed: graph.clone(),
            seen: graph,
            looked_at: Instant::now(),
            searched: None,
            noted,
            remote_messages: None,
            aliases: HashMap::new(),
            last_time: now,
            meta: OperationMeta::new(MAX_LAMPORT_TIME, ""),
        }
    }

    /// Changes `batch` so that it spares the logged nodes. The session's `stored` earlier messages
    /// must be durable.
    pub(super) fn spare(&mut self, batch: &mut Vec<Job>, store: &Store, session: (&str, u64)) {
        let is_risky = |op: &Operation| {
            op.key() == RECORDER || (op.otype().is_structural() && is_plain(op.key()))
        };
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
        // This is read first, so that no write falls between two looks.
        let position = store.position();
        let before = std::mem::replace(&mut self.seen, store.graph());
        self.looked_at = Instant::now();

        let mut keys = std::mem::take(&mut self.written_between_runs);
        let mut changed = before.changed_keys(&self.seen);
        // Values show what an undo or a prune has kept out of history. But what another recorder
        // writes is a page too, and the app has been warned of it.
        if !is_mixed {
            keys.extend(changed.extract_if(.., |key| self.is_written_over(key)));
        }
        let from = self.searched.replace(position).unwrap_or_else(|| {
            changed.extend(before.walk().map(|(_, node)| node.key().into()));
            self.noted
        });
        let suspects = changed.iter().filter(|key| is_plain(key) && self.holds_element(key));
        keys.extend(written_by_others(store, from, suspects.map(Str::new).collect()));
        let commits = batch.iter().flat_map(|job| match job {
            Job::Commit(ops, ..) => &ops[..],
            _ => &[],
        });
        let is_live = |graph: &SceneGraph, key| graph.node(key).is_some_and(|n| !n.is_deleted());
        let created = commits.filter(|op| op.otype().may_create()).map(Operation::key);
        let taken = created.filter(|key| !is_live(&self.believed, key) && is_live(&self.seen, key));
        keys.extend(taken.map(String::from));

        for key in keys {
            if is_plain(&key) && !self.aliases.contains_key(&key) {
                self.give_up(key, &mut ops);
            }
        }
        if position.saturating_sub(self.noted) >= NOTE_EVERY {
            self.noted = position;
            let connection = self.believed.property(RECORDER, CONNECTION);
            ops.extend(connection.map(|number| layout::set(RECORDER, CONNECTION, number)));
        }
        ops
    }

    fn holds_element(&self, key: &str) -> bool {
        let is_live = self.seen.node(key).is_some_and(|node| !node.is_deleted());
        is_live && !self.aliases.contains_key(key) && is_on_page(&self.believed, key)
    }

    fn is_written_over(&self, key: &str) -> bool {
        let Some((own, stored)) = self.believed.node(key).zip(self.seen.node(key)) else {
            return false;
        };
        let is_same = || {
            own.tag() == stored.tag()
                && stored.properties().all(|(path, value)| own.property(path) == Some(value))
        };
        self.holds_element(key) && !is_same()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{CommitOptions, Retention};

    #[test]
    fn the_last_write_to_the_recorder_is_found_however_far_back() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path().join("store")).unwrap();
        let session = store.session("a").unwrap();
        let log = |key, count| {
            for n in 0..count {
                session.log_deferred(key, [("n", n as f64)], CommitOptions::new()).unwrap();
            }
            store.flush().unwrap();
        };
        log("robot", 10);
        assert_eq!(last_noted(&store), 0);
        log(RECORDER, 2);
        for count in [0, NOTE_EVERY - 1, 1, 1] {
            log("robot", count);
            assert_eq!(last_noted(&store), 12);
            store.checkpoint().unwrap();
        }
        store.ack_all(&store.have()).unwrap();
        assert!(store.prune(Retention::entries(NOTE_EVERY + 5)).unwrap().folded > 0);
        assert_eq!(last_noted(&store), 12);
        store.prune(Retention::entries(5)).unwrap();
        assert_eq!(last_noted(&store), 0);
    }
}
