//! `scenelog clip`.

use std::path::PathBuf;

use crate::cli::prelude::{Access, Console, HistoryRange, Outcome, units, with_store};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog clip run.scenelog part.scenelog --from 100 --to 200
  scenelog clip run.scenelog grasp.scenelog --from-mark grasp --to-mark release
  scenelog clip run.scenelog late.scenelog --from-time 2026-03-01T14:30:00Z

The clip's base is the scene just before its first entry, and its entries count from 1. It ends in
the scene that the store had. If an entry undoes an earlier one, or is late and must apply before
one, the clip begins with the earlier entries concerned. If only the order of children is at stake,
it ends with one more entry instead, which restores that. A warning says which.")]
pub struct Clip {
    /// The store's folder
    store: PathBuf,

    /// The clip's folder, which must be unused or empty
    dest: PathBuf,

    #[command(flatten)]
    range: HistoryRange,

    /// Print a JSON object instead of the bare number: entries, leadIn
    #[arg(long)]
    json: bool,
}

impl Clip {
    pub fn run(self, console: &mut Console) -> Outcome {
        let clipped = with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.spin("copying");
            let (from, to) = self.range.ends(store)?;
            Ok(store.clip_between(&self.dest, from, to)?)
        })?;
        clipped.warning.inspect(|warning| console.warn(warning));
        if self.json {
            let (entries, lead_in) = (clipped.entries.into(), clipped.lead_in.into());
            return console.fields([("entries", entries), ("leadIn", lead_in)]);
        }
        console.line(clipped.entries.to_string())?;
        let entries = units::count(clipped.entries, "entry");
        console.summary(format_args!("{} holds {entries}", self.dest.display()))
    }
}
