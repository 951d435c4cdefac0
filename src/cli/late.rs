//! Late input, which needs a replay. Every commit would repeat that replay, so all that arrives within a
//! short wait goes to the store as one stream.

use std::time::Duration;

use super::parser::{Batch, Location, Parser};
use crate::{Error, Message};

/// The messages of one stream.
pub struct LateStream<'a> {
    parser: &'a Parser,
    messages: std::vec::IntoIter<(Message, Location)>,
    /// How much longer it may wait for input, in all.
    pub wait_left: Duration,
    /// How much input it has taken.
    pub bytes: u64,
    pub end: Option<Result<(), Error>>,
    /// The index and the location of each message that does not follow the one before.
    locations: Vec<(u64, Location)>,
    pub count: u64,
}

impl<'a> LateStream<'a> {
    pub fn new(parser: &'a Parser, batch: Batch, wait_left: Duration) -> Self {
        let Batch { messages, bytes, end } = batch;
        let messages = messages.into_iter();
        Self { parser, messages, wait_left, bytes, end, locations: Vec::new(), count: 0 }
    }

    /// The location of a message that it has given.
    pub fn location(&self, index: u64) -> Option<Location> {
        let (first, location) = self.locations.iter().rfind(|(first, _)| *first <= index)?;
        Some(location.plus(index - first))
    }
}

impl Iterator for LateStream<'_> {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        if self.messages.len() == 0 && self.end.is_none() && !self.wait_left.is_zero() {
            let Batch { messages, bytes, end } = self.parser.take_within(&mut self.wait_left)?;
            (self.messages, self.bytes, self.end) = (messages.into_iter(), self.bytes + bytes, end);
        }
        let (message, location) = self.messages.next()?;
        if self.location(self.count) != Some(location) {
            self.locations.push((self.count, location));
        }
        self.count += 1;
        Some(message)
    }
}
