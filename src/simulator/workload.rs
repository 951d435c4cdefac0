//! Things to do to a store, and what each does to the model.

use std::sync::mpsc::channel;

use fastrand::Rng;

use super::arrival;
use super::machine::disk::SimulatedDisk;
use super::messages::{
    NOISE, crowd, free_form, from_peers, large, last, newcomer, next, offline, old_and_new,
    recording, timely, typing,
};
use super::model::Model;
use crate::ledger::base::own_count;
use crate::{
    CommitOptions, JournalEntry, Message, Operation, Result, Retention, Snapshot, Store,
    VectorClock,
};

/// The store's own session.
const OWN: &str = "own";
pub(super) const COPY: &str = "/copy";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Open,
    Close,
    Append,
    /// Enough to grow the journal, and for a checkpoint to leave some of it out of the window.
    Bulk,
    /// A few large values: new, repeated, wrapped or edited.
    Large,
    /// One in each of those ways, all of which compress.
    EveryLarge,
    /// Many new nodes.
    Crowd,
    FreeForm,
    /// A busy track, a rare node and a camera's frame.
    Recording,
    /// Concurrent edits of one text.
    Typing,
    /// Deferred messages, then a batch.
    Group,
    /// A message that sorts before almost all.
    Late,
    /// The same, on a node of its own.
    Newcomer,
    /// A stream of messages that sort anywhere, some with large values or free-form ids.
    Merge,
    /// A commit comes while the merge is at work.
    BusyMerge,
    /// A peer's undo or redo of any message.
    Meta,
    Echo,
    Edit,
    /// Three deferred commits, and a flush.
    DeferredEdits,
    Undo,
    Ack,
    AckAll,
    Checkpoint,
    /// A commit comes while the checkpoint is at work.
    BusyCheckpoint,
    /// That commit has large values.
    HeavyCheckpoint,
    Rewrite,
    Prune,
    /// It keeps this many entries.
    PruneTo(usize),
    BusyPrune,
    /// Just before it creates a file whose name starts thus, a commit brings a new large value, and
    /// one that it would drop.
    HeavyPrune(&'static str),
    /// That commit sorts among the entries that are being folded.
    ReachedPrune,
    Seal,
    InitFromServer,
    Backup,
    Clip,
}

type Call = Box<dyn Fn(&Store) -> Result<()>>;

/// An action on an open store: how to do it, and the states that it leads through.
pub(super) struct Action {
    pub(super) call: Call,
    pub(super) models: Vec<Model>,
}

fn append(messages: Vec<Message>) -> Call {
    Box::new(move |store| store.append_batch(messages.clone()).map(drop))
}

/// A server that has folded all that is folded here and some more, and has a new message.
fn init_from_server(model: &mut Model, rng: &mut Rng) -> Call {
    let mut clock = VectorClock::new();
    for (session, count) in model.clock().iter() {
        let folded = model.folded.iter().filter(|message| message.session_id() == session);
        clock.set(session, rng.u64(folded.map(own_count).max().unwrap_or(0)..=count));
    }
    let is_claimed = |m: &Message| (1..=clock.get(m.session_id())).contains(&own_count(m));
    let snapshot = Snapshot {
        vector_clock: clock.clone(),
        ..Snapshot::new(model.graph_of(is_claimed).without_last_writes())
    };
    model.fold(snapshot.graph.clone(), is_claimed);
    model.earliest = model.position();
    let journal = from_peers(model, rng, 1, timely, &[]);
    Box::new(move |store| {
        store
            .init_from_server(snapshot.clone(), journal.iter().cloned().map(JournalEntry::new))
            .map(drop)
    })
}

/// Runs `call`, and appends `messages` just before it creates `file`, or else afterwards.
fn amid(disk: &SimulatedDisk, file: &'static str, messages: Vec<Message>, call: Call) -> Call {
    let disk = disk.clone();
    Box::new(move |store| {
        let ((sender, appended), own, messages) = (channel(), store.clone(), messages.clone());
        let append = move || sender.send(own.append_batch(messages).map(drop)).unwrap();
        disk.set_interlude(Some((file, Box::new(append))));
        let result = call(store);
        disk.set_interlude(None).filter(|_| result.is_ok()).into_iter().for_each(|(_, run)| run());
        appended.try_recv().unwrap_or(Ok(())).and(result)
    })
}

fn merge(messages: Vec<Message>) -> Call {
    Box::new(move |store| store.merge(&messages))
}

fn prune(retention: Retention) -> Call {
    Box::new(move |store| store.prune(retention).map(drop))
}

impl Kind {
    pub(super) fn prunes(self) -> bool {
        use Kind::*;
        let busy = matches!(self, BusyPrune | HeavyPrune(_) | ReachedPrune);
        busy || matches!(self, Prune | PruneTo(_) | Rewrite)
    }

    /// Folds in `model` what this kind of prune does.
    fn retention(self, model: &mut Model, rng: &mut Rng, disk: &SimulatedDisk) -> Retention {
        let keep = match self {
            Self::PruneTo(keep) => keep,
            Self::ReachedPrune => 1,
            Self::HeavyPrune(_) => rng.usize(..4),
            _ => rng.usize(..model.entries.len().max(1)),
        };
        arrival::prune(model, keep, disk);
        // That commit is not there yet when the prune counts what is to go.
        let keep = keep - usize::from(self == Self::ReachedPrune);
        Retention::entries(keep as u64).fold_unacknowledged()
    }

    /// `None` for the kinds that need no open store, or leave none.
    pub(super) fn action(
        self,
        mut model: Model,
        rng: &mut Rng,
        disk: &SimulatedDisk,
    ) -> Option<Action> {
        let mut models = Vec::new();
        let any = |rng: &mut Rng| rng.choice(&model.entries).map(|entry| entry.message.clone());
        let call: Call = match self {
            Self::Open | Self::Close => return None,
            Self::Append => {
                let count = if rng.bool() { 1 } else { rng.usize(2..6) };
                append(from_peers(&mut model, rng, count, timely, &[]))
            }
            Self::Bulk => {
                let padding = Operation::string_set("scene", "padding", "-".repeat(1600));
                append(from_peers(&mut model, rng, 48, timely, &[padding]))
            }
            Self::Large => {
                let ways = Vec::from_iter((0..rng.u8(1..4)).map(|_| rng.usize(..=NOISE)));
                append(large(&mut model, rng, ways, timely))
            }
            Self::EveryLarge => append(large(&mut model, rng, 0..NOISE, last)),
            Self::Crowd => append(crowd(&mut model, rng)),
            Self::FreeForm => append(free_form(&mut model, rng, 3)),
            Self::Recording => append(recording(&mut model, rng)),
            Self::Typing => append(typing(&mut model, rng)),
            Self::Group => {
                let mut deferred = Vec::new();
                for _ in 0..3 {
                    deferred.extend(from_peers(&mut model, rng, 1, timely, &[]));
                    models.push(model.clone());
                }
                let batch = append(from_peers(&mut model, rng, 2, timely, &[]));
                Box::new(move |store| {
                    deferred
                        .iter()
                        .try_for_each(|message| store.append_deferred(message.clone()))?;
                    batch(store)
                })
            }
            Self::Late => append(from_peers(&mut model, rng, 1, |rng, _| rng.u64(..3), &[])),
            Self::Newcomer => append(newcomer(&mut model)),
            Self::Merge => merge(offline(&mut model, rng)),
            Self::BusyMerge => {
                // Either may fail alone.
                let mut merged = model.clone();
                let (stream, messages) = (offline(&mut merged, rng), newcomer(&mut model));
                models.extend([merged, model.clone()]);
                stream.iter().for_each(|message| model.add(message, true, None));
                amid(disk, "history.", messages, merge(stream))
            }
            Self::Meta => {
                let target = any(rng).map_or("ana:2".into(), |message| message.id().to_owned());
                let meta =
                    if rng.u8(..3) > 0 { Operation::meta_undo } else { Operation::meta_redo };
                append(from_peers(&mut model, rng, 1, timely, &[meta(target)]))
            }
            Self::Echo => {
                let echo = Vec::from_iter(any(rng));
                echo.iter().for_each(|message| model.ack(message.id()));
                append(echo)
            }
            Self::Edit => {
                let op = Operation::string_concat("scene", "trail", "!");
                let message = next(&model, OWN, model.lamport_time() + 1, vec![op.clone()]);
                model.add(&message, false, Some("shout"));
                Box::new(move |store| {
                    let mut session = store.session(OWN)?;
                    session.edit(op.clone())?;
                    session.commit_with("shout").map(drop)
                })
            }
            Self::DeferredEdits => {
                let mut messages = Vec::new();
                for letter in ["x", "y", "z"] {
                    let op = Operation::string_concat("scene", "trail", letter);
                    messages.push(next(&model, OWN, model.lamport_time() + 1, vec![op]));
                    messages.last().inspect(|message| model.add(message, false, None));
                    models.push(model.clone());
                }
                Box::new(move |store| {
                    let mut session = store.session(OWN)?;
                    for message in &messages {
                        session.edit_batch(message.ops().to_vec())?;
                        session
                            .commit_deferred(CommitOptions::new().timestamp(message.timestamp()))?;
                    }
                    store.flush()
                })
            }
            Self::AckAll => {
                let have = VectorClock::from([(OWN, model.clock().get(OWN))]);
                let own = model.entries.iter_mut().filter(|e| e.message.session_id() == OWN);
                own.for_each(|entry| entry.ack = true);
                Box::new(move |store| store.ack_all(&have).map(drop))
            }
            Self::Undo => {
                let undone = model.undone();
                let last = model.sorted().into_iter().rfind(|message| {
                    message.session_id() == OWN
                        && !message.has_meta()
                        && !undone.contains_key(message.id())
                });
                if let Some(undo) = last.map(|edit| Operation::meta_undo(edit.id())) {
                    model.add(
                        &next(&model, OWN, model.lamport_time() + 1, vec![undo]),
                        false,
                        None,
                    );
                }
                Box::new(|store| store.session(OWN)?.undo().map(drop))
            }
            Self::Ack => {
                let waiting = model.entries.iter().find(|entry| !entry.ack);
                let id = waiting.map_or("nobody:1", |entry| entry.message.id()).to_owned();
                model.ack(&id);
                Box::new(move |store| store.ack(&id).map(drop))
            }
            Self::Checkpoint => Box::new(Store::checkpoint),
            Self::Rewrite => Box::new(Store::rewrite),
            Self::Prune | Self::PruneTo(_) => prune(self.retention(&mut model, rng, disk)),
            Self::HeavyCheckpoint => {
                let messages = old_and_new(&model.clone(), &mut model, rng);
                amid(disk, "snapshot.new", messages, Box::new(Store::checkpoint))
            }
            Self::BusyCheckpoint => {
                let messages = from_peers(&mut model, rng, 2, timely, &[]);
                amid(disk, "snapshot.new", messages, Box::new(Store::checkpoint))
            }
            Self::BusyPrune | Self::HeavyPrune(_) => {
                let mut unpruned = model.clone();
                let retention = self.retention(&mut model, rng, disk);
                if matches!(self, Self::HeavyPrune(_)) {
                    // A pack that fails costs the commit, but not the prune.
                    models.push(model.clone());
                }
                let (file, messages) = match self {
                    Self::HeavyPrune(file) => (file, old_and_new(&unpruned, &mut model, rng)),
                    _ => ("base.", from_peers(&mut model, rng, 2, last, &[])),
                };
                messages.iter().for_each(|message| unpruned.add(message, true, None));
                models.push(unpruned);
                amid(disk, file, messages, prune(retention))
            }
            Self::ReachedPrune => {
                let touch = [Operation::string_concat("scene", "trail", "?")];
                let messages = from_peers(&mut model, rng, 1, |_, latest| latest - 1, &touch);
                models.push(model.clone());
                amid(disk, "base.", messages, prune(self.retention(&mut model, rng, disk)))
            }
            Self::Seal => Box::new(Store::seal),
            Self::InitFromServer => init_from_server(&mut model, rng),
            Self::Backup => Box::new(|store| store.backup(COPY).map(drop)),
            Self::Clip => {
                let first = model.clean_break() + 1;
                Box::new(move |store| store.clip(COPY, first..).map(drop))
            }
        };
        models.push(model);
        Some(Action { call, models })
    }
}
