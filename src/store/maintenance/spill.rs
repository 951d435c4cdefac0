//! The entries of a merge, on their way into history.

use std::sync::Arc;

use super::checkpoint::trim_window;
use crate::collections::Str;
use crate::error::{Error, Result};
use crate::ledger::Ledger;
use crate::ledger::record::Commit;
use crate::message::ids::{IdSet, parse_id};
use crate::message::{Message, SortKey};
use crate::order::undo_flags::UndoFlag;
use crate::order::undo_flags::UndoFlags;
use crate::platform::parallel::together;
use crate::storage::archive::Archive;
use crate::storage::blobs::writer::Unknown;
use crate::storage::files::feed::Change;
use crate::storage::files::header::Header;
use crate::storage::history::part::Part;
use crate::storage::history::writer::HistoryWriter;
use crate::store::engine::admit::{Outcome, Request, Staging};
use crate::store::engine::guards::Writer;
use crate::store::engine::tally::Tally;
use crate::store::state::State;
use crate::store::state::off_lock_replay::OffLockReplay;
use crate::store::state::rebuild::{RunningReplay, from_history};
use crate::store::state::replay::{add_undos, find};

/// How many entries of a failed attempt are read back at a time.
const READ_BACK: u64 = 4096;
/// A batch of this many messages is written while the next is read.
const WORTH_A_THREAD: usize = 1024;

/// Messages in batches of a bounded size.
pub(crate) type Batches<'a> = &'a mut dyn Iterator<Item = Result<Vec<Message>>>;

/// Entries in parts that no snapshot lists, at the positions after those of `start`.
pub(super) struct Spill {
    pub(super) start: Arc<State>,
    /// The history of `start`, with its tail.
    archive: Archive,
    parts: Vec<Arc<Part>>,
    /// The bytes of their blocks.
    bytes: u64,
    /// The totals of these entries alone.
    added: Ledger,
    /// The ids that their duplicates take out of an outbox.
    pub(super) acks: Vec<Str>,
    /// For each run of duplicates in the stream: how many entries came before it, and its length.
    duplicates: Vec<(u64, u64)>,
    /// `start` with the entries. Its window lacks them until it is filled.
    pub(super) state: State,
    /// Why the stream ended early.
    pub(super) fault: Option<Error>,
}

impl Spill {
    pub(super) fn new(start: Arc<State>, acks: Vec<Str>) -> Result<Self> {
        let archive = start.archive_tail()?;
        let state =
            State { log: start.log.over(archive.clone(), &start.ledger), ..State::clone(&start) };
        let (parts, added, duplicates, fault) = Default::default();
        Ok(Self { start, archive, parts, bytes: 0, added, acks, duplicates, state, fault })
    }

    /// Stages the messages that come before a conflict.
    fn stage(&mut self, messages: Vec<Message>, tally: &mut Tally) -> Result<Commit> {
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

    /// Takes the marks of `commit`, which is written. Returns the least key at which it changes anything.
    fn flag(&mut self, commit: &Commit, tally: &mut Tally) -> Result<Option<SortKey>> {
        let State { ledger, undos, log, window } = &mut self.state;
        let named = add_undos(undos, ledger, &commit.records, &mut tally.notes(|_| true));
        let mut unmet = IdSet::default();
        let ids = named.iter().filter(|id| undos.target(id).is_none()).map(|id| parse_id(id));
        unmet.extend(ids.filter(|id| ledger.ids.contains(*id)));
        find(log, window, unmet)?.iter().for_each(|message| undos.meet(message));
        let targets = named.iter().filter_map(|id| Some(&undos.target(id)?.key));
        Ok(commit.records.iter().map(|record| record.key()).chain(targets).min().cloned())
    }

    /// Takes batches until they end or one is at fault, and replays.
    pub(super) fn fill(&mut self, batches: Batches, tally: &mut Tally) -> Result<()> {
        let (start, mut next) = (self.start.clone(), batches.next());
        let (mut least, mut running) = (None::<SortKey>, None);
        // Each batch is replayed while the next is being written.
        let mut unplayed = None::<(Commit, SortKey)>;
        let mut play = |unplayed: Option<(Commit, SortKey)>, undos: &UndoFlags| -> Result<()> {
            let Some((Commit { records, .. }, reach)) = unplayed else { return Ok(()) };
            let replay = match least {
                None => Some(RunningReplay::new(&start, &reach)?),
                Some(_) => running.take(),
            };
            let batch = records.into_iter().map(|record| record.message);
            running = replay.map_or(Ok(None), |replay| replay.take(batch, &reach, undos))?;
            least = least.take().into_iter().chain([reach]).min();
            Ok(())
        };
        while let Some(Ok(messages)) = next {
            let (mut commit, undos) = (self.stage(messages, tally)?, self.state.undos.clone());
            let causes = self.state.causes(commit.records.iter().map(|record| &record.message))?;
            self.added.causes.join(&causes);
            let goes_on = self.fault.is_none();
            let meanwhile = || {
                play(unplayed.take(), &undos).map(|()| goes_on.then(|| batches.next()).flatten())
            };
            next = self.write(&commit, meanwhile)??;
            self.acks.append(&mut commit.acks);
            unplayed = self.flag(&commit, tally)?.map(|reach| (commit, reach));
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
        Ok(())
    }

    /// As `OffLockReplay::catch_up`. It fails if another writer has stored one of these messages.
    pub(super) fn catch_up(
        &self,
        replay: &mut OffLockReplay,
        head: &State,
    ) -> Result<Option<usize>> {
        let gained = head.ledger.count - self.start.ledger.count;
        let count = replay.catch_up(head, |_| false, &mut |_, _, _| {})?;
        Ok(count.filter(|_| replay.state.ledger.count == self.state.ledger.count + gained))
    }

    /// Its entries again, for another attempt.
    pub(super) fn read_back(&self) -> impl Iterator<Item = Result<Vec<Message>>> {
        let (log, last) = (&self.state.log, self.state.ledger.count);
        (self.start.ledger.count + 1..=last).step_by(READ_BACK as usize).map(move |first| {
            let records = log.records(first..=last.min(first + READ_BACK - 1));
            records.map(|record| Ok(log.resolved(record?)?.message)).collect()
        })
    }

    /// How many duplicates the stream had before the entry with this index.
    pub(super) fn duplicates_before(&self, index: u64) -> u64 {
        self.duplicates.iter().filter(|(before, _)| *before <= index).map(|(_, run)| run).sum()
    }

    /// `head`, followed by these entries. `prepared` has the same ones.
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
    pub(super) fn publish(&self, writer: &mut Writer, mut replay: OffLockReplay) -> Result<bool> {
        let (engine, (head, covered)) = (writer.engine(), writer.begin_snapshot()?);
        if self.catch_up(&mut replay, &head)?.is_none() {
            return Ok(false);
        }
        let mut state = self.after(&head, replay.state)?;
        state.window.forget_rewinds();
        trim_window(engine, &mut state);
        let header = Header::new(self.archive.volumes().store(), covered.end);
        if !engine.is_in_memory() {
            let mut new_ids = head.log.free_ids_in_tail();
            new_ids.extend(self.added.ids.free().map(Str::from));
            let (saved, floor) = (state.saved(), state.window.floor());
            let (archive, image) =
                state.log.archive().with_state(&saved, floor, new_ids, Unknown::Leave)?;
            archive.prepare_snapshot(&header, &image)?;
            writer.or_poison(archive.publish_snapshot())?;
            state.log = state.log.over(archive, &state.ledger);
        }
        writer.trim_journal(covered, &header, Change::Rewrite)?;
        writer.publish(Arc::new(state), None);
        Ok(true)
    }
}
