//! `scenelog episodes`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::cli::choice::Choice;
use crate::cli::csv::Csv;
use crate::cli::prelude::{Console, Outcome, escape, preview, units};
use crate::platform::parallel::{all_cores, map_on};
use crate::time::unit::likely_time;
use crate::{Episode, Error, Store, Value};

const FIELDS: [&str; 7] = ["store", "index", "id", "state", "start", "end", "seconds"];

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog episodes rig.scenelog
  scenelog episodes runs/*.scenelog --where success=true --csv > good.csv

`scenelog episode` changes them, and `scenelog dataset` exports them.")]
pub struct Episodes {
    /// The stores' folders
    #[arg(required = true, value_name = "STORE")]
    stores: Vec<PathBuf>,

    #[command(flatten)]
    choice: Choice,

    /// Print a line of JSON for each: store, index, id, state, start, end, seconds, properties
    #[arg(long)]
    json: bool,

    /// Print the same as CSV, with a column for each property
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

/// An episode, with its store's path.
type Row = (String, Episode);

fn seconds(episode: &Episode) -> Option<f64> {
    episode.end.map(|end| (likely_time(end) - likely_time(episode.start)).round() / 1000.0)
}

fn cells((store, episode): &Row) -> [Value; 7] {
    let Episode { index, id, state, start, end, .. } = episode;
    let (store, id, state) = (store.as_str().into(), id.as_str().into(), state.as_str().into());
    [store, (*index).into(), id, state, (*start).into(), (*end).into(), seconds(episode).into()]
}

fn print_json(rows: &[Row], console: &mut Console) -> Outcome {
    rows.iter().try_for_each(|row| {
        let properties = ("properties", row.1.properties.clone().into());
        let fields = FIELDS.into_iter().zip(cells(row)).chain([properties]);
        console.json(&Value::from(crate::Object::from_iter(fields)))
    })
}

fn print_csv(rows: &[Row], console: &mut Console) -> Outcome {
    let names =
        rows.iter().flat_map(|(_, episode)| episode.properties.iter().map(|(name, _)| name));
    let names = BTreeSet::from_iter(names);
    let own = |name: &&str| match FIELDS.contains(name) {
        true => format!("properties.{name}"),
        false => name.to_string(),
    };
    let mut csv =
        Csv::begin(FIELDS.map(String::from).into_iter().chain(names.iter().map(own)), console)?;
    for row in rows {
        cells(row).iter().for_each(|cell| csv.cell(cell));
        names.iter().for_each(|name| csv.cell(row.1.properties.get(name).unwrap_or(&Value::Null)));
        csv.end_row(console)?;
    }
    Ok(())
}

fn print_table(rows: &[Row], shows_store: bool, console: &mut Console) -> Outcome {
    let header = ["STORE", "EPISODE", "STATE", "START", "SECONDS", "PROPERTIES"].map(String::from);
    let line = |(store, episode): &Row| {
        let property =
            |(name, value)| format!("{}={}", escape::name(name), preview::value(value, false));
        [
            escape::name(store).into(),
            episode.index.to_string(),
            episode.state.to_string(),
            units::time(episode.start),
            seconds(episode).map_or_else(String::new, |seconds| format!("{seconds:.1}")),
            Vec::from_iter(episode.properties.iter().map(property)).join("  "),
        ]
    };
    let lines = Vec::from_iter([header].into_iter().chain(rows.iter().map(line)));
    let width = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0);
    let [a, b, c, d, e] = std::array::from_fn(width);
    lines.iter().try_for_each(|[store, index, state, start, seconds, properties]| {
        let store = if shows_store { format!("{store:a$}  ") } else { String::new() };
        let line =
            format!("{store}{index:>b$}  {state:c$}  {start:d$}  {seconds:>e$}  {properties}");
        console.line(line.trim_end())
    })
}

impl Episodes {
    pub fn run(self, console: &mut Console) -> Outcome {
        console.progress.spin("reading");
        let lists = map_on(all_cores(), &self.stores, |path| {
            let store = Store::open_read_only(path)?;
            Ok::<_, Error>((store.episodes()?, store.take_warnings()))
        })?;
        console.progress.finish();
        let mut rows = Vec::new();
        for (path, (episodes, warnings)) in self.stores.iter().zip(lists) {
            warnings.iter().for_each(|warning| console.warn(warning));
            let chosen = episodes.into_iter().filter(|episode| self.choice.takes(episode));
            rows.extend(chosen.map(|episode| (path.to_string_lossy().into(), episode)));
        }
        match () {
            () if self.json => print_json(&rows, console),
            () if self.csv => print_csv(&rows, console),
            () if rows.is_empty() => console.summary("there are no such episodes"),
            () => print_table(&rows, self.stores.len() > 1, console),
        }
    }
}
