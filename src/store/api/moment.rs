//! The ends of a stretch of history, as users name them.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::history::{inclusive, position_at_time};
use super::marks::{self, Mark};
use super::operations::Operations;
use super::shared::Shared;
#[cfg(doc)]
use crate::Store;
use crate::error::{Error, Malformed, Result};
use crate::store::state::State;

/// How many marks an error lists.
const MOST_LISTED: usize = 8;

/// One end of a stretch of history, for [`Store::positions_between`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Moment {
    /// The entry at this position.
    Entry(u64),
    /// As the start, the first entry that is stamped no earlier. As the end, the last before one
    /// that is stamped later.
    Time(f64),
    /// The [mark](Mark) with this label. As the end, the first such mark after the start.
    Mark(String),
}

/// Of a mark that would be the start, or the end if there is a start to be `after`.
fn find_mark(store: &Arc<Shared>, label: &str, after: Option<u64>) -> Result<u64> {
    let first = after.unwrap_or(0).saturating_add(1);
    let all = marks::list(Operations::new(store.clone(), Mark::NODE.into(), first..))?;
    let found = Vec::from_iter(all.iter().filter(|mark| mark.label == label).map(|m| m.position));
    let problem = match (&found[..], after) {
        ([only], _) | ([only, ..], Some(_)) => return Ok(*only),
        ([], Some(start @ 1..)) => format!("none after entry {start} has the label {label:?}"),
        ([], _) => format!("none has the label {label:?}"),
        (_, None) => {
            let listed = Vec::from_iter(found.iter().take(MOST_LISTED).map(u64::to_string));
            let more = if found.len() > MOST_LISTED { ", ..." } else { "" };
            format!(
                "{} have the label {label:?} (entries {}{more}), so start by position",
                found.len(),
                listed.join(", ")
            )
        }
    };
    Err(Malformed::new("marks", problem).into())
}

fn check_order(first: u64, last: u64) -> Result<()> {
    if last.saturating_add(1) >= first {
        return Ok(());
    }
    let problem = format!("the end, entry {last}, comes before the start, entry {first}");
    Err(Malformed::new("positions", problem).into())
}

pub(super) fn between(
    store: &Arc<Shared>,
    from: Option<Moment>,
    to: Option<Moment>,
) -> Result<(Bound<u64>, Bound<u64>)> {
    if from.iter().chain(&to).any(|moment| !matches!(moment, Moment::Entry(_))) {
        // A store that refuses writes can still be read.
        let _ = store.drain();
    }
    let state = store.head();
    let first = from.as_ref().map(|from| match from {
        Moment::Entry(position) => Ok(*position),
        Moment::Time(time) => match position_at_time(&state, time.next_down()) {
            // Some of those entries are folded, as with an early position.
            Err(Error::Pruned { .. }) => Ok(1),
            before => before.map(|before| before + 1),
        },
        Moment::Mark(label) => find_mark(store, label, None),
    });
    let first = first.transpose()?;
    let last = to.map(|to| match to {
        Moment::Entry(position) => Ok(position),
        Moment::Time(time) => position_at_time(&state, time),
        Moment::Mark(label) => find_mark(store, &label, Some(first.unwrap_or(0))),
    });
    let last = last.transpose()?;
    first.zip(last).map_or(Ok(()), |(first, last)| check_order(first, last))?;
    let bound = |position: Option<u64>| position.map_or(Bound::Unbounded, Bound::Included);
    Ok((bound(first), bound(last)))
}

/// The positions of the scenes before and after the entries at `positions`, which must both exist.
pub(super) fn ends(state: &State, positions: impl RangeBounds<u64>) -> Result<(u64, u64)> {
    let (earliest, entries) = (state.ledger.base.position, state.ledger.count);
    let is_open = [positions.start_bound(), positions.end_bound()].map(|b| b == Bound::Unbounded);
    let (first, last) = inclusive(positions).into_inner();
    let start = if is_open[0] { earliest } else { first.saturating_sub(1) };
    let end = if is_open[1] { entries } else { last };
    // An error names the position that the caller gave.
    let latest = if start > entries && end <= entries { first } else { end };
    [latest, start].into_iter().try_for_each(|position| state.check_position(position))?;
    check_order(start + 1, end).map(|()| (start, end))
}
