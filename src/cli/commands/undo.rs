//! `scenelog undo` and `scenelog redo`.

use std::path::PathBuf;

use crate::cli::prelude::{Access, Console, Failure, Outcome, preview, units, with_store};
use crate::{CommitOptions, Receipt, Store, VectorClock};

#[derive(clap::Args)]
pub struct Step {
    /// The store's folder
    store: PathBuf,

    /// The session whose edit it is; the new message gets a session id of the store's own
    #[arg(long, value_name = "ID")]
    session: String,

    /// The new message's time, by default now: a number as in the messages' `timestamp`, or as in
    /// 2026-03-01T14:30:00Z
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    #[arg(allow_negative_numbers = true)]
    timestamp: Option<f64>,

    /// Changes nothing: the message is always printed as JSON
    #[arg(long, hide = true)]
    json: bool,
}

impl Step {
    pub fn undo(self, console: &mut Console) -> Outcome {
        self.run("undo", Store::undo_for_with_options, console)
    }

    pub fn redo(self, console: &mut Console) -> Outcome {
        self.run("redo", Store::redo_for_with_options, console)
    }

    fn run(
        &self,
        verb: &str,
        step: impl FnOnce(&Store, &str, CommitOptions) -> crate::Result<Option<Receipt>>,
        console: &mut Console,
    ) -> Outcome {
        let options =
            self.timestamp.into_iter().fold(CommitOptions::new(), CommitOptions::timestamp);
        with_store(&self.store, Access::Write, console, |store, console| {
            console.progress.spin("replaying");
            let receipt = step(store, &self.session, options)?
                .ok_or_else(|| self.nothing_to(verb, &store.have()))?;
            receipt.notes.iter().for_each(|(_, note)| console.warn(note));
            console.json(&receipt.message)
        })
    }

    fn nothing_to(&self, verb: &str, have: &VectorClock) -> Failure {
        let failure =
            Failure::new(format_args!("session {:?} has nothing to {verb}", self.session));
        if have.is_empty() || have.get(&self.session) > 0 {
            return failure;
        }
        let sessions = preview::names(have.iter().map(|(id, _)| id), false);
        failure.advise(format_args!("check the id; the store knows {sessions}"))
    }
}
