//! Playing history forward, with the scene after each entry.

use std::fmt;

use super::history::Entries;
use super::playback_cursor::PlaybackCursor;
use crate::error::Result;
use crate::ledger::Record;
use crate::scene::SceneGraph;
use crate::store::api::{Entry, Store};

impl Store {
    /// Plays history forward: a frame for each entry after the position `from`, up to the last one
    /// as of this call. A frame costs about what applying its message does.
    ///
    /// # Errors
    /// As [`graph_at`](Self::graph_at).
    pub fn playback(&self, from: u64) -> Result<Playback> {
        let state = self.0.caught_up();
        let cursor = PlaybackCursor::new(&state, from)?;
        Ok(Playback { entries: Entries::new(self.0.clone(), state, from + 1..), cursor })
    }
}

/// One step of a [`Playback`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Frame {
    /// The entry that arrived.
    pub entry: Entry,
    /// The keys of the nodes that differ from the previous frame's, sorted.
    pub changed_keys: Vec<String>,
    /// The graph as it then stood.
    pub graph: SceneGraph,
}

/// History played forward, from [`Store::playback`]. It ends after an error.
pub struct Playback {
    entries: Entries,
    cursor: PlaybackCursor,
}

impl Playback {
    /// The position of the last frame; before the first, where playback starts.
    pub fn position(&self) -> u64 {
        self.cursor.position
    }

    /// The graph at that position.
    pub fn graph(&self) -> SceneGraph {
        self.cursor.graph().clone()
    }

    fn play(&mut self, entry: Entry) -> Result<Frame> {
        let (Entry { position, message, .. }, before) = (&entry, self.graph());
        let record = Record { position: *position, message: message.clone(), description: None };
        self.cursor.advance(&self.entries.state, record)?;
        let changed_keys = before.changed_keys(self.cursor.graph());
        Ok(Frame { entry, changed_keys, graph: self.graph() })
    }
}

impl Iterator for Playback {
    type Item = Result<Frame>;

    fn next(&mut self) -> Option<Self::Item> {
        let frame = self.entries.next()?.and_then(|entry| self.play(entry));
        Some(frame.inspect_err(|_| self.entries.records.end()))
    }
}

impl fmt::Debug for Playback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Playback").field("position", &self.position()).finish_non_exhaustive()
    }
}
