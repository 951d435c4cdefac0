//! A prune: fold old entries into the base, and delete the files that only they needed.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::checkpoint::{discard_unused, or_clean_up, sweep_all, trim_window};
use super::fold::{Folded, Touched};
use super::rebase::{self, Prepared, Rebased};
use super::space::{Space, copy_budget, fill_reserve};
use super::{by_arrival, prefix};
use crate::error::{Error, Result};
use crate::model::graph::SceneGraph;
use crate::model::record::{Base, Commit, Record};
use crate::storage::history::part::Part;
use crate::storage::history::writer::HistoryWriter;
use crate::store::engine::Engine;
use crate::store::engine::guards::{Covered, Maintenance};
use crate::store::engine::warnings::Topic;
use crate::store::retention::{PruneReport, PruneStop, Retention};
use crate::store::state::State;
use crate::store::state::log::Log;
use crate::timeline::window::{Window, fold};

/// Writers wait for the attempt with this number, so that it cannot be overtaken.
const LAST_ATTEMPT: u32 = 3;

/// `state` once `base` is its base, but still with the old log.
fn on_base(state: &State, mut base: Base) -> State {
    // The base shows the effect of the marks on folded messages, so a graph from before the last of
    // those arrived can no longer be built.
    let spent = state.marks.all().filter(|mark| base.holds(&mark.target));
    base.position = spent.map(|mark| mark.position).fold(base.position, u64::max);
    let marks = state.marks.without(|id| base.holds(id));

    let mut window = state.window.clone();
    let (folded, kept): (Vec<_>, Vec<_>) = state
        .window
        .messages()
        .cloned()
        .partition(|message| base.ids.contains(message.parsed_id()));
    let has_all = kept.len() as u64 == state.ledger.count - base.entries;
    if has_all || !folded.is_empty() {
        let mut floor = window.floor().clone();
        folded
            .iter()
            .for_each(|message| fold(&mut floor, message, &state.marks, &mut |_, _, _| {}));
        window = Window::new(window.cut().filter(|_| !has_all).cloned(), floor);
        window.extend(kept, &marks, &mut |_, _, _| {});
    }
    let mut ledger = state.ledger.clone();
    ledger.unacked = ledger.unacked.without(&base.ids);
    ledger.base = Arc::new(base);
    State { ledger, marks, window, log: state.log.clone() }
}

/// The parts of `log`, which has the new base, with as few folded entries as copying `budget` bytes
/// can leave. `history.redb` has no bound on its size, and is copied whenever anything may be.
fn lighter_parts(log: &Log, budget: &mut u64) -> Result<Vec<Arc<Part>>> {
    let archive = log.archive();
    let mut parts = Vec::from_iter(archive.parts.iter().map(|part| vec![part.clone()]));
    let kept_bytes = |part: &Part| {
        let kept = part.outline.entries as f64 / (part.outline.entries + part.folded) as f64;
        part.len().map_or(0, |len| (len as f64 * kept) as u64)
    };
    let is_due = |(_, part): &(usize, &Arc<Part>)| part.folded > 0 || part.len().is_none();
    let mut due = Vec::from_iter(archive.parts.iter().enumerate().filter(is_due));
    due.sort_by_key(|(_, part)| kept_bytes(part));
    for (index, part) in due {
        if kept_bytes(part) >= *budget {
            break;
        }
        *budget -= kept_bytes(part);
        let mut writer = HistoryWriter::new(archive.values(), None, Vec::new(), 0);
        match writer.copy(part, |record| log.is_live(record), |graph| log.still_holds(graph)) {
            // It stays as it is, for a salvage.
            Err(Error::Damaged { .. }) if part.len().is_some() => {}
            copied => parts[index] = copied.and_then(|()| writer.finish())?.0,
        }
    }
    Ok(parts.concat())
}

/// What a prune may copy of the things that it keeps, so as to free the files that they are in.
#[derive(Clone, Copy, PartialEq)]
enum Copying {
    PartsAndPacks,
    /// A part is often small beside the packs that it keeps alive.
    Parts,
    Nothing,
}

/// Writes the files of the pruned store.
fn write(
    engine: &Engine,
    covered: Covered,
    state: &State,
    folded: &Folded,
    copying: Copying,
) -> Result<Prepared> {
    let most = copy_budget(engine, state.log.archive());
    let mut budget = if copying == Copying::Nothing { 0 } else { most };
    let (mut pruned, count) = (on_base(state, folded.base.clone()), state.ledger.count);
    trim_window(engine, &mut pruned);
    let mut archive = state.log.archive().clone();
    let parts = archive.parts.iter().zip(&folded.from_parts).map(|(part, n)| part.with_folded(*n));
    archive.parts = parts.filter(|part| part.outline.entries > 0).map(Arc::new).collect();
    archive.graphs.rebased_at = count;
    let log = Log::new(archive, &pruned.ledger);
    let parts = lighter_parts(&log, &mut budget)?;
    let (archive, base_values) = log.archive().rebased(folded.graph.thin(), None, parts, count)?;
    let mut archive = archive.with_entries(state.log.tail().filter(|r| log.is_live(r)), None)?;
    archive.free_ids.iter_mut().for_each(|ids| ids.fold(&pruned.ledger.base));
    let new_ids = state.log.free_ids_in_tail();
    let budget = if copying == Copying::PartsAndPacks { budget } else { 0 };
    Rebased { archive, base_values, new_ids, budget }.prepare(engine, covered, pruned)
}

/// As `write`. On a full disk it copies less, if that still frees anything.
fn write_as_room_allows(
    engine: &Engine,
    covered: Covered,
    state: &State,
    folded: &Folded,
) -> Result<Prepared> {
    // A copy of a pack would use up the reserve.
    let skipped = usize::from(engine.folder().reserve().is_drawn());
    let (space, mut kind) = (Space::of(engine), io::ErrorKind::StorageFull);
    for copying in
        [Copying::PartsAndPacks, Copying::Parts, Copying::Nothing].into_iter().skip(skipped)
    {
        match write(engine, covered, state, folded, copying) {
            Err(error) if error.is_disk_full() => kind = error.io_kind().unwrap_or(kind),
            Ok(lean)
                if copying != Copying::PartsAndPacks
                    && lean.volumes_size() >= space.sizes.total() => {}
            outcome => return outcome,
        }
        discard_unused(engine)?;
    }
    let copied = match state.log.archive().legacy() {
        Some(_) => space.sizes.history,
        None => space.sizes.history.min(copy_budget(engine, state.log.archive())),
    };
    let megabytes = (space.state() + engine.schedule().backlog().bytes + copied) / 1_000_000 + 1;
    let cause = format!("the disk is full, and this prune needs up to {megabytes} MB of room");
    Err(Error::io(engine.folder().path(), io::Error::new(kind, cause)))
}

/// A prune that is ready but for the commits that came meanwhile.
struct Ready {
    prepared: Prepared,
    /// The unpruned log, as far as `prepared` has taken it.
    seen: Log,
    touched: Touched,
    old_base: SceneGraph,
    warnings: Vec<(Topic, String)>,
}

impl Ready {
    /// Returns false if one of the commits should have changed what was folded.
    fn catch_up(&mut self, engine: &Engine) -> Result<bool> {
        let (head, state) = (engine.head(), &mut self.prepared.state);
        let commit = Commit::joined(head.log.since(&self.seen).iter().map(|c| Commit::clone(c)));
        let reaches = |Record { message, .. }: &Record| {
            (state.ledger.base.follows(message.key())
                && self.touched.follows(message, &self.old_base))
                || message.metas().any(|m| state.is_folded(m.target) && !head.is_folded(m.target))
        };
        if commit.records.iter().any(reaches) {
            return Ok(false);
        }
        self.seen = head.log.clone();
        if !commit.is_empty() {
            state.advance(Arc::new(commit), &mut |_, _, _| {})?;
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
    let (start, mut touched) = (Folded::new(state)?, Touched::default());
    let old_base = start.graph.thin().clone();
    let choose = if retention.by_arrival { by_arrival::fold } else { prefix::fold };
    let (folded, stopped_by) = choose(state, retention, start, &mut touched)?;
    let (count, live) = (folded.count(), state.ledger.live());
    if count < least {
        return Ok((PruneReport { folded: 0, kept: live, stopped_by }, None));
    }
    let prepared = write_as_room_allows(engine, covered, state, &folded)?;
    let warnings = warnings(retention, &state.ledger.base, &folded, &prepared.state.ledger.base);
    let ready = Ready { prepared, seen: state.log.clone(), touched, old_base, warnings };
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
    let mut writer = maintenance.writer();
    let (state, covered) = rebase::begin(&mut writer)?;
    let work = || -> Result<_> {
        let (report, mut ready) = prepare(engine, covered, &state, retention, least)?;
        let is_overtaken =
            ready.as_mut().map(|ready| ready.catch_up(engine)).transpose()? == Some(false);
        Ok((!is_overtaken).then_some((report, ready)))
    };
    let outcome = if writers_wait {
        work()
    } else {
        drop(writer);
        let outcome = work();
        writer = maintenance.writer();
        outcome
    };
    let Some((report, ready)) = outcome? else { return Ok(None) };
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
        PruneStop::StampedInFuture { .. } if retention.pass_future_timestamps => {
            "; no sound timestamp follows it, so prune by count"
        }
        PruneStop::StampedInFuture { .. } => "; pass_future_timestamps goes past it",
        PruneStop::MetaBeforeTarget { .. } | PruneStop::HeldBack { .. } => "",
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
