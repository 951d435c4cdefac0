//! Gives each input its node and its time.

use std::collections::{BTreeMap, HashMap};

use super::clock::{PageClock, Timestamp};
use super::event::Input;

/// Each type of input is a node for ever, and the client chooses the types.
const MAX_TYPES: usize = 256;
const MAX_TYPE_BYTES: usize = 256;
/// What only a page in a headset sends.
const TRACKED: [&str; 4] = ["HAND_MOVE", "CONTROLLER_MOVE", "HEAD_MOVE", "BODY_MOVE"];
/// A connection that is silent for this many milliseconds may be dead. No client retries sooner.
const SILENCE: f64 = 1000.0;
const ENDED: &str = "its connection has ended";

pub(super) struct Sample {
    pub(super) node: String,
    pub(super) connection: u64,
    pub(super) time: Timestamp,
    pub(super) arrival: Timestamp,
    pub(super) input: Input,
}

struct Sender {
    /// What tells one device from another.
    peer: String,
    began: Timestamp,
    last_heard: Timestamp,
    /// When its page made its last frame, which may have arrived much later.
    last_made: Timestamp,
    clock: PageClock,
}

/// One of the nodes of a type of input.
#[derive(Default)]
struct Slot {
    holder: Option<u64>,
    /// The device of its last holder.
    peer: String,
    /// The `ts`, the time and the arrival of its last sample.
    last: Option<(Option<f64>, Timestamp, Timestamp)>,
}

#[derive(Default)]
pub(super) struct Inputs {
    senders: BTreeMap<u64, Sender>,
    slots: HashMap<String, Vec<Slot>>,
}

/// The node of the first connection that sends this type.
pub(super) fn first_node(etype: &str) -> String {
    format!("$input/{etype}")
}

impl Inputs {
    pub(super) fn begin(&mut self, connection: u64, peer: String, began: Timestamp) {
        let clock = PageClock::default();
        let sender = Sender { peer, began, last_heard: began, last_made: began, clock };
        self.senders.insert(connection, sender);
    }

    pub(super) fn end(&mut self, connection: u64) {
        self.senders.remove(&connection);
        self.release(connection);
    }

    /// The first of the headsets' nodes that a connection writes. `usize::MAX` if it writes none.
    pub(super) fn rank(&self, connection: u64) -> usize {
        let slots = TRACKED.iter().filter_map(|etype| self.slots.get(*etype));
        let held = slots.filter_map(|all| all.iter().position(|s| s.holder == Some(connection)));
        held.min().unwrap_or(usize::MAX)
    }

    /// `ts_unit` is that of the connection's client. `ahead` is for its clock.
    pub(super) fn sample(
        &mut self,
        connection: u64,
        input: Input,
        ts_unit: f64,
        arrival: Timestamp,
        ahead: impl Iterator<Item = (f64, Timestamp)>,
    ) -> Result<Sample, &'static str> {
        let is_new = !self.slots.contains_key(&input.etype);
        if is_new && (self.slots.len() >= MAX_TYPES || input.etype.len() > MAX_TYPE_BYTES) {
            return Err("input has over 256 types, or a type over 256 bytes");
        }
        let index = self.claim(connection, &input.etype, arrival).ok_or(ENDED)?;
        let slot = self.slots.get_mut(&input.etype).and_then(|slots| slots.get_mut(index));
        let (slot, sender) = slot.zip(self.senders.get_mut(&connection)).ok_or(ENDED)?;
        let ts = input.ts.as_f64();
        let time = match (ts, slot.last) {
            (None, _) => arrival,
            // A clock that stands still says nothing.
            (_, Some((last_ts, time, last_arrival))) if ts == last_ts => {
                time + (arrival - last_arrival)
            }
            (Some(ts), _) => sender.clock.time(ts, ts_unit, arrival, ahead).max(sender.began),
        };
        // A track that went back would begin a run. It does so only if this machine's clock has.
        let time = slot.last.map_or(time, |(_, last, _)| time.max(last)).min(arrival);
        (slot.last, sender.last_heard) = (Some((ts, time, arrival)), arrival);
        sender.last_made = sender.last_made.max(time);
        // No type has an `@` in it.
        let node = match index {
            0 => first_node(&input.etype),
            _ => format!("{}@{}", first_node(&input.etype), index + 1),
        };
        Ok(Sample { node, connection, time, arrival, input })
    }

    /// The index of the connection's slot, which is the one that its device had before, if any. It
    /// leaves a slot only for that one, once the earlier connection has turned out to be over.
    fn claim(&mut self, connection: u64, etype: &str, now: Timestamp) -> Option<usize> {
        let sender = self.senders.get(&connection)?;
        let slots = self.slots.get(etype).map_or(&[][..], Vec::as_slice);
        let held = slots.iter().position(|slot| slot.holder == Some(connection));
        let is_its_own = |slot: &Slot| match slot.holder {
            Some(holder) => holder == connection || self.replaces(connection, holder, now),
            // Two devices that look alike show that they are two by sending at the same time.
            None => {
                let was_before = slot.last.is_none_or(|(_, time, _)| time <= sender.began);
                slot.peer == sender.peer && (held.is_none() || was_before)
            }
        };
        let found = (slots.iter().position(is_its_own))
            .or_else(|| slots.iter().position(|slot| slot.holder.is_none()));
        let index = found.unwrap_or(slots.len());
        if held == Some(index) {
            return held;
        }
        let slots = self.slots.entry(etype.into()).or_default();
        slots.resize_with(slots.len().max(index + 1), Slot::default);
        if let Some(held) = held {
            slots[held].holder = None;
        }
        slots[index].peer.clone_from(&sender.peer);
        let old = slots[index].holder.replace(connection);
        // A desktop tab may only be idle, but a headset that is in use is never silent.
        if let Some(old) = old.filter(|_| TRACKED.contains(&etype)) {
            self.release(old);
        }
        Some(index)
    }

    /// Whether `new` is the device of `old` come back, before its dead socket has been noticed.
    fn replaces(&self, new: u64, old: u64, now: Timestamp) -> bool {
        self.senders.get(&new).zip(self.senders.get(&old)).is_some_and(|(new, old)| {
            new.peer == old.peer && old.last_made <= new.began && now - old.last_heard >= SILENCE
        })
    }

    fn release(&mut self, connection: u64) {
        for slot in self.slots.values_mut().flatten() {
            slot.holder.take_if(|holder| *holder == connection);
        }
    }
}
