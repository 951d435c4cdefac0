//! `scenelog checkpoint` and `scenelog backup`.

use std::path::PathBuf;

use crate::cli::prelude::{Access, Console, Outcome, units, with_store};

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  scenelog checkpoint run.scenelog

A store checkpoints by itself as it grows. No history is lost by it.")]
pub struct Checkpoint {
    /// The store's folder
    store: PathBuf,

    /// Also move the history that earlier releases wrote into the present format, which is quicker to
    /// read and to prune. This needs room for a copy of it
    #[arg(long)]
    rewrite: bool,
}

impl Checkpoint {
    pub fn run(self, console: &mut Console) -> Outcome {
        let entries = with_store(&self.store, Access::Write, console, |store, console| {
            console.progress.spin("checkpointing");
            if self.rewrite { store.rewrite() } else { store.checkpoint() }?;
            Ok(store.position())
        })?;
        console.summary(format_args!("the checkpoint covers {}", units::count(entries, "entry")))
    }
}

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  scenelog backup run.scenelog monday.scenelog

The copy is a store like any other. Before a session writes to a restored copy, let the copy catch
up with its peers, or take a new session id: the old one may repeat ids that peers already hold.")]
pub struct Backup {
    /// The store's folder
    store: PathBuf,

    /// The copy's folder, which must be unused or empty
    dest: PathBuf,

    /// Print a JSON object instead of the bare number
    #[arg(long)]
    json: bool,
}

impl Backup {
    pub fn run(self, console: &mut Console) -> Outcome {
        let entries = with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.spin("copying");
            Ok(store.backup(&self.dest)?)
        })?;
        if self.json {
            return console.fields([("entries", entries.into())]);
        }
        console.line(entries.to_string())?;
        console.summary(format_args!(
            "{} holds {}",
            self.dest.display(),
            units::count(entries, "entry")
        ))
    }
}
