//! The replicas' actions, and the judgement at the end.

use fastrand::Rng;

use super::log::Log;
use super::replica::{Profile, Replica, retention};
use crate::message::Id;
use crate::simulator::account::scene;
use crate::simulator::cut::Judged;
use crate::simulator::model::Model;
use crate::simulator::reached::Reached;
use crate::simulator::seeded::{self, NOW};
use crate::simulator::writers::Writers;
use crate::value::blob_ref::LARGE;
use crate::value::visit::Visit;
use crate::{Error, Message, OpType, Operation, PruneStop, Retention, Value, VectorClock};

const REPLICAS: usize = 5;
const STEPS: u32 = 70;

/// Which kinds of writer a run has.
#[derive(Clone, Copy, PartialEq)]
enum WriterMix {
    /// Only a lagging sensor on each machine, on a node of its own. No replica may report anything.
    Sensors,
    /// Sessions too, which edit anything.
    Sessions,
    /// And other writers, whose messages are late in every way and reach any replica.
    Everyone,
}

/// What goes wrong during one sync.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trouble {
    /// Not even a request fails.
    None,
    /// Requests fail, as they do in all the variants below.
    Faults,
    /// Other replicas act while the sync waits for the remote.
    Races,
    /// The store is written to once it has taken this many messages.
    WriteAfter(u64),
    /// The process dies at the change to the disk with this number, or else at the end.
    Kill(u64),
    /// Each step of the disk gets a power cut, on a copy.
    Cuts,
}

pub(super) struct Fleet {
    pub(super) rng: Rng,
    pub(super) reached: Reached,
    pub(super) replicas: Vec<Replica>,
    pub(super) log: Log,
    /// The base that the first replica has brought, if any.
    pub(super) common: Model,
    /// How many requests in a hundred fail.
    pub(super) faults: u8,
    mix: WriterMix,
    writers: Writers,
    /// Whether two contents may come under one id.
    has_conflicts: bool,
    machines: u32,
    /// Every message that any store has acknowledged to its writer.
    written: Vec<Message>,
}

/// The message as it would come through vuer's socket, which rounds floats.
fn rounded(message: &Message) -> Message {
    let mut round = |value: &Value| match value {
        Value::Float(float) => Ok(Visit::Replace(f64::from(*float as f32).into())),
        _ => Ok(Visit::Keep),
    };
    message.visited(&mut round).unwrap()
}

impl Fleet {
    pub(super) fn run(seed: u64, reached: &Reached) -> Judged {
        seeded::start(seed);
        let mut rng = Rng::with_seed(seed);
        let mut fleet = Self {
            reached: reached.clone(),
            replicas: Vec::new(),
            log: Log::default(),
            common: Model::default(),
            faults: [3, 10, 25][rng.usize(..3)],
            mix: [
                WriterMix::Sensors,
                WriterMix::Sessions,
                WriterMix::Sessions,
                WriterMix::Everyone,
            ][seed as usize % 4],
            writers: Writers::new(rng.fork()),
            has_conflicts: !seed.is_multiple_of(4) && rng.u8(..3) > 0,
            machines: 0,
            written: Vec::new(),
            rng,
        };
        fleet.begin()?;
        for step in 0..STEPS {
            fleet.step().map_err(|fault| format!("step {step}: {fault}"))?;
        }
        fleet.end().map_err(|fault| format!("at the end: {fault}"))
    }

    fn newcomer(&mut self) -> Judged<Replica> {
        let (rng, prunes) = (&mut self.rng, !self.machines.is_multiple_of(3));
        self.machines += 1;
        Replica::new(Profile {
            session: format!("m{}", self.machines),
            prunes,
            retains: Some(rng.u64(..8)).filter(|_| prunes && rng.bool()),
            latest: prunes && rng.u8(..4) > 0,
            ..Profile::default()
        })
    }

    fn begin(&mut self) -> Judged {
        self.replicas = (0..REPLICAS).map(|_| self.newcomer()).collect::<Judged<_>>()?;
        let (store, has_base) = (self.replicas[0].store.clone(), self.rng.u8(..3) == 0);
        // Every sensor's node is made first, since the order of the root's children would count.
        let nodes = (1..16).map(|n| Operation::node_insert(format!("m{n}"), "Sensor"));
        let clock = VectorClock::from([("cast", 1)]);
        let mut first = vec![Message::new("cast:1", "cast", clock, 0, NOW, nodes).unwrap()];
        if has_base && self.mix != WriterMix::Sensors {
            first.extend(self.writers.send(12, 0));
        }
        store.append_batch(first.clone()).unwrap();
        if has_base {
            store.prune(Retention::entries(0)).unwrap();
            (self.common.base, self.common.folded) = (store.graph(), first);
            self.reached.note("a remote with a base");
        } else if self.mix == WriterMix::Sensors {
            self.sync(0, Trouble::None)?;
        }
        self.check(0)
    }

    pub(super) fn check(&mut self, index: usize) -> Judged {
        self.log.catch_up()?;
        let checked = self.replicas[index].check(&self.common, &self.log);
        checked.map_err(|fault| format!("replica {index}: {fault}"))
    }

    fn append(&mut self, index: usize, messages: Vec<Message>) -> Judged {
        let store = &self.replicas[index].store;
        for message in messages {
            let ledger = &store.0.head().ledger;
            // Appending a stored message would acknowledge it, whatever the remote has.
            if !ledger.holds(message.id()) {
                store.append(message.clone()).map_err(|error| error.to_string())?;
                self.written.push(message);
            }
        }
        self.check(index)
    }

    /// Appends a sensor's reading. Its Lamport time ignores all others, and runs at another speed on each machine.
    fn sense(&mut self, index: usize) -> Judged {
        let Replica { store, profile, .. } = &self.replicas[index];
        let (node, session) = (&profile.session, format!("{} sensor", profile.session));
        let count = store.have().get(&session) + 1;
        let time = count * [1, 2, 7][node[1..].parse::<usize>().unwrap() % 3];
        let op = match self.rng.u8(..6) {
            0 => Operation::array_set(node, "frame", [Value::bytes(vec![self.rng.u8(..4); LARGE])]),
            1 => Operation::string_set(node, "scan", "-".repeat(12_000)),
            _ => Operation::number_add(node, "x", self.rng.f64()),
        };
        let (id, clock) = (format!("{session}:{count}"), VectorClock::from([(&session, count)]));
        let message = Message::new(id, &session, clock, time, NOW, [op]).unwrap();
        let is_behind = store.0.head().ledger.base.follows(message.key());
        let is_alone = self.mix == WriterMix::Sensors;
        self.reached.note_if(is_behind && is_alone, "a lagging sensor behind the base");
        self.append(index, vec![message])
    }

    fn edit(&mut self, index: usize) -> Judged {
        let Replica { store, profile, .. } = &mut self.replicas[index];
        let mut session = store.session(&profile.session).unwrap();
        let receipt = match self.rng.u8(..10) {
            0 => session.undo(),
            1 => session.redo(),
            _ => {
                // A session refuses some edits, such as those of a node that it lacks.
                (0..3).for_each(|_| drop(session.edit(self.writers.edit(index))));
                session.commit()
            }
        };
        if let Some(receipt) = receipt.map_err(|error| error.to_string())? {
            self.reached.note_if(receipt.message.has_meta(), "an undo or a redo");
            profile.committed.insert(receipt.message.id().into());
            self.written.push(receipt.message);
        }
        self.check(index)
    }

    pub(super) fn write_or_relay(&mut self, index: usize) -> Judged {
        let replica = &self.replicas[index];
        // Until it knows that the remote has its base, it must take what is behind that for late.
        if !replica.has_joined()
            && replica.store.info().folded > 0
            && !self.common.folded.is_empty()
        {
            return if self.mix == WriterMix::Sensors {
                self.sense(index)
            } else {
                self.edit(index)
            };
        }
        let recent = self.written.len().saturating_sub(6);
        match (self.mix, self.rng.u8(..10)) {
            (WriterMix::Sensors, _) | (_, 0) => self.sense(index),
            (_, 1..3) => {
                let copy = self.rng.choice(&self.written[recent..]);
                let copy = copy.map(|m| if self.has_conflicts { rounded(m) } else { m.clone() });
                let is_rounded = copy.as_ref().is_some_and(|copy| !self.written.contains(copy));
                self.reached.note_if(is_rounded, "a rounded copy");
                self.append(index, Vec::from_iter(copy))
            }
            (WriterMix::Everyone, 3..7) => {
                let messages =
                    self.writers.send(self.rng.usize(1..6), replica.store.info().lamport_time);
                self.append(index, messages)
            }
            _ => self.edit(index),
        }
    }

    /// Returns whether it folded anything.
    pub(super) fn prune(&mut self, index: usize) -> Judged<bool> {
        let replica = &self.replicas[index];
        let lacks_its_node =
            self.mix == WriterMix::Sensors && replica.store.have().get("cast") == 0;
        // Nothing would hold back the prune of a store that has no remote.
        if !replica.profile.prunes || lacks_its_node || !replica.has_remote() {
            return Ok(false);
        }
        let store = &self.replicas[index].store;
        let report = store
            .prune(retention(self.rng.u64(..12).min(self.rng.u64(..12))))
            .map_err(|e| e.to_string())?;
        let (has_folded, reached) = (report.folded > 0, &self.reached);
        reached.note_if(has_folded, "a prune");
        let waits = matches!(report.stopped_by, Some(PruneStop::NotSent { .. }));
        reached.note_if(waits, "a prune waits for the remote");
        self.check(index).map(|()| has_folded)
    }

    fn restart(&mut self, index: usize) -> Judged {
        let Replica { store, has_retention, disk, .. } = &self.replicas[index];
        let folded = store.info().folded;
        match self.rng.bool() {
            true => store.checkpoint().and_then(|()| store.close()),
            false => Ok::<_, Error>(()),
        }
        .map_err(|error| error.to_string())?;
        let kind = "retention";
        self.reached.note_if(*has_retention && store.info().folded > folded, kind);
        let medium = disk.medium().after_power_cut(&mut self.rng);
        self.replicas[index] = self.replicas[index].restarted(medium)?;
        self.check(index)
    }

    /// A newcomer, or a copy of another's folder, takes the place of a replica.
    fn replace(&mut self, index: usize) -> Judged {
        if !self.log.has_begun() || self.machines == 15 {
            return Ok(());
        }
        self.finish(index)?;
        let source = &self.replicas[self.rng.usize(..REPLICAS)];
        if self.has_conflicts && source.has_remote() && self.rng.bool() {
            self.reached.note("a copied folder");
            self.replicas[index] = source.restarted(source.disk.medium())?;
            return self.check(index);
        }
        self.replicas[index] = self.newcomer()?;
        let trouble = self.any_trouble(index);
        self.sync(index, trouble).map(drop)
    }

    fn step(&mut self) -> Judged {
        let index = self.rng.usize(..REPLICAS);
        let replica = &self.replicas[index];
        if replica.profile.retains.is_some() && !replica.has_retention && replica.has_remote() {
            self.restart(index)?;
        }
        match self.rng.u8(..100) {
            0..40 => (0..self.rng.u8(1..4)).try_for_each(|_| self.write_or_relay(index)),
            40..76 => {
                let trouble = self.any_trouble(index);
                let prunes = self.sync(index, trouble)? && self.rng.u8(..3) == 0;
                if prunes { self.prune(index).map(drop) } else { Ok(()) }
            }
            76..86 => self.prune(index).map(drop),
            86..95 => self.restart(index),
            _ => self.replace(index),
        }
    }

    /// Syncs a replica without faults. It must then agree with the log, or say why not.
    fn finish(&mut self, index: usize) -> Judged {
        self.sync(index, Trouble::None)?;
        let (replica, log, reached) = (&self.replicas[index], &self.log, &self.reached);
        let (info, account) = (replica.store.info(), &replica.profile.account);
        let remote = info.remote.ok_or("it has no remote")?;
        let conflicts = account.conflicts(&log.messages);
        let faults = [
            (info.unacknowledged > 0, "has an outbox"),
            ((remote.to_send, remote.to_take, remote.error) != (0, 0, None), "is behind"),
            (!account.held.keys().eq(log.messages.keys()), "has other ids than the log"),
            (conflicts.is_empty() == account.reports("conflict"), "hides a conflict"),
            (self.mix == WriterMix::Sensors && !info.divergences.is_empty(), "blames a sensor"),
            (
                !replica.profile.prunes && conflicts.is_empty() && !info.divergences.is_empty(),
                "has no cause to diverge",
            ),
            (
                info.divergences.is_empty()
                    && replica.store.graph() != scene(&self.common, log.messages.values()),
                "has another scene",
            ),
        ];
        if let Some((_, fault)) = faults.iter().find(|(is_so, _)| *is_so) {
            return Err(format!("replica {index} {fault}: {:?} {conflicts:?}", info.divergences));
        }
        reached.note_if(account.reports("conflict"), "the end: a conflict");
        reached.note_if(account.reports("late"), "the end: a late message");
        reached.note_if(account.reports("undo"), "the end: an undo of a folded message");
        let agrees = info.divergences.is_empty();
        reached.note_if(agrees && info.folded > 0, "the end: pruned, and in agreement");
        reached.note_if(agrees && !replica.profile.prunes, "the end: never pruned");
        replica.verify()
    }

    fn end(&mut self) -> Judged {
        (0..REPLICAS).chain(0..REPLICAS).try_for_each(|index| self.finish(index))?;
        for latest in [false, true] {
            self.replicas[0] =
                Replica::new(Profile { latest, prunes: latest, ..Profile::default() })?;
            self.finish(0).map_err(|fault| format!("a fresh replica: {fault}"))?;
        }
        if let Some(lost) = self.written.iter().find(|message| !self.log.keeps(message)) {
            return Err(format!("{} is lost", lost.id()));
        }
        for message in self.log.messages.values() {
            let moves = message.ops().iter().any(|op| op.otype() == OpType::NodeMove);
            self.reached.note_if(moves, "a move in the log");
            self.reached.note_if(message.size() > LARGE as u64, "a large value in the log");
            let is_free = matches!(message.parsed_id(), Id::Free(_));
            self.reached.note_if(is_free, "a free-form id in the log");
        }
        Ok(())
    }
}
