//! A graph of the past that moves on by one arrival at a time.
//!
//! A window takes each entry as the head's did. Where that would replay a node for entry after entry,
//! as after a merge, the graph runs ahead of the window with the help of a [`WriteIndex`]. The window
//! catches up in one step, when an entry comes that the index cannot place.

use std::collections::VecDeque;

use crate::error::Result;
use crate::ledger::Record;
use crate::message::{Message, SortKey};
use crate::order::fold::fold;
use crate::order::{UndoFlags, Window};
use crate::scene::SceneGraph;
use crate::store::state::{Floor, Replay, ReplayBudget, State, WriteIndex};

/// How far back the target of an undo is looked for.
const MOST_SEARCHED: usize = 1024;

/// A graph that the window has not reached.
struct Ahead {
    /// No message in the graph sorts after it.
    cut: Option<SortKey>,
    graph: SceneGraph,
}

pub(crate) struct PlaybackCursor {
    pub(super) position: u64,
    /// The undo flags and the window are as of this position.
    window_position: u64,
    undos: UndoFlags,
    window: Window,
    ahead: Option<Ahead>,
    index: Option<WriteIndex>,
    /// The latest entries and their size. They are kept only while there is an index.
    recent: VecDeque<Record>,
    recent_bytes: u64,
    long_replays: u64,
    /// An index is built when `long_replays` gets here.
    next_index_at: u64,
}

impl PlaybackCursor {
    pub(crate) fn new(state: &State, position: u64) -> Result<Self> {
        let (undos, window) = state.at(position)?;
        let (ahead, index, recent, recent_bytes, long_replays) = Default::default();
        Ok(Self {
            position,
            window_position: position,
            undos,
            window,
            ahead,
            index,
            recent,
            recent_bytes,
            long_replays,
            next_index_at: state.log.thresholds.replays_before_index,
        })
    }

    pub(crate) fn graph(&self) -> &SceneGraph {
        self.ahead.as_ref().map_or(self.window.graph(), |ahead| &ahead.graph)
    }

    /// Takes the next entry of `state`, which must be resolved. After an error the cursor is of no use.
    pub(crate) fn advance(&mut self, state: &State, record: Record) -> Result<()> {
        let message = record.message.clone();
        let is_slow = self.is_slow(state, &message);
        self.recent_bytes += message.size();
        self.position = record.position;
        self.recent.push_back(record);
        if !self.run_ahead(&message, is_slow)? {
            self.catch_up(state)?;
            self.update_index(state, &message, is_slow)?;
        }
        let most = if self.index.is_some() { state.log.thresholds.playback_kept } else { 0 };
        while self.recent_bytes > most
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent_bytes -= oldest.message.size();
        }
        Ok(())
    }

    /// Whether the window would go far back for a node that was written later.
    fn is_slow(&self, state: &State, message: &Message) -> bool {
        let is_contested = |key: &str| self.graph().written(key) > message.lamport_time();
        self.window
            .rewind_weight(message.key())
            .is_none_or(|weight| weight > state.log.thresholds.playback_replay)
            && message.ops().iter().any(|op| op.otype.is_meta() || is_contested(&op.key))
    }

    /// Adds `message` to the index, if there is one. Returns whether the graph has it too.
    fn run_ahead(&mut self, message: &Message, is_slow: bool) -> Result<bool> {
        let Self { undos, window, ahead, index: Some(index), recent, .. } = self else {
            return Ok(false);
        };
        if !is_slow && ahead.is_none() {
            return index.add(message).map(|()| false);
        }
        let Ahead { cut, graph } = ahead.get_or_insert_with(|| Ahead {
            cut: window.active().next_back().map(Message::key).max(window.cut()).cloned(),
            graph: window.graph().clone(),
        });
        if message.has_meta() {
            index.add(message)?;
            for op in message.ops() {
                let mut sent = recent.iter().rev().take(MOST_SEARCHED).map(|r| &r.message);
                match sent.find(|sent| op.target() == Some(sent.id())) {
                    Some(target) if index.hides(graph, target, undos) => index.add(target)?,
                    _ => return Ok(false),
                }
            }
            return Ok(index.covers(message.key()));
        }
        match cut.as_ref().filter(|cut| message.key() <= *cut) {
            Some(cut) => match index.add_late((cut, graph), message, undos)? {
                Some(changed) if index.covers(message.key()) => *graph = changed,
                _ => return Ok(false),
            },
            None => {
                index.add(message)?;
                fold(graph, message, undos, &mut |_, _, _| {});
                *cut = Some(message.key().clone());
            }
        }
        Ok(true)
    }

    fn catch_up(&mut self, state: &State) -> Result<()> {
        let Self { position, window_position, undos, window, recent, .. } = self;
        let missed = recent.partition_point(|record| record.position <= *window_position);
        let missed = Vec::from_iter(recent.range(missed..).cloned());
        if missed.len() as u64 == *position - *window_position {
            let State { log, ledger, .. } = state;
            Replay { log, ledger, undos, window, budget: ReplayBudget::Any }
                .advance(&missed, &mut |_, _, _| {})?;
            window.bound();
        } else {
            (*undos, *window) = state.at(*position)?;
        }
        (self.window_position, self.ahead) = (self.position, None);
        Ok(())
    }

    /// Updates, drops or builds the index, once the window has taken `message`.
    fn update_index(&mut self, state: &State, message: &Message, was_slow: bool) -> Result<()> {
        let Self { position, undos, window, index, .. } = self;
        index.take_if(|index| !index.covers(message.key()));
        for (is_undo, target) in
            message.metas().filter_map(|m| Some((m.is_undo, undos.target(m.target)?)))
        {
            // The index lacks the messages that were undone when it was built.
            match (&mut *index, window.get(&target.key)) {
                (Some(index), _) if is_undo && index.covers(&target.key) => {}
                (Some(index), Some(redone)) if index.covers(&target.key) => index.add(redone)?,
                _ => *index = None,
            }
        }
        self.long_replays += u64::from(was_slow);
        if self.long_replays >= self.next_index_at {
            self.next_index_at *= 2;
            let (log, key) = (&state.log, Some(message.key()));
            let floor = Floor::nearest(log, undos, *position, |graph| graph.cut.as_ref() < key)?;
            *index = Some(WriteIndex::new(log, floor.into_unresolved(), (*position, None), undos)?);
        }
        Ok(())
    }
}
