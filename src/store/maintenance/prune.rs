//! A prune: fold old entries into the base, and replace history with a copy that lacks them.

use std::sync::Arc;
use std::time::Instant;

use super::fold::{Folded, fold_prefix};
use super::new_history::{self, BaseGraph};
use crate::error::Result;
use crate::model::message::SortKey;
use crate::model::now;
use crate::model::record::{Commit, Record};
use crate::storage::codec::encode_graph;
use crate::storage::files::header::Header;
use crate::store::engine::Engine;
use crate::store::engine::guards::{Covered, Maintenance};
use crate::store::engine::warnings::Topic;
use crate::store::retention::{Age, PruneReport, PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::log::Log;
use crate::timeline::window::Window;

/// The state that follows from `state` once `folded`, which ends at `last`, is its base.
fn pruned(engine: &Engine, state: &State, folded: Folded, last: &SortKey) -> Result<State> {
    let Folded { graph, mut base, .. } = folded;
    let is_folded = |id: &str| base.holds(id);
    let marks = state.marks.without(is_folded);
    // The base shows the effect of the marks on folded messages, so a graph from before the last of
    // those arrived can no longer be built.
    let spent = state.marks.all().filter(|mark| is_folded(&mark.target));
    base.position = spent.map(|mark| mark.position).fold(base.position, u64::max);
    base.key = base.key.max(Some(last.clone()));

    let archive = new_history::copy(
        &state.log,
        state.log.successor(engine.folder())?,
        &BaseGraph { position: base.position, encoded: encode_graph(&graph) },
        |record| record.key() > last,
        |graph| graph.position >= base.position && graph.cut.as_ref() > Some(last),
    )?;
    let mut window = state.window.clone();
    if window.cut() <= Some(last) {
        window = Window::new(None, graph);
        let kept = state.window.messages().filter(|message| message.key() > last);
        window.extend(kept.cloned().collect(), &marks, &mut |_, _, _| {});
    }
    window.trim();
    let mut ledger = state.ledger.clone();
    ledger.unacked = ledger.unacked.without(&base.ids);
    ledger.base = Arc::new(base);
    Ok(State { log: Log::new(archive, &ledger), ledger, marks, window })
}

struct Prepared {
    state: State,
    header: Header,
    last: SortKey,
    first_ancient: Option<String>,
}

impl Prepared {
    /// Whether `commit` changed the folded prefix.
    fn is_reached_by(&self, commit: &Commit) -> bool {
        commit.records.iter().any(|Record { message, .. }| {
            *message.key() <= self.last
                || message.metas().any(|meta| self.state.is_folded(meta.target))
        })
    }
}

/// Writes the new files, unless fewer than `least` entries can go.
fn prepare(
    engine: &Engine,
    covered: Covered,
    state: &State,
    retention: Retention,
    least: u64,
) -> Result<(PruneReport, Option<Prepared>)> {
    let (folded, stopped_by) = fold_prefix(state, retention)?;
    let (count, live) = (folded.base.entries - state.ledger.base.entries, state.ledger.live());
    let Some(last) = folded.last.clone().filter(|_| count >= least) else {
        return Ok((PruneReport { folded: 0, kept: live, stopped_by }, None));
    };
    let first_ancient = folded.first_ancient.clone();
    let state = pruned(engine, state, folded, &last)?;
    let header =
        new_history::prepare(engine, covered, &state, &encode_graph(state.window.floor()))?;
    let report = PruneReport { folded: count, kept: live - count, stopped_by };
    Ok((report, Some(Prepared { state, header, last, first_ancient })))
}

/// Folds nothing unless at least `least` entries can go. Writers go on meanwhile; but if one of
/// them reaches into what was being folded, the prune starts again and makes them wait.
fn run(maintenance: &mut Maintenance, retention: Retention, least: u64) -> Result<PruneReport> {
    let engine = maintenance.engine();
    let mut writer = maintenance.writer();
    let mut writers_wait = false;
    loop {
        let (state, covered) = writer.begin_snapshot()?;
        let attempt = || prepare(engine, covered, &state, retention, least);
        let attempt = if writers_wait {
            attempt()
        } else {
            drop(writer);
            let attempt = attempt();
            writer = maintenance.writer();
            attempt
        };
        let (report, prepared) = new_history::or_clean_up(engine, attempt)?;
        let Some(mut prepared) = prepared else { return Ok(report) };
        let meanwhile = engine.head().log.since(&state.log);
        if meanwhile.iter().any(|commit| prepared.is_reached_by(commit)) {
            engine.folder().remove_temporaries()?;
            writers_wait = true;
            continue;
        }
        let mut catch_up = || {
            writer.check()?;
            let commit =
                Arc::new(Commit::joined(meanwhile.iter().map(|commit| Commit::clone(commit))));
            prepared.state.advance(commit, &mut |_, _, _| {})
        };
        new_history::or_clean_up(engine, catch_up())?;
        new_history::install(&mut writer, covered, &prepared.header)?;
        let unpruned = writer.replace_head(Arc::new(prepared.state));
        drop((writer, unpruned));
        if let Some(id) = prepared.first_ancient {
            let text = format!(
                "message {id:?} is stamped before September 2001, so it was pruned as old; if its \
                 clock does not count from the epoch, prune by count instead"
            );
            engine.warnings().raise(Topic::Clock, text);
        }
        return Ok(report);
    }
}

fn run_and_log(
    maintenance: &mut Maintenance,
    retention: Retention,
    least: u64,
) -> Result<PruneReport> {
    let (path, start) = (maintenance.engine().folder().path(), Instant::now());
    let result = run(maintenance, retention, least);
    match &result {
        Ok(PruneReport { folded: 0, .. }) => log::debug!("{path:?}: a prune folded nothing"),
        Ok(PruneReport { folded, kept, .. }) => {
            log::info!(
                "{path:?}: pruned {folded} entries and kept {kept} in {:.1?}",
                start.elapsed()
            );
        }
        Err(error) => log::warn!("{path:?}: a prune failed: {error}"),
    }
    result
}

/// The reason, and what would get past it.
fn explain(stop: &PruneStop, retention: Retention) -> String {
    let advice = match stop {
        PruneStop::Unacknowledged { .. } => "; without a peer, set fold_unacknowledged",
        PruneStop::StampedInFuture { .. } if retention.pass_future_timestamps => {
            "; no sound timestamp follows it, so prune by count"
        }
        PruneStop::StampedInFuture { .. } => "; pass_future_timestamps goes past it",
        PruneStop::MetaBeforeTarget { .. } => "",
    };
    format!("{stop}{advice}")
}

/// A prune that the user asked for. A bad clock is no part of normal use, so it gets a warning as
/// well as a report.
pub(crate) fn on_demand(
    maintenance: &mut Maintenance,
    retention: Retention,
) -> Result<PruneReport> {
    let report = run_and_log(maintenance, retention, 1)?;
    if let Some(stop @ PruneStop::StampedInFuture { .. }) = &report.stopped_by {
        maintenance
            .engine()
            .warnings()
            .add(format!("the prune stopped early: {}", explain(stop, retention)));
    }
    Ok(report)
}

/// Prunes if a quarter of the entries can go, so that copying the rest costs little for each.
pub(super) fn retain(maintenance: &mut Maintenance, retention: Retention) -> Result<()> {
    let engine = maintenance.engine();
    let (state, now) = (engine.head(), now());
    let (position, live) = (state.ledger.count, state.ledger.live());
    let least = live.div_ceil(4).max(1);
    if retention.most_to_fold(live) < least || position < *maintenance.retain_from() {
        return Ok(());
    }
    let blocks = state.log.blocks(&(1..=u64::MAX))?;
    drop(state);
    let sizes_of = |age: Age| {
        let summaries = blocks.iter().map(|block| &block.summary);
        summaries
            .filter(move |summary| retention.age_of(summary.latest_timestamp, now) == age)
            .map(|summary| summary.entries)
    };
    // The first young block may be old in part.
    if live.saturating_sub(sizes_of(Age::Young).skip(1).sum()) < least {
        return Ok(());
    }
    let report = run_and_log(maintenance, retention, least)?;
    let in_future: u64 = sizes_of(Age::InFuture).sum();
    if report.folded == 0 && retention.pass_future_timestamps && in_future >= least {
        // The prune read all those entries in search of an old one. It would again at every
        // checkpoint, so let the store grow first.
        *maintenance.retain_from() = position + least;
    }
    match report.stopped_by.filter(|_| report.folded == 0) {
        Some(stop) => {
            let text =
                format!("retention has stalled, so the store grows: {}", explain(&stop, retention));
            engine.warnings().raise(Topic::Retention, text);
        }
        None => engine.warnings().clear(Topic::Retention),
    }
    Ok(())
}
