//! Only one replica can write the log's next object, so in a crowd most would lose, and one on a slow
//! link always. A loser therefore leaves word of its messages, and a winner takes all that wait into its
//! own step. The loser then finds them in the log, as it does after a reply that was lost.
//!
//! Nothing depends on a word: its replica keeps the messages, and goes on trying by itself.

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Pieces};
use super::join;
use super::objects::{Kind, Sealed, format_for, hashed_name};
use super::round::Round;
use super::transport::{Bucket, Task};
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::message::Message;
use crate::message::ids::IdSet;
use crate::storage::files::stored::{Ids, decode, encode};

const FOLDER: &str = "waiting";
const AT_ONCE: usize = 16;
/// For one step. Both keep it within what a reader accepts.
const MOST_WORDS: usize = 128;
const MOST_STEP_BYTES: usize = 4 << 20;
/// Trouble with words, such as a lack of rights to their folder, must not keep a replica from sending.
const ALONE: (log::Level, &str) = (log::Level::Debug, "racing for the log alone");

/// Messages that wait for a place in the log. All that they refer to is in the remote.
#[derive(Default)]
pub(super) struct Waiting {
    pub(super) ids: IdSet,
    /// The size of the messages.
    pub(super) bytes: u64,
    pub(super) batches: Vec<Digest>,
    pub(super) own: Pieces,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    /// Of the log that it is meant for.
    origin: Digest,
    #[serde(borrow)]
    ids: Ids<'a>,
    bytes: u64,
    batches: Vec<Digest>,
    own: Pieces,
}

impl Waiting {
    /// Takes the place of the store's last word.
    pub(super) fn post(self, round: &mut Round) -> Result<()> {
        let Self { ids, bytes, batches, own } = self;
        let origin = join::origin_digest(round)?;
        let stored = Stored { origin, ids: Ids::of(&ids), bytes, batches, own };
        let (name, object) = (round.own_name(FOLDER), Sealed::new(Kind::Waiting, &encode(&stored)));
        // The winner would not know that its step needs a later format.
        let is_too_new = format_for(round.head().ledger.lamport_time) > 1;
        if is_too_new || object.bytes.len() as u64 > Kind::Waiting.most_bytes() {
            return Ok(());
        }
        round.call_if_able(ALONE, async move |bucket| bucket.put(&name, object.bytes).await)
    }

    /// `None` unless it is sound, and meant for `log`. A step cannot be taken back, and one with a bad
    /// word in it would stop every reader.
    async fn get(bucket: &Bucket, name: &str, log: Digest) -> Option<Self> {
        let object = Sealed::get(bucket, name, Kind::Waiting).await.ok()??;
        let Stored { origin, ids, bytes, batches, own } = decode(object.payload()).ok()?;
        let word = Self { ids: ids.load().ok()?, bytes, batches, own };
        (origin == log && word.has_true_ids()).then_some(())?;
        for batch in &word.batches {
            bucket.has(&hashed_name("batches", batch)).await.ok()?.then_some(())?;
        }
        Some(word)
    }

    /// As far as that shows without its batches.
    fn has_true_ids(&self) -> bool {
        let Ok(messages) = Batch::unpack(&self.own) else { return false };
        let mut ids = IdSet::default();
        ids.extend(messages.iter().map(Message::parsed_id));
        ids.without(&self.ids).is_empty() && self.batches.is_empty() == (ids == self.ids)
    }

    /// About what it adds to a step.
    fn step_bytes(&self) -> usize {
        64 * self.batches.len() + self.own.iter().map(|piece| 8 + piece.len()).sum::<usize>()
    }

    pub(super) fn add(&mut self, mut other: Self) {
        (self.ids, self.bytes) =
            (self.ids.union(&other.ids), self.bytes.saturating_add(other.bytes));
        self.batches.append(&mut other.batches);
        self.own.append(&mut other.own);
    }
}

/// The words that a replica has read, by their names.
#[derive(Default)]
pub(super) struct Words {
    others: Vec<(String, Waiting)>,
    /// Those that are of no use once its step is in the log.
    spent: Vec<String>,
}

impl Words {
    pub(super) fn read(round: &mut Round) -> Result<Self> {
        let (own, start) = (round.own_name(FOLDER), round.tip().number as usize);
        let log = join::origin_digest(round)?;
        round.call_if_able(ALONE, async move |bucket| {
            let mut names = Vec::new();
            bucket
                .list_after(FOLDER, FOLDER, |name| names.push(format!("{FOLDER}/{name}")))
                .await?;
            let (mut spent, mut names): (Vec<_>, _) =
                names.into_iter().partition(|name| *name == own);
            // If there are too many, each gets its turn.
            let first = start.wrapping_mul(MOST_WORDS) % names.len().max(1);
            names.rotate_left(first);
            names.truncate(MOST_WORDS);
            let get = async |name: String| (Waiting::get(&bucket, &name, log).await, name);
            let (mut words, mut others) =
                (stream::iter(names).map(get).buffered(AT_ONCE), Vec::new());
            while let Some((word, name)) = words.next().await {
                match word {
                    Some(word) => others.push((name, word)),
                    None => spent.push(name),
                }
            }
            Ok(Self { others, spent })
        })
    }

    /// What the step after the round's tip may carry of them. No id may be in the log twice, so that is
    /// only words with no id that the log, the store or another of them has.
    pub(super) fn guests(&mut self, round: &Round) -> Waiting {
        let (mut guests, mut room, state) = (Waiting::default(), MOST_STEP_BYTES, round.head());
        for (name, word) in self.others.drain(..) {
            let known = [&state.ledger.ids, &round.link.ahead, &guests.ids];
            if !word.ids.is_empty() && known.iter().all(|ids| word.ids.without(ids) == word.ids) {
                let Some(left) = room.checked_sub(word.step_bytes()) else { continue };
                room = left;
                guests.add(word);
            }
            self.spent.push(name);
        }
        guests
    }

    /// Spares the next winner the reading. A newer word that goes with them only makes its replica wait
    /// a little longer.
    pub(super) fn clear_away(self, round: &Round) -> Task<()> {
        round.course.network.start(async move |bucket| {
            bucket.try_delete(self.spent).await;
            Ok(())
        })
    }
}
