//! The entries that a time, or a range of times, selects.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::episodes::EpisodeSpan;
use super::index::TimeIndex;
use super::set_ups::SetUp;
use super::span::{JITTER, Span, YEAR};
use super::stamps::{SessionStamps, Stamps};
use crate::collections::Str;
use crate::error::Result;
use crate::message::Message;

const ALL: f64 = f64::INFINITY;
const NONE: f64 = f64::NEG_INFINITY;

/// A test of entries by their times. It also tells from a summary whether a block is worth reading.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    index: Arc<TimeIndex>,
    earliest: f64,
    latest: f64,
    /// For each run, the time from which a later run replaces it.
    limits: Vec<f64>,
    /// The same for the entries of no run.
    no_run: [f64; 1],
    /// A run and its first Lamport time. Earlier runs are taken whole, up to that Lamport time.
    whole_before: (usize, u64),
    /// The Lamport times of each session's set-ups that are taken, in order.
    set_ups: HashMap<Str, Vec<Range<u64>>>,
    /// If this is given, it alone decides what `has` and `may_have` answer.
    episode: Option<Arc<EpisodeSpan>>,
}

impl Selection {
    /// The entries of these runs, and those of no run, that have one of these times.
    pub(crate) fn new(
        index: &Arc<TimeIndex>,
        times: RangeInclusive<f64>,
        runs: RangeInclusive<usize>,
    ) -> Self {
        let limit = |run| if runs.contains(&run) { ALL } else { NONE };
        let limits = (0..index.runs.all.len()).map(limit).collect();
        let ((earliest, latest), set_ups) = (times.into_inner(), HashMap::default());
        Self {
            index: index.clone(),
            earliest,
            latest,
            limits,
            no_run: [ALL],
            whole_before: (0, 0),
            set_ups,
            episode: None,
        }
    }

    pub(crate) fn of_episode(index: &Arc<TimeIndex>, episode: Arc<EpisodeSpan>) -> Self {
        Self { episode: Some(episode), ..Self::new(index, NONE..=ALL, 0..=0) }
    }

    /// Leaves out the entries of no run.
    pub(crate) fn only_in_runs(self) -> Self {
        Self { no_run: [NONE], ..self }
    }

    /// The entries of the scene at `time` in `run`, except later ones that create their nodes.
    pub(crate) fn scene(index: &Arc<TimeIndex>, time: f64, run: usize) -> Self {
        let set_ups = index.set_ups.iter().map(|(session, all)| {
            let is_needed = |set_up: &&SetUp| {
                (set_up.needed_from..set_up.times.earliest).contains(&time)
                    && index.runs.of(session, set_up.lamports.end).is_none_or(|own| own <= run)
            };
            let needed = all.iter().filter(is_needed).map(|own| own.lamports.clone());
            (session.clone(), needed.collect())
        });
        // A time of another clock lies after all runs, and must not take that clock's later entries.
        let own = index.runs.all.get(run).filter(|own| time - own.times.latest < YEAR);
        Self {
            whole_before: own.map_or((0, 0), |own| (run, own.first_lamport)),
            set_ups: set_ups.collect(),
            ..Self::new(index, NONE..=time, 0..=run)
        }
    }

    /// Where several runs have a time, keeps only the latest. `begin` gets a run and its earliest
    /// time, and returns the time of its first entry of interest. A run without one hides no other.
    pub(crate) fn without_repeats(
        mut self,
        mut begin: impl FnMut(&Self, f64) -> Result<Option<f64>>,
    ) -> Result<Self> {
        let (index, mut taken) = (self.index.clone(), None::<(Span, f64)>);
        for (at, run) in index.runs.all.iter().map(|run| run.times).enumerate().rev() {
            if let Some((_, limit)) = taken.filter(|(all, _)| all.meets(run.earliest, run.latest)) {
                // Runs that start over seldom start at quite the same time.
                let starts_over = limit - run.earliest <= JITTER.min(run.length() / 10.0);
                self.limits[at] = self.limits[at].min(if starts_over { NONE } else { limit });
            }
            let limit = self.limits[at];
            if self.earliest < limit
                && run.meets(self.earliest, self.latest)
                && let Some(first) = begin(&Self::new(&index, NONE..=ALL, at..=at), run.earliest)?
                && first <= self.latest
            {
                let (all, limit) = taken.unwrap_or((run, first));
                taken = Some((all.joined(run), limit.min(first)));
            }
        }
        Ok(self)
    }

    /// The first and the last run that it may take entries of.
    pub(crate) fn runs(&self) -> Option<(usize, usize)> {
        let runs = self.index.runs.all.iter().zip(&self.limits).enumerate();
        let mut taken = runs.filter_map(|(at, (run, limit))| {
            (self.earliest < *limit && run.times.meets(self.earliest, self.latest)).then_some(at)
        });
        let first = taken.next()?;
        Some((first, taken.next_back().unwrap_or(first)))
    }

    pub(crate) fn time(&self, message: &Message) -> f64 {
        self.index.clocks.time(message.timestamp())
    }

    pub(crate) fn has(&self, message: &Message) -> bool {
        self.has_head(message.session_id(), message.lamport_time(), message.timestamp())
    }

    pub(crate) fn has_head(&self, session: &str, lamport: u64, stamp: f64) -> bool {
        let (run, time) = (self.index.runs.of(session, lamport), self.index.clocks.time(stamp));
        if let Some(episode) = &self.episode {
            return episode.place(&self.index, session, lamport, time).is_eq();
        }
        self.set_up_from(session, lamport).is_some_and(|set_up| set_up.start <= lamport)
            || self.is_whole(run, lamport)
            || ((self.earliest..=self.latest).contains(&time)
                && time < run.map_or(self.no_run[0], |run| self.limits[run]))
    }

    /// The first of the session's set-ups that it takes, of those that end after `lamport`.
    fn set_up_from(&self, session: &str, lamport: u64) -> Option<&Range<u64>> {
        let all = self.set_ups.get(session)?;
        all.get(all.partition_point(|set_up| set_up.end <= lamport))
    }

    fn is_whole(&self, run: Option<usize>, lamport: u64) -> bool {
        run.is_some_and(|run| run < self.whole_before.0) && lamport < self.whole_before.1
    }

    /// The runs of a writer's first and last entries, and the limits from the one to the other.
    fn runs_of(&self, session: &str, writer: &SessionStamps) -> ([Option<usize>; 2], &[f64]) {
        let runs = [writer.first_lamport, writer.last_lamport];
        let runs @ [first, last] = runs.map(|lamport| self.index.runs.of(session, lamport));
        let limits = first.zip(last).and_then(|(first, last)| self.limits.get(first..=last));
        (runs, limits.unwrap_or(&self.no_run))
    }

    fn times(&self, span: &Span) -> Span {
        span.map(|stamp| self.index.clocks.time(stamp))
    }

    /// A bound on the times of the entries of `stamps` that it takes by time. `None` if it takes
    /// none.
    pub(crate) fn latest_of(&self, stamps: &Stamps) -> Option<f64> {
        let each = stamps.writers.iter().flat_map(|(session, writer)| {
            let limit = self.runs_of(session, writer).1.iter().copied().fold(NONE, f64::max);
            let spans = writer.spans().map(|span| self.times(span));
            spans
                .filter(move |span| span.meets(self.earliest, self.latest) && span.earliest < limit)
        });
        each.map(|span| span.latest.min(self.latest)).reduce(f64::max)
    }

    /// False only if it has none of the entries of `stamps`.
    pub(crate) fn may_have(&self, stamps: &Stamps) -> bool {
        if let Some(episode) = &self.episode {
            return stamps.writers.iter().any(|(id, own)| episode.may_have(&self.index, id, own));
        }
        self.latest_of(stamps).is_some()
            || stamps.writers.iter().any(|(session, writer)| {
                let set_up = self.set_up_from(session, writer.first_lamport);
                set_up.is_some_and(|set_up| set_up.start <= writer.last_lamport)
                    || self.is_whole(self.runs_of(session, writer).0[0], writer.first_lamport)
            })
    }

    /// False only if it has all the entries of `stamps`.
    pub(crate) fn may_lack(&self, stamps: &Stamps) -> bool {
        !stamps.writers.iter().all(|(session, writer)| {
            let ([_, last], limits) = self.runs_of(session, writer);
            let limit = limits.iter().copied().fold(ALL, f64::min);
            let has_all = |spans: &[Span]| {
                let mut spans = spans.iter().map(|span| self.times(span));
                spans.all(|s| {
                    self.earliest <= s.earliest && s.latest <= self.latest && s.latest < limit
                })
            };
            let opening_end = writer.step_back.unwrap_or(writer.last_lamport.saturating_add(1));
            let opens_with_set_up = (self.set_up_from(session, writer.first_lamport))
                .is_some_and(|own| own.start <= writer.first_lamport && opening_end <= own.end);
            self.is_whole(last, writer.last_lamport)
                || ((opens_with_set_up || has_all(&writer.opening)) && has_all(&writer.rest))
        })
    }
}
