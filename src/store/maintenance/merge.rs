//! Merges a long stream of late messages. As ordinary commits, each batch would replay all that
//! sorts after it. Instead they go straight into history, are replayed once, and become durable
//! when a snapshot lists them. Other writers go on meanwhile, and their entries come first.

use std::sync::Arc;

use super::checkpoint::{or_clean_up, sweep_all, trim_window};
use super::retention;
use crate::collections::{Str, lower};
use crate::error::{Error, Result};
use crate::ledger::{Commit, Ledger};
use crate::message::ids::parse_id;
use crate::message::{IdSet, Message, SortKey};
use crate::order::{UndoFlag, UndoFlags};
use crate::platform::parallel::together;
use crate::storage::archive::Archive;
use crate::storage::blobs::UnstoredValue;
use crate::storage::files::{Change, Header};
use crate::storage::history::{HistoryWriter, Part};
use crate::store::engine::guards::{Maintenance, Writer};
use crate::store::engine::off_lock::retry;
use crate::store::engine::{Appended, Engine, Outcome, Request, Staging, StreamTally};
use crate::store::state::State;
use crate::store::state::off_lock_replay::OffLockReplay;
use crate::store::state::rebuild::{RunningReplay, from_history};
use crate::store::state::replay::add_undos;

/// How many entries of a failed attempt are read back at a time.
const READ_BACK: u64 = 4096;
/// A batch of this many messages is written while the next is read.
const WORTH_A_THREAD: usize = 1024;

/// Messages in batches of a bounded size.
pub(crate) type Batches<'a> = &'a mut dyn Iterator<Item = Result<Vec<Message>>>;

/// Gives a commit what its messages do not hold: descriptions, and places in an outbox.
pub(crate) type Amend<'a> = &'a dyn Fn(&mut Commit);

/// Entries in parts that no snapshot lists, at the positions after those of `start`.
struct StagedEntries {
    start: Arc<State>,
    /// The history of `start`, with its tail.
    archive: Archive,
    parts: Vec<Arc<Part>>,
    /// The bytes of their blocks.
    bytes: u64,
    /// The ledger of these entries alone.
    added: Ledger,
    /// The ids that duplicates in the stream acknowledge.
    acks: Vec<Str>,
    /// For each run of duplicates in the stream: how many entries came before it, and its length.
    duplicates: Vec<(u64, u64)>,
    /// `start` with the entries. Its window lacks them until `take_all` returns.
    state: State,
    /// Why the stream ended early.
    fault: Option<Error>,
}

impl StagedEntries {
    fn new(start: Arc<State>, acks: Vec<Str>) -> Result<Self> {
        let archive = start.archive_tail()?;
        let state =
            State { log: start.log.over(archive.clone(), &start.ledger), ..State::clone(&start) };
        let (parts, added, duplicates, fault) = Default::default();
        Ok(Self { start, archive, parts, bytes: 0, added, acks, duplicates, state, fault })
    }

    /// Stages the messages that come before a conflict.
    fn stage(&mut self, messages: Vec<Message>, tally: &mut StreamTally) -> Result<Commit> {
        let (mut staging, request) = (Staging::new(&self.state), Request::Append(messages));
        match (staging.admit(&request)?, request) {
            (Ok(Outcome { receipts, .. }), _) => {
                let mut entries = self.state.ledger.count - self.start.ledger.count;
                for mut receipt in receipts {
                    match self.duplicates.last_mut() {
                        _ if !receipt.is_duplicate() => entries += 1,
                        Some((before, length)) if *before == entries => *length += 1,
                        _ => self.duplicates.push((entries, 1)),
                    }
                    receipt.behind_base = self.state.ledger.base.follows(receipt.message.key());
                    tally.count(&receipt);
                }
                Ok(staging.finish())
            }
            (Err(Error::Conflict { id, index }), Request::Append(mut messages)) => {
                messages.truncate(index);
                self.stage(messages, tally).inspect(|_| self.fault = Some(tally.conflict(id)))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// Writes `commit`, and runs `meanwhile`.
    fn write<T>(&mut self, commit: &Commit, meanwhile: impl FnOnce() -> T) -> Result<T> {
        let Self { archive, parts, bytes, added, state: State { ledger, log, .. }, .. } = self;
        let write = || {
            let mut writer = HistoryWriter::new(archive.values(), None, parts.clone(), *bytes);
            commit.records.iter().try_for_each(|record| writer.add_record(record))?;
            writer.finish()
        };
        let (written, result) = together(commit.records.len() >= WORTH_A_THREAD, write, || {
            [&mut *ledger, added].into_iter().for_each(|ledger| ledger.add(commit));
            meanwhile()
        });
        (*parts, *bytes) = written?;
        let mut archive = archive.refreshed();
        archive.parts.extend(parts.iter().cloned());
        *log = log.over(archive, ledger);
        Ok(result)
    }

    /// Adds the undo flags of `commit`, which is written. Returns the least key that it changes.
    fn add_undos(&mut self, commit: &Commit, tally: &mut StreamTally) -> Result<Option<SortKey>> {
        let State { ledger, undos, .. } = &mut self.state;
        let named = add_undos(undos, ledger, &commit.records, &mut tally.notes(|_| true));
        let mut unknown = IdSet::default();
        let ids = named.iter().filter(|id| undos.target(id).is_none()).map(|id| parse_id(id));
        unknown.extend(ids.filter(|id| ledger.ids.contains(*id)));
        self.state
            .find(unknown)?
            .iter()
            .for_each(|message| self.state.undos.note_if_target(message));
        let targets = named.iter().filter_map(|id| Some(&self.state.undos.target(id)?.key));
        Ok(commit.records.iter().map(|record| record.key()).chain(targets).min().cloned())
    }

    /// Writes and replays batches until they end, or one has an error.
    fn take_all(&mut self, batches: Batches, amend: Amend, tally: &mut StreamTally) -> Result<()> {
        let (start, mut next) = (self.start.clone(), batches.next());
        let (mut least, mut running, mut chars) = (None::<SortKey>, None, Default::default());
        // Each batch is replayed while the next is being written.
        let mut unplayed = None::<(Commit, SortKey)>;
        let mut play = |unplayed: Option<(Commit, SortKey)>, undos: &UndoFlags| -> Result<()> {
            let Some((Commit { records, .. }, reach)) = unplayed else { return Ok(()) };
            let replay = match least {
                None => Some(RunningReplay::new(&start.log, &start.undos, &start.ledger, &reach)?),
                Some(_) => running.take(),
            };
            let batch = records.into_iter().map(|record| record.message);
            running = replay.map_or(Ok(None), |replay| replay.take(batch, &reach, undos))?;
            lower(&mut least, &reach);
            Ok(())
        };
        while let Some(Ok(messages)) = next {
            let (mut commit, undos) = (self.stage(messages, tally)?, self.state.undos.clone());
            amend(&mut commit);
            let causes = self
                .state
                .causes(commit.records.iter().map(|record| &record.message), &mut chars)?;
            self.added.causes.join(&causes);
            let goes_on = self.fault.is_none();
            let meanwhile = || {
                play(unplayed.take(), &undos).map(|()| goes_on.then(|| batches.next()).flatten())
            };
            next = self.write(&commit, meanwhile)??;
            self.acks.append(&mut commit.acks);
            unplayed = self.add_undos(&commit, tally)?.map(|reach| (commit, reach));
        }
        self.fault = self.fault.take().or(next.and_then(Result::err));
        let State { ledger, undos, log, window } = &mut self.state;
        play(unplayed, undos)?;
        let notes = &mut tally.notes(|message| self.added.ids.contains(message.parsed_id()));
        match (running, least) {
            (Some(replay), _) => *window = replay.finish(undos, notes)?,
            (_, Some(reach)) => {
                *window = from_history(log, undos, ledger.count, Some(&reach), notes)?
            }
            _ => {}
        }
        let mut causes = self.added.causes.clone();
        if self.added.has_char_ids && self.state.may_lack_char_ids() {
            for messages in self.read_back() {
                causes.join(&self.state.text_causes(messages?.iter()));
            }
        }
        self.added.causes = causes;
        Ok(())
    }

    /// As `OffLockReplay::catch_up`, and `None` if another writer has stored one of these messages.
    fn catch_up(&self, replay: &mut OffLockReplay, head: &State) -> Result<Option<usize>> {
        let gained = head.ledger.count - self.start.ledger.count;
        let count = replay.catch_up(head, |_| false, &mut |_, _, _| {})?;
        Ok(count.filter(|_| replay.state.ledger.count == self.state.ledger.count + gained))
    }

    /// Reads its entries back, for another attempt.
    fn read_back(&self) -> impl Iterator<Item = Result<Vec<Message>>> {
        let (log, last) = (&self.state.log, self.state.ledger.count);
        (self.start.ledger.count + 1..=last).step_by(READ_BACK as usize).map(move |first| {
            let records = log.records(first..=last.min(first + READ_BACK - 1));
            records.map(|record| Ok(log.resolved(record?)?.message)).collect()
        })
    }

    /// How many duplicates the stream had before the entry with this index.
    fn duplicates_before(&self, index: u64) -> u64 {
        self.duplicates.iter().filter(|(before, _)| *before <= index).map(|(_, run)| run).sum()
    }

    /// `head`, followed by these entries. `prepared` must have the same entries, in any order.
    fn after(&self, head: &State, prepared: State) -> Result<State> {
        let (gained, others) = (head.log.since(&self.start.log), &self.start.ledger);
        let shift = head.ledger.count - others.count;
        let mut archive =
            self.archive.with_entries(gained.iter().flat_map(|c| &c.records), None)?;
        let mut writer = HistoryWriter::new(self.archive.values(), None, Vec::new(), 0);
        archive.parts.extend(match shift {
            0 => self.parts.clone(),
            _ => writer.copy_shifted(&self.parts, shift).and_then(|()| writer.finish())?.0,
        });
        archive.graphs.since_last += self.bytes;

        let mut ledger = head.ledger.clone();
        ledger.join(&self.added, self.state.ledger.count + shift);
        ledger.add(&Commit { acks: self.acks.clone(), ..Commit::default() });
        let own = self.state.undos.all().filter(|flag| flag.position > others.count);
        let own = own.map(|flag| UndoFlag { position: flag.position + shift, ..flag.clone() });
        let undos = UndoFlags::new(head.undos.all().cloned().chain(own), prepared.undos.targets());
        let log = self.start.log.over(archive.refreshed(), &ledger);
        Ok(State { ledger, undos, window: prepared.window, log })
    }

    /// Returns false if another writer has stored one of these messages.
    fn publish(&self, writer: &mut Writer, mut replay: OffLockReplay) -> Result<bool> {
        let (engine, (head, covered)) = (writer.engine, writer.begin_snapshot()?);
        if self.catch_up(&mut replay, &head)?.is_none() {
            return Ok(false);
        }
        let mut state = self.after(&head, replay.state)?;
        state.window.forget_rewinds();
        trim_window(engine, &mut state);
        let header = Header::new(self.archive.volumes().store(), covered.end);
        if !engine.in_memory {
            let mut new_ids = head.log.free_ids_in_tail();
            new_ids.extend(self.added.ids.free().map(Str::from));
            let (saved, floor) = (state.saved(), state.window.floor());
            let (archive, encoded) =
                state.log.archive().with_state(&saved, floor, new_ids, UnstoredValue::Leave)?;
            archive.prepare_snapshot(&header, &encoded)?;
            writer.or_poison(archive.publish_snapshot())?;
            state.log = state.log.over(archive, &state.ledger);
        }
        writer.trim_journal(covered, &header, Change::Rewrite)?;
        writer.publish(Arc::new(state), None);
        Ok(true)
    }
}

/// Returns what it wrote, and whether that was published. `acks` are those of an earlier attempt.
fn attempt(
    maintenance: &mut Maintenance,
    (batches, amend): (Batches, Amend),
    acks: &[Str],
    tally: &mut StreamTally,
    writers_wait: bool,
) -> Result<(StagedEntries, bool)> {
    let engine = maintenance.engine;
    let (mut writer, (staged, replay)) = maintenance.prepare(
        writers_wait,
        |writer| writer.begin_snapshot(),
        |(start, _)| {
            let mut staged = StagedEntries::new(start, acks.to_vec())?;
            staged.take_all(batches, amend, tally)?;
            #[cfg(test)]
            engine.options().tripwire.pass("merge");
            let mut replay = OffLockReplay::new(staged.state.clone(), staged.start.ledger.count);
            let has_caught_up =
                engine.catch_up_off_lock(|head| staged.catch_up(&mut replay, head))?;
            Ok((staged, has_caught_up.then_some(replay)))
        },
    )?;
    let is_published = replay.map_or(Ok(false), |done| staged.publish(&mut writer, done))?;
    Ok((staged, is_published))
}

/// Ends `batches` early when other writers need a checkpoint, or `Retention::bytes` a prune.
fn until_due(engine: &Engine, batches: Batches) -> impl Iterator<Item = Result<Vec<Message>>> {
    let most = engine.options().share_of_limit().map_or(u64::MAX, |share| 2 * share);
    let (schedule, mut weight) = (&engine.schedule, None);
    std::iter::from_fn(move || {
        if weight.is_some_and(|weight| weight >= most || schedule.writers_are_blocked()) {
            return None;
        }
        let batch = schedule.await_stream(|| batches.next())?;
        *weight.get_or_insert(0) += batch.iter().flatten().map(Message::size).sum::<u64>();
        Some(batch)
    })
}

/// Stores batches until they end, or other maintenance is due. If the stream has an error or a
/// conflict, the messages before it are stored.
pub(crate) fn run(
    maintenance: &mut Maintenance,
    batches: Batches,
    amend: Amend,
    tally: &mut StreamTally,
) -> Result<()> {
    let (engine, before) = (maintenance.engine, tally.appended);
    let allowance = engine.schedule.allow_backlog();
    let batches = &mut until_due(engine, batches);
    // The stream can be read only once, so later attempts read what the first has stored.
    let mut first: Option<StagedEntries> = None;
    let fault = retry(|writers_wait| {
        let Some(first) = &first else {
            let (staged, is_published) =
                attempt(maintenance, (batches, amend), &[], tally, writers_wait)?;
            return Ok(is_published.then_some(first.insert(staged).fault.clone()));
        };
        let entries = &mut first.read_back();
        let again = |tally: &mut StreamTally| {
            attempt(maintenance, (entries, amend), &first.acks, tally, writers_wait)
        };
        let (staged, true) = tally.recount(before, again)? else { return Ok(None) };
        // This attempt did not see the duplicates.
        let Appended { stored, duplicates, .. } = &mut tally.appended;
        *duplicates +=
            first.duplicates_before(*stored + *duplicates - before.stored - before.duplicates);
        Ok(Some(match staged.fault {
            Some(Error::Conflict { id, .. }) => Some(tally.conflict(id)),
            fault => fault.or(first.fault.clone()),
        }))
    });
    drop(first);
    let fault = or_clean_up(engine, fault)?;
    drop(allowance);
    sweep_all(maintenance)?;
    retention::run(maintenance)?;
    fault.map_or(Ok(()), Err)
}
