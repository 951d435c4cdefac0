//! Merging a long stream of late messages. In commits of a bounded size, each would replay what sorts
//! after it. So they all go straight into history, are replayed once, and count when a snapshot
//! lists them. Other writers go on meanwhile, and their entries come first.

use std::sync::Arc;

use super::checkpoint::{or_clean_up, sweep_all, trim_window};
use super::retain;
use crate::error::{Error, Result};
use crate::model::Str;
use crate::model::ids::{IdSet, parse_id};
use crate::model::message::{Message, SortKey};
use crate::model::record::{Commit, Ledger, Mark};
use crate::storage::archive::Archive;
use crate::storage::files::header::Header;
use crate::storage::history::part::Part;
use crate::storage::history::writer::HistoryWriter;
use crate::storage::values::thinner::Unknown;
use crate::store::engine::Engine;
use crate::store::engine::admit::{Outcome, Request, Staging};
use crate::store::engine::guards::{Maintenance, Writer};
use crate::store::engine::tally::Tally;
use crate::store::state::State;
use crate::store::state::log::Log;
use crate::store::state::past::from_history;
use crate::store::state::rehearsal::Rehearsal;
use crate::store::state::replay::{add_marks, find};
use crate::timeline::marks::Marks;

/// Writers wait for the attempt with this number, so that none of them can store one of its messages.
const LAST_ATTEMPT: u32 = 3;
/// How many entries of a failed attempt are read back at a time.
const READ_BACK: u64 = 4096;

/// Messages in batches of a bounded size.
pub(crate) type Batches<'a> = &'a mut dyn Iterator<Item = Result<Vec<Message>>>;

/// Entries in parts that no snapshot lists, at the positions after those of `start`.
struct Spill {
    start: Arc<State>,
    /// The history of `start`, with its tail.
    archive: Archive,
    parts: Vec<Arc<Part>>,
    /// The bytes of their blocks, and of their messages.
    bytes: u64,
    weight: u64,
    /// The totals of these entries alone.
    added: Ledger,
    /// The ids that their duplicates take out of an outbox.
    acks: Vec<Str>,
    /// `start` with the entries. Its window lacks them until `replay`.
    state: State,
    /// The least key at which they change anything.
    reach: Option<SortKey>,
    /// Why the stream ended early.
    fault: Option<Error>,
}

impl Spill {
    fn new(start: Arc<State>) -> Result<Self> {
        let archive = start.archive_tail()?;
        let state = State { log: Log::new(archive.clone(), &start.ledger), ..State::clone(&start) };
        let (parts, added, acks, reach, fault) = Default::default();
        Ok(Self { start, archive, parts, bytes: 0, weight: 0, added, acks, state, reach, fault })
    }

    /// Takes the messages that come before a conflict.
    fn add(&mut self, messages: Vec<Message>, tally: &mut Tally) -> Result<()> {
        let (mut staging, request) = (Staging::new(&self.state), Request::Append(messages));
        let receipts = match (staging.admit(&request)?, request) {
            (Ok(Outcome { receipts, .. }), _) => receipts,
            (Err(Error::Conflict { id, index }), Request::Append(mut messages)) => {
                messages.truncate(index);
                self.add(messages, tally)?;
                self.fault = Some(tally.conflict(id));
                return Ok(());
            }
            (Err(error), _) => return Err(error),
        };
        let commit = staging.finish();
        let State { ledger, marks, log, window } = &mut self.state;
        for mut receipt in receipts {
            receipt.behind_base = ledger.base.follows(receipt.message.key());
            tally.count(&receipt);
        }
        let parts = std::mem::take(&mut self.parts);
        let mut writer = HistoryWriter::new(self.archive.values(), None, parts, self.bytes);
        commit.records.iter().try_for_each(|record| writer.add_record(record))?;
        (self.parts, self.bytes) = writer.finish()?;
        [&mut *ledger, &mut self.added].into_iter().for_each(|ledger| ledger.add(&commit));
        let mut archive = self.archive.refreshed();
        archive.parts.extend(self.parts.iter().cloned());
        *log = Log::new(archive, ledger);

        let named = add_marks(marks, ledger, &commit.records, &mut tally.notes(|_| true));
        let mut unmet = IdSet::default();
        let ids = named.iter().filter(|id| marks.target(id).is_none()).map(|id| parse_id(id));
        unmet.extend(ids.filter(|id| ledger.ids.contains(*id)));
        find(log, window, unmet)?.iter().for_each(|message| marks.meet(message));
        let targets = named.iter().filter_map(|id| Some(&marks.target(id)?.key));
        let keys = commit.records.iter().map(|record| record.key()).chain(targets);
        self.reach = keys.chain(&self.reach).min().cloned();
        self.weight += commit.weight();
        self.acks.extend(commit.acks);
        Ok(())
    }

    /// Takes batches until they end, one is at fault, or it weighs `most`.
    fn fill(&mut self, batches: Batches, most: u64, tally: &mut Tally) -> Result<()> {
        while self.fault.is_none()
            && self.weight < most
            && let Some(batch) = batches.next()
        {
            match batch {
                Ok(messages) => self.add(messages, tally)?,
                Err(error) => self.fault = Some(error),
            }
        }
        Ok(())
    }

    fn replay(&mut self, tally: &mut Tally) -> Result<()> {
        let State { ledger, marks, log, window } = &mut self.state;
        if let Some(reach) = &self.reach {
            let notes = &mut tally.notes(|message| self.added.ids.contains(message.parsed_id()));
            *window = from_history(log, marks, ledger.count, Some(reach), notes)?;
        }
        Ok(())
    }

    /// As `Rehearsal::catch_up`. It fails if another writer has stored one of these messages.
    fn catch_up(&self, rehearsal: &mut Rehearsal, head: &State) -> Result<Option<usize>> {
        let gained = head.ledger.count - self.start.ledger.count;
        let count = rehearsal.catch_up(head, &mut |_, _, _| {})?;
        Ok(count.filter(|_| rehearsal.state.ledger.count == self.state.ledger.count + gained))
    }

    /// Its entries again, for another attempt.
    fn read_back(&self) -> impl Iterator<Item = Result<Vec<Message>>> {
        let (log, last) = (&self.state.log, self.state.ledger.count);
        (self.start.ledger.count + 1..=last).step_by(READ_BACK as usize).map(move |first| {
            let records = log.records(first..=last.min(first + READ_BACK - 1));
            records.map(|record| Ok(log.filled(record?)?.message)).collect()
        })
    }

    /// `head`, followed by these entries. `rehearsed` has the same ones.
    fn after(&self, head: &State, rehearsed: State) -> Result<State> {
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
        let own = self.state.marks.all().filter(|mark| mark.position > others.count);
        let own = own.map(|mark| Mark { position: mark.position + shift, ..mark.clone() });
        let marks = Marks::new(head.marks.all().cloned().chain(own), rehearsed.marks.targets());
        let log = Log::new(archive.refreshed(), &ledger);
        Ok(State { ledger, marks, window: rehearsed.window, log })
    }

    /// Returns false if another writer has stored one of these messages.
    fn publish(&self, writer: &mut Writer, mut rehearsal: Rehearsal) -> Result<bool> {
        let (engine, (head, covered)) = (writer.engine(), writer.begin_snapshot()?);
        if self.catch_up(&mut rehearsal, &head)?.is_none() {
            return Ok(false);
        }
        let mut state = self.after(&head, rehearsal.state)?;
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
            state.log = Log::new(archive, &state.ledger);
        }
        writer.trim_journal(covered, &header)?;
        writer.publish(Arc::new(state), None);
        Ok(true)
    }
}

/// Returns the spill, and whether it was published.
fn attempt(
    maintenance: &mut Maintenance,
    batches: Batches,
    tally: &mut Tally,
    most: u64,
    writers_wait: bool,
) -> Result<(Spill, bool)> {
    let engine: &Engine = maintenance.engine();
    let mut writer = maintenance.writer();
    let (start, _) = writer.begin_snapshot()?;
    let work = || -> Result<_> {
        let mut spill = Spill::new(start)?;
        spill.fill(batches, most, tally)?;
        spill.replay(tally)?;
        #[cfg(test)]
        engine.options().tripwire.pass("merge");
        let mut rehearsal = Rehearsal::new(spill.state.clone(), spill.start.ledger.count);
        let has_caught_up = engine.close_in(|head| spill.catch_up(&mut rehearsal, head))?;
        Ok((spill, has_caught_up.then_some(rehearsal)))
    };
    let outcome = if writers_wait {
        work()
    } else {
        drop(writer);
        let outcome = work();
        writer = maintenance.writer();
        outcome
    };
    let (spill, rehearsal) = outcome?;
    let is_published = rehearsal.map_or(Ok(false), |done| spill.publish(&mut writer, done))?;
    Ok((spill, is_published))
}

/// Stores batches until they end, or until a limit on the folder's size calls for a prune. If one is
/// at fault, what came before the fault is stored.
pub(crate) fn run(
    maintenance: &mut Maintenance,
    batches: Batches,
    tally: &mut Tally,
) -> Result<()> {
    let (engine, before) = (maintenance.engine(), tally.appended);
    let patience = engine.schedule().stretch();
    let most = engine.options().share_of_limit().map_or(u64::MAX, |share| 2 * share);
    let mut merge = || {
        let (mut spill, mut is_published) = attempt(maintenance, batches, tally, most, false)?;
        let (mut fault, mut attempts) = (spill.fault.take(), 1);
        while !is_published {
            attempts += 1;
            let (last, wait) = (spill, attempts >= LAST_ATTEMPT);
            let again = |tally: &mut Tally| {
                attempt(maintenance, &mut last.read_back(), tally, u64::MAX, wait)
            };
            (spill, is_published) = tally.recount(before, again)?;
            fault = spill.fault.take().or(fault);
        }
        Ok(fault)
    };
    let fault = or_clean_up(engine, merge())?;
    drop(patience);
    sweep_all(maintenance)?;
    retain::run(maintenance)?;
    fault.map_or(Ok(()), Err)
}
