//! [`Entry`]: a stored message as users see it.

use crate::ledger::Record;
use crate::message::Message;
use crate::scene::JournalEntry;
use crate::store::state::State;

/// A stored message, with what the store knows about it now.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry {
    /// Its number in arrival order, counted from 1.
    pub position: u64,
    /// The message.
    pub message: Message,
    /// The description given to [`Session::commit_with`](crate::Session::commit_with), if any.
    pub description: Option<String>,
    /// False while it waits in an outbox.
    pub ack: bool,
    /// If it is undone, the timestamp of the undo.
    pub deleted_at: Option<f64>,
}

impl Entry {
    pub(crate) fn of(Record { position, message, description }: Record, state: &State) -> Self {
        Self {
            position,
            description: description.as_deref().map(str::to_owned),
            ack: !state.ledger.unacked.contains(message.parsed_id()),
            deleted_at: state.undos.undone_at(message.id()),
            message,
        }
    }
}

impl From<Entry> for JournalEntry {
    fn from(Entry { message, ack, deleted_at, .. }: Entry) -> Self {
        Self { message, ack, deleted_at }
    }
}
