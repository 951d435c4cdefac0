//! Vector clocks, and the limits that keep one huge counter from blocking all later messages.

use std::fmt;

use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::error::Malformed;
use crate::limits::MAX_COUNTER;
use crate::limits::{Size, object_items};

/// Any message may have a Lamport time of [`MAX_COUNTER`], so later ones need room above that.
pub(crate) const MAX_LAMPORT_TIME: u64 = 2 * MAX_COUNTER;

/// Past [`MAX_COUNTER`], the most by which one message may raise a store's Lamport time.
const MAX_LAMPORT_JUMP: u64 = 1 << 32;

/// No session writes more messages, so a higher count or sequence says nothing of the next one.
pub(crate) const MAX_PLAUSIBLE_COUNT: u64 = MAX_COUNTER / 2;

fn check_up_to(field: impl fmt::Display, time: u64, most: u64) -> Result<(), Malformed> {
    if time > most {
        let cause =
            format!("{time} is past the limit of 2^53, and follows no message that is near it");
        return Err(Malformed::new(field.to_string(), cause));
    }
    Ok(())
}

pub(crate) fn check_lamport_time(field: impl fmt::Display, time: u64) -> Result<(), Malformed> {
    check_up_to(field, time, MAX_LAMPORT_TIME)
}

/// Checks that a store whose Lamport time is `latest` can take `time`, and keep room after it.
pub(crate) fn check_lamport_jump(latest: u64, time: u64) -> Result<(), Malformed> {
    let most = latest.max(MAX_COUNTER).saturating_add(MAX_LAMPORT_JUMP);
    check_up_to("lamportTime", time, most.min(MAX_LAMPORT_TIME))
}

/// A count for each session. A session that is absent counts 0.
///
/// ```
/// use scenelog::{ClockOrder, VectorClock};
///
/// let ana = VectorClock::new().incremented("ana");
/// let bo = VectorClock::from([("bo", 2)]);
/// assert_eq!(ana.compare(&bo), ClockOrder::Concurrent);
/// assert_eq!(ana.compare(&ana.merged(&bo)), ClockOrder::Before);
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct VectorClock(pub(crate) OrderedMap<u64>);

/// How one [`VectorClock`] stands to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ClockOrder {
    /// The other has seen all of this one, and more.
    Before,
    /// This one has seen all of the other, and more.
    After,
    /// Each has seen something that the other has not.
    Concurrent,
    /// Every count is the same.
    Equal,
}

impl VectorClock {
    /// An empty clock.
    pub fn new() -> Self {
        Self::default()
    }

    /// The count of `session`.
    pub fn get(&self, session: &str) -> u64 {
        self.0.get(session).copied().unwrap_or(0)
    }

    /// Sets the count of `session`.
    pub fn set(&mut self, session: impl AsRef<str>, count: u64) {
        self.0.insert(session.as_ref().into(), count);
    }

    /// How many sessions are listed.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether no session is listed.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The sessions and their counts, in insertion order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(session, count)| (session.as_str(), *count))
    }

    /// This clock, with one more for `session`.
    #[must_use]
    pub fn incremented(&self, session: &str) -> Self {
        let mut clock = self.clone();
        clock.set(session, self.get(session).saturating_add(1));
        clock
    }

    /// The greater count of the two clocks, for each session.
    #[must_use]
    pub fn merged(&self, other: &Self) -> Self {
        let mut clock = self.clone();
        clock.merge(other);
        clock
    }

    /// How this clock stands to `other`.
    pub fn compare(&self, other: &Self) -> ClockOrder {
        match (self.leads(other), other.leads(self)) {
            (true, true) => ClockOrder::Concurrent,
            (true, false) => ClockOrder::After,
            (false, true) => ClockOrder::Before,
            (false, false) => ClockOrder::Equal,
        }
    }

    /// Whether this clock has seen anything that `other` has not.
    pub(crate) fn leads(&self, other: &Self) -> bool {
        self.iter().any(|(session, count)| count > other.get(session))
    }

    /// The most that it takes in a message.
    pub(crate) fn size(&self) -> Size {
        // A string's header and a count take at most 14 bytes.
        let bytes = self.iter().map(|(session, _)| session.len() + 14).sum();
        Size { bytes, items: object_items(self.len()) }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (session, count) in other.0.iter() {
            self.raise(session, *count);
        }
    }

    pub(crate) fn raise(&mut self, session: &Str, count: u64) {
        match self.0.get_mut(session) {
            Some(current) => *current = count.max(*current),
            None => self.0.insert(session.clone(), count),
        }
    }
}

impl<S: AsRef<str>> FromIterator<(S, u64)> for VectorClock {
    fn from_iter<I: IntoIterator<Item = (S, u64)>>(counts: I) -> Self {
        Self(counts.into_iter().map(|(session, count)| (session.as_ref().into(), count)).collect())
    }
}

impl<S: AsRef<str>, const N: usize> From<[(S, u64); N]> for VectorClock {
    fn from(counts: [(S, u64); N]) -> Self {
        counts.into_iter().collect()
    }
}

impl fmt::Debug for VectorClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
