//! Finding set-ups: a session's first entries, if they are stamped later than all that follows.

use std::ops::Range;

use super::runs::run_at;
use super::span::{JITTER, Span, YEAR};
use super::stamps::{GAP, Section, SessionStamps};
use super::tracks::MANY_ENTRIES;
use super::unit::Clocks;

/// In milliseconds. A session whose stamps go on after a longer pause may have been opened again.
const PAUSE: f64 = 3000.0;

#[derive(Clone, Debug)]
pub(super) struct SetUp {
    /// The Lamport times from its first entry to the first entry after it.
    pub(super) lamports: Range<u64>,
    /// The times of its own entries.
    pub(super) times: Span,
    /// The earliest time of the entries that need it.
    pub(super) needed_from: f64,
    /// Whether it is a whole run, which merely ends later than the runs after it.
    pub(super) is_episode: bool,
}

impl SetUp {
    /// A session's set-ups, in order.
    pub(super) fn all_of(writer: &SessionStamps, clocks: &Clocks) -> Vec<Self> {
        let mut all = Vec::from_iter(Self::first(writer, clocks));
        let sections =
            writer.sections.iter().map(|section| section.map(|stamp| clocks.time(stamp)));
        let sections = Vec::from_iter(sections);
        let mut start = 0;
        for (at, next) in sections.iter().enumerate().filter(|(_, next)| next.entries > 1) {
            let is_ahead = |own: &&Section| own.entries > 0 && own.first > next.last + GAP;
            let count = sections[start..at].iter().rev().take_while(is_ahead).count();
            let (earlier, own) = sections[..at].split_at(at - count);
            let Some(first) = own.first() else { continue };
            start = at;
            let starts_again = match earlier.last() {
                // Stamps that go on as before have only been interrupted by a few outliers.
                Some(before) => {
                    before.entries > 0
                        && before.last < first.first
                        && (!(-JITTER..=PAUSE).contains(&(next.first - before.last))
                            || (next.first <= before.first && before.entries >= MANY_ENTRIES))
                }
                // Only marks came before it.
                None => writer.first_lamport < first.first_lamport,
            };
            if starts_again
                && all.last().is_none_or(|last| last.lamports.end <= first.first_lamport)
            {
                let ends = own.iter().flat_map(|own| [own.first, own.last]).map(Span::at);
                let times = ends.fold(Span::at(first.first), Span::joined);
                let lamports = first.first_lamport..next.first_lamport;
                all.push(Self { lamports, times, needed_from: next.first, is_episode: false });
            }
        }
        all
    }

    fn first(writer: &SessionStamps, clocks: &Clocks) -> Option<Self> {
        let times = |span: &Span| span.map(|stamp| clocks.time(stamp));
        let (end, own) =
            (writer.step_back?, writer.opening.iter().map(times).reduce(Span::joined)?);
        let (behind, others): (Vec<_>, Vec<_>) =
            writer.rest.iter().map(times).partition(|span| span.latest < own.earliest);
        let next = behind.into_iter().reduce(Span::joined)?;
        // Its clock may stamp more later on, such as marks. But a few outliers make no set-up.
        let is_ahead = others.into_iter().reduce(Span::joined).is_none_or(|others| {
            others.earliest >= own.latest && next.entries > (others.entries / 2).max(1)
        });
        is_ahead.then_some(Self {
            lamports: 0..end,
            times: own,
            needed_from: next.earliest,
            is_episode: false,
        })
    }

    /// Sets `is_episode`, given the runs of its session.
    pub(super) fn check_for_episode(&mut self, runs: &[(u64, usize)]) {
        let ends_run = run_at(runs, self.lamports.start) != run_at(runs, self.lamports.end);
        let has_same_clock = self.times.earliest - self.needed_from < YEAR;
        self.is_episode = ends_run && (has_same_clock || self.times.entries >= MANY_ENTRIES);
    }

    /// Where one of its entries lies on the axis: just before the entries that need it.
    pub(super) fn place(&self, time: f64) -> f64 {
        self.needed_from - (self.times.latest - time)
    }
}
