//! `scenelog table` and `scenelog tracks`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::cli::csv::Csv;
use crate::cli::prelude::{Access, Console, Failure, HistoryRange, Outcome, Total, with_store};
use crate::query::columns::scalars::Layout;
use crate::{Column, TableOptions, Track, Value};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  scenelog table run.scenelog -c q robot q -c grip robot gripper --rate 30 > run.csv
  scenelog table run.scenelog -c q robot q -c hand '$input/HAND_MOVE' value right --on q --format parquet > run.parquet

Each cell is the value with the latest time at or before its row's. Without --rate or --on, there is a
row for every time at which a column is written. `scenelog tracks` lists what can be a column.")]
pub struct Table {
    /// The store's folder
    store: PathBuf,

    #[command(flatten)]
    columns: Columns,

    /// Give this many rows a second
    #[arg(long, value_name = "HZ", conflicts_with = "on", allow_negative_numbers = true)]
    rate: Option<f64>,

    /// Give a row at each sample of this column
    #[arg(long, value_name = "NAME")]
    on: Option<String>,

    /// Leave a cell empty if its sample is over this many milliseconds old
    #[arg(long, value_name = "MS", allow_negative_numbers = true)]
    max_age: Option<f64>,

    #[command(flatten)]
    range: HistoryRange,

    /// What to write
    #[arg(long, value_enum, default_value_t = Format::Csv)]
    format: Format,
}

/// clap's derive would run the words of all the columns together.
pub(super) struct Columns(pub(super) Vec<Column>);

impl clap::Args for Columns {
    fn augment_args(command: clap::Command) -> clap::Command {
        let column = clap::Arg::new("column").short('c').long("column").required(true);
        let column = column.action(clap::ArgAction::Append).allow_negative_numbers(true);
        let help =
            "A column: its name, a node's key, a property, and any keys or indexes into the value";
        command.arg(column.num_args(3..).value_names(["NAME", "NODE", "PROPERTY"]).help(help))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Columns {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let columns = matches.get_occurrences::<String>("column").into_iter().flatten();
        Ok(Self(Vec::from_iter(columns.filter_map(|mut words| {
            let column = Column::new(words.next()?, words.next()?, words.next()?);
            Some(words.fold(column, Column::at))
        }))))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|columns| *self = columns)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A list or a dict of numbers has a column for each
    Csv,
    /// Every value keeps its type
    Parquet,
}

impl Table {
    pub fn run(self, console: &mut Console) -> Outcome {
        if self.format == Format::Parquet && !cfg!(feature = "parquet") {
            return Err(Failure::without_feature("Parquet"));
        }
        if self.format == Format::Parquet && io::stdout().is_terminal() {
            let cause = "Parquet is binary, and the output is a terminal";
            return Err(Failure::wrong_call(cause).advise("send it to a file or a pipe"));
        }
        let options = TableOptions::new();
        let options = self.rate.into_iter().fold(options, TableOptions::rate);
        let options = self.on.iter().fold(options, TableOptions::on);
        let options = self.max_age.into_iter().fold(options, TableOptions::max_age);
        with_store(&self.store, Access::Read, console, |store, console| {
            console.progress.spin("scanning");
            let (from, to) = self.range.ends(store)?;
            let table = store.table(&self.columns.0, options.between(from, to))?;
            console.progress.start("writing", Total::Entries(None));
            let rows = match self.format {
                #[cfg(feature = "parquet")]
                Format::Parquet => crate::cli::parquet::write(&table, console)?,
                _ => write_csv(&table, console)?,
            };
            if rows == 0 {
                console.warn("the table has no rows, because the range has no samples for them");
            }
            Ok(())
        })
    }
}

/// Returns how many rows there were.
fn write_csv(table: &crate::Table, console: &mut Console) -> Outcome<u64> {
    let (mut layouts, mut header) =
        (Vec::new(), Vec::from_iter(table.column_names().take(1).map(String::from)));
    for (name, (path, of)) in table.column_names().skip(1).zip(table.types()) {
        let layout = Layout::of(of);
        match layout.parts(path).filter(|parts| !parts.is_empty()) {
            Some(parts) => header.extend(parts.iter().map(|part| format!("{name}.{part}"))),
            None => header.push(name.into()),
        }
        layouts.push(if header.last().is_some_and(|last| last == name) {
            Layout::Whole
        } else {
            layout
        });
    }
    let mut seen = foldhash::HashSet::default();
    if let Some(name) = header.iter().find(|name| !seen.insert(*name)) {
        let cause = format!("two columns of the CSV would be called {name:?}");
        return Err(Failure::wrong_call(cause).advise("give one of them another name"));
    }
    let (mut csv, mut count) = (Csv::begin(header, console)?, 0);
    for row in table.rows()? {
        let row = row?;
        csv.cell(&row.time.into());
        layouts
            .iter()
            .zip(&row.cells)
            .for_each(|(layout, value)| layout.split(value, |it| csv.cell(it)));
        csv.end_row(console)?;
        count += 1;
        console.progress.set(count);
    }
    Ok(count)
}

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  scenelog tracks run.scenelog

There is a row for each property of each node, and for each member of a dict. It has the type and the
shape of the value as it is now.")]
pub struct Tracks {
    /// The store's folder
    store: PathBuf,

    /// Print a line of JSON for each instead of CSV: node, property, keys, type, shape
    #[arg(long)]
    json: bool,
}

impl Tracks {
    pub fn run(self, console: &mut Console) -> Outcome {
        const FIELDS: [&str; 5] = ["node", "property", "keys", "type", "shape"];
        with_store(&self.store, Access::Read, console, |store, console| {
            let mut csv = (!self.json).then(|| Csv::begin(FIELDS, console)).transpose()?;
            for Track { node, path, keys, dtype, shape } in store.tracks() {
                let cells: [Value; 5] =
                    [node.into(), path.into(), keys.into(), dtype.into(), shape.into()];
                match &mut csv {
                    Some(csv) => {
                        let is_empty =
                            |cell: &Value| cell.as_array().is_some_and(|it| it.is_empty());
                        cells
                            .iter()
                            .for_each(|it| csv.cell(if is_empty(it) { &Value::Null } else { it }));
                        csv.end_row(console)?;
                    }
                    None => console.fields(std::array::from_fn::<_, 5, _>(|at| {
                        (FIELDS[at], cells[at].clone())
                    }))?,
                }
            }
            Ok(())
        })
    }
}
