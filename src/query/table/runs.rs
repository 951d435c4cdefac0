//! Dividing a table's range into runs. Time starts again in each, so each is aligned by itself.

use std::ops::Range;

use super::scope::{OneRun, Scope};
use crate::error::Result;
use crate::query::moment::Limits;
use crate::query::property::{PropertyHistory, Source};
use crate::store::state::search::{first_of, last_of};
use crate::time::{JITTER, Selection};

/// At most this many entries before a run's first are looked at, to see whether they belong to it.
const LONGEST_GAP: u64 = 1024;

/// The time of an early sample of `sources` that is in the range, and is in its run rather than in none.
fn first_time(scope: &Scope, sources: &[&Source]) -> Result<Option<f64>> {
    let (OneRun { positions, run, .. }, mut first) = (&scope.range, None::<f64>);
    for source in sources {
        let mut history = PropertyHistory::new(&scope.state, source, positions.clone())?;
        while let Some(samples) = history.as_mut().map_or(Ok(None), PropertyHistory::next)? {
            let mut whens = scope.when(&samples, None);
            if let Some(own) = whens.find(|when| when.is_in_range && when.run == Some(*run)) {
                first = Some(first.map_or(own.time, |other| other.min(own.time)));
                break;
            }
        }
    }
    Ok(first)
}

/// The position from which the entries in `gap` belong to the later of two runs. That is the first
/// whose time is nearer to that run's start than to the earlier one's end, as a new goal's is.
fn border(scope: &Scope, gap: Range<u64>, [end, start]: [f64; 2]) -> Result<u64> {
    if gap.is_empty() {
        return Ok(gap.end);
    }
    let near = gap.start.max(gap.end.saturating_sub(LONGEST_GAP))..=gap.end - 1;
    for record in scope.state.log.records(near) {
        let record = record?;
        let time = scope.index.clocks.time(record.message.timestamp());
        if time - start < end - time {
            return Ok(record.position);
        }
    }
    Ok(gap.end)
}

/// The runs in which `sources` have samples, the latest first. There is always at least one, and they
/// share out the entries that are in no run. `whole` has the range, with the store's last run.
pub(super) fn divide(whole: &Scope, limits: &Limits, sources: &[&Source]) -> Result<Vec<OneRun>> {
    let (log, OneRun { positions, times, .. }) = (&whole.state.log, &whole.range);
    let keys = (limits.run.is_none() && whole.index.last_run() > 0).then(|| log.keys_at(positions));
    let candidates = keys.transpose()?.flatten().map(|keys| whole.index.runs_among(&keys));
    let (mut taken, mut last_run) = (Vec::<OneRun>::new(), limits.run);
    // The run that was taken last: the time of its first sample, and its earliest time.
    let mut next = None::<(f64, f64)>;
    for (run, [earliest, latest]) in candidates.into_iter().flatten().rev() {
        let mut scope = Scope { range: OneRun { run, ..whole.range.clone() }, ..whole.clone() };
        // As in a series by time, a later run replaces the same times of an earlier one.
        if let Some((time, _)) = next.filter(|_| limits.times.is_some()) {
            if earliest.max(*times.start()) > time - JITTER {
                continue;
            }
            scope.range.times = *times.start()..=time.next_down();
        }
        let own = scope.selection(*times.start(), *scope.range.times.end()).only_in_runs();
        let Some(first) = first_of(log, positions, &own)? else { continue };
        let last = last_of(log, positions, &own)?.unwrap_or(first);
        (scope.range.positions, last_run) = (first..=last, last_run.or(Some(run)));
        let Some(time) = first_time(&scope, sources)? else { continue };
        let mut end = *positions.end();
        if let Some((later, (_, restart))) = taken.last_mut().zip(next) {
            let start = border(whole, last + 1..*later.positions.start(), [latest, restart])?;
            (later.positions, end) = (start..=*later.positions.end(), last.max(start - 1));
            later.begins = if limits.times.is_some() { 1 } else { start };
        }
        taken.push(OneRun { positions: first..=end, ..scope.range });
        next = Some((time, earliest));
    }
    let run = last_run.unwrap_or(whole.range.run);
    let Some(first) = taken.last_mut() else {
        return Ok(vec![OneRun { run, ..whole.range.clone() }]);
    };
    first.positions = *positions.start()..=*first.positions.end();
    if *positions.start() > 1 && first.run > 0 && limits.times.is_none() {
        let own = Selection::new(&whole.index, times.clone(), first.run..=first.run).only_in_runs();
        first.begins =
            first_of(log, &(1..=*positions.start()), &own)?.unwrap_or(*positions.start());
    }
    Ok(taken)
}
