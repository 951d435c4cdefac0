//! Listing episodes, and choosing among them.

use std::cell::OnceCell;
use std::sync::Arc;

#[cfg(doc)]
use crate::Session;
use crate::error::Result;
use crate::store::api::Store;
use crate::store::state::State;
use crate::store::state::episodes::StoredEpisode;
use crate::time::episodes::{COMPLETE, DISCARDED, end_key};
#[cfg(any(feature = "cli", feature = "parquet"))]
use crate::value::Value;
use crate::value::named_enum::named_enum;
use crate::value::object::Object;

named_enum! {
    /// How an [`Episode`] stands. It prints and parses in lower case.
    pub enum EpisodeState {
        /// A process on this machine is recording it.
        Open = "open",
        /// It was ended.
        Complete = "complete",
        /// Its session failed, closed or began another before it was ended.
        Interrupted = "interrupted",
        /// It was discarded, and can be restored.
        Discarded = "discarded",
    }
}

impl EpisodeState {
    fn unknown(name: String) -> crate::Malformed {
        let cause = format!("expected open, complete, interrupted or discarded, found {name:?}");
        crate::Malformed::new("state", cause)
    }
}

/// A stretch of a recording with properties, from [`Store::episodes`]. It has what its own session
/// wrote between its ends, and the other sessions' entries in its span of time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Episode {
    /// The same in every replica and copy, and different from any other episode's.
    pub id: String,
    /// Counts from 0, in the order of beginning. A prune does not renumber episodes.
    pub index: u64,
    /// The timestamp at which it starts.
    pub start: f64,
    /// The timestamp at which it ends. `None` while it is being recorded.
    pub end: Option<f64>,
    /// How it stands.
    pub state: EpisodeState,
    /// Its labels.
    pub properties: Object,
}

impl Episode {
    /// Whether it has each of these properties, with an equal value. One that it lacks is null.
    #[cfg(any(feature = "cli", feature = "parquet"))]
    pub(crate) fn matches(&self, wanted: &[(String, Value)]) -> bool {
        wanted.iter().all(|(name, value)| {
            self.properties.get(name).unwrap_or(&Value::Null).equivalent(value)
        })
    }
}

impl Store {
    /// The episodes that [`Session::begin_episode`] made, in order, apart from those whose start is
    /// undone or folded. This reads history only for an episode that a crash left without an end.
    ///
    /// # Errors
    /// A failure to read history.
    pub fn episodes(&self) -> Result<Vec<Episode>> {
        self.episodes_in(&self.0.caught_up())
    }

    /// The episode with this id.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if there is none, [`Pruned`](crate::Error::Pruned) if its
    /// start is folded, or a failure to read history.
    pub fn find_episode(&self, id: &str) -> Result<Episode> {
        let state = self.0.caught_up();
        state.episode(id).and_then(|own| self.describe(own.index(), &own, &OnceCell::new()))
    }

    /// As `episodes`, for a state that this store has had.
    pub(crate) fn episodes_in(&self, state: &State) -> Result<Vec<Episode>> {
        let (stored, present) =
            (state.episodes().filter(|(_, it)| !it.is_folded()), OnceCell::new());
        stored.map(|(index, own)| self.describe(index, &own, &present)).collect()
    }

    fn describe(
        &self,
        index: u64,
        stored: &StoredEpisode,
        present: &OnceCell<Option<Arc<State>>>,
    ) -> Result<Episode> {
        // A claim also ends with its episode, which may have happened since the state.
        let has_ended_since = || {
            let present = present.get_or_init(|| self.present_state());
            present.as_ref().is_some_and(|state| state.graph().has_node(&end_key(stored.id)))
        };
        let is_open =
            stored.stored_end().is_none() && (self.0.is_recording(stored.id) || has_ended_since());
        let state = match () {
            () if stored.has_flag(DISCARDED) => EpisodeState::Discarded,
            () if stored.has_flag(COMPLETE) => EpisodeState::Complete,
            () if is_open => EpisodeState::Open,
            () => EpisodeState::Interrupted,
        };
        let labels = stored.node.properties().filter(|(name, _)| !name.starts_with('$'));
        Ok(Episode {
            id: stored.id.into(),
            index,
            start: stored.start(),
            end: if is_open { None } else { Some(stored.end()?.1) },
            state,
            properties: labels.map(|(name, value)| (name, value.clone())).collect(),
        })
    }

    /// What the store holds by now, which a read-only handle does not show. `None` if that handle
    /// found no writer, or cannot tell.
    fn present_state(&self) -> Option<Arc<State>> {
        let engine = &self.0.engine;
        match engine.options() {
            options if !options.read_only => Some(self.0.caught_up()),
            _ if !engine.open_info().is_beside_writer => None,
            options => options.open(engine.folder.path()).ok().map(|again| again.0.head()),
        }
    }
}
