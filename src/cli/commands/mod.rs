//! The commands. Each file holds one's arguments and its work.

mod append;
mod clip;
mod dataset;
mod diff;
mod episode;
mod episodes;
mod export;
mod import;
mod info;
mod log;
mod log_table;
mod prune;
mod rescue;
mod series;
mod show;
mod sync;
#[cfg(feature = "sync")]
mod sync_rounds;
mod table;
mod undo;
mod upkeep;
mod view;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use super::prelude::{Console, Outcome};

/// A crash-safe store for vuer's CRDT scene graphs
#[derive(Parser)]
#[command(
    name = "scenelog",
    bin_name = "scenelog",
    version,
    after_help = "\
Examples:
  scenelog append run.scenelog messages.jsonl
  scenelog show run.scenelog
  scenelog log run.scenelog --last 10
  scenelog series run.scenelog hand position > hand.csv
  scenelog view run.scenelog
  scenelog sync run.scenelog s3://lab/run
  scenelog help export

A store is a folder, which `append`, `import` or `sync` creates. Data goes to standard output, and
all else to standard error. The exit status is 0 for success, 1 for a failure, 2 for a wrong call,
and 3 if `sync` finds that the scene may differ from that of other replicas."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Show no progress and no summary, only warnings and errors
    #[arg(short, long, global = true, display_order = 100)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Store messages from a file or standard input
    Append(append::Append),
    /// Draw the scene, as it is now or as it was
    Show(show::Show),
    /// List the entries in the order that they arrived
    Log(log::Log),
    /// Print one property's values over time, as CSV
    Series(series::Series),
    /// Print several properties side by side, aligned by time, as CSV or Parquet
    Table(table::Table),
    /// List the properties, with their types and shapes
    Tracks(table::Tracks),
    /// List the episodes of one store or several
    Episodes(episodes::Episodes),
    /// Begin, end, label, discard or copy episodes
    #[command(subcommand)]
    Episode(episode::Episode),
    /// Export episodes for training, as Parquet or for LeRobot
    Dataset(dataset::Dataset),
    /// Play the scene in 3D, in a browser; this needs the Python package
    View(view::View),
    /// Show what changed between two positions
    Diff(diff::Diff),
    /// Undo a session's last edit, and print the message that does so
    #[command(after_help = "Example:\n  scenelog undo run.scenelog --session robot")]
    Undo(undo::Step),
    /// Redo a session's last undone edit, and print the message that does so
    #[command(after_help = "Example:\n  scenelog redo run.scenelog --session robot")]
    Redo(undo::Step),
    /// Write out the messages, a snapshot, or a client's state
    Export(export::Export),
    /// Copy a range of history to a new store, and print how many entries it holds
    Clip(clip::Clip),
    /// Make a new store from vuer's ClientState, Snapshot or SceneGraph, or from MCAP
    Import(import::Import),
    /// Exchange messages with an object store or a shared folder
    Sync(sync::Sync),
    /// Show counts, clocks and sizes
    Info(info::Info),
    /// Write a snapshot now, and move the journal into history
    Checkpoint(upkeep::Checkpoint),
    /// Fold old entries into the base, and free their space
    Prune(prune::Prune),
    /// Check a store from end to end
    Verify(rescue::Verify),
    /// Make a consistent copy, and print how many entries it holds
    Backup(upkeep::Backup),
    /// Copy what is readable to a new store, and list what is not
    Salvage(rescue::Salvage),
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  scenelog completions bash > ~/.local/share/bash-completion/completions/scenelog
  scenelog completions fish > ~/.config/fish/completions/scenelog.fish")]
    Completions {
        /// The shell to complete for
        shell: Shell,
    },
}

impl Command {
    pub fn run(self, console: &mut Console) -> Outcome {
        match self {
            Self::Append(command) => command.run(console),
            Self::Show(command) => command.run(console),
            Self::Log(command) => command.run(console),
            Self::Series(command) => command.run(console),
            Self::Table(command) => command.run(console),
            Self::Tracks(command) => command.run(console),
            Self::Episodes(command) => command.run(console),
            Self::Episode(command) => command.run(console),
            Self::Dataset(command) => command.run(console),
            Self::View(command) => command.run(),
            Self::Diff(command) => command.run(console),
            Self::Undo(command) => command.undo(console),
            Self::Redo(command) => command.redo(console),
            Self::Export(command) => command.run(console),
            Self::Clip(command) => command.run(console),
            Self::Import(command) => command.run(console),
            Self::Sync(command) => command.run(console),
            Self::Info(command) => command.run(console),
            Self::Checkpoint(command) => command.run(console),
            Self::Prune(command) => command.run(console),
            Self::Verify(command) => command.run(console),
            Self::Backup(command) => command.run(console),
            Self::Salvage(command) => command.run(console),
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut Cli::command(), "scenelog", console.verbatim());
                Ok(())
            }
        }
    }
}
