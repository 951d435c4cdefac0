//! [`Plan`]: the episodes of a dataset, and what its columns hold.

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

use super::kind::Kind;
use super::stores::Stores;
use super::survey::{Finding, Survey};
use super::{DatasetOptions, DatasetReport, Gap, LeftOut};
use crate::error::{Error, Malformed, Result};
use crate::platform::parallel::{all_cores, map_on};
use crate::query::columns::cells::Cells;
use crate::query::columns::types::Type;
use crate::query::table::episode::EpisodeTable;
use crate::{Column, Episode};

/// The episodes are shared out among about this many files, of about this many bytes.
const FILES: u64 = 64;
const FILE_BYTES: RangeInclusive<u64> = 4 << 20..=256 << 20;
/// How many left-out episodes an error lists.
const MOST_LISTED: usize = 3;

pub(super) struct Planned {
    store: usize,
    pub(super) episode: Episode,
    /// Its number in the dataset, and those of its rows.
    pub(super) number: u64,
    pub(super) rows: Range<u64>,
    /// The time of its first row.
    pub(super) start: f64,
}

pub(super) struct Plan<'a> {
    stores: Stores,
    pub(super) columns: &'a [Column],
    pub(super) options: &'a DatasetOptions,
    pub(super) kinds: Vec<Kind>,
    cell_bytes: Vec<u64>,
    pub(super) episodes: Vec<Planned>,
    written: AtomicU64,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        paths: Vec<PathBuf>,
        columns: &'a [Column],
        options: &'a DatasetOptions,
    ) -> Result<(Self, DatasetReport)> {
        let stores = Stores::new(paths, options.disk.clone());
        let (kinds, written) = (vec![Kind::Values(Type::Null); columns.len()], AtomicU64::new(0));
        let (cell_bytes, episodes) = (vec![0; columns.len()], Vec::new());
        let mut plan = Self { stores, columns, options, kinds, cell_bytes, episodes, written };
        let mut report = DatasetReport::default();
        let chosen = plan.choose(&mut report)?;
        let surveys = map_on(all_cores(), &chosen, |own| {
            options.report(0, 0)?;
            plan.on_table(own, |table| Survey::of(&table, options))
        })?;
        for (mut own, survey) in chosen.into_iter().zip(surveys) {
            let survey = match survey {
                Ok(survey) => survey,
                Err(unfit) => {
                    report.left_out.push(plan.left_out(&own, unfit));
                    continue;
                }
            };
            let remarks = survey.remarks.into_iter().map(|it| plan.left_out(&own, it).to_string());
            report.warnings.extend(remarks);
            for (at, (kind, milliseconds, bytes)) in survey.columns.into_iter().enumerate() {
                plan.cell_bytes[at] = plan.cell_bytes[at].max(bytes as u64);
                let widened = kind.and_then(|kind| plan.kinds[at].widen(kind, options.format));
                widened.map_err(|cause| plan.fault(&own, at, cause))?;
                let (column, store) =
                    (columns[at].name.clone(), plan.stores.paths[own.store].clone());
                let gap = Gap { column, milliseconds, store, episode: own.episode.index };
                match report.stalest.get_mut(at) {
                    None => report.stalest.push(gap),
                    Some(longest) if longest.milliseconds < milliseconds => *longest = gap,
                    Some(_) => {}
                }
            }
            (own.number, own.rows) = (report.episodes, report.rows..report.rows + survey.rows);
            own.start = survey.start;
            (report.episodes, report.rows) = (own.number + 1, own.rows.end);
            plan.episodes.push(own);
        }
        if plan.episodes.is_empty() {
            let listed =
                Vec::from_iter(report.left_out.iter().take(MOST_LISTED).map(LeftOut::to_string));
            let more = if report.left_out.len() > MOST_LISTED { "; ..." } else { "" };
            let cause = format!("every episode is left out: {}{more}", listed.join("; "));
            return Err(Malformed::new("", cause).into());
        }
        Ok((plan, report))
    }

    /// An episode that several stores have, as replicas do, is taken from the first, unless any
    /// has judged it unfit.
    fn choose(&self, report: &mut DatasetReport) -> Result<Vec<Planned>> {
        let lists = map_on(all_cores(), &Vec::from_iter(0..self.stores.paths.len()), |store| {
            self.options.report(0, 0)?;
            let opened = self.stores.get(*store)?;
            Ok::<_, Error>((opened.store.episodes_in(&opened.state)?, opened.store.take_warnings()))
        })?;
        let all =
            lists.iter().enumerate().flat_map(|(at, (all, _))| all.iter().map(move |it| (at, it)));
        let refused = all.filter(|(_, episode)| self.options.refuses(episode));
        let refused =
            HashMap::from_iter(refused.map(|(store, episode)| (episode.id.clone(), store)));
        let (mut chosen, mut firsts, mut count) = (Vec::new(), HashMap::default(), 0);
        for (store, (episodes, warnings)) in lists.into_iter().enumerate() {
            report.warnings.extend(warnings);
            count += episodes.len();
            for episode in episodes.into_iter().filter(|episode| self.options.takes(episode)) {
                let first = *firsts.entry(episode.id.clone()).or_insert(store);
                let own = Planned { store, episode, number: 0, rows: 0..0, start: 0.0 };
                let reason = match refused.get(&own.episode.id).map(|at| &self.stores.paths[*at]) {
                    Some(other) => format!("it is discarded, or labelled otherwise, in {other:?}"),
                    None if first != store => {
                        format!("it is taken from {:?} already", self.stores.paths[first])
                    }
                    None => {
                        chosen.push(own);
                        continue;
                    }
                };
                report.left_out.push(self.left_out(&own, (None, reason)));
            }
        }
        let cause = match count {
            _ if !firsts.is_empty() => return Ok(chosen),
            0 => "the stores have none".into(),
            _ => format!("none of the stores' {count} has the state and the properties asked for"),
        };
        Err(Malformed::new("episodes", cause).into())
    }

    fn left_out(&self, own: &Planned, (column, reason): Finding) -> LeftOut {
        let (store, episode) = (self.stores.paths[own.store].clone(), own.episode.index);
        LeftOut { store, episode, column: column.map(|at| self.columns[at].name.clone()), reason }
    }

    /// The error for a fault in the column at this index.
    pub(super) fn fault(&self, own: &Planned, column: usize, cause: String) -> Error {
        Malformed::new("", self.left_out(own, (Some(column), cause)).to_string()).into()
    }

    pub(super) fn fault_in_row(
        &self,
        own: &Planned,
        column: usize,
        row: u64,
        cause: String,
    ) -> Error {
        self.fault(own, column, format!("in row {row}, {cause}"))
    }

    /// Runs `work` on the episode's table, and names the episode in the table's own errors.
    fn on_table<T>(
        &self,
        own: &Planned,
        work: impl FnOnce(EpisodeTable) -> Result<T>,
    ) -> Result<T> {
        let (opened, DatasetOptions { rate, held, .. }) =
            (self.stores.get(own.store)?, self.options);
        let store = (&opened.state, &opened.index);
        let table = EpisodeTable::new(store, &own.episode.id, self.columns, *rate, held);
        table.and_then(work).map_err(|error| match error {
            Error::Malformed(fault) if fault.field().is_some() => {
                let (store, index) = (&self.stores.paths[own.store], own.episode.index);
                Malformed::new("", format!("{store:?}, episode {index}, {fault}")).into()
            }
            other => other,
        })
    }

    pub(super) fn rows(&self) -> u64 {
        self.episodes.last().map_or(0, |last| last.rows.end)
    }

    /// How many rows suit a file that has the columns whose kinds are `stored`.
    pub(super) fn rows_for_a_file(&self, is_stored: impl Fn(&Kind) -> bool) -> u64 {
        let stored = self.kinds.iter().zip(&self.cell_bytes).filter(|(kind, _)| is_stored(kind));
        let row_bytes = stored.map(|(_, bytes)| *bytes).fold(1, u64::saturating_add);
        (self.rows() / FILES).clamp(FILE_BYTES.start() / row_bytes, FILE_BYTES.end() / row_bytes)
    }

    /// Each file's number and episodes. A file ends once it has this many rows.
    pub(super) fn files(&self, rows: u64) -> Vec<(u64, &[Planned])> {
        let mut first = 0;
        let is_last =
            |own: &Planned| (own.rows.end - first >= rows).then(|| first = own.rows.end).is_some();
        (0..).zip(self.episodes.split_inclusive(is_last)).collect()
    }

    /// Counts more rows as written. It fails if the caller has asked to stop.
    pub(super) fn advance(&self, rows: u64) -> Result<()> {
        self.options.report(self.written.fetch_add(rows, Ordering::Relaxed) + rows, self.rows())
    }

    /// Gives `take` each batch of an episode: its rows' numbers in the episode, their times, and each
    /// column's cells.
    pub(super) fn read(
        &self,
        own: &Planned,
        mut take: impl FnMut(Range<u64>, Vec<f64>, Vec<Cells>) -> Result<()>,
    ) -> Result<()> {
        let (types, mut done) = (Vec::from_iter(self.kinds.iter().map(Kind::cells)), 0);
        self.on_table(own, |table| {
            // The store may have been opened again since the survey, beside a writer.
            if table.rows() != own.rows.end - own.rows.start {
                let cause = "it got more samples during the export; run that again";
                return Err(Malformed::new("rows", cause).into());
            }
            table.read(&types, |times, cells| {
                let rows = done..done + times.len() as u64;
                done = rows.end;
                take(rows.clone(), times, cells)?;
                self.advance(rows.end - rows.start)
            })
        })
    }
}
