//! The store's axis of time, as MCAP's and Foxglove's timestamps.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use foxglove::messages::Timestamp;

use super::pauses::Pauses;
use crate::{Axis, Message, SceneGraph, SceneNode};

pub(super) const SECOND: i128 = 1_000_000_000;
/// Foxglove counts seconds in 32 bits.
const TIMES: RangeInclusive<i128> = 0..=u32::MAX as i128 * SECOND;

/// When a message of the file happens, in nanoseconds, and which entry it comes from.
#[derive(Clone, Copy)]
pub(super) struct LogTime {
    pub(super) log_time: u64,
    pub(super) publish_time: u64,
    pub(super) position: u64,
}

impl LogTime {
    pub(super) fn timestamp(self) -> Option<Timestamp> {
        let second = SECOND as u64;
        Timestamp::new_checked((self.log_time / second) as u32, (self.log_time % second) as u32)
    }

    /// The same, but just after `time` if it is earlier.
    pub(super) fn after(self, time: u64) -> Self {
        let later = clamped(i128::from(time) + 1);
        Self { log_time: if self.log_time < time { later } else { self.log_time }, ..self }
    }
}

/// The clock with the most entries keeps its times. The entries of any other are brought to it, since
/// a year or more lies between them: they follow the last entry, at their own pace.
pub(super) struct Clock {
    axis: Axis,
    /// Where the main clock starts on the axis, and what brings it into Foxglove's range.
    main: (f64, i128),
    /// For each other clock, by where it starts, what brings it to the main one.
    shifts: HashMap<u64, i128>,
    /// For the last entry: where its clock starts, its own time, and its log time.
    last: Option<(f64, i128, i128)>,
    /// How many entries are logged far from their stamps.
    displaced: u64,
    pauses: Pauses,
}

impl Clock {
    pub(super) fn new(axis: Axis, pauses: Pauses) -> Self {
        let (start, end) = axis.main_ends().unwrap_or_default();
        let fits = [start, end].iter().all(|time| TIMES.contains(&nanoseconds(*time)));
        let main = (start, if fits { 0 } else { -nanoseconds(start) });
        Self { axis, main, shifts: HashMap::default(), last: None, displaced: 0, pauses }
    }

    /// A timestamp in nanoseconds.
    fn stamp(&self, timestamp: f64) -> i128 {
        scaled(timestamp, self.axis.nanoseconds_per_unit(timestamp))
    }

    /// `at`, with the time of the node's last edit for when it was published.
    pub(super) fn published(&self, at: LogTime, node: &SceneNode) -> LogTime {
        LogTime { publish_time: clamped(self.stamp(node.updated_at())), ..at }
    }

    /// The time of a scene that has no entry: that of its nodes' last edit.
    pub(super) fn of_last_edit(&self, graph: &SceneGraph, position: u64) -> LogTime {
        let times = graph.nodes().map(SceneNode::updated_at).map(|at| self.stamp(at));
        let time = clamped(times.max().unwrap_or_default());
        LogTime { log_time: time, publish_time: time, position }
    }

    pub(super) fn advance(&mut self, message: &Message, position: u64) -> LogTime {
        let (axis, timestamp, (main, to_range)) = (&self.axis, message.timestamp(), self.main);
        let place = axis.place(message.session_id(), message.lamport_time(), timestamp);
        let (stamp, (start, end)) = (self.stamp(timestamp), axis.ends(place));
        let own = if place == axis.time(timestamp) { stamp } else { nanoseconds(place) };
        let shift = match self.last {
            _ if start == main => to_range,
            // A clock that has yet to be set leads up to the main one.
            None => nanoseconds(main) + to_range - nanoseconds(end),
            Some((before, _, now)) => {
                let is_sound =
                    |shift: &i128| before == start || (own + shift - now).abs() <= SECOND;
                self.shifts.get(&start.to_bits()).copied().filter(is_sound).unwrap_or(now - own)
            }
        };
        self.shifts.insert(start.to_bits(), shift);
        // Of two messages with one time, a reader may take either for the later.
        let time = match (self.last, own + shift) {
            (Some((_, first, now)), time) if (first..=now).contains(&time) => (first, now + 1),
            (_, time) => (time, time),
        };
        self.last = Some((start, time.0, time.1));
        self.displaced += u64::from((time.1 - stamp).abs() > SECOND);
        let log_time = self.pauses.shortened(clamped(time.1));
        LogTime { log_time, publish_time: clamped(stamp), position }
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let displaced = (self.displaced > 0).then(|| {
            format!(
                "some entries ({}) belong to a set-up, a later run or another clock, and are logged \
                 over a second from their timestamps; /messages has those unchanged",
                self.displaced
            )
        });
        displaced.into_iter().chain(self.pauses.warning())
    }
}

fn nanoseconds(milliseconds: f64) -> i128 {
    scaled(milliseconds, 1e6)
}

/// `count` times a whole `unit`.
fn scaled(count: f64, unit: f64) -> i128 {
    // Far past any time, and far short of overflow.
    let count = count.clamp(-1e24, 1e24);
    // In two parts, because a float cannot hold that many nanoseconds exactly.
    count as i128 * unit as i128 + (count.fract() * unit).round() as i128
}

fn clamped(time: i128) -> u64 {
    time.clamp(*TIMES.start(), *TIMES.end()) as u64
}
