//! Takes another replica's snapshot as the base, and keeps the local messages that it lacks.

use std::sync::Arc;

use super::checkpoint::{or_clean_up, sweep_all, trim_window};
use super::rebase::{self, RebasedArchive, RebasedState};
use crate::apply::Note;
use crate::error::{Error, Malformed, Result};
use crate::ledger::base::{claims, own_count};
use crate::ledger::{Base, DivergenceCauses, Ledger, Link, Record};
use crate::limits::{MAX_COUNTER, check_counter, check_timestamp};
use crate::message::vector_clock::{MAX_PLAUSIBLE_COUNT, check_lamport_jump};
use crate::message::{IdSet, VectorClock};
use crate::order::undo_flags::undos_of;
use crate::order::{Touches, UndoFlag, UndoFlags, UndoOrder};
use crate::scene::{ClientState, JournalEntry, SceneGraph, SceneNode, Snapshot};
use crate::storage::blobs::UnstoredValue;
use crate::storage::history::{HistoryWriter, Part};
use crate::store::engine::guards::Maintenance;
use crate::store::engine::{NotesById, Receipt, Staging};
use crate::store::state::State;
use crate::store::state::rebuild::from_history;

/// Checks the limits. A decoder would have, but a state can also be built in code.
fn validate(given: &ClientState, ledger: &Ledger) -> Result<()> {
    let snapshot = &given.snapshot;
    snapshot.graph.nodes().try_for_each(SceneNode::validate)?;
    let node_times = snapshot.graph.nodes().map(SceneNode::lamport_time);
    check_lamport_jump(ledger.lamport_time, node_times.fold(snapshot.lamport_time, u64::max))?;
    // The session's own messages would pass for folded, and it would have no id left.
    for (session, count) in snapshot.vector_clock.iter() {
        if count > MAX_PLAUSIBLE_COUNT
            && (session == given.session_id || ledger.has_session(session))
            && snapshot.missing.iter().all(|(other, _)| other != session)
        {
            let cause = format!("session {session:?} cannot have written {count} messages");
            return Err(Malformed::new("vectorClock", cause).into());
        }
    }
    for (_, count) in snapshot.vector_clock.iter().chain(given.vector_clock.iter()) {
        check_counter("vectorClock", count)?;
    }
    let mut undone = given.journal.iter().filter_map(|entry| entry.deleted_at);
    Ok(undone.try_for_each(|time| check_timestamp("deletedAt", time))?)
}

fn missing_from(snapshot: &Snapshot) -> IdSet {
    let mut missing = IdSet::default();
    for (session, run) in &snapshot.missing {
        let (first, last) = (1.max(*run.start()), MAX_COUNTER.min(*run.end()));
        if first <= last {
            missing.insert_range(session, first, last);
        }
    }
    missing
}

/// Fails if the old base holds a message that would be lost with it.
fn check_covered(old: &Base, clock: &VectorClock, given: &IdSet) -> Result<()> {
    let lacking = old.ids.without(given);
    // For free-form ids, the clock is all that there is to go by.
    let seen = !old.clock.leads(clock);
    match lacking.example() {
        Some(id) if lacking.ranges().next().is_some() || !seen => {
            Err(Error::Pruned { needed: format!("message {id:?} (which the server lacks)") })
        }
        _ => Ok(()),
    }
}

/// Undo flags for the entries that are undone, although no meta message says so.
fn unexplained(journal: &[JournalEntry], undos: &UndoFlags, position: u64) -> Vec<UndoFlag> {
    let metas = journal.iter().flat_map(|entry| entry.message.metas());
    let named: foldhash::HashSet<&str> = metas.map(|meta| meta.target).collect();
    let flag = |entry: &JournalEntry| {
        let key = entry.message.key();
        let explained = named.contains(&*key.id) || undos.names(&key.id);
        let undone_at = Some(entry.deleted_at.filter(|_| !explained)?);
        let order = UndoOrder { message: key.clone(), operation: 0 };
        Some(UndoFlag { target: key.id.clone(), order, position, undone_at })
    };
    journal.iter().filter_map(flag).collect()
}

/// The state with `graph` as its base. Its history is what `rebase::copy` made of that of `old`.
pub(super) fn with_base(
    old: &State,
    graph: &SceneGraph,
    touches: Option<&Touches>,
    ledger: Ledger,
    undos: UndoFlags,
    (parts, since_last): (Vec<Arc<Part>>, u64),
) -> Result<RebasedState> {
    let (mut archive, base_values) = old.log.archive().rebased(
        graph,
        touches,
        UnstoredValue::Store,
        None,
        parts,
        ledger.count,
    )?;
    (archive.graphs.since_last, archive.free_ids) = (since_last, None);
    let (log, undos) = (old.log.over(archive, &ledger), undos.without(|id| ledger.base.holds(id)));
    let window = from_history(&log, &undos, ledger.count, None, &mut |_, _, _| {})?;
    Ok((State { ledger, undos, window, log }, base_values))
}

/// `state` with the given snapshot as its base, but without the given journal yet. Adds a blank
/// receipt to `local` for each entry that `given` lacks.
fn on_new_base(
    state: &State,
    given: &ClientState,
    needs_last_writes: bool,
    local: &mut Vec<Receipt>,
) -> Result<RebasedState> {
    let (snapshot, old) = (&given.snapshot, &*state.ledger.base);
    let (clock, count) = (&snapshot.vector_clock, state.ledger.count);
    // The journal applies on top of the snapshot, whatever the snapshot's clock claims.
    let mut listed = IdSet::default();
    listed.extend(given.journal.iter().map(|entry| entry.message.parsed_id()));
    let missing = missing_from(snapshot);
    let covered = IdSet::covered_by(clock).without(&missing);
    check_covered(old, clock, &covered.union(&listed))?;

    let node_times = snapshot.graph.nodes().map(SceneNode::lamport_time);
    let mut base = Base {
        ids: old.ids.union(&covered).without(&listed),
        entries: old.entries,
        position: count,
        clock: clock.clone(),
        forgotten: old.forgotten.clone(),
        has_forgotten_free: old.has_forgotten_free,
        lamport_time: node_times.fold(snapshot.lamport_time, u64::max),
        ..Base::default()
    };
    let mut undos = state.undos.clone();
    unexplained(&given.journal, &state.undos, count).into_iter().for_each(|flag| undos.add(flag));
    let keeps = |record: &Record| {
        let (message, id) = (&record.message, record.message.parsed_id());
        if claims(clock, message) && !listed.contains(id) && !missing.contains(id) {
            base.ids.insert(id);
            base.entries += 1;
            base.clock.raise(&message.key().session_id, own_count(message));
            return false;
        }
        base.ids.remove(id);
        if !listed.contains(id) {
            local.push(Receipt::new(message.clone(), Some(record.position)));
        }
        // A target that was folded may now be an entry again.
        let revived = undos_of(record).filter(|(_, flag)| state.is_folded(&flag.target));
        revived.for_each(|(_, flag)| undos.add(flag));
        undos.note_if_target(message);
        true
    };
    let writer = HistoryWriter::new(state.log.archive().values(), None, Vec::new(), 0);
    let history = rebase::copy(&state.log, writer, keeps, |_| false)?;
    for receipt in local {
        receipt.message = state.log.resolver().message(receipt.message.clone())?;
    }

    let mut ledger = state.ledger.clone();
    ledger.ids = ledger.ids.without(&old.ids).union(&base.ids);
    ledger.unacked = ledger.unacked.without(&base.ids);
    ledger.clock = ledger.clock.merged(clock).merged(&given.vector_clock);
    ledger.held.merge(clock);
    // Only messages may take the time past the usual limit, or other replicas could not follow.
    let seen = given.lamport_time.min(MAX_COUNTER);
    ledger.lamport_time = ledger.lamport_time.max(base.lamport_time).max(seen);
    ledger.base = Arc::new(base);
    // The next sync must compare the bases again.
    let anew =
        |old: &Link| Link { reached_at: old.reached_at, ..Link::new(old.url.clone(), &ledger) };
    let link = ledger.sync.link.as_ref().map(anew);
    ledger.sync = ledger.sync.with_link(link);
    let mut graph = match needs_last_writes {
        true => snapshot.graph.clone(),
        false => snapshot.graph.without_last_writes(),
    };
    graph.prepare_as_base(None);
    with_base(state, &graph, None, ledger, undos, history)
}

/// Completes the receipts of the `local` messages from `state`.
fn describe(state: &State, local: &mut [Receipt]) -> Result<()> {
    if local.is_empty() {
        return Ok(());
    }
    let mut notes = NotesById::default();
    for receipt in local.iter() {
        let on_folded = receipt.message.metas().filter(|meta| state.is_folded(meta.target));
        on_folded.for_each(|meta| notes.add(&receipt.message, meta.index, Note::TargetFolded));
    }
    from_history(&state.log, &state.undos, state.ledger.count, None, &mut notes.of(|_| true))?;
    local.iter_mut().for_each(|receipt| receipt.complete(state, &mut notes));
    Ok(())
}

/// Adds the `journal` that came with the base. None of it counts as late for that base.
pub(super) fn add_journal(state: &mut State, journal: &[JournalEntry]) -> Result<()> {
    let mut staging = Staging::new(state);
    for (index, entry) in journal.iter().enumerate() {
        match staging.append(std::slice::from_ref(&entry.message), entry.ack)? {
            Err(Error::Conflict { id, .. }) => return Err(Error::Conflict { id, index }),
            staged => staged?,
        };
        if entry.ack {
            staging.ack(entry.message.id());
        }
    }
    state.apply(staging.finish())?;
    state.ledger.causes = DivergenceCauses::default();
    Ok(())
}

/// Publishes the state that `prepare` makes of the head, or returns false if it makes none. Writers
/// wait throughout.
pub(super) fn install(
    maintenance: &mut Maintenance,
    prepare: impl FnOnce(&State) -> Result<Option<RebasedState>>,
) -> Result<bool> {
    let engine = maintenance.engine;
    let mut writer = maintenance.writer();
    let (head, covered) = rebase::begin(&mut writer)?;
    let write = || {
        let Some((mut state, base_values)) = prepare(&head)? else { return Ok(None) };
        state.ledger.note_arrival();
        state.window.forget_rewinds();
        trim_window(engine, &mut state);
        let (archive, budget) = (state.archive_tail()?, engine.options().file_bytes);
        let rebased = RebasedArchive { archive, base_values, new_ids: Vec::new(), budget };
        rebased.prepare(engine, covered, state).map(Some)
    };
    let Some(prepared) = or_clean_up(engine, write())? else { return Ok(false) };
    let state = prepared.install(&mut writer)?;
    writer.publish(state, None);
    drop((writer, head));
    if let Err(error) = sweep_all(maintenance) {
        log::warn!("{:?}: old files are left for now: {error}", engine.folder.path());
    }
    log::info!("{:?}: took a snapshot as the base", engine.folder.path());
    Ok(true)
}

/// Takes the snapshot, journal and clocks of `given`, all or nothing. Writers wait. Returns the
/// receipts of the entries that it lacks.
pub(crate) fn run(maintenance: &mut Maintenance, given: &ClientState) -> Result<Vec<Receipt>> {
    let mut local = Vec::new();
    let prepare = |head: &State| {
        validate(given, &head.ledger)?;
        // Last writes come only with another store's base, and only its entries can need them.
        let needs = |entry: &JournalEntry| given.snapshot.graph.needs_last_writes(&entry.message);
        let (mut state, base_values) =
            on_new_base(head, given, given.journal.iter().any(needs), &mut local)?;
        add_journal(&mut state, &given.journal)?;
        describe(&state, &mut local)?;
        Arc::make_mut(&mut state.ledger.base).imported = given.snapshot.vector_clock.clone();
        let own = local.iter().map(|receipt| &receipt.message);
        let mut causes = state.causes(own.clone(), &mut Default::default())?;
        causes.join(&state.text_causes(given.journal.iter().map(|it| &it.message).chain(own)));
        state.ledger.causes = causes;
        Ok(Some((state, base_values)))
    };
    install(maintenance, prepare).map(|_| local)
}

/// Gives an empty store the base of another, whose entries are to follow. `undone` has the flags that
/// none of those explains, and `imported` becomes [`Base::imported`].
#[cfg(feature = "mcap")]
pub(crate) fn restore(
    maintenance: &mut Maintenance,
    base: Snapshot,
    imported: VectorClock,
    undone: Vec<UndoFlag>,
) -> Result<()> {
    let given = ClientState::new("", base);
    let prepare = |head: &State| {
        validate(&given, &head.ledger)?;
        let (mut state, base_values) = on_new_base(head, &given, true, &mut Vec::new())?;
        undone.into_iter().for_each(|flag| state.undos.add(flag));
        Arc::make_mut(&mut state.ledger.base).imported = imported;
        Ok(Some((state, base_values)))
    };
    install(maintenance, prepare).map(drop)
}
