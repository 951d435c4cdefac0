//! The scene after each entry, as a playback gives it.
//!
//! A playback keeps graphs to rewind to, and so copies each node that an entry changes. While entries
//! come in order, this edits one graph in place instead.

use foldhash::HashMap;

use crate::collections::Str;
use crate::ledger::Record;
use crate::order::fold::{Effect, apply_where};
use crate::query::playback_cursor::PlaybackCursor;
use crate::store::state::State;
use crate::{Message, Result, SceneGraph};

/// A cursor is dropped after this many entries in order. The next costs a seek, so the number doubles.
const FIRST_PATIENCE: u64 = 64;

pub(super) struct Replay<'a> {
    state: &'a State,
    pub(super) graph: SceneGraph,
    /// The greatest Lamport time so far.
    lamport_time: u64,
    /// The position of the first undo or redo of each message that has one.
    flagged: HashMap<&'a Str, u64>,
    cursor: Option<PlaybackCursor>,
    /// How many entries have come in order since the last that has not.
    in_order: u64,
    patience: u64,
}

/// What an entry has done, unless it has only set some properties in the message order.
pub(super) struct Change {
    pub(super) before: SceneGraph,
    /// The nodes that differ.
    pub(super) keys: Vec<String>,
    /// Whether it is late, an undo or a redo, so that other messages may have been applied again.
    pub(super) is_replayed: bool,
}

impl<'a> Replay<'a> {
    /// From the earliest scene that the store can show.
    pub(super) fn new(state: &'a State) -> Result<Self> {
        let (base, mut flagged) = (&state.ledger.base, HashMap::default());
        for flag in state.undos.all() {
            let first = flagged.entry(&flag.target).or_insert(flag.position);
            *first = flag.position.min(*first);
        }
        let graph = PlaybackCursor::new(state, base.position)?.graph().clone();
        let (lamport_time, patience) = (base.lamport_time, FIRST_PATIENCE);
        Ok(Self { state, graph, lamport_time, flagged, cursor: None, in_order: 0, patience })
    }

    /// Notes a message whose effect the graph has already. Returns whether it sorts after the others.
    pub(super) fn pass_over(&mut self, message: &Message) -> bool {
        let is_last = message.lamport_time() > self.lamport_time;
        self.lamport_time = self.lamport_time.max(message.lamport_time());
        is_last
    }

    pub(super) fn advance(&mut self, record: &Record) -> Result<Option<Change>> {
        let Record { message, position, .. } = record;
        let is_flagged = self.flagged.get(&message.key().id).is_some_and(|first| first < position);
        let is_replayed = !self.pass_over(message) || message.has_meta() || is_flagged;
        let only_sets = !is_replayed && message.ops().iter().all(|op| op.otype().is_set());
        let before = (!only_sets).then(|| self.graph.clone());

        self.in_order = if is_replayed { 0 } else { self.in_order + 1 };
        if is_replayed && self.cursor.is_none() {
            self.cursor = Some(PlaybackCursor::new(self.state, position - 1)?);
            self.patience = self.patience.saturating_mul(2);
        }
        self.cursor.take_if(|_| self.in_order > self.patience);
        match &mut self.cursor {
            Some(cursor) => {
                cursor.advance(self.state, record.clone())?;
                self.graph = cursor.graph().clone();
            }
            None => {
                apply_where(&mut self.graph, message, Effect::Full, |_| true, &mut |_, _, _| {})
            }
        }
        Ok(before.map(|before| Change {
            keys: before.changed_keys(&self.graph),
            before,
            is_replayed,
        }))
    }
}
