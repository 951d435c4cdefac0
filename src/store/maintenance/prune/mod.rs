//! A prune: fold old entries into the base, and delete the files that only they needed. `choose`
//! picks the entries, `fold` applies them, and `files` writes the result. This file publishes it.

pub(crate) mod choose;
mod files;
pub(crate) mod fold;

use std::time::Instant;

use self::choose::Goal;
use self::fold::Folded;
use super::checkpoint::{discard_unused, or_clean_up, sweep_all};
use super::rebase::{self, PreparedRebase};
use super::space::{Space, fill_reserve};
use crate::error::Result;
use crate::ledger::Commit;
use crate::message::Message;
use crate::order::Touches;
use crate::scene::SceneGraph;
use crate::store::engine::guards::{JournalPrefix, Maintenance};
use crate::store::engine::off_lock::retry;
use crate::store::engine::{Engine, Topic};
use crate::store::retention::{PruneReport, PruneStop, Retention};
use crate::store::state::{Log, State};

/// A base takes some room however little it holds, and a small store must still be able to get one.
const TOLERATED_GROWTH: u64 = 1 << 20;

/// A prune whose files are written, and which must still take the commits that came meanwhile.
struct PreparedPrune {
    prepared: PreparedRebase,
    /// The unpruned log, as far as `prepared` has taken it.
    seen: Log,
    /// The new base, and what this prune has folded into it.
    base: SceneGraph,
    touches: Touches,
    warnings: Vec<(Topic, String)>,
}

impl PreparedPrune {
    /// Returns false if one of the commits should have changed what was folded.
    fn catch_up(&mut self, engine: &Engine) -> Result<bool> {
        let (head, state) = (engine.head(), &mut self.prepared.state);
        let commit = Commit::joined(head.log.since(&self.seen).iter().map(|c| Commit::clone(c)));
        let reaches = |message: &Message| {
            (state.ledger.base.follows(message.key())
                && self.touches.conflicts_with(message, &message.footprint(&self.base), &self.base))
                || message.metas().any(|m| state.is_folded(m.target) && !head.is_folded(m.target))
        };
        let is_held_back = head.ledger.sync.most_to_fold() < state.ledger.sync.most_to_fold()
            || commit.peers.iter().any(|session| state.ledger.base.clock.get(session) > 0);
        if is_held_back || commit.records.iter().any(|record| reaches(&record.message)) {
            return Ok(false);
        }
        self.seen = head.log.clone();
        if !commit.is_empty() {
            state.apply(commit)?;
        }
        Ok(true)
    }
}

/// Writes the new files, unless fewer than `least` entries can go.
fn prepare(
    engine: &Engine,
    covered: JournalPrefix,
    state: &State,
    goal: Goal,
    least: u64,
) -> Result<(PruneReport, Option<PreparedPrune>)> {
    let (live, (candidates, stop)) = (state.ledger.live(), choose::candidates(state, goal)?);
    let nothing_folded = |stopped_by| Ok((PruneReport { folded: 0, kept: live, stopped_by }, None));
    if candidates.count < least {
        return nothing_folded(stop);
    }
    let (mut folded, held_back) = choose::take(state, &candidates, Folded::new(state)?)?;
    let (count, stopped_by) = (folded.count(), stop.or(held_back));
    if count < least {
        return nothing_folded(stopped_by);
    }
    if !goal.retention.fold_unacknowledged {
        let new = candidates.copied.iter().map(|record| &record.message);
        let all = state.ledger.copies().chain(new.filter(|new| folded.base.holds(new.id())));
        folded.copies = all.cloned().collect();
    }
    let mut warnings = Vec::new();
    if count > 0 {
        folded.empty_tombstones()?;
    }
    if let Some(limit) = goal.retention.max_bytes() {
        let free_bytes: usize = folded.base.ids.free().map(str::len).sum();
        folded.forgets_free_ids = free_bytes as u64 > limit / 8;
        if folded.base.close_gaps_past(limit / 64, &state.ledger.ids) || folded.forgets_free_ids {
            let text = "to keep to its limit in bytes, the store has forgotten which of the oldest \
                        ids it has had, and refuses a message that may have one of them";
            warnings.push((Topic::Ids, text.into()));
        }
    }
    let prepared = files::write(engine, covered, &folded)?;
    // The tail counts, since it has moved into the volumes. A rewrite (`least` is 0) may grow.
    let size = Space::of(engine).sizes.total() + engine.schedule.backlog().bytes;
    let bytes = prepared.volumes_size().saturating_sub(size);
    if bytes > TOLERATED_GROWTH && least > 0 {
        drop(prepared);
        discard_unused(engine)?;
        return nothing_folded(Some(PruneStop::WouldGrow { bytes }));
    }
    let earliest = prepared.state.ledger.base.position;
    if earliest > candidates.position.max(state.ledger.base.position) {
        let text = format!(
            "to keep to its limit in bytes, the store has folded late messages or undone ones with \
             the old entries that they held back, so no scene before position {earliest} can be shown"
        );
        warnings.push((Topic::TimeTravel, text));
    }
    let (base, touches) = (folded.graph.unresolved().clone(), folded.touches);
    let ready = PreparedPrune { prepared, seen: state.log.clone(), base, touches, warnings };
    Ok((PruneReport { folded: count, kept: live - count, stopped_by }, Some(ready)))
}

/// Returns `None` if a commit changed what was being folded. Commits go on unless `writers_wait`.
fn attempt(
    maintenance: &mut Maintenance,
    goal: Goal,
    least: u64,
    writers_wait: bool,
) -> Result<Option<PruneReport>> {
    let engine = maintenance.engine;
    let (mut writer, outcome) =
        maintenance.prepare(writers_wait, rebase::begin, |(state, covered)| {
            let (report, mut ready) = prepare(engine, covered, &state, goal, least)?;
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
    ready.warnings.into_iter().for_each(|(topic, text)| engine.warnings.raise(topic, text));
    Ok(Some(report))
}

/// Folds nothing unless at least `least` entries can go.
pub(super) fn run(maintenance: &mut Maintenance, goal: Goal, least: u64) -> Result<PruneReport> {
    let (engine, start) = (maintenance.engine, Instant::now());
    let (path, _allowance) = (engine.folder.path(), engine.schedule.allow_backlog());
    let report = retry(|writers_wait| {
        let report = or_clean_up(engine, attempt(maintenance, goal, least, writers_wait))
            .inspect_err(|error| log::warn!("{path:?}: a prune failed: {error}"))?;
        if report.is_none() {
            discard_unused(engine)?;
        }
        Ok(report)
    })?;
    let PruneReport { folded, kept, .. } = report;
    if folded < least {
        log::debug!("{path:?}: a prune folded nothing");
        return Ok(report);
    }
    log::info!("{path:?}: pruned {folded} entries and kept {kept} in {:.1?}", start.elapsed());
    sweep_all(maintenance).map(|()| report)
}

/// As `run`. If entries are held back and the store is `still_too_large`, a second, forced prune
/// gives up some scenes of the past to meet the limit.
pub(super) fn run_to_fit(
    maintenance: &mut Maintenance,
    goal: Goal,
    still_too_large: impl FnOnce(&Engine) -> bool,
) -> Result<PruneReport> {
    let first = run(maintenance, goal, 1)?;
    let most = goal.most.saturating_sub(first.folded);
    let is_held_back = |stop: &PruneStop| !matches!(stop, PruneStop::WouldGrow { .. });
    if most == 0
        || !first.stopped_by.iter().any(is_held_back)
        || !still_too_large(maintenance.engine)
    {
        return Ok(first);
    }
    let forced = run(maintenance, Goal { most, is_forced: true, ..goal }, 1)?;
    Ok(PruneReport { folded: first.folded + forced.folded, ..forced })
}

/// A prune that the user asked for.
pub(crate) fn on_demand(
    maintenance: &mut Maintenance,
    retention: Retention,
) -> Result<PruneReport> {
    let engine = maintenance.engine;
    maintenance.writer().check()?;
    let goal = Goal { is_explicit: true, ..Goal::new(retention, &engine.head()) };
    let report = match retention.max_bytes() {
        None => run(maintenance, goal, 1),
        Some(limit) => {
            let most =
                goal.most.saturating_sub(Space::of(engine).entries_to_keep_once(engine, limit)?);
            run_to_fit(maintenance, Goal { most, ..goal }, |engine| {
                Space::of(engine).total() > limit
            })
        }
    };
    // If the disk is still full, the next write tries again.
    let _ = fill_reserve(engine);
    report
}
