//! How an episode is stored, and which entries are its own.
//!
//! Each episode is a node under `$episodes`, whose properties are the user's and the four below. Its
//! end creates a child. The messages that created these two nodes are its ends in the message order,
//! so the scene alone says where every episode lies.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::ops::RangeInclusive;

use super::index::TimeIndex;
use super::span::{JITTER, is_one_clock};
use super::stamps::SessionStamps;
use crate::collections::Str;
use crate::message::Operation;
use crate::message::operation::NOWHERE;

pub(crate) const NODE: &str = "$episodes";
/// The stamps of its ends.
pub(crate) const START: &str = "$start";
pub(crate) const END: &str = "$end";
/// This is only ever set to true, so an end wins over an interruption in any order.
pub(crate) const COMPLETE: &str = "$complete";
pub(crate) const DISCARDED: &str = "$discarded";

pub(crate) fn key(id: &str) -> String {
    format!("{NODE}/{id}")
}

pub(crate) fn end_key(id: &str) -> String {
    format!("{NODE}/{id}/end")
}

/// The id of the episode that the node `key` is a part of.
pub(crate) fn id_of(key: &str) -> Option<&str> {
    key.strip_prefix(NODE)?.strip_prefix('/')?.split('/').next()
}

pub(crate) fn is_node(key: &str) -> bool {
    key == NODE || id_of(key).is_some()
}

/// Every begin inserts the parent, so that undoing the first leaves the others theirs.
pub(crate) fn begin(id: &str) -> Vec<Operation> {
    let parent = Operation::node_insert(NODE, "Group").with_parent(NOWHERE);
    vec![parent, Operation::node_insert(key(id), "Episode").with_parent(NODE)]
}

pub(crate) fn end(id: &str, stamp: f64, is_complete: bool) -> Vec<Operation> {
    let node = Operation::node_insert(end_key(id), "Group").with_parent(key(id));
    let complete = is_complete.then(|| Operation::boolean_set(key(id), COMPLETE, true));
    [node, Operation::number_set(key(id), END, stamp)].into_iter().chain(complete).collect()
}

/// Where an episode lies. It has what its own session wrote between its ends, and the other sessions'
/// entries in its span of time. Where their time cannot tell, the message order does.
#[derive(Clone, Debug)]
pub(crate) struct EpisodeSpan {
    pub(crate) session: Str,
    pub(crate) lamports: RangeInclusive<u64>,
    pub(crate) times: [f64; 2],
    pub(crate) run: usize,
    /// Whether its session's time is ever reset, so that a time alone does not tell where it lies.
    pub(super) has_run: bool,
}

impl EpisodeSpan {
    pub(crate) fn new(
        index: &TimeIndex,
        session: Str,
        lamports: RangeInclusive<u64>,
        stamps: [f64; 2],
    ) -> Self {
        let own = index.runs.of(&session, *lamports.end());
        let run = own.unwrap_or_else(|| index.runs.current(*lamports.end()));
        let times = stamps.map(|stamp| index.clocks.time(stamp));
        Self { session, lamports, times, run, has_run: own.is_some() }
    }

    /// The run of another session's entry, unless its time alone decides.
    pub(crate) fn run_of(&self, index: &TimeIndex, session: &str, lamport: u64) -> Option<usize> {
        // A run begins only with its first sample, which comes after its episode's begin.
        let current = || {
            if self.lamports.contains(&lamport) { self.run } else { index.runs.current(lamport) }
        };
        index.runs.of(session, lamport).or_else(|| self.has_run.then(current))
    }

    /// How the run of another session's entry compares with the episode's.
    fn compare_run(&self, index: &TimeIndex, session: &str, lamport: u64) -> Ordering {
        let runs = &index.runs;
        match self.run_of(index, session, lamport) {
            // Its time was reset at other moments, and it was in this run during the episode.
            own @ Some(run)
                if run < self.run
                    && lamport > *self.lamports.start()
                    && own == runs.of(session, *self.lamports.end()) =>
            {
                Equal
            }
            Some(run) => run.cmp(&self.run),
            None => Equal,
        }
    }

    /// Whether an entry lies before it, in it or after it.
    pub(crate) fn place(
        &self,
        index: &TimeIndex,
        session: &str,
        lamport: u64,
        time: f64,
    ) -> Ordering {
        let (is_early, [start, end]) = (lamport < *self.lamports.start(), self.times);
        let outside = if is_early { Less } else { Greater };
        let by_order = if self.lamports.contains(&lamport) { Equal } else { outside };
        if session == self.session || !is_one_clock(time, start) {
            return by_order;
        }
        let by_time = if time < start { Less } else { time.max(end).total_cmp(&end) };
        if by_order == Greater
            && time - start < end - time
            && self.is_reset_to(index, session, time)
        {
            return Greater;
        }
        self.compare_run(index, session, lamport).then(by_time)
    }

    /// Whether the next run has this time too, and `session` is in no run. What that writes near the
    /// start of time, such as a new goal, is then for the next episode.
    fn is_reset_to(&self, index: &TimeIndex, session: &str, time: f64) -> bool {
        let next = index.runs.all.get(self.run + 1).filter(|_| self.has_run);
        next.is_some_and(|next| next.times.meets(time, time + JITTER))
            && index.runs.changes(session).is_empty()
    }

    /// False only if it has none of these entries of `session`.
    pub(super) fn may_have(&self, index: &TimeIndex, session: &str, own: &SessionStamps) -> bool {
        let (first, last) = (own.first_lamport, own.last_lamport);
        let by_order = first <= *self.lamports.end() && *self.lamports.start() <= last;
        if session == self.session {
            return by_order;
        }
        let spans = || own.spans().map(|span| span.map(|stamp| index.clocks.time(stamp)));
        let [start, end] = self.times;
        by_order
            && spans()
                .any(|it| !is_one_clock(it.earliest, start) || !is_one_clock(it.latest, start))
            || spans().any(|span| span.meets(start, end))
                && self.compare_run(index, session, first).is_le()
                && self.compare_run(index, session, last).is_ge()
    }
}
