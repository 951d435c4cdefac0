//! Input that needs a replay. Each commit of it would repeat that, so as much as can be had soon goes
//! to the store as one stream.

use std::time::{Duration, Instant};

use crate::{Error, Message};

use super::feed::{Batch, Feed, Place};

/// The messages of one stream.
pub struct Late<'a> {
    feed: &'a Feed,
    messages: std::vec::IntoIter<(Message, Place)>,
    /// How much longer it may wait for input, in all.
    pub patience: Duration,
    /// How much input it has taken.
    pub bytes: u64,
    pub end: Option<Result<(), Error>>,
    /// The index and the place of each message that does not follow the one before.
    places: Vec<(u64, Place)>,
    pub count: u64,
}

impl<'a> Late<'a> {
    pub fn new(feed: &'a Feed, batch: Batch, patience: Duration) -> Self {
        let Batch { messages, bytes, end } = batch;
        let messages = messages.into_iter();
        Self { feed, messages, patience, bytes, end, places: Vec::new(), count: 0 }
    }

    /// The place of a message that it has given.
    pub fn place(&self, index: u64) -> Option<Place> {
        let (first, place) = self.places.iter().rfind(|(first, _)| *first <= index)?;
        Some(place.plus(index - first))
    }
}

/// What is ready, or gets so within `patience`, from which the wait is taken off.
pub fn more(feed: &Feed, patience: &mut Duration) -> Option<Batch> {
    let start = Instant::now();
    let batch = feed.take_within(*patience);
    *patience = patience.saturating_sub(start.elapsed());
    batch
}

impl Iterator for Late<'_> {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        if self.messages.len() == 0 && self.end.is_none() && !self.patience.is_zero() {
            let Batch { messages, bytes, end } = more(self.feed, &mut self.patience)?;
            (self.messages, self.bytes, self.end) = (messages.into_iter(), self.bytes + bytes, end);
        }
        let (message, place) = self.messages.next()?;
        if self.place(self.count) != Some(place) {
            self.places.push((self.count, place));
        }
        self.count += 1;
        Some(message)
    }
}
