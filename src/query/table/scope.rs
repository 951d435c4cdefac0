//! [`Scope`]: what each sample is to a table.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::query::columns::samples::{Effect, Head, Samples};
use crate::store::state::State;
use crate::time::episodes::EpisodeSpan;
use crate::time::index::Placed;
use crate::time::{Selection, TimeIndex, is_one_clock};

/// The time of what was there before any row.
pub(super) const ALWAYS: f64 = f64::NEG_INFINITY;

/// The entries of a range that are in one run, or in none.
#[derive(Clone)]
pub(super) struct OneRun {
    pub(super) positions: RangeInclusive<u64>,
    pub(super) times: RangeInclusive<f64>,
    pub(super) run: usize,
    /// Before this position, the run has no entry, and those of no run count as of earlier runs.
    pub(super) begins: u64,
}

#[derive(Clone)]
pub(super) struct Scope {
    pub(super) state: Arc<State>,
    pub(super) index: Arc<TimeIndex>,
    pub(super) range: OneRun,
    /// If the table is of one episode, which then stands in for the range.
    pub(super) episode: Option<Arc<EpisodeSpan>>,
    /// If an episode's samples have several clocks.
    pub(super) clock: Option<MainClock>,
}

/// The clock of an episode's rows.
#[derive(Clone, Copy)]
pub(super) struct MainClock {
    /// One of its times.
    pub(super) time: f64,
    /// What another clock stamped before this Lamport time is a set-up, and there from the start.
    pub(super) first_lamport: u64,
}

/// When a sample takes effect.
#[derive(Clone, Copy)]
pub(super) struct When {
    /// NaN if it never does, which fails every comparison.
    pub(super) time: f64,
    /// Whether it is in the range, and so may give a row.
    pub(super) is_in_range: bool,
    pub(super) run: Option<usize>,
}

impl Scope {
    /// The entries of its run from the time `first` to `last`.
    pub(super) fn selection(&self, first: f64, last: f64) -> Selection {
        Selection::new(&self.index, first..=last, self.range.run..=self.range.run)
    }

    /// When a sample takes effect in an episode. The message order decides among the earlier ones.
    fn in_episode(
        &self,
        span: &EpisodeSpan,
        session: &str,
        head: &Head,
        run: Option<usize>,
    ) -> f64 {
        let time = self.index.clocks.time(head.timestamp);
        let is_reset = session == span.session && run.is_some_and(|run| run < span.run);
        let other = self.clock.filter(|main| !is_one_clock(main.time, time));
        match span.place(&self.index, session, head.lamport_time, time) {
            Ordering::Less => ALWAYS,
            Ordering::Equal if other.is_some_and(|main| head.lamport_time < main.first_lamport) => {
                ALWAYS
            }
            Ordering::Equal if other.is_some() => f64::NAN,
            Ordering::Equal if is_reset => ALWAYS,
            Ordering::Equal => time,
            Ordering::Greater => f64::NAN,
        }
    }

    /// A node that is created at `other_clock` or later was created by another clock than that of the
    /// rows.
    pub(super) fn when<'a>(
        &'a self,
        samples: &'a Samples,
        other_clock: Option<f64>,
    ) -> impl Iterator<Item = When> + 'a {
        let (session, range) =
            (self.index.of_session(&samples.session).keeping_episodes(), &self.range);
        let (effect, has_values) = (samples.effect, samples.has_values());
        samples.heads.iter().map(move |head| {
            let Placed { time, run, is_set_up } = session.place(head.lamport_time, head.timestamp);
            if let Some(span) = self.episode.as_ref().filter(|_| effect != Effect::Superseded) {
                let time = self.in_episode(span, &samples.session, head, run);
                return When { time, is_in_range: has_values && time.is_finite(), run };
            }
            let own = run.unwrap_or(range.run);
            let time = match effect {
                _ if own > range.run || head.position > *range.positions.end() => f64::NAN,
                Effect::Superseded => f64::NAN,
                // As in a scene, what an earlier run left behind is there from the start.
                _ if own < range.run || run.is_none() && head.position < range.begins => ALWAYS,
                Effect::Created if other_clock.is_some_and(|limit| time >= limit) => ALWAYS,
                _ => time,
            };
            let is_in_range = has_values
                && !is_set_up
                && time > ALWAYS
                && head.position >= *range.positions.start()
                && range.times.contains(&time);
            When { time, is_in_range, run }
        })
    }
}
