//! What the stamps of a whole store say about its clocks, runs and set-ups.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::runs::{Runs, Undone, run_at};
use super::set_ups::SetUp;
use super::span::Span;
use super::stamps::Stamps;
use super::unit::{Clocks, Time};
use crate::collections::Str;
use crate::message::SortKey;

/// The clocks, runs and set-ups of a store at one moment.
#[derive(Debug)]
pub(crate) struct TimeIndex {
    pub(crate) clocks: Clocks,
    pub(super) stamps: Stamps,
    pub(super) runs: Runs,
    /// Each session's set-ups, in order.
    pub(super) set_ups: HashMap<Str, Vec<SetUp>>,
}

/// What the index knows of one session.
pub(crate) struct SessionTimes<'a> {
    clocks: &'a Clocks,
    set_ups: &'a [SetUp],
    runs: &'a [(u64, usize)],
    moves_episodes: bool,
}

/// Where an entry lies in time.
pub(crate) struct Placed {
    /// In milliseconds. A set-up is moved to just before the entries that need it.
    pub(crate) time: f64,
    pub(crate) run: Option<usize>,
    pub(crate) is_set_up: bool,
}

impl SessionTimes<'_> {
    /// Takes no whole run for a set-up.
    pub(crate) fn keeping_episodes(self) -> Self {
        Self { moves_episodes: false, ..self }
    }

    /// Whether all its entries within these bounds are in one run, and lie in the order of their stamps.
    pub(crate) fn is_steady(&self, [first, last]: [u64; 2], stamps: [f64; 2]) -> bool {
        run_at(self.runs, first) == run_at(self.runs, last)
            && !self.has_set_up([first, last])
            && self.clocks.is_one_clock(stamps[0], stamps[1])
    }

    /// Whether a set-up has any of the Lamport times from `first` to `last`.
    pub(super) fn has_set_up(&self, [first, last]: [u64; 2]) -> bool {
        self.set_ups.iter().any(|own| own.lamports.start <= last && first < own.lamports.end)
    }

    #[inline]
    pub(crate) fn place(&self, lamport: u64, stamp: f64) -> Placed {
        let (all, time) = (self.set_ups, self.clocks.time(stamp));
        let next = all.get(all.partition_point(|set_up| set_up.lamports.end <= lamport));
        let set_up = next.filter(|own| {
            own.lamports.start <= lamport && (self.moves_episodes || !own.is_episode)
        });
        let (lamport, time) =
            set_up.map_or((lamport, time), |it| (it.lamports.end, it.place(time)));
        Placed { time, run: run_at(self.runs, lamport), is_set_up: set_up.is_some() }
    }
}

impl TimeIndex {
    /// `folded` is the latest stamp that a prune has folded, which helps to tell the unit of its
    /// clock.
    pub(crate) fn new(stamps: Stamps, folded: Option<f64>, undone: &Undone) -> Self {
        let clocks = Clocks::new(stamps.spans().copied().chain(folded.map(Span::at)));
        let set_ups = stamps.writers.iter().map(|(id, own)| (id, SetUp::all_of(own, &clocks)));
        let set_ups = set_ups.filter(|(_, all)| !all.is_empty()).map(|(id, all)| (id.clone(), all));
        let (mut set_ups, runs) =
            (HashMap::from_iter(set_ups), Runs::new(&stamps, &clocks, undone));
        for (session, all) in &mut set_ups {
            all.iter_mut().for_each(|set_up| set_up.check_for_episode(runs.changes(session)));
        }
        Self { clocks, stamps, runs, set_ups }
    }

    pub(crate) fn of_session(&self, session: &str) -> SessionTimes<'_> {
        let set_ups = self.set_ups.get(session).map_or(&[][..], Vec::as_slice);
        SessionTimes {
            clocks: &self.clocks,
            set_ups,
            runs: self.runs.changes(session),
            moves_episodes: true,
        }
    }

    /// Whether no entry is stamped before the one that arrived before it.
    pub(crate) fn is_ordered(&self) -> bool {
        self.stamps.is_ordered
    }

    pub(crate) fn last_run(&self) -> usize {
        self.runs.all.len().saturating_sub(1)
    }

    /// The runs that may have entries with these keys, in order, each with its first and last time.
    pub(crate) fn runs_among(&self, keys: &RangeInclusive<SortKey>) -> Vec<(usize, [f64; 2])> {
        let runs = self.runs.between(keys.start().lamport_time, keys.end().lamport_time);
        let runs = runs.into_iter().map(|run| (run, self.runs.all[run].times));
        runs.map(|(run, times)| (run, [times.earliest, times.latest])).collect()
    }

    /// The run of the entry with this key, or the one under way if its session is in no run.
    pub(crate) fn run_of(&self, key: &SortKey) -> usize {
        let own = self.runs.of(&key.session_id, key.lamport_time);
        own.unwrap_or_else(|| self.runs.current(key.lamport_time))
    }

    /// The latest run that has that time; or else the latest that has begun by then, or the first.
    pub(crate) fn run_at(&self, asked: Time) -> usize {
        let (runs, (earliest, latest)) = (|| self.runs.all.iter(), self.clocks.bounds(asked));
        let has_it = runs().rposition(|run| run.times.meets(earliest, latest));
        has_it.or_else(|| runs().rposition(|run| run.times.earliest <= latest)).unwrap_or(0)
    }

    /// The first run from `first` on that has begun by `time`, or else `first`.
    pub(crate) fn run_from(&self, first: usize, time: f64) -> usize {
        let mut runs = self.runs.all.iter().skip(first);
        first + runs.position(|run| run.times.earliest <= time).unwrap_or(0)
    }
}
