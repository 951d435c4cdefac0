//! Beginning, ending and labelling episodes.

use super::commit_options::CommitOptions;
use super::episode_clock::EpisodeClock;
use super::logger::{Logger, sets};
use super::session::Session;
use crate::error::{Malformed, Result};
use crate::limits::Size;
use crate::message::Operation;
use crate::message::ids::generate_uuid;
use crate::platform::wall_clock::now;
use crate::storage::io::claims::{Claim, Subject};
use crate::store::engine::Draft;
use crate::store::state::State;
use crate::time::episodes::{self, COMPLETE, DISCARDED, START};
use crate::time::is_one_clock;
use crate::time::unit::likely_time;
use crate::value::Value;
#[cfg(doc)]
use crate::{Error, Store};

/// The episode that a session began last, as long as it has not ended it.
pub(super) enum Unended {
    Open(OpenEpisode),
    /// The session's last holder left it, and its last entry has this stamp. The session's next
    /// write ends it first, so that it takes in nothing more.
    Abandoned(String, f64),
}

pub(super) struct OpenEpisode {
    id: String,
    clock: EpisodeClock,
    /// This tells other processes that it is open, rather than interrupted.
    _claim: Option<Claim>,
}

impl Unended {
    /// What the last holder of `session` left open.
    pub(super) fn find(state: &State, session: &str) -> Option<Self> {
        let last = state.episodes().filter(|(_, it)| it.begin.session_id == session).last()?.1;
        // Damaged history must not keep the session from writing.
        let end = || last.end().map_or(last.start(), |(_, stamp)| stamp);
        last.stored_end().is_none().then(|| Self::Abandoned(last.id.into(), end()))
    }
}

fn labels(
    id: &str,
    properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
) -> Result<Vec<Operation>> {
    let (ops, _) = sets(episodes::key(id).into(), properties)?;
    let Some(op) = ops.iter().find(|op| op.path().starts_with('$')) else { return Ok(ops) };
    let cause = format!("{:?} starts with `$`, as only the store's own do", op.path());
    Err(Malformed::new("properties", cause).into())
}

/// Each message is queued and then waited for, so it shares a commit with the samples before it.
impl Logger {
    fn queue_for_episode(&self, ops: Vec<Operation>, options: CommitOptions) -> Result<()> {
        let add = |size: Size, op: &Operation| (size + op.edit_size()?).check();
        let size = ops.iter().try_fold(Size::default(), add)?;
        let draft = self.on_own_clock(options).draft(self.id.clone(), ops)?;
        self.add_to_preview(self.queue(draft, size, true)?);
        self.preview.lock().forget();
        Ok(())
    }

    /// Ends the session's episode, if it has one. One that was abandoned is never complete.
    fn queue_end(
        &self,
        unended: Option<&Unended>,
        is_complete: bool,
        options: CommitOptions,
    ) -> Result<()> {
        let (id, stamp, is_complete) = match unended {
            None => return Ok(()),
            Some(Unended::Abandoned(id, stamp)) => (id, *stamp, false),
            Some(Unended::Open(OpenEpisode { id, clock, .. })) => {
                let own = clock.end(*self.last_timestamp.lock());
                (id, options.timestamp.or(own).unwrap_or_else(now), is_complete)
            }
        };
        let engine = &self.store.0.engine;
        engine.catch_up_quickly();
        // Another process may have ended it.
        if engine.head().graph().property(&episodes::key(id), COMPLETE).is_none() {
            let ops = episodes::end(id, stamp, is_complete);
            self.queue_for_episode(ops, options.timestamp(stamp))?;
        }
        Ok(())
    }

    /// Queues what the session's episode needs before `draft`.
    pub(super) fn prepare_episode(&self, draft: &Draft) -> Result<()> {
        let mut unended = self.episode.lock();
        let options = || CommitOptions::new().outbox(draft.unacked);
        match &mut *unended {
            Some(Unended::Open(open)) if !draft.ops.iter().all(Operation::is_annotation) => {
                let mut clock = open.clock;
                if let Some(start) = clock.observe(draft.timestamp) {
                    let start = Operation::number_set(episodes::key(&open.id), START, start);
                    let stamp = draft.timestamp.unwrap_or_else(now);
                    self.queue_for_episode(vec![start], options().timestamp(stamp))?;
                }
                open.clock = clock;
            }
            Some(Unended::Abandoned(..)) => {
                self.queue_end(unended.as_ref(), false, options())?;
                *unended = None;
            }
            _ => {}
        }
        Ok(())
    }

    /// As `Session::begin_episode`.
    pub fn begin_episode(
        &self,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<String> {
        let id = generate_uuid();
        let ops = [episodes::begin(&id), labels(&id, properties)?].concat();
        let claim = self.store.0.engine.claims.take(Subject::Episode, &id)?.ok();
        // A bad timestamp must not interrupt the episode before.
        options.clone().draft(self.id.clone(), Vec::new())?;
        let mut unended = self.episode.lock();
        self.queue_end(unended.as_ref(), false, options.for_another_message())?;
        let _before = unended.take();
        let stamp = self.on_own_clock(options.clone()).timestamp;
        let (stamp, is_given) = (stamp.unwrap_or_else(now), options.timestamp.is_some());
        self.queue_for_episode(ops, options.timestamp(stamp))?;
        let clock = EpisodeClock::new(stamp, is_given);
        *unended = Some(Unended::Open(OpenEpisode { id: id.clone(), clock, _claim: claim }));
        drop(unended);
        self.store.0.drain().map(|()| id)
    }

    /// As `Session::end_episode`. Unless it `is_complete`, the episode is interrupted.
    pub fn end_episode(&self, id: &str, is_complete: bool, options: CommitOptions) -> Result<()> {
        let mut unended = self.episode.lock();
        if matches!(&*unended, Some(Unended::Open(open)) if open.id == id) {
            self.queue_end(unended.as_ref(), is_complete, options)?;
            // The claim lasts until the end is stored.
            let _ended = unended.take();
            drop(unended);
            return self.store.0.drain();
        }
        drop(unended);
        let state = self.store.0.latest()?;
        let episode = state.episode(id)?;
        if !is_complete || episode.has_flag(COMPLETE) && options.timestamp.is_none() {
            return Ok(());
        }
        let is_open = episode.stored_end().is_none() && self.store.0.is_recording(id);
        let own = self.last_timestamp.lock().unwrap_or_else(now);
        let is_on_its_clock = is_one_clock(likely_time(own), likely_time(episode.start()));
        let stamp = match options.timestamp {
            Some(given) => given,
            None if is_open && is_on_its_clock => own,
            None => episode.end()?.1,
        };
        self.write_to_episode(episodes::end(id, stamp, true), options)
    }

    fn write_to_episode(&self, ops: Vec<Operation>, options: CommitOptions) -> Result<()> {
        if !ops.is_empty() {
            self.queue_for_episode(ops, options)?;
        }
        self.store.0.drain()
    }

    fn check_episode(&self, id: &str) -> Result<()> {
        match self.store.0.engine.head().graph().has_node(&episodes::key(id)) {
            true => Ok(()),
            false => self.store.0.caught_up().episode(id).map(drop),
        }
    }

    /// As `Session::label_episode`.
    pub fn label_episode(
        &self,
        id: &str,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<()> {
        self.check_episode(id)?;
        self.write_to_episode(labels(id, properties)?, options)
    }

    /// As `Session::discard_episode` and `Session::restore_episode`.
    pub fn discard_episode(&self, id: &str, discards: bool, options: CommitOptions) -> Result<()> {
        self.check_episode(id)?;
        let flag = Operation::boolean_set(episodes::key(id), DISCARDED, discards);
        self.write_to_episode(vec![flag], options)
    }
}

impl Session {
    /// Begins an episode with these properties, durably, and returns its id. [`Store::episodes`] lists
    /// it. It is interrupted if the session is dropped, or begins another, before it has ended.
    ///
    /// ```
    /// use scenelog::{CommitOptions, EpisodeState, Store};
    ///
    /// let store = Store::in_memory()?;
    /// let robot = store.session("robot")?;
    /// let id = robot.begin_episode([("task", "pick the cube")], CommitOptions::new())?;
    /// robot.log("arm", [("q", [0.1, 0.2])], CommitOptions::new())?;
    /// robot.end_episode(&id, CommitOptions::new())?;
    /// robot.label_episode(&id, [("success", true)], CommitOptions::new())?;
    /// assert_eq!(store.episodes()?[0].state, EpisodeState::Complete);
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`log`](Self::log), and [`Malformed`](Error::Malformed) for a name that starts with `$`.
    pub fn begin_episode(
        &self,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<String> {
        self.logger.begin_episode(properties, options)
    }

    /// Makes an episode complete, in one commit with any deferred samples. It may be another
    /// session's. One that was interrupted keeps its end, unless `options` has a timestamp.
    ///
    /// # Errors
    /// As [`commit_with_options`](Self::commit_with_options), and [`Malformed`](Error::Malformed) if
    /// no episode has the id.
    pub fn end_episode(&self, id: &str, options: CommitOptions) -> Result<()> {
        self.logger.end_episode(id, true, options)
    }

    /// Sets these properties of an episode, durably.
    ///
    /// # Errors
    /// As [`begin_episode`](Self::begin_episode) and [`end_episode`](Self::end_episode).
    pub fn label_episode(
        &self,
        id: &str,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<()> {
        self.logger.label_episode(id, properties, options)
    }

    /// Keeps an episode out of datasets. Its samples stay in the store.
    ///
    /// # Errors
    /// As [`end_episode`](Self::end_episode).
    pub fn discard_episode(&self, id: &str, options: CommitOptions) -> Result<()> {
        self.logger.discard_episode(id, true, options)
    }

    /// Gives a discarded episode the state that it had before.
    ///
    /// # Errors
    /// As [`end_episode`](Self::end_episode).
    pub fn restore_episode(&self, id: &str, options: CommitOptions) -> Result<()> {
        self.logger.discard_episode(id, false, options)
    }
}
