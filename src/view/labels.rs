//! Where marks and episodes lie on a timeline.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::clocks::Point;
use super::timeline::Timeline;
use crate::Episode;
use crate::error::Result;
use crate::message::Operation;
use crate::time::marks::NODE;

impl Timeline {
    /// The point and the label of each mark after the start, in the order of arrival.
    pub fn marks(&self) -> Result<Vec<(Point, String)>> {
        let (state, mut marks) = (&self.index.state, Vec::new());
        for record in state.log.records(self.index.first() + 1..=u64::MAX).only_on(NODE.into()) {
            let record = state.log.resolved(record?)?;
            if state.undos.undone_at(record.message.id()).is_none() {
                let labels = record.message.ops().iter().filter_map(Operation::mark_label);
                marks.extend(labels.map(|label| (self.index.clocks.point(&record), label)));
            }
        }
        Ok(marks)
    }

    /// Each episode, with the times of its start and its end. An open one ends with the timeline.
    pub fn episodes(&self) -> Result<Vec<(Episode, [f64; 2])>> {
        let (state, clocks) = (&self.index.state, &self.index.clocks);
        let with_times = |episode: Episode| {
            let span = state.episode(&episode.id)?.span(clocks.axis.index())?;
            let [start, end] = clocks.axis.of_episode(&span);
            let times = [(span.lamports.start(), start), (span.lamports.end(), end)];
            let times = times.map(|(lamport, place)| clocks.time(&span.session, *lamport, place));
            let [start, end] = times.map(|time| time.max(self.start.time).min(self.end.time));
            let end = if episode.end.is_some() { end.max(start) } else { self.end.time };
            Ok((episode, [start, end]))
        };
        self.store.episodes_in(state)?.into_iter().map(with_times).collect()
    }

    /// The first point from `time` on at which each stream has a new sample, so that a scene there
    /// shows nothing of the episode before. A stream is a property that is written twice a second.
    pub fn settled(&self, time: f64) -> Result<Point> {
        let (mut firsts, mut point) = (HashMap::default(), Point::at(time));
        let second = [Point { time, position: 0 }, Point::at(time + 1000.0)];
        for record in self.index.between(0, second) {
            let record = record?;
            let own = self.index.clocks.point(&record);
            for op in record.message.ops().iter().filter(|op| !op.is_annotation()) {
                match firsts.entry((op.key.clone(), op.path.clone())) {
                    Entry::Vacant(first) => _ = first.insert(own.time),
                    Entry::Occupied(first) => {
                        point.time = point.time.max(own.time.min(*first.get()))
                    }
                }
            }
        }
        Ok(point)
    }
}
