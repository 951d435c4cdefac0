//! A checkpoint: commit history, publish the snapshot, trim the journal. A crash between any two
//! is harmless, and writers wait only for the trim.

use std::sync::Arc;

use crate::error::Result;
use crate::storage::codec::encode_graph;
use crate::storage::files::header::Cursor;
use crate::storage::files::header::Header;
use crate::storage::files::history::Archive;
use crate::storage::files::journal::Journal;
use crate::storage::files::snapshot;
use crate::store::engine::schedule::{Backlog, Claim};
use crate::store::engine::{Engine, Writer};
use crate::store::state::State;
use crate::store::state::log::Log;

/// History gets a graph once the entries since its last one take this many times the space.
const ENTRIES_PER_GRAPH: u64 = 4;

/// Where the journal stood when a checkpoint began.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    cursor: Cursor,
    pub(crate) claim: Claim,
}

impl Start {
    pub(crate) fn of(engine: &Engine, writer: &Writer) -> Result<Self> {
        writer.check()?;
        let cursor = writer.journal.as_ref().map(Journal::end).unwrap_or_default();
        Ok(Self { cursor, claim: engine.schedule.claim() })
    }
}

/// Appends the tail of `state` to its history. `floor` is its encoded floor graph.
pub(crate) fn archive_tail(state: &State, floor: &[u8]) -> Result<Archive> {
    let mut segment = state.log.archive.next_segment();
    state.log.tail().for_each(|record| segment.add_record(record.clone()));
    let cut = state.window.cut();
    if cut.is_some() && segment.since_graph() >= ENTRIES_PER_GRAPH * floor.len() as u64 {
        segment.add_graph(state.ledger.count, cut, floor);
    }
    state.log.archive.append(segment)
}

/// Writes the snapshot of a state whose history holds every entry, under its temporary name.
pub(crate) fn prepare(
    engine: &Engine,
    start: Start,
    state: &State,
    floor: &[u8],
) -> Result<Header> {
    let archive = &state.log.archive;
    let header = Header::new(archive.store(), start.cursor, archive.extent());
    if !engine.in_memory {
        snapshot::prepare(&engine.folder, &header, &state.saved(), floor)?;
    }
    Ok(header)
}

/// Does nothing if nothing changed. The caller holds the maintenance lock.
pub(crate) fn run(engine: &Engine, closing: bool) -> Result<()> {
    let (start, state, untrimmed) = {
        let mut writer = engine.writer.lock();
        let start = Start::of(engine, &writer)?;
        if engine.schedule.backlog() == Backlog::default() {
            return Ok(());
        }
        let mut state = State::clone(&engine.head());
        if closing {
            state.window.forget_rewinds();
        }
        state.window.trim();
        let state = Arc::new(state);
        (start, state.clone(), engine.replace_head(&mut writer, state))
    };
    drop(untrimmed);

    let floor = encode_graph(state.window.floor());
    let log = Log::new(archive_tail(&state, &floor)?, &state.ledger);
    // The head follows history at once, so that a later failure archives nothing twice.
    let unarchived = {
        let mut writer = engine.writer.lock();
        let head = engine.head();
        let mut next = State { log: log.clone(), ..State::clone(&head) };
        head.log.since(&state.log).into_iter().for_each(|commit| next.log.push(commit));
        engine.replace_head(&mut writer, Arc::new(next))
    };
    drop(unarchived);

    let header = prepare(engine, start, &State { log, ..State::clone(&state) }, &floor)?;
    if !engine.in_memory {
        snapshot::publish(&engine.folder)?;
    }
    engine.write_journal(&mut engine.writer.lock(), |journal| journal.trim(&header))?;
    engine.schedule.settle(start.claim);
    Ok(())
}
