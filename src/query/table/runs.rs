//! Dividing a table's range into runs. Time starts again in each, so each is aligned by itself.

use super::scope::{OneRun, Scope};
use crate::error::Result;
use crate::query::moment::Limits;
use crate::query::property::{PropertyHistory, Source};
use crate::store::state::search::{first_of, last_of};
use crate::time::JITTER;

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

/// The runs in which `sources` have samples, the latest first. There is always at least one, and they
/// share out the entries that are in no run. `whole` has the range, with the store's last run.
pub(super) fn divide(whole: &Scope, limits: &Limits, sources: &[&Source]) -> Result<Vec<OneRun>> {
    let (log, OneRun { positions, times, .. }) = (&whole.state.log, &whole.range);
    let keys = (limits.run.is_none() && whole.index.last_run() > 0).then(|| log.keys_at(positions));
    let candidates = keys.transpose()?.flatten().map(|keys| whole.index.runs_among(&keys));
    let (mut taken, mut last_run) = (Vec::<OneRun>::new(), limits.run);
    // Where the run that was taken last begins, in time and by position.
    let mut next = None::<(f64, u64)>;
    for (run, earliest) in candidates.into_iter().flatten().rev() {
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
        let end = next.map_or(*positions.end(), |(_, position)| last.max(position - 1));
        let begins = if limits.times.is_some() { 1 } else { first };
        taken.push(OneRun { positions: first..=end, begins, ..scope.range });
        next = Some((time, first));
    }
    let run = last_run.unwrap_or(whole.range.run);
    let first = taken.pop().unwrap_or(OneRun { run, ..whole.range.clone() });
    taken.push(OneRun {
        positions: *positions.start()..=*first.positions.end(),
        begins: 1,
        ..first
    });
    Ok(taken)
}
