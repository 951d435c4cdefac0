//! A prune: fold old entries into the base, and delete the files that only they needed.

use std::sync::Arc;
use std::time::Instant;

use super::checkpoint::{discard_unused, or_clean_up, sweep_all};
use super::fold::{Folded, Touched};
use super::pruned_files::write_as_room_allows;
use super::rebase::{self, Prepared};
use super::space::{Space, fill_reserve};
use super::{by_arrival, prefix};
use crate::error::Result;
use crate::model::message::Message;
use crate::model::record::{Base, Commit};
use crate::store::engine::Engine;
use crate::store::engine::guards::{Covered, Maintenance};
use crate::store::engine::warnings::Topic;
use crate::store::retention::{PruneReport, PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::log::Log;
use crate::store::state::replay::Effort;

/// Writers wait for the attempt with this number, so that it cannot be overtaken.
const LAST_ATTEMPT: u32 = 3;
/// A base takes some room however little it holds, and a small store must still be able to get one.
const TOLERATED_GROWTH: u64 = 1 << 20;

/// A prune that is ready but for the commits that came meanwhile.
struct Ready {
    prepared: Prepared,
    /// The unpruned log, as far as `prepared` has taken it.
    seen: Log,
    touched: Touched,
    warnings: Vec<(Topic, String)>,
}

impl Ready {
    /// Returns false if one of the commits should have changed what was folded.
    fn catch_up(&mut self, engine: &Engine) -> Result<bool> {
        let (head, state) = (engine.head(), &mut self.prepared.state);
        let commit = Commit::joined(head.log.since(&self.seen).iter().map(|c| Commit::clone(c)));
        // In the law's order, as footprints must be.
        let mut messages = Vec::from_iter(commit.records.iter().map(|record| &record.message));
        messages.sort_by(|a, b| a.law_order(b));
        let reaches = |message: &Message| {
            (state.ledger.base.follows(message.key()) && self.touched.follows(message))
                || message.metas().any(|m| state.is_folded(m.target) && !head.is_folded(m.target))
        };
        let is_held_back = head.ledger.sync.most_to_fold() < state.ledger.sync.most_to_fold();
        if is_held_back || messages.into_iter().any(reaches) {
            return Ok(false);
        }
        self.seen = head.log.clone();
        if !commit.is_empty() {
            state.advance(Arc::new(commit), Effort::Any, &mut |_, _, _| {})?;
        }
        Ok(true)
    }
}

/// What the user should hear of, once the prune has made `base` of `folded`.
fn warnings(
    retention: Retention,
    old: &Base,
    folded: &Folded,
    base: &Base,
) -> Vec<(Topic, String)> {
    let ancient = folded.first_ancient.iter().map(|id| {
        let text = format!(
            "message {id:?} is stamped before September 2001, so it was pruned as old; if its \
             clock does not count from the epoch, prune by count instead"
        );
        (Topic::Clock, text)
    });
    // Any position that is not folded is a kept entry's.
    let is_kept = base.position > folded.base.position;
    let hidden = base.position.saturating_sub(base.entries + u64::from(is_kept));
    let travel = (!retention.by_arrival && hidden > 0 && base.position > old.position).then(|| {
        let text = format!(
            "a prune folded a late or an undone message, so no scene before position {} can be \
             shown, which costs {hidden} of the kept entries theirs; by_arrival avoids this",
            base.position
        );
        (Topic::TimeTravel, text)
    });
    ancient.chain(travel).collect()
}

/// Writes the new files, unless fewer than `least` entries can go.
fn prepare(
    engine: &Engine,
    covered: Covered,
    state: &State,
    retention: Retention,
    least: u64,
) -> Result<(PruneReport, Option<Ready>)> {
    let start = Folded::new(state)?;
    let mut touched = Touched::new(start.graph.thin().clone());
    let choose = if retention.by_arrival { by_arrival::fold } else { prefix::fold };
    let (folded, stopped_by) = choose(state, retention, start, &mut touched)?;
    let (count, live) = (folded.count(), state.ledger.live());
    if count < least {
        return Ok((PruneReport { folded: 0, kept: live, stopped_by }, None));
    }
    let mut touches = Arc::unwrap_or_clone(state.touches()?);
    touches.join(&touched.folded);
    let prepared = write_as_room_allows(engine, covered, state, &folded, &touches)?;
    // The journal's entries have moved into the volumes. A rewrite is wanted at any price.
    let size = Space::of(engine).sizes.total() + engine.schedule().backlog().bytes;
    let bytes = prepared.volumes_size().saturating_sub(size);
    if bytes > TOLERATED_GROWTH && least > 0 {
        drop(prepared);
        discard_unused(engine)?;
        let stopped_by = Some(PruneStop::WouldGrow { bytes });
        return Ok((PruneReport { folded: 0, kept: live, stopped_by }, None));
    }
    let warnings = warnings(retention, &state.ledger.base, &folded, &prepared.state.ledger.base);
    let ready = Ready { prepared, seen: state.log.clone(), touched, warnings };
    Ok((PruneReport { folded: count, kept: live - count, stopped_by }, Some(ready)))
}

/// `None` if a commit reached into what was being folded. Unless `writers_wait`, they go on meanwhile.
fn attempt(
    maintenance: &mut Maintenance,
    retention: Retention,
    least: u64,
    writers_wait: bool,
) -> Result<Option<PruneReport>> {
    let engine = maintenance.engine();
    let (mut writer, outcome) =
        maintenance.prepare(writers_wait, rebase::begin, |(state, covered)| {
            let (report, mut ready) = prepare(engine, covered, &state, retention, least)?;
            let is_overtaken =
                ready.as_mut().map(|ready| ready.catch_up(engine)).transpose()? == Some(false);
            Ok((!is_overtaken).then_some((report, ready)))
        })?;
    let Some((report, ready)) = outcome else { return Ok(None) };
    let Some(mut ready) = ready else { return Ok(Some(report)) };
    writer.check()?;
    if !ready.catch_up(engine)? {
        return Ok(None);
    }
    let pruned = ready.prepared.install(&mut writer)?;
    let unpruned = writer.replace_head(pruned);
    drop((writer, unpruned));
    ready.warnings.into_iter().for_each(|(topic, text)| engine.warnings().raise(topic, text));
    Ok(Some(report))
}

/// Folds nothing unless at least `least` entries can go. `retention` must not be by size.
pub(super) fn run(
    maintenance: &mut Maintenance,
    retention: Retention,
    least: u64,
) -> Result<PruneReport> {
    let (engine, start, mut attempts) = (maintenance.engine(), Instant::now(), 0);
    let (path, _patience) = (engine.folder().path(), engine.schedule().stretch());
    let report = loop {
        attempts += 1;
        let outcome = attempt(maintenance, retention, least, attempts >= LAST_ATTEMPT);
        let outcome = or_clean_up(engine, outcome);
        match outcome.inspect_err(|error| log::warn!("{path:?}: a prune failed: {error}"))? {
            Some(report) => break report,
            None => discard_unused(engine)?,
        }
    };
    let PruneReport { folded, kept, .. } = report;
    if folded < least {
        log::debug!("{path:?}: a prune folded nothing");
        return Ok(report);
    }
    log::info!("{path:?}: pruned {folded} entries and kept {kept} in {:.1?}", start.elapsed());
    sweep_all(maintenance).map(|()| report)
}

/// The reason, and what would get past it.
pub(super) fn explain(stop: &PruneStop, retention: Retention) -> String {
    let advice = match stop {
        PruneStop::Unacknowledged { .. } => "; without a peer, set fold_unacknowledged",
        PruneStop::NotSent { .. } => "; sync the store, or make it forget its remote",
        PruneStop::StampedInFuture { .. } if retention.pass_future_timestamps => {
            "; no sound timestamp follows it, so prune by count"
        }
        PruneStop::StampedInFuture { .. } => "; pass_future_timestamps goes past it",
        PruneStop::MetaBeforeTarget { .. }
        | PruneStop::HeldBack { .. }
        | PruneStop::WouldGrow { .. } => "",
    };
    format!("{stop}{advice}")
}

/// A prune that the user asked for. A bad clock is no part of normal use, so it gets a warning as
/// well as a report.
pub(crate) fn on_demand(
    maintenance: &mut Maintenance,
    mut retention: Retention,
) -> Result<PruneReport> {
    let engine = maintenance.engine();
    if let Some(limit) = retention.most_bytes() {
        maintenance.writer().check()?;
        retention = retention.keeping(Space::of(engine).entries_to_keep_once(engine, limit)?);
    }
    let report = run(maintenance, retention, 1);
    // If the disk is still full, the next write tries again.
    let _ = fill_reserve(engine);
    let report = report?;
    if let Some(stop @ PruneStop::StampedInFuture { .. }) = &report.stopped_by {
        engine.warnings().add(format!("the prune stopped early: {}", explain(stop, retention)));
    }
    Ok(report)
}

/// Moves what `history.redb` holds into volumes, if the store still has that file.
pub(crate) fn rewrite(maintenance: &mut Maintenance) -> Result<()> {
    if maintenance.engine().head().log.archive().legacy().is_some() {
        run(maintenance, Retention::entries(u64::MAX), 0)?;
    }
    super::run(maintenance)
}
