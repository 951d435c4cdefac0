//! Whatever way a late message takes, the result is that of sorting everything and folding it afresh:
//! the order of nodes, children and properties, the times, the receipts and the changed keys.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::mpsc::channel;

use fastrand::Rng;

use crate::apply::OpContext;
use crate::apply::dispatch::apply;
use crate::ledger::Base;
use crate::order::{Change, Plan, Window};
use crate::simulator::cut::{STORE, folder, options};
use crate::simulator::machine::disk::SimulatedDisk;
use crate::simulator::machine::medium::Medium;
use crate::simulator::model::Model;
use crate::simulator::seeded;
use crate::simulator::small::verify;
use crate::simulator::tripwire::Tripwire;
use crate::simulator::writers::Writers;
use crate::storage::codec::{decode_graph, encode_base};
use crate::{
    Error, Events, Message, Note, Operation, Options, Receipt, Retention, SceneGraph, SceneNode,
    Snapshot, Store, VectorClock,
};

/// Everything that a user can see of a node, in order. Long values count by their hashes.
fn spelled(node: &SceneNode) -> String {
    let paths = Vec::from_iter(node.properties().map(|(path, _)| path));
    format!(
        "{} {paths:?} {}",
        node.key(),
        SceneGraph::from_nodes("", [node.clone()]).content_hash()
    )
}

struct Run {
    seed: u64,
    rng: Rng,
    disk: SimulatedDisk,
    tripwire: Tripwire,
    store: Store,
    events: Events,
    /// The graph of the last event.
    shown: SceneGraph,
    writers: Writers,
    model: Model,
    /// A prune changes the order of nodes and of properties.
    is_pruned: bool,
}

fn open(disk: &SimulatedDisk, tripwire: &Tripwire) -> Store {
    let options = Options { file_bytes: 4 << 10, tripwire: tripwire.clone(), ..options(disk) };
    options.open(STORE).unwrap()
}

impl Run {
    fn new(seed: u64) -> Self {
        seeded::start(seed);
        let (mut rng, tripwire) = (Rng::with_seed(seed), Tripwire::default());
        let disk = SimulatedDisk::new(Medium::new(Path::new("/")), seed);
        let (store, mut model) = (open(&disk, &tripwire), Model::default());
        if rng.u8(..4) == 0 {
            model.base = Writers::odd_base();
            store.init_from_server(Snapshot::new(model.base.clone()), []).unwrap();
        }
        let ((shown, events), writers) = (store.subscribe(), Writers::new(rng.fork()));
        Self { seed, rng, disk, tripwire, store, events, shown, writers, model, is_pruned: false }
    }

    #[track_caller]
    fn assert_same(&self, found: &SceneGraph, expected: &SceneGraph) {
        let [found, expected] = [found, expected].map(|graph| {
            let mut nodes = Vec::from_iter(graph.nodes());
            if self.is_pruned {
                nodes.sort_by_key(|node| node.key());
            }
            nodes
        });
        assert_eq!(found.len(), expected.len(), "seed {}", self.seed);
        for (found, expected) in found.into_iter().zip(expected) {
            let paths = |node| SceneNode::properties(node).map(|(path, _)| path);
            let is_same = found == expected && (self.is_pruned || paths(found).eq(paths(expected)));
            assert!(is_same, "seed {}: {} is not {}", self.seed, spelled(found), spelled(expected));
        }
    }

    #[track_caller]
    fn assert_changed(&self, before: &SceneGraph, after: &SceneGraph, keys: &[String]) {
        let all = BTreeSet::from_iter(before.nodes().chain(after.nodes()).map(SceneNode::key));
        // A prune empties tombstones without an event.
        let is_changed = |key: &&str| match before.node(key).zip(after.node(key)) {
            Some((a, b)) => {
                let may_differ = if self.is_pruned { a.is_deleted() } else { !a.is_unchanged(b) };
                a != b || (may_differ && keys.iter().any(|told| told == key))
            }
            None => true,
        };
        let changed = all.into_iter().filter(is_changed);
        assert_eq!(keys, Vec::from_iter(changed), "seed {}", self.seed);
    }

    /// The notes of every entry.
    fn notes(&self) -> HashMap<&str, Vec<(usize, Note)>> {
        let (mut graph, undone) = (self.model.base.clone(), self.model.undone());
        let notes = self.model.sorted().into_iter().map(|message| {
            let notes = message.ops().iter().enumerate().filter_map(|(index, op)| {
                let note = match op.target() {
                    Some(id) => {
                        self.model.folded.iter().any(|m| m.id() == id).then_some(Note::TargetFolded)
                    }
                    None if undone.contains_key(message.id()) => None,
                    None => apply(&mut graph, op, OpContext::of(message, index)),
                };
                Some((index, note?))
            });
            (message.id(), notes.collect())
        });
        notes.collect()
    }

    /// The model must have the messages.
    fn check_receipts(&self, receipts: Vec<Receipt>) {
        let (notes, undone) = (self.notes(), self.model.undone());
        for Receipt { message, position, notes: found, undone: is_undone, .. } in receipts {
            let entry = self.model.entries.iter().find(|entry| entry.message.id() == message.id());
            if position.is_some() {
                let expected = (entry.map(|entry| entry.position), &notes[message.id()]);
                assert_eq!((position, &found), expected, "seed {}: {}", self.seed, message.id());
                assert_eq!(is_undone, undone.contains_key(message.id()), "seed {}", self.seed);
            }
        }
    }

    fn add(&mut self, messages: &[Message]) {
        messages.iter().for_each(|message| self.model.add(message, true, None));
    }

    fn send(&mut self, most: usize) -> Vec<Message> {
        self.writers.send(self.rng.usize(1..=most), self.model.lamport_time())
    }

    /// Runs `call`. If that reaches `point`, other messages are stored there, and maybe a copy of one
    /// of `own`.
    fn amid<T>(
        &mut self,
        point: &'static str,
        own: &[Message],
        call: impl FnOnce(&Store) -> T,
    ) -> T {
        let (mut others, (sender, sent)) = (self.send(4), channel());
        others.extend(self.rng.choice(own).filter(|_| self.rng.u8(..4) == 0).cloned());
        let (store, checkpoints) = (self.store.clone(), point == "replay" && self.rng.bool());
        self.tripwire.run_at(point, move || {
            others.iter().for_each(|other| store.append_deferred(other.clone()).unwrap());
            if checkpoints { store.checkpoint() } else { store.flush() }.unwrap();
            sender.send(others).unwrap();
        });
        let result = call(&self.store);
        self.tripwire.clear();
        self.add(&sent.try_recv().unwrap_or_default());
        result
    }

    fn append(&mut self, most: usize) {
        let messages = self.send(most);
        let append = |store: &Store| store.append_batch(messages.clone()).unwrap();
        let receipts = match self.rng.u8(..4) {
            0 => self.amid("replay", &messages, append),
            _ => append(&self.store),
        };
        self.add(&messages);
        self.check_receipts(receipts);
    }

    /// A stream's positions depend on when the others come, so the model takes them from the store.
    fn stream(&mut self) {
        let (mut messages, before) = (self.send(40), self.model.clone());
        let known = self.rng.choice(before.messages().chain(&messages).collect::<Vec<_>>());
        messages.extend(known.cloned());
        let append = |store: &Store| store.append_stream(messages.iter().cloned().map(Ok)).unwrap();
        let appended = match self.rng.bool() {
            true => self.amid("merge", &messages, append),
            false => append(&self.store),
        };
        let others = self.model.position() - before.position();
        assert_eq!(appended.stored + appended.duplicates, messages.len() as u64);
        assert!(appended.stored + others >= self.store.position() - before.position());
        self.add(&messages);
        let expected = std::mem::replace(&mut self.model, before);
        let entries = self.store.entries(self.model.position() + 1..);
        self.add(&Vec::from_iter(entries.map(|entry| entry.unwrap().message)));
        assert!(self.model.sorted() == expected.sorted(), "seed {}", self.seed);
    }

    fn step_for(&mut self) {
        let session = ["fast", "bo", "slow"][self.rng.usize(..3)];
        let (undone, is_undo) = (self.model.undone(), self.rng.u8(..3) > 0);
        let last_edit = self.model.sorted().into_iter().rfind(|message| {
            message.session_id() == session
                && !message.has_meta()
                && !undone.contains_key(message.id())
        });
        let last_edit = last_edit.map(|edit| edit.id().to_owned());
        let step = |store: &Store| match is_undo {
            true => store.undo_for(session).unwrap(),
            false => store.redo_for(session).unwrap(),
        };
        let receipt = self.amid("replay", &[], step);
        let target = receipt.as_ref().and_then(|receipt| receipt.message.ops()[0].target());
        assert!(!is_undo || target == last_edit.as_deref(), "seed {}", self.seed);
        self.add(&Vec::from_iter(receipt.iter().map(|receipt| receipt.message.clone())));
        self.check_receipts(receipt.into_iter().collect());
    }

    fn prune(&mut self) {
        let before = self.model.clone();
        self.store.prune(Retention::entries(self.rng.u64(..=before.entries.len() as u64))).unwrap();
        self.is_pruned = true;
        let left = self.store.entries(..).map(|entry| entry.unwrap().message.id().to_owned());
        let left = BTreeSet::from_iter(left);
        let goes = |message: &Message| !left.contains(message.id());
        let base = self.store.base().unwrap().graph;
        self.assert_same(&base, &self.model.graph_of(goes));
        self.model.fold(base, goes);
        for position in self.model.some_positions(3).into_iter().chain([before.position()]) {
            self.assert_same(&self.model.graph_at(position), &before.graph_at(position));
        }
    }

    fn check_past(&mut self) {
        let from = self.rng.u64(self.model.earliest..=self.model.position());
        let mut before = self.store.graph_at(from).unwrap();
        self.assert_same(&before, &self.model.graph_at(from));
        for frame in self.store.playback(from).unwrap().take(8).map(Result::unwrap) {
            self.assert_same(&frame.graph, &self.model.graph_at(frame.entry.position));
            self.assert_changed(&before, &frame.graph, &frame.changed_keys);
            let changes = self.store.diff(frame.entry.position - 1, frame.entry.position).unwrap();
            // What a tombstone holds depends on where a replay starts.
            let [found, expected] = [changes, before.diff(&frame.graph)].map(|mut changes| {
                changes.retain(|change| !self.is_pruned || change.before != change.after);
                changes
            });
            assert!(found == expected, "seed {}: {found:?}", self.seed);
            before = frame.graph;
        }
    }

    /// A fault in one of its graphs would show only if a later rewind happened to start there.
    fn check_window(&self) {
        for (cut, graph) in self.store.window().points() {
            self.assert_same(graph, &self.model.graph_of(|message| Some(message.key()) <= cut));
        }
    }

    /// `verify` checks the traces too.
    fn reopen(&mut self) {
        self.store.close().unwrap();
        let verified = verify(&folder(&self.disk, STORE));
        verified.unwrap_or_else(|error| panic!("seed {}: {error}", self.seed));
        self.store = open(&self.disk, &self.tripwire);
        (self.shown, self.events) = self.store.subscribe();
    }

    fn step(&mut self) {
        match self.rng.u8(..100) {
            0..50 => self.append(1),
            50..68 => self.append(12),
            68..72 => self.stream(),
            72..80 => self.step_for(),
            80..90 => self.store.checkpoint().unwrap(),
            90..95 => self.reopen(),
            95 if self.seed % 2 == 1 => self.prune(),
            _ => self.check_past(),
        }
        self.assert_same(&self.store.graph(), &self.model.graph_of(|_| true));
        if self.seed.is_multiple_of(4) {
            self.check_window();
        }
        while let Some(event) = self.events.try_recv() {
            self.assert_changed(&self.shown, &event.graph, &event.changed_keys);
            self.shown = event.graph;
        }
        assert!(self.shown == self.store.graph(), "seed {}: an event is missing", self.seed);
    }
}

fn run_seeds(seeds: std::ops::Range<u64>) {
    for mut run in seeds.map(Run::new) {
        (0..120).for_each(|_| run.step());
        run.reopen();
    }
}

#[test]
fn late_messages_give_what_a_fresh_fold_gives() {
    run_seeds(0..16);
}

fn sent(session: &str, time: u64, op: Operation) -> Message {
    let clock = VectorClock::from([(session, time)]);
    Message::new(format!("{session}:{time}"), session, clock, time, 0.0, [op]).unwrap()
}

/// A store in which any late change to `box` is slow.
fn busy_store(tripwire: &Tripwire) -> Store {
    let store = open(&SimulatedDisk::new(Medium::new(Path::new("/")), 0), tripwire);
    store
        .append_batch((100..400).map(|n| sent("a", n, Operation::number_add("box", "n", 1))))
        .unwrap();
    store
}

#[test]
fn a_receipt_takes_account_of_what_came_during_the_rehearsal() {
    let tripwire = Tripwire::default();
    let store = busy_store(&tripwire);
    let other = store.clone();
    tripwire.run_at("replay", move || {
        other.append_deferred(sent("b", 1, Operation::node_insert("box", "Box"))).unwrap();
        other.flush().unwrap();
    });
    let receipt = store.append(sent("c", 2, Operation::number_add("box", "n", 1))).unwrap();
    assert_eq!((receipt.position, receipt.notes), (Some(302), Vec::new()));
    assert_eq!(store.graph().property("box", "n"), Some(&301.into()));
}

#[test]
fn an_inserts_note_tells_of_a_removal_that_came_during_the_rehearsal() {
    let tripwire = Tripwire::default();
    let store = busy_store(&tripwire);
    let (other, insert) = (store.clone(), |key| Operation::node_insert(key, "Box"));
    store.append_batch([sent("b", 1, insert("box")), sent("b", 2, insert("cup"))]).unwrap();
    tripwire.run_at("replay", move || {
        other.append_deferred(sent("b", 3, Operation::node_remove("cup"))).unwrap();
        other.flush().unwrap();
    });
    let late = [sent("c", 4, insert("cup")), sent("c", 5, Operation::number_add("box", "n", 1))];
    let receipt = store.append_batch(late).unwrap().remove(0);
    assert_eq!((receipt.position, receipt.notes), (Some(304), vec![(0, Note::StillRemoved)]));
}

#[test]
fn a_conflict_that_comes_during_a_merge_has_its_index_in_the_stream() {
    let tripwire = Tripwire::default();
    let store = busy_store(&tripwire);
    let (other, add) = (store.clone(), |n: i64| Operation::number_add("box", "n", n));
    tripwire.run_at("merge", move || {
        other.append_deferred(sent("b", 11, add(2))).unwrap();
        other.flush().unwrap();
    });
    let stream = (1..=20).flat_map(|n| [sent("b", n, add(1)), sent("a", 100 + n, add(1))]);
    let error = store.append_stream(stream.map(Ok)).unwrap_err();
    assert!(matches!(error, Error::Conflict { index: 20, .. }), "{error:?}");
    assert_eq!(store.position(), 300 + 1 + 10);
}

#[test]
fn an_echo_in_a_merge_that_starts_again_still_acknowledges() {
    let tripwire = Tripwire::default();
    let store = busy_store(&tripwire);
    let (mut session, other) = (store.session("me").unwrap(), store.clone());
    session.edit(Operation::node_insert("mine", "Box")).unwrap();
    let late = |n| sent("b", n, Operation::number_add("box", "n", 1));
    let echo = session.commit().unwrap().unwrap().message;
    tripwire.run_at("merge", move || {
        other.append_deferred(late(3)).unwrap();
        other.flush().unwrap();
    });
    let appended = store.append_stream((1..=20).map(late).chain([echo]).map(Ok)).unwrap();
    assert_eq!((appended.stored, appended.duplicates, session.outbox_len().unwrap()), (19, 2, 0));
}

#[test]
fn a_quick_undo_does_not_wait_for_another_sessions_slow_one() {
    let tripwire = Tripwire::default();
    let (store, (sender, undone)) = (busy_store(&tripwire), channel());
    store.append(sent("b", 1, Operation::node_insert("box", "Box"))).unwrap();
    store.append(sent("b", 2, Operation::node_remove("box"))).unwrap();
    store.append(sent("c", 500, Operation::number_set("scene", "n", 1))).unwrap();
    let other = store.clone();
    tripwire.run_at("replay", move || sender.send(other.undo_for("c").unwrap()).unwrap());
    assert!(store.undo_for("b").unwrap().is_some() && undone.try_recv().unwrap().is_some());
}

#[test]
fn no_short_cut_passes_what_format_1_applied() {
    let stored = encode_base(&SceneGraph::new());
    let cut = sent("a", 10, Operation::node_remove("box")).key().clone();
    let mut graph = decode_graph(&stored).unwrap();
    graph.bound_untraced(Some(&cut));
    let (window, base) = (Window::new(Some(cut), graph), Base::default());
    let has_plan = |time| {
        let message = sent("b", time, Operation::number_set("scene", "n", 1));
        let changes = [Change { message, effect: crate::order::Effect::Full }];
        Plan::new(&window, &changes, &base, &mut |_, _, _| {}).is_some()
    };
    assert_eq!([9, 10, 11].map(has_plan), [false, false, true]);
}

#[test]
#[ignore = "thousands of seeds"]
fn long_run() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let first = setting("SCENELOG_SEED", 1000);
    run_seeds(first..first + setting("SCENELOG_SEEDS", 5000));
}
