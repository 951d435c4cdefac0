//! `scenelog series`.

use std::path::PathBuf;

use crate::cli::csv::Csv;
use crate::cli::prelude::{Access, Console, HistoryRange, Outcome, Total, escape, with_store};
use crate::query::columns::scalars::Layout;
use crate::query::columns::types::Type;
use crate::{Sample, Store};

/// How many of a node's properties a warning lists.
const MOST_LISTED: usize = 12;
/// The columns that come before those of the value.
const FIXED: [&str; 2] = ["position", "time"];
/// The header depends on every value. A series that takes more memory than this is read again for the
/// rows.
const MOST_KEPT_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog series run.scenelog hand position > hand.csv
  scenelog series run.scenelog robot jointValues --from-mark grasp --to-mark release
  scenelog series run.scenelog '$input/HAND_MOVE' value right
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

    /// Keys or indexes that lead further into the value
    #[arg(value_name = "MEMBER", allow_negative_numbers = true)]
    keys: Vec<String>,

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

    /// Returns whether there were any samples.
    fn print(&self, store: &Store, console: &mut Console) -> Outcome<bool> {
        let (from, to) = self.range.ends(store)?;
        let series = store.series_between(&self.key, &self.path, from, to)?;
        let mut series = self.keys.iter().fold(series, crate::Series::at);
        if self.json {
            return Self::each(series, console, |sample, console| {
                let Sample { position, timestamp, value, .. } = sample;
                let (position, time) = (position.into(), timestamp.into());
                console.fields([("position", position), ("time", time), ("value", value)])
            });
        }
        console.progress.spin("scanning");
        let is_final = |of: &Type| *of != Type::Null && matches!(Layout::of(of), Layout::Whole);
        let layout = Layout::of(&series.find_type(MOST_KEPT_BYTES, is_final));
        let mut csv =
            Csv::begin(FIXED.map(String::from).into_iter().chain(self.names(&layout)), console)?;
        Self::each(series, console, |sample, console| {
            [sample.position.into(), sample.timestamp.into()].iter().for_each(|it| csv.cell(it));
            layout.split(&sample.value, |cell| csv.cell(cell));
            csv.end_row(console)
        })
    }

    /// The names of the value's columns.
    fn names(&self, layout: &Layout) -> Vec<String> {
        let Some(parts) = layout.parts(self.keys.last().unwrap_or(&self.path)) else {
            return vec!["value".into()];
        };
        let is_numbered =
            matches!(layout, Layout::List(_)) && parts.first().is_some_and(|it| it == "0");
        let clashes = parts.iter().any(|part| FIXED.contains(&part.as_str()));
        let prefix = if is_numbered || clashes { "value_" } else { "" };
        parts.iter().map(|part| format!("{prefix}{part}")).collect()
    }

    fn each(
        series: crate::Series,
        console: &mut Console,
        mut print: impl FnMut(Sample, &mut Console) -> Outcome,
    ) -> Outcome<bool> {
        console.progress.start("reading", Total::Entries(None));
        let mut count = 0;
        for sample in series {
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
        let members = String::from_iter(self.keys.iter().rev().map(|key| format!("{key:?} in ")));
        let problem = format!("none of these entries writes {members}{path:?} of the node {key:?}");
        let paths = node.properties().map(|(path, _)| escape::name(path)).take(MOST_LISTED);
        match Vec::from_iter(paths) {
            paths if paths.is_empty() || node.property(path).is_some() => problem,
            paths => format!("{problem}, whose properties include {}", paths.join(", ")),
        }
    }
}
