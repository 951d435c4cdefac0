//! A property's numbers over time, reduced to a few for each pixel of a plot.

use std::ops::RangeInclusive;

use super::clocks::Point;
use super::timeline::Timeline;
use crate::collections::Str;
use crate::error::Result;
use crate::query::columns::samples::{Samples, descend, float};
use crate::query::property::Source;

/// Lines that pass through every extreme of the samples.
#[derive(Debug, PartialEq)]
pub struct Plot {
    /// For each bucket that has samples, the time of its last. The first bucket may be the one before
    /// the edges, with only the value that is held from there.
    pub times: Vec<f64>,
    /// For each line and each of those buckets: its least number, its greatest and its last. NaN stands
    /// for none, and for the infinities.
    pub lines: Vec<Vec<[f64; 3]>>,
}

struct Buckets<'a> {
    edges: &'a [f64],
    /// The last sample of each. Bucket 0 is before the first edge.
    lasts: Vec<Option<Point>>,
    lines: Vec<Vec<[f64; 3]>>,
}

impl Buckets<'_> {
    fn add(&mut self, points: &[Point], lines: &[Vec<f64>]) {
        let Some([_, inner @ .., end]) = Some(self.edges) else { return };
        let bucket = |time: f64| match time {
            _ if time < self.edges[0] => Some(0),
            _ => (time <= *end).then(|| 1 + inner.partition_point(|edge| *edge <= time)),
        };
        let mut row = 0;
        while let Some(first) = points.get(row) {
            let Some(at) = bucket(first.time) else {
                row += 1;
                continue;
            };
            // Most samples follow the last, within its bucket.
            let follows = |pair: &&[Point]| pair[0] < pair[1] && pair[1].time < self.edges[at];
            let last = row + points[row..].windows(2).take_while(follows).count();
            let is_latest = self.lasts[at] < Some(points[last]);
            for (line, numbers) in self.lines.iter_mut().zip(lines) {
                let [least, most, held] = &mut line[at];
                for number in numbers[row..=last].iter().filter(|number| number.is_finite()) {
                    (*least, *most) = (least.min(*number), most.max(*number));
                }
                if is_latest {
                    *held = if numbers[last].is_finite() { numbers[last] } else { f64::NAN };
                }
            }
            if is_latest {
                self.lasts[at] = Some(points[last]);
            }
            row = last + 1;
        }
    }

    fn into_plot(mut self) -> Plot {
        for line in &mut self.lines {
            line[0] = [line[0][2]; 3];
            let mut lasts = self.lasts.iter();
            line.retain(|_| lasts.next().is_some_and(Option::is_some));
        }
        Plot { times: self.lasts.iter().flatten().map(|it| it.time).collect(), lines: self.lines }
    }
}

impl Timeline {
    /// Plots the property `path` of the node `key`. Each of `lines` has the keys and indexes that lead
    /// to one number in it. `edges` are the times between the buckets and at both ends, in order.
    pub fn plot(
        &self,
        key: &str,
        path: &str,
        lines: &[Vec<String>],
        edges: &[f64],
    ) -> Result<Plot> {
        let &[from, .., to] = edges else {
            return Ok(Plot { times: Vec::new(), lines: Vec::new() });
        };
        let (source, index) = (Source::new(key, path), &self.index);
        let lines =
            Vec::from_iter(lines.iter().map(|keys| Vec::from_iter(keys.iter().map(Str::new))));
        let (lasts, empty) = (vec![None; edges.len()], vec![[f64::NAN; 3]; edges.len()]);
        let mut buckets = Buckets { edges, lasts, lines: vec![empty; lines.len()] };

        // The value that is held at the left edge may be from any time before.
        let (mut since, mut read) = (from, None::<RangeInclusive<u64>>);
        loop {
            let mut blocks = index.meeting(0, [Point { time: since, position: 0 }, Point::at(to)]);
            if let Some(first) = blocks.next() {
                let last = blocks.next_back().unwrap_or(first);
                let (start, end) = (*first.positions.start(), *last.positions.end());
                let unread = match read.replace(start..=end) {
                    Some(read) => vec![start..=read.start() - 1, read.end() + 1..=end],
                    None => vec![start..=end],
                };
                for positions in unread.into_iter().filter(|positions| !positions.is_empty()) {
                    self.add_samples(&source, positions, &lines, &mut buckets)?;
                }
            }
            since = match buckets.lasts[0] {
                Some(held) if held.time >= since => return Ok(buckets.into_plot()),
                Some(held) => held.time,
                None if since <= self.start.time => break,
                None => (from - 8.0 * (from - since).max(1000.0)).min(since.next_down()),
            };
        }
        let earliest = index.state.at(index.first())?.1;
        if let Some(value) = earliest.graph().property(key, path) {
            let number = |keys: &Vec<Str>| {
                let found = descend(value.clone(), keys, index.state.log.resolver())?;
                Ok(vec![float(found.as_ref())])
            };
            let point = Point { time: from.min(self.start.time).next_down(), position: 0 };
            buckets.add(&[point], &lines.iter().map(number).collect::<Result<Vec<_>>>()?);
        }
        Ok(buckets.into_plot())
    }

    /// The time of the property's last sample up to `time`, if history has any.
    pub fn last_sample(&self, key: &str, path: &str, time: f64) -> Result<Option<f64>> {
        let last = self.plot(key, path, &[], &[time; 2])?.times.pop();
        Ok(last.filter(|last| *last >= self.start.time))
    }

    fn add_samples(
        &self,
        source: &Source,
        positions: RangeInclusive<u64>,
        lines: &[Vec<Str>],
        buckets: &mut Buckets,
    ) -> Result<()> {
        let (state, clocks) = (&self.index.state, &self.index.clocks);
        let read = |samples: &Samples| {
            let points = samples.heads.iter().map(|head| {
                let place = clocks.axis.place(&samples.session, head.lamport_time, head.timestamp);
                let time = clocks.time(&samples.session, head.lamport_time, place);
                Point { time, position: head.position }
            });
            let numbers = lines.iter().map(|keys| match samples.is_removed {
                true => Ok(vec![f64::NAN; samples.len()]),
                false => samples.floats(keys, state.log.resolver()),
            });
            Ok((Vec::from_iter(points), numbers.collect::<Result<Vec<_>>>()?))
        };
        let series = self.store.series_in(state.clone(), source.clone(), positions)?;
        series.map_samples(read, |(points, numbers)| buckets.add(&points, &numbers))
    }
}
