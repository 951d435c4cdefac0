//! The entries between two moments, as users name them.

use std::ops::{Bound, RangeInclusive};
use std::sync::Arc;

use super::scene_at_time::{SceneEntries, bounds};
#[cfg(doc)]
use crate::Mark;
use crate::error::{Error, Malformed, Result};
use crate::store::api::Store;
use crate::store::state::State;
use crate::store::state::search::{self, ALL, time_index};
use crate::time::{Selection, Time, TimeIndex};

impl Store {
    /// The positions of the first and the last entry from one moment to another. `None` leaves that end
    /// open. Where stamps are out of order, entries of other times may lie between them.
    ///
    /// # Errors
    /// [`Malformed`](Error::Malformed) if a label fits no mark or an id no episode, if that of `from` fits several, or if
    /// `to` comes before `from`. [`OutOfRange`](Error::OutOfRange) for a position past the last. Or as
    /// [`position_at_time`](Self::position_at_time).
    pub fn positions_between(
        &self,
        from: Option<Moment>,
        to: Option<Moment>,
    ) -> Result<(Bound<u64>, Bound<u64>)> {
        let state = self.0.caught_up();
        Ok(MomentRange::new(&state, (from, to), None)?.entries(&state)?.0)
    }
}

/// How many marks an error lists.
const MOST_LISTED: usize = 8;

/// One end of a range of history, for [`Store::series_between`] and [`Store::clip_between`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Moment {
    /// The entry at this position.
    Entry(u64),
    /// A number in the unit of the messages' own timestamps.
    Time(f64),
    /// Milliseconds since the Unix epoch, whatever unit the timestamps count.
    Date(f64),
    /// The [mark](Mark) with this label. As the end, the first such mark after the start.
    Mark(String),
    /// The [episode](crate::Episode) with this id: its first entry as the start, and its last as the
    /// end. As both ends, it selects just that episode's entries.
    Episode(String),
}

impl From<Time> for Moment {
    fn from(time: Time) -> Self {
        match time {
            Time::Stamp(stamp) => Self::Time(stamp),
            Time::Date(date) => Self::Date(date),
        }
    }
}

impl Moment {
    fn time(&self) -> Option<Time> {
        match self {
            Self::Time(stamp) => Some(Time::Stamp(*stamp)),
            Self::Date(date) => Some(Time::Date(*date)),
            Self::Entry(_) | Self::Mark(_) | Self::Episode(_) => None,
        }
    }
}

/// The position of the only mark with this label, or with `after`, of the first after that position.
fn find_mark(state: &State, label: &str, after: Option<u64>) -> Result<u64> {
    let found = search::marks_with(state, label, after.unwrap_or(0));
    let most = if after.is_some() { 1 } else { MOST_LISTED + 1 };
    let problem = match (&found.take(most).collect::<Result<Vec<_>>>()?[..], after) {
        ([only], _) => return Ok(*only),
        ([], Some(start @ 1..)) => format!("none after entry {start} has the label {label:?}"),
        ([], _) => format!("none has the label {label:?}"),
        (found, _) => {
            let listed = Vec::from_iter(found.iter().take(MOST_LISTED).map(u64::to_string));
            let more = if found.len() > MOST_LISTED { ", ..." } else { "" };
            let listed = listed.join(", ");
            format!(
                "several have the label {label:?} (entries {listed}{more}), so start by position"
            )
        }
    };
    Err(Malformed::new("marks", problem).into())
}

/// The id of the episode that is both of these ends.
pub(super) fn whole_episode(ends: &(Option<Moment>, Option<Moment>)) -> Option<&str> {
    match ends {
        (Some(Moment::Episode(from)), Some(Moment::Episode(to))) if from == to => Some(from),
        _ => None,
    }
}

fn episode_entries(state: &State, id: &str) -> Result<Selection> {
    let index = time_index(state)?;
    Ok(Selection::of_episode(&index, state.episode(id)?.span(&index)?))
}

fn check_order(first: u64, last: u64) -> Result<()> {
    if last.saturating_add(1) >= first {
        return Ok(());
    }
    let problem = format!("the end, entry {last}, comes before the start, entry {first}");
    Err(Malformed::new("positions", problem).into())
}

/// The position of an end, unless that is open or a time. `after` is as for `find_mark`.
fn position(state: &State, moment: Option<&Moment>, after: Option<u64>) -> Result<Option<u64>> {
    let entries = state.ledger.count;
    match moment {
        // A range may start just after the last entry, and is then empty.
        Some(&Moment::Entry(position)) if position > entries + u64::from(after.is_none()) => {
            Err(Error::OutOfRange { position, entries })
        }
        Some(Moment::Entry(position)) => Ok(Some(*position)),
        Some(Moment::Mark(label)) => find_mark(state, label, after).map(Some),
        Some(Moment::Episode(id)) => {
            let find = if after.is_some() { search::last_of } else { search::first_of };
            find(&state.log, &ALL, &episode_entries(state, id)?)
        }
        _ => Ok(None),
    }
}

/// A range as plain bounds, for a reader that goes through the runs itself.
pub(super) struct Limits {
    pub(super) positions: RangeInclusive<u64>,
    /// Only in a store whose stamps are out of order, and only if an end is a time.
    pub(super) times: Option<RangeInclusive<f64>>,
    /// The run, if one end is a time and the other chooses where that is looked for.
    pub(super) run: Option<usize>,
}

impl Limits {
    pub(super) fn new(state: &State, (from, to): (Option<Moment>, Option<Moment>)) -> Result<Self> {
        let is_chosen = [&from, &to].into_iter().flatten().any(|end| end.time().is_none());
        let MomentRange { first, last, times, .. } = MomentRange::new(state, (from, to), None)?;
        let run = times.as_ref().filter(|_| is_chosen).map(|times| times.run);
        let times = times.map(|Times { earliest, latest, .. }| {
            earliest.unwrap_or(f64::NEG_INFINITY)..=latest.unwrap_or(f64::INFINITY)
        });
        Ok(Self { positions: first.unwrap_or(1)..=last.unwrap_or(u64::MAX), times, run })
    }
}

/// The times of a range, in a store whose stamps are out of order.
struct Times {
    index: Arc<TimeIndex>,
    /// `None` for an end that is open, or is not a time.
    earliest: Option<f64>,
    latest: Option<f64>,
    selection: Selection,
    /// The run that the range ends in, for the case that no run has any of its times.
    run: usize,
}

/// The entries from one moment to another, both included.
pub(crate) struct MomentRange {
    /// `None` for an end that is open, or that only `times` bounds.
    first: Option<u64>,
    last: Option<u64>,
    times: Option<Times>,
    /// Picks its entries, if it is one episode.
    episode: Option<Selection>,
}

impl MomentRange {
    /// `track` names the node and the property, if the range is for a series. A range by time that has
    /// no start ends in the latest run that has its end.
    pub(crate) fn new(
        state: &State,
        ends: (Option<Moment>, Option<Moment>),
        track: Option<(&str, &str)>,
    ) -> Result<Self> {
        if let Some(id) = whole_episode(&ends) {
            let episode = episode_entries(state, id)?;
            let first = search::first_of(&state.log, &ALL, &episode)?;
            let last = search::last_of(&state.log, &ALL, &episode)?;
            return Ok(Self { first, last, times: None, episode: Some(episode) });
        }
        let (from, to) = (ends.0.as_ref(), ends.1.as_ref());
        let (start, end) = (from.and_then(Moment::time), to.and_then(Moment::time));
        let (mut first, mut last) = (position(state, from, None)?, None);
        if start.or(end).is_some() {
            let index = time_index(state)?;
            if let Some((start, end)) = start.zip(end)
                && bounds(&index, start)?.0 > bounds(&index, end)?.1
            {
                return Err(Malformed::new("times", "the end comes before the start").into());
            }
            if !index.is_ordered() {
                return Self::by_time(state, index, (from, to), first, track);
            }
            let prefix = |time| SceneEntries::at(state, &index, time, 0).map(|scene| scene.last);
            if let Some(start) = start {
                first = Some(match prefix(bounds(&index, start)?.0.next_down()) {
                    // Some of those entries are folded, as with an early position.
                    Err(Error::Pruned { .. }) => 1,
                    before => before? + 1,
                });
            }
            last = end.map(|end| prefix(bounds(&index, end)?.1)).transpose()?;
        }
        let last = last.or(position(state, to, Some(first.unwrap_or(0)))?);
        first.zip(last).map_or(Ok(()), |(first, last)| check_order(first, last))?;
        Ok(Self { first, last, times: None, episode: None })
    }

    /// At least one end is a time. `first` is the position of the start, unless that is a time.
    fn by_time(
        state: &State,
        index: Arc<TimeIndex>,
        (from, to): (Option<&Moment>, Option<&Moment>),
        first: Option<u64>,
        track: Option<(&str, &str)>,
    ) -> Result<Self> {
        let (log, start, end) =
            (&state.log, from.and_then(Moment::time), to.and_then(Moment::time));
        let earliest = start.map(|start| bounds(&index, start)).transpose()?.map(|time| time.0);
        let latest = end.map(|end| bounds(&index, end)).transpose()?.map(|time| time.1);
        let times = earliest.unwrap_or(f64::NEG_INFINITY)..=latest.unwrap_or(f64::INFINITY);
        let up_to = |run| Selection::new(&index, times.clone(), 0..=run);
        let latest_runs = |run| {
            up_to(run).without_repeats(|run, begin| match track {
                Some(track) => search::first_write(log, run, track),
                None => Ok(Some(begin)),
            })
        };
        let run_of = |position| {
            let entry = log.records(position..=u64::MAX).next().transpose()?;
            Result::<_>::Ok(entry.map_or(index.last_run(), |entry| index.run_of(entry.key())))
        };
        let (run, last) = match (first, end) {
            // A mark that opens a run may still have a stamp of the run before.
            (Some(first), _) => {
                let next =
                    first + u64::from(matches!(from, Some(Moment::Mark(_) | Moment::Episode(_))));
                (index.run_from(run_of(next)?, *times.end()), None)
            }
            (None, Some(end)) if start.is_none() => (index.run_at(end), None),
            (None, None) if to.is_some() => {
                let start = search::first_of(log, &ALL, &latest_runs(index.last_run())?)?;
                let last = match position(state, to, Some(start.unwrap_or(0))) {
                    // The mark is in an earlier run.
                    Err(Error::Malformed(_)) if index.last_run() > 0 => position(state, to, None)?,
                    last => last?,
                };
                (run_of(last.unwrap_or(0))?, last)
            }
            (None, _) => (index.last_run(), None),
        };
        let selection = if first.is_some() { up_to(run) } else { latest_runs(run)? };
        let run = end.filter(|_| first.is_none()).map_or(run, |end| index.run_at(end));
        let times = Some(Times { index, earliest, latest, selection, run });
        Ok(Self { first, last, times, episode: None })
    }

    /// The positions of its first and last entries, and a filter if others lie between them.
    pub(super) fn entries(self, state: &State) -> Result<(Ends, Option<Selection>)> {
        let bound = |position: Option<u64>| position.map_or(Bound::Unbounded, Bound::Included);
        let Some(Times { selection, .. }) = self.times else {
            return Ok(((bound(self.first), bound(self.last)), self.episode));
        };
        let within: RangeInclusive<u64> = self.first.unwrap_or(1)..=self.last.unwrap_or(u64::MAX);
        let first = search::first_of(&state.log, &within, &selection)?.unwrap_or(1);
        let last = search::last_of(&state.log, &within, &selection)?.unwrap_or(0);
        Ok(((Bound::Included(first), Bound::Included(last)), Some(selection)))
    }

    /// The scenes just before it, and at its end.
    pub(crate) fn scenes(self, state: &State) -> Result<[SceneEntries; 2]> {
        let start = self.first.map_or(state.ledger.base.position, |first| first.saturating_sub(1));
        let mut scenes =
            [start, self.last.unwrap_or(state.ledger.count)].map(SceneEntries::at_position);
        if let Some(Times { index, earliest, latest, selection, run }) = self.times {
            let (first_run, last_run) = selection.runs().unwrap_or((run, run));
            let last_run = if self.first.is_some() { run } else { last_run };
            let ends = [(earliest.map(f64::next_down), first_run), (latest, last_run)];
            for (scene, (time, run)) in scenes.iter_mut().zip(ends) {
                if let Some(time) = time {
                    *scene = SceneEntries::at(state, &index, time, run)?.completed(state)?;
                }
            }
        }
        let [start, end] = &scenes;
        if start.is_prefix() && end.is_prefix() {
            [end, start].into_iter().try_for_each(|scene| state.check_position(scene.last))?;
            check_order(start.last + 1, end.last)?;
        }
        Ok(scenes)
    }
}

pub(super) type Ends = (Bound<u64>, Bound<u64>);
