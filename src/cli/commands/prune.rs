//! `scenelog prune`.

use std::path::PathBuf;
use std::time::Duration;

use super::info::bytes_on_disk;
use crate::cli::prelude::{Access, Console, Outcome, units, with_store};
use crate::{PruneStop, Retention};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("retention").required(true), after_help = "\
Examples:
  scenelog prune run.scenelog --keep 10000
  scenelog prune run.scenelog --older-than 7d
  scenelog prune run.scenelog --max-size 2GB

The entries that arrived first go, and the scene stays as it is. Folded entries are gone for good:
they can no longer be listed, undone or sent to a peer.")]
pub struct Prune {
    /// The store's folder
    store: PathBuf,

    /// Keep about the last N entries
    #[arg(long, value_name = "N", group = "retention")]
    keep: Option<u64>,

    /// Fold the entries that were stored or stamped longer ago than this, such as 90s, 15m, 12h or 7d
    #[arg(long, value_name = "AGE", group = "retention", value_parser = units::parse_age)]
    older_than: Option<Duration>,

    /// Keep as many of the last entries as fit in a folder of this size, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE", group = "retention", value_parser = units::parse_size)]
    max_size: Option<u64>,

    /// Do not stop at an entry that no peer has acknowledged
    #[arg(long)]
    fold_unacknowledged: bool,

    /// Print the summary as JSON, on standard output
    #[arg(long)]
    json: bool,
}

impl Prune {
    pub fn run(self, console: &mut Console) -> Outcome {
        let by_count = Retention::entries(self.keep.unwrap_or(u64::MAX));
        let other = self.older_than.map(Retention::age).or(self.max_size.map(Retention::bytes));
        let mut retention = other.unwrap_or(by_count);
        if self.fold_unacknowledged {
            retention = retention.fold_unacknowledged();
        }
        let (before, report, after) =
            with_store(&self.store, Access::Write, console, |store, console| {
                console.progress.spin("pruning");
                let (before, report) = (bytes_on_disk(&store.info()), store.prune(retention)?);
                // Closing shrinks the journal.
                store.close()?;
                Ok((before, report, bytes_on_disk(&store.info())))
            })?;
        match &report.stopped_by {
            Some(stop @ PruneStop::Unacknowledged { .. }) => {
                console.warn(format_args!("stopped early: {stop}; --fold-unacknowledged goes on"));
            }
            Some(stop @ PruneStop::NotSent { .. }) => {
                console.warn(format_args!("stopped early: {stop}; `scenelog sync` sends it"));
            }
            Some(stop @ PruneStop::HeldBack { .. }) => {
                console.warn(format_args!("kept more: {stop}"))
            }
            None => {}
            Some(stop) => console.warn(format_args!("stopped early: {stop}")),
        }
        if self.max_size.is_some_and(|limit| after > limit) {
            console.warn(format_args!("what has to stay takes {}", units::size(after)));
        }
        if self.json {
            return console.fields([
                ("folded", report.folded.into()),
                ("kept", report.kept.into()),
                ("stoppedBy", report.stopped_by.map(|stop| stop.to_string()).into()),
                ("bytesBefore", before.into()),
                ("bytes", after.into()),
            ]);
        }
        console.summary(format_args!(
            "folded {} and kept {}; the store went from {} to {}",
            units::count(report.folded, "entry"),
            units::number(report.kept),
            units::size(before),
            units::size(after),
        ))
    }
}
