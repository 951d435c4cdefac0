//! `scenelog undo` and `scenelog redo`.

use std::path::PathBuf;

use scenelog::{Receipt, Store, VectorClock};

use super::{Access, Console, Extent, Failure, Outcome, preview, with_store};

#[derive(clap::Args)]
pub struct Step {
    /// The store's folder
    store: PathBuf,

    /// The session whose edit it is; the new message gets a fresh session id of its own
    #[arg(long, value_name = "ID")]
    session: String,

    /// Changes nothing: the message is always printed as JSON
    #[arg(long, hide = true)]
    json: bool,
}

impl Step {
    pub fn undo(self, console: &mut Console) -> Outcome {
        self.run("undo", |store| store.undo_for(&self.session), console)
    }

    pub fn redo(self, console: &mut Console) -> Outcome {
        self.run("redo", |store| store.redo_for(&self.session), console)
    }

    fn run(
        &self,
        verb: &str,
        step: impl FnOnce(&Store) -> scenelog::Result<Option<Receipt>>,
        console: &mut Console,
    ) -> Outcome {
        with_store(&self.store, Access::Write, console, |store, console| {
            console.progress.start("replaying", Extent::Unknown);
            let receipt = step(store)?.ok_or_else(|| self.nothing_to(verb, &store.have()))?;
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
