//! Runs. A new one begins where one track's own time goes back and stays back.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::span::Span;
use super::stamps::Stamps;
use super::tracks::{LONG, LOOK_BACK, Stretch};
use super::unit::Clocks;
use crate::collections::Str;

/// A track that stumbles at more than one entry in so many is in no order, and may seem to stay back by
/// chance. It has a new run only where it starts over, between stretches of at least `LONG` entries.
const UNSTEADY: u64 = 8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    /// The Lamport time at which it begins.
    pub(super) since: u64,
    /// Those of the tracks that went back into it, or from it.
    pub(super) times: Span,
}

/// A stretch in times, with its session.
type Written<'a> = (&'a Str, Stretch);

/// A store whose time never goes back has none.
#[derive(Debug, Default)]
pub(super) struct Runs {
    pub(super) all: Vec<Run>,
    /// For each session on either side of a reset, the Lamport times from which it is in another run.
    /// The other sessions are in no run, and so one writer's resets never hide another's entries.
    sessions: HashMap<Str, Vec<(u64, usize)>>,
}

/// The pairs of stretches of one track between which time is reset.
fn resets<'a>(mut track: Vec<Written<'a>>) -> Vec<[Written<'a>; 2]> {
    track.sort_by_key(|(_, stretch)| stretch.first_lamport);
    let (mut merged, mut pairs) = (Vec::<Written>::new(), Vec::new());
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
    let sum = |count: fn(&Stretch) -> u64| {
        merged.iter().map(|(_, s)| count(s)).fold(0, u64::saturating_add)
    };
    let is_steady = sum(|s| s.stumbles) <= (sum(|s| s.entries) / UNSTEADY).max(1);
    let starts_over = |[(_, before), (_, next)]: &[Written; 2]| {
        before.entries.min(next.entries) >= LONG && next.starts_over(before)
    };
    let pairs = pairs.into_iter().map(|pair| pair.map(|at| merged[at]));
    // A stretch that is taken up again later was not left for good.
    let pairs = pairs.filter(|[(_, before), (_, next)]| before.last_lamport < next.first_lamport);
    pairs.filter(|pair| is_steady || starts_over(pair)).collect()
}

/// For each session, the Lamport times of its undone entries, in order.
pub(crate) type Undone = HashMap<Str, Vec<u64>>;

fn is_undone(stretch: &Stretch, undone: &[u64]) -> bool {
    let ends = [stretch.first_lamport, stretch.last_lamport].map(|end| undone.binary_search(&end));
    matches!(ends, [Ok(first), Ok(last)] if (last + 1).saturating_sub(first) as u64 >= stretch.entries)
}

fn times(stretch: &Stretch) -> Span {
    Span::at(stretch.first).joined(Span::at(stretch.last))
}

impl Runs {
    pub(super) fn new(stamps: &Stamps, clocks: &Clocks, undone: &Undone) -> Self {
        let (mut runs, mut tracks) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for (session, writer) in stamps.writers.iter().filter(|_| !stamps.is_ordered) {
            let undone = undone.get(session).map_or(&[][..], Vec::as_slice);
            let stretches = writer.stretches.iter().filter(|stretch| !is_undone(stretch, undone));
            for stretch in stretches.map(|s| s.map(|stamp| clocks.time(stamp))) {
                tracks.entry(stretch.track).or_default().push((session, stretch));
            }
        }
        let mut all = Vec::from_iter(tracks.values().flatten().copied());
        all.sort_by_key(|(session, stretch)| (*session, stretch.first_lamport));
        let mut resets = Vec::from_iter(tracks.into_values().flat_map(resets));
        for [(_, before), (session, next)] in &mut resets {
            // The run may have begun in an earlier block, on other tracks.
            let [from, to] = [before.last_lamport, next.since].map(|lamport| {
                all.partition_point(|(id, own)| (*id, own.first_lamport) <= (*session, lamport))
            });
            let earlier = all.get(from..to).into_iter().flatten().map(|(_, own)| own);
            let leads_up = |own: &&Stretch| {
                own.first <= next.first && (own.last <= next.first || own.last_lamport > next.since)
            };
            next.since = earlier.filter(leads_up).map(|own| own.since).fold(next.since, u64::min);
            next.since = next.since.max(before.last_lamport.saturating_add(1));
            next.since = next.since.min(next.first_lamport);
        }
        resets.sort_by_key(|[_, (_, next)]| next.since);
        resets.into_iter().for_each(|[before, next]| runs.add(before, next));
        runs
    }

    fn add(&mut self, (writer, before): Written, (session, next): Written) {
        if self.all.is_empty() {
            self.all.push(Run { since: 0, times: times(&before) });
        }
        // Other tracks may have gone back already, and then this one joins their run.
        let from = self.enter(writer, before.first_lamport);
        let to = (from + 1).max(self.all.len() - 1);
        if to == self.all.len() {
            self.all.push(Run { since: next.since, times: times(&next) });
        }
        for (run, stretch) in [(from, &before), (to, &next)] {
            self.all[run].times = self.all[run].times.joined(times(stretch));
        }
        if self.enter(session, next.since.saturating_sub(1)) < to {
            let changes = self.sessions.entry(session.clone()).or_default();
            if changes.last().is_none_or(|(_, run)| *run < to) {
                changes.push((next.since, to));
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
        self.all.partition_point(|run| run.since <= lamport).saturating_sub(1)
    }

    /// The run of the entry that `session` wrote at that Lamport time.
    pub(super) fn of(&self, session: &str, lamport: u64) -> Option<usize> {
        let changes = self.sessions.get(session)?;
        let before = changes.partition_point(|(since, _)| *since <= lamport);
        changes[..before].last().map(|(_, run)| *run)
    }
}
