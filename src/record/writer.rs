//! The thread that waits for the disk.
//!
//! It drops nothing when a write fails. It keeps its batch until it is given a store that takes it,
//! so to the rest of the recorder a full disk is only a slow one.

use std::time::Duration;

use super::logged::LoggedNodes;
use super::shared::{Command, Job, Shared};
use super::status::Warning;
use crate::{Error, Operation, Result, Session, Store};

pub(super) struct Writer<'a> {
    shared: &'a Shared,
    store: Store,
    store_id: u64,
    session_id: String,
    /// This is given up at a failure, and claimed again when it is next needed.
    session: Option<Session>,
    /// How many of the session's messages are durable. It is counted here, since in a process that
    /// does not own the journal every read must first catch up with the others' writes.
    stored: u64,
    /// `None` until a page connects.
    logged: Option<LoggedNodes>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(shared: &'a Shared, session: Session) -> Self {
        let store = session.store().clone();
        let store_id = store.info().store_id;
        let (session_id, stored) = (session.id().into(), store.have().get(session.id()));
        Self { shared, store, store_id, session_id, session: Some(session), stored, logged: None }
    }

    pub(super) fn run(mut self) {
        let Shared { commands, jobs, status, .. } = self.shared;
        while let Some(mut batch) = jobs.take(Duration::MAX) {
            for job in &batch {
                if let Job::StartFrom(graph, time) = job {
                    self.logged = Some(LoggedNodes::new(graph.clone(), &self.store, *time));
                }
            }
            if let Some(logged) = &mut self.logged {
                logged.spare(&mut batch, &self.store, (&self.session_id, self.stored));
            }
            if self.persist(&mut batch).is_none() {
                return;
            }
            self.store.take_warnings().into_iter().for_each(|text| status.warn(text));
            let (before, after) = jobs.release();
            if !self.shared.has_room(before) && self.shared.has_room(after) {
                commands.push((0.0, Command::Room), 0);
            }
            for job in batch {
                if let Job::Flush(ticket) = job {
                    status.flushed(ticket);
                }
            }
        }
    }

    /// Tries until the batch is durable. `None` if the recording ends first.
    fn persist(&mut self, batch: &mut Vec<Job>) -> Option<()> {
        loop {
            let Err(error) = self.write(batch) else {
                self.stored += batch.iter().filter(|job| is_message(job)).count() as u64;
                return Some(());
            };
            self.recover(error)?;
            // Messages are stored in order, so those that got through are the first of the batch.
            let mut stored = self.store.have().get(&self.session_id).saturating_sub(self.stored);
            self.stored += stored;
            batch.retain(|job| {
                let is_stored = stored > 0 && is_message(job);
                stored -= u64::from(is_stored);
                !is_stored
            });
        }
    }

    /// Waits for a store that may take writes, and has none of the batch still queued. `None` if the
    /// recording ends first.
    fn recover(&mut self, mut error: Error) -> Option<()> {
        let status = &self.shared.status;
        let drain = |session: &mut Session| {
            session.cancel();
            session.commit()
        };
        // Another process holds the journal and is silent. What was queued may yet be stored.
        while let (Error::Unconfirmed { cause, .. }, Some(session)) = (&error, &mut self.session) {
            status.fail(cause.clone(), false)?;
            match drain(session) {
                Ok(_) => return Some(()),
                Err(next) => error = next,
            }
        }
        if matches!(error, Error::Closed) {
            status.end("its store was closed", true);
            return None;
        }
        // A store with retention refuses a write that has no room, and can still be used.
        let is_usable = self.session.take().is_some_and(|mut session| drain(&mut session).is_ok());
        let (cause, must_reopen) = match &error {
            Error::Poisoned { cause, .. } => (cause.to_string(), true),
            _ => (error.to_string(), !is_usable),
        };
        self.store = status.fail(cause, must_reopen)?;
        if self.store.info().store_id != self.store_id {
            status.end("another store has taken the place of its own", true);
            return None;
        }
        Some(())
    }

    fn write(&mut self, batch: &mut [Job]) -> Result<()> {
        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(self.store.session(&self.session_id)?),
        };
        for job in batch {
            match job {
                Job::Commit(ops, options, _) => {
                    edit(session, ops, self.shared)?;
                    session.commit_deferred(options.clone())?;
                }
                Job::Mark(label, options) => session.mark_deferred(label, options.clone())?,
                Job::StartFrom(..) | Job::Flush(_) => {}
            }
        }
        // With nothing pending, a commit only waits. A flush would also consume the app's errors.
        session.commit().map(drop)
    }
}

fn is_message(job: &Job) -> bool {
    match job {
        Job::Commit(ops, ..) => !ops.is_empty(),
        Job::Mark(..) => true,
        Job::StartFrom(..) | Job::Flush(_) => false,
    }
}

/// Makes `ops` pending. It drops those that can never apply, as when another session has moved the
/// recorder's nodes.
fn edit(session: &mut Session, ops: &mut Vec<Operation>, shared: &Shared) -> Result<()> {
    let is_permanent =
        |error: &Error| matches!(error, Error::Malformed(_) | Error::CannotApply { .. });
    match session.edit_batch(ops.iter().cloned()) {
        Err(error) if is_permanent(&error) => {}
        other => return other,
    }
    for op in ops.iter() {
        match session.edit(op.clone()) {
            Err(error) if is_permanent(&error) => shared.status.warn_once(Warning::Refused, || {
                format!("the stored scene may differ from the page until it is reloaded: {error}")
            }),
            other => other?,
        }
    }
    *ops = session.pending().to_vec();
    Ok(())
}
