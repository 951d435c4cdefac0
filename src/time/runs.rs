//! Dividing a recording into runs. A new one begins where a track's time goes back and stays back.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::span::Span;
use super::stamps::Stamps;
use super::tracks::{LOOK_BACK, MANY_ENTRIES, TrackSpan};
use super::unit::Clocks;
use crate::collections::Str;

/// A track that steps back at more than one entry in this many may seem to stay back by chance. It
/// gets a new run only where it starts over, between spans of at least `MANY_ENTRIES` entries.
const UNSTEADY: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    /// The Lamport time at which it begins.
    pub(super) first_lamport: u64,
    /// The times of the tracks that were reset into this run, or out of it.
    pub(super) times: Span,
}

/// A span whose stamps are mapped to times, with its session.
type SessionSpan<'a> = (&'a Str, TrackSpan);

/// The runs of a store. It has none if its time never goes back.
#[derive(Debug, Default)]
pub(super) struct Runs {
    pub(super) all: Vec<Run>,
    /// For each session on either side of a reset, the Lamport times from which it is in another run.
    /// The other sessions are in no run, and so one writer's resets never hide another's entries.
    sessions: HashMap<Str, Vec<(u64, usize)>>,
}

/// The pairs of spans of one track between which time is reset.
fn resets<'a>(mut track: Vec<SessionSpan<'a>>) -> Vec<[SessionSpan<'a>; 2]> {
    track.sort_by_key(|(_, span)| span.first_lamport);
    let (mut merged, mut pairs) = (Vec::<SessionSpan>::new(), Vec::new());
    // Indexes into `merged`: each session's own, and the one that reaches furthest.
    let (mut own, mut furthest) = (HashMap::<_, Vec<usize>>::default(), None::<usize>);
    for (session, next) in track {
        let own = own.entry(session).or_default();
        let continued =
            own.iter().rev().take(LOOK_BACK).find(|at| next.shares_clock(&merged[**at].1));
        let continued = continued.copied();
        let is_related = |at: &usize| merged[*at].0 == session || next.shares_clock(&merged[*at].1);
        let reset = continued.or(furthest.filter(is_related));
        let reset = reset.filter(|at| next.resets(&merged[*at].1));
        pairs.extend(reset.map(|before| [before, merged.len()]));
        let at = match continued.filter(|_| reset.is_none()) {
            Some(at) => {
                merged[at].1.extend(&next);
                at
            }
            None => {
                own.push(merged.len());
                merged.push((session, next));
                merged.len() - 1
            }
        };
        furthest = furthest.into_iter().chain([at]).max_by_key(|at| merged[*at].1.last_lamport);
    }
    let sum = |count: fn(&TrackSpan) -> u64| {
        merged.iter().map(|(_, s)| count(s)).fold(0, u64::saturating_add)
    };
    let is_steady = sum(|s| s.steps_back) <= (sum(|s| s.entries) / UNSTEADY).max(1);
    let starts_over = |[(_, before), (_, next)]: &[SessionSpan; 2]| {
        before.entries.min(next.entries) >= MANY_ENTRIES && next.starts_over(before)
    };
    let pairs = pairs.into_iter().map(|pair| pair.map(|at| merged[at]));
    // A span that is taken up again later was not left for good.
    let pairs = pairs.filter(|[(_, before), (_, next)]| before.last_lamport < next.first_lamport);
    pairs.filter(|pair| is_steady || starts_over(pair)).collect()
}

/// For each session, the Lamport times of its undone entries, in order.
pub(crate) type Undone = HashMap<Str, Vec<u64>>;

fn is_undone(span: &TrackSpan, undone: &[u64]) -> bool {
    let ends = [span.first_lamport, span.last_lamport].map(|end| undone.binary_search(&end));
    matches!(ends, [Ok(first), Ok(last)] if (last + 1).saturating_sub(first) as u64 >= span.entries)
}

fn times(span: &TrackSpan) -> Span {
    Span::at(span.first).joined(Span::at(span.last))
}

impl Runs {
    pub(super) fn new(stamps: &Stamps, clocks: &Clocks, undone: &Undone) -> Self {
        let (mut runs, mut tracks) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for (session, writer) in stamps.writers.iter().filter(|_| !stamps.is_ordered) {
            let undone = undone.get(session).map_or(&[][..], Vec::as_slice);
            let track_spans = writer.track_spans.iter().filter(|span| !is_undone(span, undone));
            for span in track_spans.map(|s| s.map(|stamp| clocks.time(stamp))) {
                tracks.entry(span.track).or_default().push((session, span));
            }
        }
        let mut all = Vec::from_iter(tracks.values().flatten().copied());
        all.sort_by_key(|(session, span)| (*session, span.first_lamport));
        let mut resets = Vec::from_iter(tracks.into_values().flat_map(resets));
        for [(_, before), (session, next)] in &mut resets {
            // The run may have begun in an earlier block, on other tracks.
            let [from, to] = [before.last_lamport, next.run_start].map(|lamport| {
                all.partition_point(|(id, own)| (*id, own.first_lamport) <= (*session, lamport))
            });
            let earlier = all.get(from..to).into_iter().flatten().map(|(_, own)| own);
            let leads_up = |own: &&TrackSpan| {
                own.first <= next.first
                    && (own.last <= next.first || own.last_lamport > next.run_start)
            };
            let start =
                earlier.filter(leads_up).map(|own| own.run_start).fold(next.run_start, u64::min);
            next.run_start =
                start.max(before.last_lamport.saturating_add(1)).min(next.first_lamport);
        }
        resets.sort_by_key(|[_, (_, next)]| next.run_start);
        resets.into_iter().for_each(|[before, next]| runs.add(before, next));
        runs
    }

    fn add(&mut self, (writer, before): SessionSpan, (session, next): SessionSpan) {
        if self.all.is_empty() {
            self.all.push(Run { first_lamport: 0, times: times(&before) });
        }
        // Other tracks may have gone back already, and then this one joins their run.
        let from = self.enter(writer, before.first_lamport);
        let to = (from + 1).max(self.all.len() - 1);
        if to == self.all.len() {
            self.all.push(Run { first_lamport: next.run_start, times: times(&next) });
        }
        for (run, span) in [(from, &before), (to, &next)] {
            self.all[run].times = self.all[run].times.joined(times(span));
        }
        if self.enter(session, next.run_start.saturating_sub(1)) < to {
            let changes = self.sessions.entry(session.clone()).or_default();
            if changes.last().is_none_or(|(_, run)| *run < to) {
                changes.push((next.run_start, to));
            }
        }
    }

    /// The run of `session` at `lamport`. A session that is in none yet starts in that moment's.
    fn enter(&mut self, session: &Str, lamport: u64) -> usize {
        let current = self.current(lamport);
        self.sessions.entry(session.clone()).or_insert_with(|| vec![(0, current)]);
        self.of(session, lamport).unwrap_or(current)
    }

    /// The last run that has begun by that Lamport time.
    pub(super) fn current(&self, lamport: u64) -> usize {
        self.all.partition_point(|run| run.first_lamport <= lamport).saturating_sub(1)
    }

    /// The run of the entry that `session` wrote at that Lamport time.
    pub(super) fn of(&self, session: &str, lamport: u64) -> Option<usize> {
        run_at(self.changes(session), lamport)
    }

    /// The runs that any session is in between these Lamport times.
    pub(super) fn between(&self, first: u64, last: u64) -> BTreeSet<usize> {
        let each = self.sessions.values().flat_map(|changes| {
            let [from, to] = [first, last].map(|end| changes.partition_point(|it| it.0 <= end));
            changes[..to].iter().skip(from.saturating_sub(1))
        });
        each.map(|(_, run)| *run).collect()
    }

    /// The Lamport times from which `session` is in another run, each with that run.
    pub(super) fn changes(&self, session: &str) -> &[(u64, usize)] {
        self.sessions.get(session).map_or(&[], Vec::as_slice)
    }
}

#[inline]
pub(super) fn run_at(changes: &[(u64, usize)], lamport: u64) -> Option<usize> {
    changes[..changes.partition_point(|(from, _)| *from <= lamport)].last().map(|(_, run)| *run)
}
