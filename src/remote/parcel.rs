//! The entries that one object of the log is to carry. All but a few go ahead of it, as batches,
//! so the object that has to win a race is small.

use std::collections::VecDeque;

use super::bookmark::overtaken;
use super::objects::{Kind, Sealed, hashed_name};
use super::round::Round;
use super::tasks::Task;
use super::values::Outgoing;
use crate::error::Result;
use crate::model::ids::IdSet;
use crate::model::link::Digest;
use crate::model::message::Message;
use crate::model::record::Record;
use crate::storage::codec::{Packing, encode_messages};
use crate::store::state::State;

/// These count messages as MessagePack, with their large values.
const MOST_OWN: u64 = if cfg!(test) { 1 << 10 } else { 256 << 10 };
const FULL_BATCH: u64 = if cfg!(test) { 2 << 10 } else { 4 << 20 };
/// Progress is recorded after each parcel, in a commit that lists what it acknowledges.
const FULL_PARCEL: u64 = if cfg!(test) { 256 << 10 } else { 128 << 20 };
const MOST_MESSAGES: u64 = 1 << 17;
const BATCHES_AHEAD: usize = 3;
/// A value that is forgotten is at worst uploaded again.
const MOST_REMEMBERED: usize = 1 << 16;

pub(super) struct Parcel {
    /// The last position that it covers, and how many folded ones that passes.
    pub(super) through: u64,
    pub(super) folded: u64,
    /// Of all the entries that it covers, and of those among them that it carries.
    pub(super) ids: IdSet,
    pub(super) count: u64,
    pub(super) bytes: u64,
    pub(super) batches: Vec<Digest>,
    /// What no batch has. It holds references in place of large values.
    own: Vec<Message>,
    own_bytes: u64,
    values: Outgoing,
    uploads: VecDeque<(Task<Option<Digest>>, u64)>,
}

impl Parcel {
    pub(super) fn after(sent: u64) -> Self {
        let (folded, ids, count, bytes, batches, own, own_bytes, values, uploads) =
            Default::default();
        Self { through: sent, folded, ids, count, bytes, batches, own, own_bytes, values, uploads }
    }

    pub(super) fn own(&self) -> Vec<u8> {
        encode_messages(self.own.iter(), Packing::Compressed)
    }

    /// Starts to upload the large values so far, and the messages too `as_batch`.
    fn dispatch(&mut self, round: &mut Round, state: &State, as_batch: bool) -> Result<()> {
        let uploaded = &mut round.course.uploaded;
        if uploaded.len() > MOST_REMEMBERED {
            uploaded.clear();
        }
        let (values, packs) =
            (std::mem::take(&mut self.values).without(uploaded), state.log.filler().clone());
        let messages = if as_batch { std::mem::take(&mut self.own) } else { Vec::new() };
        self.own_bytes *= u64::from(!as_batch);
        let count = messages.len() as u64;
        let task = round.course.network.start(async move |bucket| {
            values.upload(&bucket, &packs, false).await?;
            if messages.is_empty() {
                return Ok(None);
            }
            let batch = encode_messages(messages.iter(), Packing::Compressed);
            let Sealed { bytes, digest } = Sealed::new(Kind::Batch, &batch);
            bucket.put(&hashed_name("batches", &digest), bytes).await.map(|()| Some(digest))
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

    /// Adds the entries up to the position `last` that the remote lacks, as far as there is room.
    /// All that it refers to is then in the remote.
    pub(super) fn fill(&mut self, round: &mut Round, last: u64) -> Result<()> {
        let (state, mut ids) = (round.head(), Vec::new());
        let mut records = state.log.records(self.through + 1..=last);
        while self.bytes < FULL_PARCEL && self.count < MOST_MESSAGES {
            let Some(Record { position, message, .. }) = records.next().transpose()? else {
                self.pass_to(round, last.max(self.through))?;
                break;
            };
            self.pass_to(round, position - 1)?;
            self.through = position;
            if !round.link.ahead.contains(message.parsed_id()) {
                let bytes = message.full_size();
                (self.count, self.bytes) = (self.count + 1, self.bytes + bytes);
                self.own_bytes += bytes;
                self.own.push(self.values.message(&message)?);
            }
            ids.push(message);
            if self.own_bytes >= FULL_BATCH {
                self.dispatch(round, &state, true)?;
            }
            if ids.len() == 256 {
                self.ids.extend(std::mem::take(&mut ids).iter().map(Message::parsed_id));
                round.pulse()?;
            }
        }
        self.ids.extend(ids.iter().map(Message::parsed_id));
        let is_long = self.own.iter().map(Message::size).sum::<u64>() > MOST_OWN;
        self.dispatch(round, &state, is_long)?;
        self.await_uploads(round, 0)
    }
}
