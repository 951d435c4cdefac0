//! [`Survey`]: whether an episode is fit for a dataset, and what it would add to one.

use super::kind::Kind;
use super::{DatasetFormat, DatasetOptions};
use crate::error::Result;
use crate::query::table::episode::{EpisodeColumn, EpisodeTable};

/// By default, a gap of more than this many of a stream's periods leaves its episode out.
const MOST_PERIODS: f64 = 10.0;

/// The index of a column, if it is about one, and what has been found.
pub(super) type Finding = (Option<usize>, String);

pub(super) struct Survey {
    pub(super) rows: u64,
    /// The time of the first row.
    pub(super) start: f64,
    /// Each column's kind, its longest gap, and the size of its cells.
    pub(super) columns: Vec<(Result<Kind, String>, f64, usize)>,
    /// What the user should know, though the episode is taken.
    pub(super) remarks: Vec<Finding>,
}

/// The longest gap that a column may have, if it is a stream.
fn max_age(column: &EpisodeColumn, options: &DatasetOptions) -> Option<f64> {
    column.timing().period.map(|period| options.max_age.unwrap_or(MOST_PERIODS * period))
}

/// Why a column cannot fill `rows`, if it cannot.
fn gap(column: &EpisodeColumn, rows: [f64; 2], options: &DatasetOptions) -> Option<String> {
    let seconds = |time: f64| (time - rows[0]).max(0.0) / 1000.0;
    let (gap, since) = column.timing().longest_gap(rows);
    if let Some(limit) = max_age(column, options).filter(|limit| gap > *limit) {
        let since = seconds(since);
        return Some(format!(
            "it has no sample for {gap:.0} ms, from {since:.2} s on, and max_age is {limit:.0} ms"
        ));
    }
    let null = column.first_null().filter(|_| options.format == DatasetFormat::LeRobot)?;
    Some(format!("it has no value at {:.2} s, and LeRobot has no nulls", seconds(null)))
}

impl Survey {
    /// The inner error says why the episode is left out.
    pub(super) fn of(
        table: &EpisodeTable,
        options: &DatasetOptions,
    ) -> Result<Result<Self, Finding>> {
        let find = |check: &dyn Fn(&EpisodeColumn) -> Option<String>| {
            table.columns().enumerate().find_map(|(at, it)| Some((Some(at), check(&it)?)))
        };
        let unfit = find(&|column| column.timing().problem());
        let Some(times @ [first, last]) = table.times().filter(|_| unfit.is_none()) else {
            return Ok(Err(unfit.unwrap_or((None, "its columns have no samples".into()))));
        };
        // The rows wait for every stream, but must not quietly lose much of the episode for one.
        let earliest = table.columns().filter_map(|it| it.timing().start()).fold(first, f64::min);
        let late = |least: f64| {
            find(&|column| {
                let delay = column.timing().start()? - earliest;
                (delay > max_age(column, options)?.max(least))
                    .then(|| format!("it begins {:.2} s after the other streams", delay / 1000.0))
            })
        };
        if let Some(unfit) =
            find(&|column| gap(column, times, options)).or_else(|| late(last - first))
        {
            return Ok(Err(unfit));
        }
        let is_brief = |column: &EpisodeColumn| {
            let remark = "its samples give only one row; timestamps must count milliseconds";
            column.timing().period.filter(|_| table.rows() == 1).map(|_| remark.into())
        };
        let cut = late(0.0).map(|(at, late)| (at, format!("{late}, and the rows begin there")));
        let remarks = cut.into_iter().chain(find(&is_brief)).collect();
        let found = |it: EpisodeColumn| {
            Ok((Kind::of(&it)?, it.timing().longest_gap(times).0, it.cell_bytes()))
        };
        let columns = table.columns().map(found).collect::<Result<_>>()?;
        Ok(Ok(Self { rows: table.rows(), start: first, columns, remarks }))
    }
}
