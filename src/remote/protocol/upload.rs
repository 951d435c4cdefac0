//! Packing the entries that one log object is to add. All but a few go ahead of it as batches, so that the
//! object which has to win the race is small.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::pending::PendingUpload;
use super::round::Round;
use crate::error::{Error, Result};
use crate::ledger::Record;
use crate::ledger::link::Digest;
use crate::message::{IdSet, Message};
use crate::remote::format::batch::Batch;
use crate::remote::format::values::OutgoingBlobs;
use crate::remote::transport::{Task, permanent};
use crate::storage::history::Block;
use crate::store::state::State;

/// An upload should take about this long. Progress is recorded after each, so a link that often fails still
/// gets everything through.
const TARGET_TIME: Duration = Duration::from_secs(2);
/// The commit that records an upload lists each message that leaves an outbox, and must stay quick.
const MOST_ACKS: u64 = 1 << 17;
/// An upload is at most this many times as large as the last.
const GROWTH: u64 = 8;
const BATCHES_AHEAD: usize = 3;
/// How many uploaded blobs are remembered. One that is forgotten is at worst uploaded again.
const MOST_REMEMBERED: usize = 1 << 16;

/// What one upload hands on to the next.
#[derive(Default)]
pub(super) struct UploadHistory {
    blobs: HashSet<Digest>,
    /// How many bytes of messages the link has been seen to carry in the target time.
    fitting_bytes: u64,
}

#[derive(Default)]
pub(super) struct Upload {
    pub(super) history: UploadHistory,
    /// The last position that it covers, and how many folded positions it has passed.
    through: u64,
    folded: u64,
    /// The ids of all the entries that it covers, including those that the remote already has.
    ids: IdSet,
    /// The number of the messages that it adds to the log, and their size with their blobs.
    pub(super) count: u64,
    bytes: u64,
    most_bytes: u64,
    batches: Vec<Digest>,
    /// The messages and the blobs that are not on their way yet.
    inline: Batch,
    blobs: OutgoingBlobs,
    /// Each task has the number of messages in its batch.
    in_flight: VecDeque<(Task<Option<Digest>>, u64)>,
}

/// The error for a store that has folded entries which its remote lacks.
pub(super) fn folded_unsent(round: &Round) -> Error {
    let cause = "a prune has folded entries before they were sent; let the writer sync by itself, so that retention waits, and give it an unused remote";
    permanent(round.bucket().url(), cause)
}

impl Upload {
    pub(super) fn new(round: &Round, history: UploadHistory) -> Self {
        let (least, most) = round.thresholds().upload_bytes;
        let most_bytes = history.fitting_bytes.clamp(least, most);
        Self { history, through: round.link.sent, most_bytes, ..Self::default() }
    }

    /// Starts to upload the blobs so far, and `as_batch` the messages too.
    fn dispatch(&mut self, round: &mut Round, state: &State, as_batch: bool) -> Result<()> {
        if self.history.blobs.len() > MOST_REMEMBERED {
            self.history.blobs.clear();
        }
        let blobs = take(&mut self.blobs).without(&mut self.history.blobs);
        let batch = if as_batch { take(&mut self.inline) } else { Batch::default() };
        let (count, packs) = (batch.count, state.log.resolver().clone());
        let task = round.context.network.start(async move |bucket| {
            blobs.upload(&bucket, &packs, false).await?;
            if count == 0 { Ok(None) } else { batch.put(&bucket).await.map(Some) }
        });
        self.in_flight.push_back((task, count));
        self.wait(round, BATCHES_AHEAD)
    }

    fn dispatch_if_full(&mut self, round: &mut Round, state: &State) -> Result<()> {
        let is_full = self.inline.is_full(round.thresholds().batch_bytes);
        if is_full { self.dispatch(round, state, true) } else { Ok(()) }
    }

    /// Waits until at most `left` tasks are in flight. The totals count a batch as sent once it has arrived.
    fn wait(&mut self, round: &mut Round, left: usize) -> Result<()> {
        while self.in_flight.len() > left
            && let Some((task, count)) = self.in_flight.pop_front()
        {
            self.batches.extend(round.wait(task)?);
            let totals = &mut round.context.totals;
            (totals.sent, totals.to_send) =
                (totals.sent + count, totals.to_send.saturating_sub(count));
        }
        Ok(())
    }

    /// Moves on to `position`, over entries that are gone. They must have been folded before the store joined.
    fn skip_to(&mut self, round: &Round, position: u64) -> Result<()> {
        self.folded += position - self.through;
        self.through = position;
        if self.folded > round.link.folded { Err(folded_unsent(round)) } else { Ok(()) }
    }

    fn is_full(&self, state: &State) -> bool {
        self.bytes >= self.most_bytes
            || (self.count >= MOST_ACKS && !state.ledger.unacked.is_empty())
    }

    /// Covers `block` without decoding it, if the remote has all of it or none. Returns whether it could.
    fn add_block(&mut self, round: &mut Round, state: &State, block: Arc<Block>) -> Result<bool> {
        let (first, last) = block.bounds().positions.clone().into_inner();
        let is_whole = first > self.through.max(state.ledger.base.position)
            && last.checked_sub(first).is_some_and(|span| span + 1 == block.bounds().entries);
        let is_known = block.summary.is_within(&round.link.ahead);
        let is_new = block.values.is_empty() && !block.summary.may_hold(&round.link.ahead);
        let Some(runs) = block.summary.id_runs().filter(|_| is_whole && (is_known || is_new))
        else {
            return Ok(false);
        };
        self.skip_to(round, first - 1)?;
        self.through = last;
        runs.into_iter()
            .for_each(|(prefix, first, last)| self.ids.insert_range(prefix, first, last));
        if is_new {
            self.count += block.bounds().entries;
            self.bytes += self.inline.add_block(block);
        }
        self.dispatch_if_full(round, state).map(|()| true)
    }

    /// Covers the entries up to `last` one by one, as far as there is room.
    fn add_entries(&mut self, round: &mut Round, state: &State, last: u64) -> Result<()> {
        let (mut records, mut covered) = (state.log.records(self.through + 1..=last), Vec::new());
        while !self.is_full(state) {
            let Some(record) = records.next() else {
                self.skip_to(round, last.max(self.through))?;
                break;
            };
            let Record { position, message, .. } = record?.with_refs();
            self.skip_to(round, position - 1)?;
            self.through = position;
            if !round.link.ahead.contains(message.parsed_id()) {
                let bytes = message.full_size();
                (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
                self.inline.add(self.blobs.extract(&message, state.log.resolver())?, bytes);
            }
            covered.push(message);
            self.dispatch_if_full(round, state)?;
            // Ids are quicker to add in runs.
            if covered.len() == 256 {
                self.ids.extend(take(&mut covered).iter().map(Message::parsed_id));
                round.report_progress()?;
            }
        }
        self.ids.extend(covered.iter().map(Message::parsed_id));
        Ok(())
    }

    /// Adds the entries up to the position `last` that the remote lacks, as far as there is room. Afterwards the
    /// remote has every batch and blob that the upload refers to.
    pub(super) fn extend_to(&mut self, round: &mut Round, last: u64) -> Result<()> {
        let (state, due) = (round.head(), self.through + 1..=last);
        let (start, is_fresh) = (Instant::now(), self.bytes == 0);
        for block in state.log.blocks(|bounds| bounds.meets(&due)) {
            if self.is_full(&state) {
                break;
            }
            let block = block?;
            let end = *block.bounds().positions.end();
            if end > last || !self.add_block(round, &state, block)? {
                self.add_entries(round, &state, end.min(last))?;
            }
        }
        self.add_entries(round, &state, last)?;
        self.dispatch(round, &state, self.inline.size() > round.thresholds().inline_bytes)?;
        self.wait(round, 0)?;
        if is_fresh && self.bytes >= self.most_bytes {
            let fitting = self.bytes as f64 * TARGET_TIME.div_duration_f64(start.elapsed());
            self.history.fitting_bytes = (fitting as u64).min(self.bytes.saturating_mul(GROWTH));
        }
        Ok(())
    }

    pub(super) fn count_as_sent(&self, round: &mut Round) {
        let link = &mut round.link;
        (link.sent, link.folded) = (self.through, link.folded - self.folded);
        link.ahead = link.ahead.without(&self.ids);
        round.acks = round.acks.union(&self.ids);
        round.context.sent += self.count;
    }

    /// What it adds to the log.
    pub(super) fn contents(&self, round: &Round) -> Result<PendingUpload> {
        let (ids, batches) = (self.ids.without(&round.link.ahead), self.batches.clone());
        Ok(PendingUpload { ids, bytes: self.bytes, batches, inline: self.inline.pack()? })
    }

    /// As `contents`, but small even with its blobs, so that another replica can carry it beside many others.
    pub(super) fn make_pending(&mut self, round: &mut Round) -> Result<PendingUpload> {
        if self.inline.weight > round.thresholds().inline_bytes {
            self.dispatch(round, &round.head(), true)?;
            self.wait(round, 0)?;
        }
        self.contents(round)
    }
}
