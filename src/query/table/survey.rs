//! The first pass over a column, which decompresses none of its numbers. It finds the column's type,
//! what it holds before the first row, and how far its samples are out of order.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::request::Column;
use super::scope::{ALWAYS, Scope, When};
use super::timing::Timing;
use crate::collections::Str;
use crate::error::Result;
use crate::query::columns::samples::{Effect, Samples, Values};
use crate::query::columns::types::{Type, Typing};
use crate::query::property::{PropertyHistory, UnreadTrack};
use crate::store::state::search::extent;
use crate::value::Value;

/// A search for the sample before the range first goes back this many entries, and then `GROWTH` times
/// as far each time.
const LOOK_BACK: u64 = 1024;
const GROWTH: u64 = 16;
/// A `Bucket` covers about this many bytes of samples.
const BUCKET_BYTES: usize = 256 << 10;

/// A sample's place in the message order.
type Order = (u64, Str, u64);

fn order(samples: &Samples, index: usize) -> Order {
    let head = samples.heads[index];
    (head.lamport_time, samples.session.clone(), head.position)
}

/// A sample, and when it takes effect.
#[derive(Clone)]
pub(super) struct Held {
    pub(super) time: f64,
    pub(super) samples: Arc<Samples>,
    pub(super) index: usize,
}

impl Held {
    /// Whether it wins a tie with this sample at `time`.
    pub(super) fn beats(&self, time: f64, samples: &Samples, index: usize) -> bool {
        time == self.time && order(samples, index) <= order(&self.samples, self.index)
    }
}

/// Some samples that follow each other in the message order.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    pub(super) last_lamport: u64,
    pub(super) earliest: f64,
}

pub(super) fn cover<T: PartialOrd + Copy>(range: &mut Option<[T; 2]>, item: T) {
    let [least, greatest] = range.get_or_insert([item; 2]);
    if item < *least {
        *least = item;
    } else if item > *greatest {
        *greatest = item;
    }
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) of: Type,
    /// The most memory that one cell takes.
    pub(super) cell_bytes: usize,
    /// The first and the last time of the samples in the range.
    pub(super) times: Option<[f64; 2]>,
    /// The latest sample before the first row. It is the only one of those that matters.
    pub(super) held: Option<Held>,
    /// The first and the last position of the other samples that take effect.
    pub(super) positions: Option<[u64; 2]>,
    /// The earliest time among those, if they are not in the range.
    pub(super) earliest_other: Option<f64>,
    /// Those samples in buckets.
    pub(super) buckets: Vec<Bucket>,
    /// When the node is removed, or brought back. If the entry that does so is not among those read,
    /// the next that is stands for it.
    pub(super) removals: Vec<(f64, Order, bool)>,
    /// Whether the node is removed before the first entry that was read, and where that sorts.
    pub(super) starts_removed: Option<(Order, bool)>,
    /// The entry that creates the node, while it is not known whether that has the clock of the rows.
    pub(super) creation: Option<Samples>,
    /// As for `Scope::when`, once that is known.
    pub(super) other_clock: Option<f64>,
    /// Whether any entry that was read gives it a value.
    pub(super) is_written: bool,
    /// Only for an episode: when it is written, and its first value there, with blob references.
    pub(super) timing: Timing,
    pub(super) example: Option<Value>,
    /// The positions that have been read.
    read: Option<[u64; 2]>,
    bucket_bytes: usize,
    /// Whether the node is removed, as far as the present read has come.
    last_removed: Option<bool>,
    /// The checksum of a form that `of` holds.
    form: Option<u32>,
}

impl Survey {
    /// A new one that starts with what this knows of the column as a whole.
    pub(super) fn for_another_run(&self) -> Self {
        let Self { cell_bytes, is_written, .. } = *self;
        Self { of: self.of.clone(), cell_bytes, is_written, ..Self::default() }
    }

    fn fit(
        &mut self,
        typing: &mut Typing,
        samples: &Samples,
        indexes: Option<&[usize]>,
    ) -> Result<()> {
        typing.blob_bytes = 0;
        if let Values::Columns { source, .. } = &samples.values {
            self.form = source.form;
        }
        typing.fit_samples(&mut self.of, samples, indexes)?;
        let blobs = typing.blob_bytes as usize / indexes.map_or(samples.len(), <[_]>::len).max(1);
        self.cell_bytes = self.cell_bytes.max(samples.bytes_each().saturating_add(blobs));
        Ok(())
    }

    /// No row is before the time `first`, or after `last`.
    pub(super) fn add(
        &mut self,
        scope: &Scope,
        typing: &mut Typing,
        samples: Samples,
        [first, last]: [f64; 2],
    ) -> Result<()> {
        let other_clock = self.other_clock;
        let whens = || scope.when(&samples, other_clock);
        let (start, is_removal) = (order(&samples, 0), samples.effect == Effect::Removal);
        if self.starts_removed.as_ref().is_none_or(|(known, _)| start < *known) {
            self.starts_removed = Some((start.clone(), samples.is_removed != is_removal));
        }
        if (is_removal || self.last_removed != Some(samples.is_removed))
            && let Some(first) = whens().next().filter(|when| !when.time.is_nan())
        {
            self.last_removed = Some(samples.is_removed);
            self.removals.push((first.time, start, samples.is_removed));
        }
        if is_removal {
            return Ok(());
        }
        self.timing.add(scope, &samples, whens());
        let (mut held, mut earliest, mut count) = (None::<(f64, usize)>, f64::INFINITY, 0);
        let is_used = |when: &When| {
            when.is_in_range || (when.time > ALWAYS && (first..=last).contains(&when.time))
        };
        for (index, when) in whens().enumerate() {
            if is_used(&when) {
                (earliest, count) = (earliest.min(when.time), count + 1);
                cover(&mut self.positions, samples.heads[index].position);
                match when.is_in_range {
                    true => cover(&mut self.times, when.time),
                    false => {
                        self.earliest_other =
                            Some(when.time.min(self.earliest_other.unwrap_or(last)))
                    }
                }
            } else if when.time <= first && held.is_none_or(|(time, _)| when.time >= time) {
                held = Some((when.time, index));
            }
        }
        self.is_written |= samples.has_values();
        if count > 0 {
            let used = || whens().enumerate().filter(|(_, when)| is_used(when));
            let used = (count < samples.len()).then(|| Vec::from_iter(used().map(|(at, _)| at)));
            self.fit(typing, &samples, used.as_deref())?;
            if scope.episode.is_some() && self.example.is_none() && self.of.may_be_file() {
                let first = used.as_ref().map_or(0, |used| used[0]);
                self.example = Some(samples.value(first)?).filter(|value| !value.is_null());
            }
            let last_lamport = samples.heads[samples.len() - 1].lamport_time;
            let last = self.buckets.pop_if(|_| self.bucket_bytes < BUCKET_BYTES);
            self.bucket_bytes =
                last.map_or(0, |_| self.bucket_bytes) + count * samples.bytes_each();
            self.buckets.push(last.map_or(Bucket { last_lamport, earliest }, |it| Bucket {
                last_lamport: last_lamport.max(it.last_lamport),
                earliest: earliest.min(it.earliest),
            }));
        }
        let rank = |held: &Held| (held.time, order(&held.samples, held.index));
        if let Some((time, index)) = held
            && self.held.as_ref().is_none_or(|known| rank(known) < (time, order(&samples, index)))
        {
            self.held = Some(Held { time, samples: Arc::new(samples), index });
        }
        Ok(())
    }

    /// Whether a track has nothing to add but its ends.
    fn may_skip(&self, scope: &Scope, track: &UnreadTrack) -> bool {
        let (ends, form) = (&track.ends(), track.summary.form);
        let [first, last] = ends.heads[..] else { return false };
        let lamports = [first.lamport_time, last.lamport_time];
        // A form does not tell integers from floats.
        (self.form == Some(form) && !self.of.has_integers() && scope.episode.is_none())
            && scope.when(ends, None).all(|when| when.is_in_range)
            && scope
                .index
                .of_session(&ends.session)
                .is_steady(lamports, [first.timestamp, last.timestamp])
    }

    /// Reads the entries at `positions`, and any between those and the ones that it has read.
    pub(super) fn read(
        &mut self,
        scope: &Scope,
        column: &Column,
        positions: RangeInclusive<u64>,
        rows: [f64; 2],
    ) -> Result<()> {
        let (first, last) = positions.into_inner();
        let unread = match self.read {
            _ if first > last => return Ok(()),
            Some([from, to]) => vec![first..=from - 1, to.saturating_add(1)..=last],
            None => vec![first..=last],
        };
        [first, last].into_iter().for_each(|end| cover(&mut self.read, end));
        let typing = &mut Typing::trusting(scope.state.log.resolver());
        for positions in unread.into_iter().filter(|positions| !positions.is_empty()) {
            let Some(mut history) = PropertyHistory::new(&scope.state, &column.source, positions)?
            else {
                continue;
            };
            self.bucket_bytes = BUCKET_BYTES;
            (self.form, self.last_removed) = (None, None);
            loop {
                while self.form.is_some()
                    && let Some(track) = history.skip_track(|track| self.may_skip(scope, track))?
                {
                    self.add(scope, typing, track.ends(), rows)?;
                    self.bucket_bytes = BUCKET_BYTES;
                }
                let Some(samples) = history.next()? else { break };
                match samples.effect == Effect::Created && self.other_clock.is_none() {
                    true => self.creation = Some(samples),
                    false => self.add(scope, typing, samples, rows)?,
                }
            }
        }
        Ok(())
    }

    /// The time of a sample that is there by the time `first`, if one has been read.
    pub(super) fn time_before(&self, first: f64) -> Option<f64> {
        let used = self.times.map(|[first, _]| first).into_iter().chain(self.earliest_other);
        used.chain(self.held.as_ref().map(|held| held.time))
            .filter(|at| *at <= first)
            .reduce(f64::max)
    }

    /// Reads outside the range, until it has every sample that a row from `first` to `last` may hold.
    pub(super) fn read_around(
        &mut self,
        scope: &Scope,
        column: &Column,
        rows @ [first, last]: [f64; 2],
    ) -> Result<()> {
        let (log, mut reach) = (&scope.state.log, LOOK_BACK);
        while self.time_before(first).is_none()
            && let Some([from, _]) = self.read.filter(|[from, _]| *from > 1)
        {
            self.read(scope, column, from.saturating_sub(reach).max(1)..=from, rows)?;
            reach = reach.saturating_mul(GROWTH);
        }
        // Entries that arrived earlier or later may still have times in between.
        let since = self.time_before(first).unwrap_or(ALWAYS);
        let (begins, last) = match (&scope.episode, self.read) {
            (Some(_), _) if since > ALWAYS => return Ok(()),
            (Some(span), Some([_, to])) => (to, span.times[0]),
            _ => (scope.range.begins, last),
        };
        let Some(found) = extent(log, &scope.selection(since, last))? else { return Ok(()) };
        let end = *found.end().min(scope.range.positions.end());
        self.read(scope, column, begins.max(*found.start())..=end, rows)
    }

    /// Makes it ready for the rows from `first` to `last`.
    pub(super) fn complete(
        &mut self,
        scope: &Scope,
        column: &Column,
        rows @ [first, _]: [f64; 2],
    ) -> Result<()> {
        self.read_around(scope, column, rows)?;
        let is_overtaken = |held: &Held| self.time_before(first) > Some(held.time);
        self.held = self.held.clone().filter(|held| !is_overtaken(held));
        self.removals.sort_by(|a, b| a.1.cmp(&b.1));
        let mut is_removed = self.starts_removed.as_ref().is_some_and(|start| start.1);
        self.removals.retain(|own| std::mem::replace(&mut is_removed, own.2) != own.2);
        self.removals.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        // As in a scene, of those that have happened, the last in the message order counts.
        self.removals.dedup_by(|next, before| next.1 < before.1);
        self.buckets.sort_by_key(|bucket| bucket.last_lamport);
        self.buckets.iter_mut().rfold(f64::INFINITY, |later, bucket| {
            bucket.earliest = bucket.earliest.min(later);
            bucket.earliest
        });
        Ok(())
    }

    /// Widens the type to hold the sample from before the first row.
    pub(super) fn fit_held(&mut self, scope: &Scope) -> Result<()> {
        let Some(Held { samples, index, .. }) = self.held.clone() else { return Ok(()) };
        self.fit(&mut Typing::exact(scope.state.log.resolver()), &samples, Some(&[index]))
    }

    /// Whether the node is removed at this time.
    pub(super) fn is_removed(&self, time: f64) -> bool {
        let passed = &self.removals[..self.removals.partition_point(|it| it.0 <= time)];
        passed.last().map_or(self.starts_removed.as_ref().is_some_and(|it| it.1), |it| it.2)
    }

    /// A time before which no sample is left, once those before this Lamport time have been read.
    pub(super) fn watermark(&self, lamport_time: u64) -> f64 {
        let next = self.buckets.partition_point(|bucket| bucket.last_lamport < lamport_time);
        self.buckets.get(next).map_or(f64::INFINITY, |bucket| bucket.earliest)
    }
}
