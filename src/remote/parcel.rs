//! The entries that one object of the log is to carry. All but a few go ahead of it, as batches,
//! so the object that has to win a race is small.

use crate::storage::blobs::unresolved::Unresolved;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::bookmark::overtaken;
use super::objects::{Kind, Sealed, hashed_name};
use super::round::Round;
use super::transport::Task;
use super::values::Outgoing;
use super::waiting::Waiting;
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::ledger::record::Record;
use crate::message::Message;
use crate::message::ids::IdSet;
use crate::storage::files::stored::encode;
use crate::storage::history::part::Block;
use crate::store::state::State;

/// Progress is recorded after each parcel, so one should take about this long, and a link that often
/// fails still gets through. Sizes are of messages, with their large values.
const GOOD_TIME: Duration = Duration::from_secs(2);
const SMALLEST: u64 = if cfg!(test) { 256 << 10 } else { 512 << 10 };
const LARGEST: u64 = if cfg!(test) { SMALLEST } else { 128 << 20 };
/// The commit that records it lists each message that leaves an outbox, and must stay quick.
const MOST_ACKS: u64 = 1 << 17;
/// The most by which one parcel is larger than the last.
const GROWTH: u64 = 8;
const BATCHES_AHEAD: usize = 3;
/// A value that is forgotten is at worst uploaded again.
const MOST_REMEMBERED: usize = 1 << 16;

pub(super) struct Parcel {
    /// The last position that it covers, and how many folded ones that passes.
    through: u64,
    folded: u64,
    /// Of all the entries that it covers, and of those among them that it carries.
    ids: IdSet,
    pub(super) count: u64,
    bytes: u64,
    most_bytes: u64,
    batches: Vec<Digest>,
    /// What is left for the object itself.
    own: Batch,
    values: Outgoing,
    uploads: VecDeque<(Task<Option<Digest>>, u64)>,
}

impl Parcel {
    pub(super) fn after(round: &Round) -> Self {
        let (through, most_bytes) =
            (round.link.sent, round.course.parcel_bytes.unwrap_or(SMALLEST));
        let (folded, ids, count, bytes, batches, own, values, uploads) = Default::default();
        Self { through, folded, ids, count, bytes, most_bytes, batches, own, values, uploads }
    }

    /// Starts to upload the large values so far, and the messages too `as_batch`.
    fn dispatch(&mut self, round: &mut Round, state: &State, as_batch: bool) -> Result<()> {
        let uploaded = &mut round.course.uploaded;
        if uploaded.len() > MOST_REMEMBERED {
            uploaded.clear();
        }
        let (values, packs) =
            (std::mem::take(&mut self.values).without(uploaded), state.log.resolver().clone());
        let batch = if as_batch { std::mem::take(&mut self.own) } else { Batch::default() };
        let count = batch.count;
        let task = round.course.network.start(async move |bucket| {
            values.upload(&bucket, &packs, false).await?;
            if count == 0 {
                return Ok(None);
            }
            let Sealed { bytes, digest } = Sealed::new(Kind::Batch, &encode(&batch.pieces()?));
            bucket.put_hashed(&hashed_name("batches", &digest), bytes).await.map(|()| Some(digest))
        });
        self.uploads.push_back((task, count));
        self.await_uploads(round, BATCHES_AHEAD)
    }

    fn await_uploads(&mut self, round: &mut Round, left: usize) -> Result<()> {
        while self.uploads.len() > left
            && let Some((task, count)) = self.uploads.pop_front()
        {
            self.batches.extend(round.wait(task)?);
            round.show_sent(count);
        }
        Ok(())
    }

    /// Moves on to `position`. Those before it that are missing must be known to be folded.
    fn pass_to(&mut self, round: &Round, position: u64) -> Result<()> {
        self.folded += position - self.through;
        self.through = position;
        if self.folded > round.link.folded { Err(overtaken(round)) } else { Ok(()) }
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
        self.pass_to(round, first - 1)?;
        self.through = last;
        runs.into_iter()
            .for_each(|(prefix, first, last)| self.ids.insert_range(prefix, first, last));
        if is_new {
            self.count += block.bounds().entries;
            self.bytes += self.own.add_block(block);
        }
        if self.own.is_full() {
            self.dispatch(round, state, true)?;
        }
        Ok(true)
    }

    /// Covers the entries up to `last` one by one, as far as there is room.
    fn add_entries(&mut self, round: &mut Round, state: &State, last: u64) -> Result<()> {
        let (mut records, mut covered) = (state.log.records(self.through + 1..=last), Vec::new());
        while !self.is_full(state) {
            let Some(Record { position, message, .. }) =
                records.next().transpose()?.map(Unresolved::with_refs)
            else {
                self.pass_to(round, last.max(self.through))?;
                break;
            };
            self.pass_to(round, position - 1)?;
            self.through = position;
            if !round.link.ahead.contains(message.parsed_id()) {
                let bytes = message.full_size();
                (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
                self.own.add(self.values.message(&message)?, bytes);
            }
            covered.push(message);
            if self.own.is_full() {
                self.dispatch(round, state, true)?;
            }
            // Ids are quicker to add in runs.
            if covered.len() == 256 {
                self.ids.extend(std::mem::take(&mut covered).iter().map(Message::parsed_id));
                round.pulse()?;
            }
        }
        self.ids.extend(covered.iter().map(Message::parsed_id));
        Ok(())
    }

    /// Adds the entries up to the position `last` that the remote lacks, as far as there is room.
    /// All that it refers to is then in the remote.
    pub(super) fn fill(&mut self, round: &mut Round, last: u64) -> Result<()> {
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
        self.dispatch(round, &state, !self.own.is_small())?;
        self.await_uploads(round, 0)?;
        if is_fresh && self.bytes >= self.most_bytes {
            let fitting = self.bytes as f64 * GOOD_TIME.div_duration_f64(start.elapsed());
            let most = LARGEST.min(self.bytes.saturating_mul(GROWTH));
            round.course.parcel_bytes = Some((fitting as u64).min(most).max(SMALLEST));
        }
        Ok(())
    }

    pub(super) fn count_as_sent(&self, round: &mut Round) {
        let link = &mut round.link;
        (link.sent, link.folded) = (self.through, link.folded - self.folded);
        link.ahead = link.ahead.without(&self.ids);
        round.acks = round.acks.union(&self.ids);
        round.course.sent += self.count;
    }

    /// What it adds to the log.
    pub(super) fn contents(&self, round: &Round) -> Result<Waiting> {
        let (ids, batches) = (self.ids.without(&round.link.ahead), self.batches.clone());
        Ok(Waiting { ids, bytes: self.bytes, batches, own: self.own.pieces()? })
    }

    /// As that, in a form that another replica's step can carry beside many others.
    pub(super) fn word(&mut self, round: &mut Round) -> Result<Waiting> {
        if !self.own.is_light() {
            self.dispatch(round, &round.head(), true)?;
            self.await_uploads(round, 0)?;
        }
        self.contents(round)
    }
}
