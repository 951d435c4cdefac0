//! [`Appended`]: the counts for a stream of messages, which is too long for receipts.

use super::receipt::Receipt;
#[cfg(doc)]
use crate::Store;
use crate::apply::Note;
use crate::error::Error;
use crate::message::Message;

/// What became of the messages given to [`Store::append_stream`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appended {
    /// How many were new.
    pub stored: u64,
    /// How many the store already had.
    pub duplicates: u64,
    /// How many operations of the new ones were skipped.
    pub skipped_operations: u64,
    /// How many of the new ones sort before something in the base.
    pub behind_base: u64,
}

pub(crate) struct StreamTally<'a> {
    pub(crate) appended: Appended,
    on_note: &'a mut dyn FnMut(&Message, usize, Note),
    /// Whether `on_note` has been told about these messages already.
    is_muted: bool,
}

impl<'a> StreamTally<'a> {
    pub(crate) fn new(on_note: &'a mut dyn FnMut(&Message, usize, Note)) -> Self {
        Self { appended: Appended::default(), on_note, is_muted: false }
    }

    pub(crate) fn count(&mut self, receipt: &Receipt) {
        let is_new = !receipt.is_duplicate();
        self.appended.stored += u64::from(is_new);
        self.appended.duplicates += u64::from(!is_new);
        self.appended.behind_base += u64::from(is_new && receipt.behind_base);
        receipt.notes.iter().for_each(|(index, note)| self.note(&receipt.message, *index, *note));
    }

    fn note(&mut self, message: &Message, index: usize, note: Note) {
        self.appended.skipped_operations += u64::from(matches!(note, Note::Skipped(_)));
        if !self.is_muted {
            (self.on_note)(message, index, note);
        }
    }

    /// A callback that counts the notes on `wanted` messages. The replay must apply each only once.
    pub(crate) fn notes(
        &mut self,
        wanted: impl Fn(&Message) -> bool,
    ) -> impl FnMut(&Message, usize, Option<Note>) {
        move |message, index, note| {
            note.filter(|_| wanted(message)).into_iter().for_each(|n| self.note(message, index, n));
        }
    }

    /// The conflict error for the message after those counted so far.
    pub(crate) fn conflict(&self, id: String) -> Error {
        Error::Conflict { id, index: (self.appended.stored + self.appended.duplicates) as usize }
    }

    /// Resets the counts to `start`, and runs `work` without reporting its notes a second time.
    pub(crate) fn recount<T>(&mut self, start: Appended, work: impl FnOnce(&mut Self) -> T) -> T {
        (self.appended, self.is_muted) = (start, true);
        let result = work(self);
        self.is_muted = false;
        result
    }
}
