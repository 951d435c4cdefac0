//! The tracker's commands, with a view of those that come next.
//!
//! One late frame cannot tell a stall from a clock that differs. The frames after it can.

use std::collections::VecDeque;
use std::time::Duration;

use super::clock::Timestamp;
use super::event::stamp;
use super::queue::Queue;
use super::shared::Command;
use crate::platform::wall_clock;

/// The view ends at a silence of this many milliseconds,
const MAX_GAP: f64 = 100.0;
/// or after this many in all.
const MAX_SPAN: f64 = 1000.0;

pub(super) struct Commands<'a> {
    queue: &'a Queue<(Timestamp, Command)>,
    taken: VecDeque<(Timestamp, Command)>,
}

impl<'a> Commands<'a> {
    pub(super) fn new(queue: &'a Queue<(Timestamp, Command)>) -> Self {
        Self { queue, taken: VecDeque::new() }
    }

    /// Waits for the next. `None` once the queue is closed.
    pub(super) fn take(&mut self) -> Option<(Timestamp, Command)> {
        while self.taken.is_empty() {
            self.queue.release();
            self.taken = self.queue.take(Duration::MAX)?.into();
        }
        self.taken.pop_front()
    }

    /// The `ts` and the arrival of each frame that closely follows the one which arrived `now`. It
    /// waits for them only as they are asked for, and not at all if the tracker is behind.
    pub(super) fn stamps_ahead(
        &mut self,
        connection: u64,
        now: Timestamp,
    ) -> impl Iterator<Item = (f64, Timestamp)> {
        let (mut index, mut last) = (0, now);
        std::iter::from_fn(move || {
            loop {
                let deadline = (last + MAX_GAP).min(now + MAX_SPAN);
                if index == self.taken.len() {
                    let left = (deadline - wall_clock::now()).clamp(0.0, MAX_GAP);
                    self.taken.extend(self.queue.take(Duration::from_millis(left as u64))?);
                }
                let (arrival, command) = self.taken.get(index).filter(|(at, _)| *at <= deadline)?;
                index += 1;
                match command {
                    Command::EndAll => return None,
                    Command::Received(sender, frame) if *sender == connection => {
                        if let Some(ts) = stamp((**frame).as_ref()) {
                            last = *arrival;
                            return Some((ts, last));
                        }
                    }
                    _ => {}
                }
            }
        })
    }
}
