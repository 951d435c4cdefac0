//! `scenelog series`.

use std::path::PathBuf;

use super::series_table::Table;
use crate::cli::prelude::{Access, Console, HistoryRange, Outcome, Total, escape, with_store};
use crate::query::columns::scalars::Layout;
use crate::{Sample, Store};

/// How many of a node's properties a warning lists.
const MOST_LISTED: usize = 12;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog series run.scenelog hand position > hand.csv
  scenelog series run.scenelog robot jointValues --from-mark grasp --to-mark release
  scenelog series run.scenelog lamp color --json

There is a row for each entry that writes the property, in the order that entries apply: its
position, its timestamp, and the value after it. A list or a dict of numbers has a column for each.")]
pub struct Series {
    /// The store's folder
    store: PathBuf,

    /// The node's key
    key: String,

    /// The property's name
    path: String,

    #[command(flatten)]
    range: HistoryRange,

    /// Print a line of JSON for each entry instead of CSV: position, time, value
    #[arg(long)]
    json: bool,
}

impl Series {
    pub fn run(self, console: &mut Console) -> Outcome {
        with_store(&self.store, Access::Read, console, |store, console| {
            if !self.print(store, console)? {
                console.warn(self.why_empty(store));
            }
            Ok(())
        })
    }

    fn samples(&self, store: &Store) -> Outcome<crate::Series> {
        let (from, to) = self.range.ends();
        Ok(store.series_between(&self.key, &self.path, from, to)?)
    }

    /// Returns whether there were any samples.
    fn print(&self, store: &Store, console: &mut Console) -> Outcome<bool> {
        if self.json {
            return self.each(store, console, |sample, console| {
                let Sample { position, timestamp, value, .. } = sample;
                let (position, time) = (position.into(), timestamp.into());
                console.fields([("position", position), ("time", time), ("value", value)])
            });
        }
        // The header depends on every value, and reading twice keeps memory bounded.
        let mut layout = Layout::default();
        console.progress.spin("scanning");
        for sample in self.samples(store)? {
            // A failure comes again below, after the rows that precede it.
            sample.iter().for_each(|sample| layout.fit(&sample.value));
            // No further value can change that layout.
            if matches!(layout, Layout::Whole) {
                break;
            }
        }
        let mut table = Table::begin(layout, &self.path, console)?;
        self.each(store, console, |sample, console| table.row(&sample, console))
    }

    fn each(
        &self,
        store: &Store,
        console: &mut Console,
        mut print: impl FnMut(Sample, &mut Console) -> Outcome,
    ) -> Outcome<bool> {
        console.progress.start("reading", Total::Entries(None));
        let mut count = 0;
        for sample in self.samples(store)? {
            print(sample?, console)?;
            count += 1;
            console.progress.set(count);
        }
        Ok(count > 0)
    }

    fn why_empty(&self, store: &Store) -> String {
        let (Self { key, path, .. }, graph) = (self, store.graph());
        let Some(node) = graph.node(key) else {
            return format!("there is no node {key:?}; `scenelog show` lists the nodes");
        };
        let problem = format!("none of these entries writes {path:?} of the node {key:?}");
        let paths = node.properties().map(|(path, _)| escape::name(path)).take(MOST_LISTED);
        match Vec::from_iter(paths) {
            paths if paths.is_empty() || node.property(path).is_some() => problem,
            paths => format!("{problem}, whose properties include {}", paths.join(", ")),
        }
    }
}
