//! Things to do to a store, and what each does to the model.

use std::sync::mpsc::channel;

use fastrand::Rng;

use super::disk::SimulatedDisk;
use super::model::Model;
use super::seeded::NOW;
use crate::model::record::own_count;
use crate::{
    JournalEntry, Message, Operation, Result, Retention, Snapshot, Store, Value, VectorClock,
};

const PEERS: [&str; 3] = ["ana", "bo", "cy"];
const NODES: [&str; 4] = ["scene", "arm", "hand", "lamp"];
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
    /// Deferred messages, then a batch.
    Group,
    /// A message that sorts before almost all.
    Late,
    /// A peer's undo or redo of any message.
    Meta,
    Echo,
    Edit,
    Undo,
    Ack,
    Checkpoint,
    /// A commit comes while the checkpoint is at work.
    BusyCheckpoint,
    Prune,
    BusyPrune,
    /// That commit sorts among the entries that are being folded.
    ReachedPrune,
    Seal,
    InitFromServer,
    Backup,
}

type Call = Box<dyn Fn(&Store) -> Result<()>>;

/// An action on an open store: how to do it, and the states that it leads through.
pub(super) struct Action {
    pub(super) call: Call,
    pub(super) models: Vec<Model>,
}

/// Most of these give another graph if they are lost, repeated or reordered.
fn operation(rng: &mut Rng) -> Operation {
    let node = NODES[rng.usize(..NODES.len())];
    match rng.u8(..40) {
        0 => Operation::node_remove(NODES[3]),
        1..8 => Operation::node_insert(NODES[rng.usize(1..NODES.len())], "Box"),
        8..16 => Operation::number_add(node, "x", rng.f64()),
        16..20 => Operation::number_multiply(node, "x", 0.5),
        20..26 => Operation::vector3_set(node, "position", [rng.f64(), 0.0, 1.0]),
        // Several rows long, even when compressed.
        26 if rng.u8(..4) == 0 => {
            let noise = Vec::from_iter((0..rng.usize(..10_000)).map(|_| rng.u8(..)));
            Operation::object_set(node, "mesh", [("bytes", Value::bytes(noise))])
        }
        _ => Operation::string_concat("scene", "trail", rng.alphabetic().to_string()),
    }
}

/// The next message of `session`.
fn next(model: &Model, session: &str, lamport_time: u64, ops: Vec<Operation>) -> Message {
    let clock = model.clock().incremented(session);
    let id = format!("{session}:{}", clock.get(session));
    Message::new(id, session, clock, lamport_time, NOW, ops).unwrap()
}

/// Adds `count` messages of peers to `model`. `timing` picks a Lamport time, given the greatest.
fn from_peers(
    model: &mut Model,
    rng: &mut Rng,
    count: usize,
    timing: impl Fn(&mut Rng, u64) -> u64,
    extra: Option<Operation>,
) -> Vec<Message> {
    let (mut clock, mut latest) = (model.clock(), model.lamport_time());
    let message = |_| {
        let (peer, time) = (PEERS[rng.usize(..PEERS.len())], timing(rng, latest));
        (clock, latest) = (clock.incremented(peer), latest.max(time));
        let ops = (0..rng.u8(1..3)).map(|_| operation(rng)).chain(extra.clone());
        let own = VectorClock::from([(peer, clock.get(peer))]);
        Message::new(format!("{peer}:{}", own.get(peer)), peer, own, time, time as f64, ops)
            .unwrap()
    };
    let messages: Vec<Message> = (0..count).map(message).collect();
    messages.iter().for_each(|message| model.add(message, true, None));
    messages
}

fn timely(rng: &mut Rng, latest: u64) -> u64 {
    if rng.u8(..4) == 0 { latest.saturating_sub(rng.u64(..3)) } else { latest + 1 }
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
    let is_claimed = |message: &Message| own_count(message) <= clock.get(message.session_id());
    let snapshot =
        Snapshot { vector_clock: clock.clone(), ..Snapshot::new(model.graph_of(is_claimed)) };
    model.fold(snapshot.graph.clone(), is_claimed);
    let journal = from_peers(model, rng, 1, timely, None);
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

fn prune(keep: usize) -> Call {
    let retention = Retention::entries(keep as u64).fold_unacknowledged();
    Box::new(move |store| store.prune(retention).map(drop))
}

impl Kind {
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
                append(from_peers(&mut model, rng, count, timely, None))
            }
            Self::Bulk => {
                let padding = Operation::string_set("scene", "padding", "-".repeat(1600));
                append(from_peers(&mut model, rng, 48, timely, Some(padding)))
            }
            Self::Group => {
                let mut deferred = Vec::new();
                for _ in 0..3 {
                    deferred.extend(from_peers(&mut model, rng, 1, timely, None));
                    models.push(model.clone());
                }
                let batch = append(from_peers(&mut model, rng, 2, timely, None));
                Box::new(move |store| {
                    deferred
                        .iter()
                        .try_for_each(|message| store.append_deferred(message.clone()))?;
                    batch(store)
                })
            }
            Self::Late => append(from_peers(&mut model, rng, 1, |rng, _| rng.u64(..3), None)),
            Self::Meta => {
                let target = any(rng).map_or("ana:2".into(), |message| message.id().to_owned());
                let meta =
                    if rng.u8(..3) > 0 { Operation::meta_undo } else { Operation::meta_redo };
                append(from_peers(&mut model, rng, 1, timely, Some(meta(target))))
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
            Self::Prune => {
                let keep = rng.usize(..model.entries.len().max(1));
                model.prune(keep);
                prune(keep)
            }
            Self::BusyCheckpoint => {
                let messages = from_peers(&mut model, rng, 2, timely, None);
                amid(disk, "snapshot.new", messages, Box::new(Store::checkpoint))
            }
            Self::BusyPrune => {
                let (keep, mut unpruned) = (rng.usize(..model.entries.len().max(1)), model.clone());
                model.prune(keep);
                let messages = from_peers(&mut model, rng, 2, |_, latest| latest + 1, None);
                messages.iter().for_each(|message| unpruned.add(message, true, None));
                models.push(unpruned);
                amid(disk, "history.", messages, prune(keep))
            }
            Self::ReachedPrune => {
                let messages = from_peers(&mut model, rng, 1, |_, latest| latest - 1, None);
                models.push(model.clone());
                model.prune(0);
                amid(disk, "history.", messages, prune(0))
            }
            Self::Seal => Box::new(Store::seal),
            Self::InitFromServer => init_from_server(&mut model, rng),
            Self::Backup => Box::new(|store| store.backup(COPY).map(drop)),
        };
        models.push(model);
        Some(Action { call, models })
    }
}
