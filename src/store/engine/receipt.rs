//! [`Receipt`]: what became of a message that was given to the store.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::apply::Note;
use crate::collections::Str;
use crate::message::Message;
use crate::store::state::State;

/// What became of one message. It describes the moment of the commit: a message that arrives later
/// and sorts earlier can make a skipped operation apply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// The message.
    pub message: Message,
    /// Its number in arrival order, counted from 1. `None` if it was already stored.
    pub position: Option<u64>,
    /// The operations that did not simply take effect, each with its index in the message.
    pub notes: Vec<(usize, Note)>,
    /// Whether it sorts before something in the base. The scene is still the same as on other
    /// replicas, unless [`Info::divergences`](crate::Info::divergences) says otherwise.
    pub behind_base: bool,
    /// Whether it is undone. A new message is, if its undo arrived first.
    pub undone: bool,
    /// Whether it is a duplicate that differs from the stored message, because one of the two had
    /// its floats cut to 32 bits on the way. The stored one stays. Each operation that differs has
    /// a note. If none has, only the timestamps differ.
    pub rounded: bool,
}

impl Receipt {
    pub(crate) fn new(message: Message, position: Option<u64>) -> Self {
        Self {
            message,
            position,
            notes: Vec::new(),
            behind_base: false,
            undone: false,
            rounded: false,
        }
    }

    /// The receipt of a duplicate that differs from `stored` by rounding.
    pub(super) fn of_rounded(message: Message, stored: &Message) -> Self {
        let pairs = message.ops().iter().zip(stored.ops()).enumerate();
        let differing = pairs.filter(|(_, (copy, stored))| !copy.equivalent(stored));
        let notes = differing.map(|(index, _)| (index, Note::Rounded)).collect();
        Self { notes, rounded: true, ..Self::new(message, None) }
    }

    /// Fills in what `state`, which holds the message, says about it.
    pub(crate) fn complete(&mut self, state: &State, notes: &mut NotesById) {
        self.undone = state.undos.undone_at(self.message.id()).is_some();
        if self.is_duplicate() {
            return;
        }
        self.behind_base = state.ledger.base.follows(self.message.key());
        if !notes.0.is_empty() {
            self.notes = notes.0.remove(self.message.id()).into_iter().flatten().collect();
            self.notes.retain(|(_, note)| !self.undone || *note == Note::TargetFolded);
        }
    }

    /// Whether the store already had the message.
    pub fn is_duplicate(&self) -> bool {
        self.position.is_none()
    }
}

/// The notes of a replay, by message id.
#[derive(Default)]
pub(crate) struct NotesById(HashMap<Str, BTreeMap<usize, Note>>);

impl NotesById {
    pub(crate) fn add(&mut self, message: &Message, index: usize, note: Note) {
        self.0.entry(message.key().id.clone()).or_default().insert(index, note);
    }

    /// A callback for a replay, which keeps the latest notes on the messages that are `wanted`.
    pub(crate) fn of(
        &mut self,
        wanted: impl Fn(&Message) -> bool,
    ) -> impl FnMut(&Message, usize, Option<Note>) {
        move |message, index, note| match note {
            Some(note) if wanted(message) => self.add(message, index, note),
            None if !self.0.is_empty() => {
                _ = self.0.get_mut(message.id()).map(|n| n.remove(&index))
            }
            _ => {}
        }
    }
}
