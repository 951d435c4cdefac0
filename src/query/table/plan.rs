//! [`Plan`]: all that is known of one run of a table before its first row is made.

use std::sync::Arc;

use smallvec::smallvec;

use super::request::{Column, TableOptions};
use super::runs::divide;
use super::scope::{ALWAYS, OneRun, Scope};
use super::survey::{Held, Survey, cover};
use super::ticks::Ticks;
use super::timing;
use crate::error::Result;
use crate::platform::parallel::for_each_in_parallel;
use crate::query::columns::samples::{Effect, Head, Samples, Values, descend};
use crate::query::columns::types::{Type, Typing};
use crate::query::moment::{Limits, whole_episode};
use crate::query::property::PropertyHistory;
use crate::query::tracks::nearest;
use crate::scene::SceneGraph;
use crate::store::state::State;
use crate::store::state::node_past::creation_time;
use crate::store::state::search::{ALL, extent, time_index};
use crate::time::{JITTER, Selection, TimeIndex, YEAR};
use crate::value::Value;

/// A range of fewer entries is read on one thread.
const WORTH_THREADS: u64 = 20_000;
/// Fewer bytes are not a camera's frame.
const LEAST_FRAME_BYTES: usize = 512;

pub(super) struct Planned {
    pub(super) column: Column,
    /// Whether its samples give rows, or the ends of the ticks.
    pub(super) gives_rows: bool,
    pub(super) survey: Survey,
    /// If it holds the base's value at first: when that was written, or earlier.
    pub(super) base_time: Option<f64>,
}

pub(super) struct Plan {
    pub(super) scope: Scope,
    pub(super) options: TableOptions,
    pub(super) columns: Vec<Planned>,
    /// The times of the first and the last sample that give rows.
    pub(super) times: Option<[f64; 2]>,
    /// The rows, if it has a rate and any samples.
    pub(super) ticks: Option<Ticks>,
    pub(super) is_long: bool,
    /// The runs whose rows follow, the next one last.
    pub(super) later_runs: Vec<OneRun>,
}

fn times_of<'a>(columns: impl Iterator<Item = &'a Planned>) -> Option<[f64; 2]> {
    let mut times = None;
    columns.flat_map(|own| own.survey.times).flatten().for_each(|time| cover(&mut times, time));
    times
}

fn value_in(
    graph: &SceneGraph,
    state: &State,
    Column { source, .. }: &Column,
) -> Result<Option<Value>> {
    let Some(value) = graph.property(&source.node, &source.path) else { return Ok(None) };
    descend(value.clone(), &source.keys, state.log.resolver())
}

/// Finds the pace of each column of an episode.
fn find_streams(scope: &Scope, columns: &mut [Planned], held: &[String]) -> Result<()> {
    let length = times_of(columns.iter()).map_or(f64::INFINITY, |[first, last]| last - first);
    for Planned { column, survey, .. } in columns {
        survey.timing.finish(survey.of.has_bytes() && survey.cell_bytes >= LEAST_FRAME_BYTES);
        if held.contains(&column.name) {
            survey.timing.period = None;
        } else if survey.timing.needs_history() {
            survey.read_around(scope, column, [ALWAYS, f64::INFINITY])?;
            if let Some(held) = &survey.held {
                survey.timing.look_back(scope, &column.source, held, length)?;
            }
        }
    }
    Ok(())
}

/// The times of an episode's first and last row. `written` has those of the samples that give rows.
fn episode_rows(
    columns: &[Planned],
    written: Option<[f64; 2]>,
    rate: Option<f64>,
) -> Result<Option<[f64; 2]>> {
    let timings = Vec::from_iter(columns.iter().map(|own| &own.survey.timing));
    if let Some((at, other)) = timing::clash(&timings) {
        let other = other.map(|at| format!("that of {:?}", columns[at].column.name));
        let cause =
            format!("its clock does not overlap {}", other.as_deref().unwrap_or("the episode's"));
        return Err(columns[at].column.fault(cause));
    }
    let rows = written.and_then(|[first, last]| timing::rows(&timings, first..=last));
    Ok(rows.map(|rows| rate.map_or(rows, |rate| timing::between_samples(&timings, rate, rows))))
}

impl Planned {
    /// From when on a creation of its node must be by another clock: well after the node's own
    /// samples have begun, or a year after all samples.
    fn other_clock(&self, all: &[Self]) -> f64 {
        let own = all.iter().filter(|it| it.column.source.node == self.column.source.node);
        let limits = [
            times_of(own).map(|[first, _]| first + JITTER),
            times_of(all.iter()).map(|[_, last]| last + YEAR),
        ];
        limits.into_iter().flatten().fold(f64::INFINITY, f64::min)
    }

    /// Fails unless something has ever written it. One without samples gets the type that it has now.
    fn check(&mut self, state: &Arc<State>) -> Result<()> {
        let (Self { column, survey, .. }, blobs) = (self, state.log.resolver());
        let now = value_in(state.graph(), state, column)?;
        if let Some(value) = now.as_ref().filter(|_| survey.of == Type::Null) {
            Typing::exact(blobs).fit(&mut survey.of, value)?;
        }
        if survey.is_written || now.is_some() {
            return Ok(());
        }
        let mut history = PropertyHistory::new(state, &column.source, ALL)?;
        while let Some(samples) = history.as_mut().map_or(Ok(None), PropertyHistory::next)? {
            if samples.has_values() {
                return Typing::exact(blobs).fit_samples(&mut survey.of, &samples, None);
            }
        }
        let other = nearest(state, &column.source);
        let other =
            other.map_or("the store has no properties".into(), |it| format!("the nearest is {it}"));
        Err(column.fault(format!("nothing has written {}; {other}", column.source)))
    }

    /// Gives it the base's value, if there is one.
    fn hold_base(&mut self, scope: &Scope, base: &SceneGraph, first_row: f64) -> Result<()> {
        let (node, survey) = (base.node(&self.column.source.node), &mut self.survey);
        let Some((node, value)) = node.zip(value_in(base, &scope.state, &self.column)?) else {
            return Ok(());
        };
        let heads = smallvec![Head { position: 0, lamport_time: 0, timestamp: node.updated_at() }];
        let (values, effect, is_removed) = (Values::One(value), Effect::Plain, node.is_deleted());
        let samples = Arc::new(Samples { session: "".into(), heads, values, effect, is_removed });
        survey.held = Some(Held { time: ALWAYS, samples, index: 0 });
        survey.starts_removed = Some((Default::default(), is_removed));
        survey.is_written = true;
        // A time after the first row's is of an earlier run, or of another clock.
        let time = scope.index.clocks.time(node.written_no_earlier_than(&self.column.source.path));
        self.base_time = (time <= first_row + JITTER).then_some(time);
        Ok(())
    }
}

impl Plan {
    pub(super) fn new(
        state: Arc<State>,
        columns: &[Column],
        options: TableOptions,
    ) -> Result<Self> {
        let index = time_index(&state)?;
        if let Some(id) = whole_episode(&options.ends) {
            let plan = Self::of_episode(state, index, id, columns, options.clone())?;
            let lost = |own: &Planned| Some(own.column.fault(own.survey.timing.lost_value()?));
            let fault = plan.columns.iter().find_map(lost);
            return fault.map_or(Ok(plan), Err);
        }
        options.check(columns)?;
        let limits = Limits::new(&state, options.ends.clone())?;
        let (positions, run) = (limits.positions.clone(), index.last_run());
        let times = limits.times.clone().unwrap_or(ALWAYS..=f64::INFINITY);
        let range = OneRun { positions, times, run, begins: 1 };
        let scope = Scope { state, index, range, episode: None, clock: None };
        let mut plan = Self::unread(scope, columns, options);
        let sources =
            plan.columns.iter().filter(|own| own.gives_rows).map(|own| &own.column.source);
        let mut runs = divide(&plan.scope, &limits, &Vec::from_iter(sources))?;
        // The first run is planned last, and so gets types that hold the values of all.
        for run in &runs {
            plan = plan.for_run(run.clone())?;
        }
        runs.pop();
        Self { later_runs: runs, ..plan }.checked()
    }

    pub(super) fn of_episode(
        state: Arc<State>,
        index: Arc<TimeIndex>,
        id: &str,
        columns: &[Column],
        options: TableOptions,
    ) -> Result<Self> {
        options.check(columns)?;
        let span = state.episode(id)?.span(&index)?;
        let range =
            OneRun { positions: ALL, times: ALWAYS..=f64::INFINITY, run: span.run, begins: 1 };
        let scope = Scope { state, index, range: range.clone(), episode: Some(span), clock: None };
        Self::unread(scope, columns, options).for_run(range)?.checked()
    }

    fn unread(scope: Scope, columns: &[Column], options: TableOptions) -> Self {
        let columns = Vec::from_iter(columns.iter().map(|column| Planned {
            column: column.clone(),
            gives_rows: options.on.as_ref().is_none_or(|on| *on == column.name),
            survey: Survey::default(),
            base_time: None,
        }));
        let (times, ticks, is_long, later_runs) = Default::default();
        Self { scope, options, columns, times, ticks, is_long, later_runs }
    }

    fn checked(mut self) -> Result<Self> {
        self.columns.iter_mut().try_for_each(|own| own.check(&self.scope.state)).map(|()| self)
    }

    /// The same table's plan for another run.
    pub(super) fn for_run(&self, range: OneRun) -> Result<Self> {
        let (scope, options) = (Scope { range, ..self.scope.clone() }, self.options.clone());
        let mut columns = Vec::from_iter(self.columns.iter().map(|own| Planned {
            column: own.column.clone(),
            gives_rows: own.gives_rows,
            survey: own.survey.for_another_run(),
            base_time: None,
        }));
        let (OneRun { positions, times, .. }, state) = (scope.range.clone(), scope.state.clone());
        let asked = [*times.start(), *times.end()];
        let of_episode =
            scope.episode.clone().map(|span| Selection::of_episode(&scope.index, span));
        let selection = of_episode.unwrap_or_else(|| scope.selection(asked[0], asked[1]));
        let found = extent(&state.log, &selection)?.unwrap_or(0..=0);
        let within = *found.start().max(positions.start())..=*found.end().min(positions.end());
        let is_long = within.end().saturating_sub(*within.start()) >= WORTH_THREADS;
        for_each_in_parallel(is_long, &mut columns, |Planned { column, survey, .. }| {
            survey.read(&scope, column, within.clone(), asked)
        })?;

        let limits = Vec::from_iter(columns.iter().map(|own| own.other_clock(&columns)));
        for (Planned { survey, .. }, limit) in columns.iter_mut().zip(limits) {
            survey.other_clock = Some(limit);
            if let Some(samples) = survey.creation.take() {
                survey.add(&scope, &mut Typing::exact(state.log.resolver()), samples, asked)?;
            }
        }
        let mut times = times_of(columns.iter().filter(|own| own.gives_rows));
        if let Some(span) = &scope.episode {
            find_streams(&scope, &mut columns, &options.held)?;
            let timings = Vec::from_iter(columns.iter().map(|own| &own.survey.timing));
            // Once the clock of the rows is known, the samples are read again to leave out any other.
            if let Some(clock) =
                timing::main_clock(&timings, span.times[0]).filter(|_| scope.clock.is_none())
            {
                let (range, scope) = (scope.range.clone(), Scope { clock: Some(clock), ..scope });
                let columns = Vec::from_iter(columns.into_iter().map(|own| own.column));
                return Self::unread(scope, &columns, options).for_run(range);
            }
            times = episode_rows(&columns, times, options.rate)?;
        }
        let mut base = None;
        for own in &mut columns {
            let Some(times) = times else { break };
            own.survey.complete(&scope, &own.column, times)?;
            let keys = [own.column.source.node.clone()].into_iter().collect();
            if own.survey.time_before(times[0]).is_none()
                && creation_time(&state.log, state.graph(), &keys).is_none()
            {
                let graph = base.take().map_or_else(|| state.log.archive().base_graph(), Ok)?;
                own.hold_base(&scope, base.insert(graph), times[0])?;
            }
            own.survey.fit_held(&scope)?;
        }
        let ticks =
            options.rate.zip(times).map(|(rate, times)| Ticks::new(rate, times)).transpose()?;
        Ok(Self { scope, options, columns, times, ticks, is_long, later_runs: Vec::new() })
    }
}
