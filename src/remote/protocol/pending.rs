//! Pending uploads, by which the winner of a race for the log carries the losers' messages.
//!
//! Under contention most replicas would lose, and one on a slow link always would. So a loser posts its upload,
//! and a winner adds all that are posted to its own log object. The loser then finds its messages in the log.
//! A pending upload is only a hint. If it is lost, its replica uploads the messages itself.

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::log_check::check_tip;
use super::round::Round;
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::message::{IdSet, Message};
use crate::remote::format::batch::{Batch, batch_name};
use crate::remote::format::envelope::{Kind, Opened};
use crate::remote::format::log::{log_name, tip_at};
use crate::remote::transport::{Bucket, Task};
use crate::storage::files::stored::{Ids, decode, encode};

const FOLDER: &str = "waiting";
const AT_ONCE: usize = 16;
/// The most that one log object carries. Both limits keep it within what a reader accepts.
const MOST_CARRIED: usize = 128;
const MOST_CARRIED_BYTES: usize = 4 << 20;
/// Trouble with pending uploads, such as a lack of rights to their folder, must not stop a replica's sending.
const ALONE: (log::Level, &str) = (log::Level::Debug, "racing for the log alone");

/// Messages that wait for a place in the log. Their batches and blobs are already in the remote.
#[derive(Default)]
pub(super) struct PendingUpload {
    pub(super) ids: IdSet,
    /// The size of the messages.
    pub(super) bytes: u64,
    pub(super) batches: Vec<Digest>,
    pub(super) inline: Vec<ByteBuf>,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    /// The digest of the origin of the log that it is meant for.
    origin: Digest,
    #[serde(borrow)]
    ids: Ids<'a>,
    bytes: u64,
    batches: Vec<Digest>,
    inline: Vec<ByteBuf>,
}

impl PendingUpload {
    /// `None` unless it is sound, and meant for `log`. A log object cannot be taken back, and one that carried
    /// a bad upload would stop every reader.
    async fn get(bucket: &Bucket, name: &str, log: Digest) -> Option<Self> {
        let load = |object: Opened| {
            let Stored { origin, ids, bytes, batches, inline } = decode(object.payload)?;
            Ok((origin, Self { ids: ids.load()?, bytes, batches, inline }))
        };
        let (origin, upload) = Kind::PendingUpload.get(bucket, name, load).await.ok()??;
        (origin == log && upload.has_true_ids()).then_some(())?;
        for batch in &upload.batches {
            bucket.has(&batch_name(batch)).await.ok()?.then_some(())?;
        }
        Some(upload)
    }

    /// Checks `ids` against the messages, as far as that can be done without downloading the batches.
    fn has_true_ids(&self) -> bool {
        let Ok(messages) = Batch::unpack(&self.inline) else { return false };
        let mut ids = IdSet::default();
        ids.extend(messages.iter().map(Message::parsed_id));
        ids.without(&self.ids).is_empty() && self.batches.is_empty() == (ids == self.ids)
    }

    /// About how many bytes it adds to a log object.
    fn carried_bytes(&self) -> usize {
        64 * self.batches.len() + self.inline.iter().map(|piece| 8 + piece.len()).sum::<usize>()
    }

    pub(super) fn add(&mut self, other: Self) {
        self.ids = self.ids.union(&other.ids);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.batches.extend(other.batches);
        self.inline.extend(other.inline);
    }
}

/// The remote's folder of pending uploads, which has at most one for each store.
#[derive(Default)]
pub(super) struct PendingFolder {
    origin: Option<Digest>,
}

impl PendingFolder {
    /// The digest of the log's origin, which is read once.
    fn origin(&mut self, round: &mut Round) -> Result<Digest> {
        if let Some(digest) = self.origin {
            return Ok(digest);
        }
        let origin = round.call(async |bucket| tip_at(&bucket, 0).await)?;
        // This comes second, so that the origin cannot be that of a log which has replaced this one.
        check_tip(round)?;
        let origin = origin.ok_or_else(|| round.bucket().missing(&log_name(0)))?;
        Ok(*self.origin.insert(origin.digest))
    }

    /// Replaces the store's last pending upload.
    pub(super) fn post(&mut self, round: &mut Round, upload: PendingUpload) -> Result<()> {
        let PendingUpload { ids, bytes, batches, inline } = upload;
        let stored =
            Stored { origin: self.origin(round)?, ids: Ids::of(&ids), bytes, batches, inline };
        let (name, object) =
            (round.own_name(FOLDER), Kind::PendingUpload.seal(1, &encode(&stored)));
        // The winner would not know that its log object needs a later format.
        let is_too_new = round.head().ledger.remote_format() > 1;
        if is_too_new || object.bytes.len() as u64 > Kind::PendingUpload.most_bytes() {
            return Ok(());
        }
        let posted = round.call(async move |bucket| bucket.put(&name, object.bytes).await);
        round.tolerate(posted, ALONE)
    }

    pub(super) fn read(&mut self, round: &mut Round) -> Result<Candidates> {
        let (own, turn) = (round.own_name(FOLDER), round.tip().number as usize);
        let log = self.origin(round)?;
        let found = round.call(async move |bucket| {
            let (mut names, mut found) = (Vec::new(), Candidates::default());
            bucket.list_after(FOLDER, FOLDER, |it| names.push(format!("{FOLDER}/{it}"))).await?;
            found.spent.extend(names.extract_if(.., |name| *name == own));
            // If there are too many, each gets its turn.
            let first = turn.wrapping_mul(MOST_CARRIED) % names.len().max(1);
            names.rotate_left(first);
            names.truncate(MOST_CARRIED);
            let get = async |name: String| (PendingUpload::get(&bucket, &name, log).await, name);
            let mut uploads = stream::iter(names).map(get).buffered(AT_ONCE);
            while let Some((upload, name)) = uploads.next().await {
                match upload {
                    Some(upload) => found.uploads.push((name, upload)),
                    None => found.spent.push(name),
                }
            }
            Ok(found)
        });
        round.tolerate(found, ALONE)
    }
}

/// The other replicas' pending uploads that this one has read, with their names.
#[derive(Default)]
pub(super) struct Candidates {
    uploads: Vec<(String, PendingUpload)>,
    /// The names that are of no more use once this replica has won.
    spent: Vec<String>,
}

impl Candidates {
    /// Merges the uploads that the log's next object can carry. No id may be in the log twice, so this leaves
    /// out any that shares an id with the log, the store, or an upload chosen before it.
    pub(super) fn choose(&mut self, round: &Round) -> PendingUpload {
        let (mut all, mut room, state) =
            (PendingUpload::default(), MOST_CARRIED_BYTES, round.head());
        for (name, upload) in self.uploads.drain(..) {
            let (ids, known) = (&upload.ids, [&state.ledger.ids, &round.link.ahead, &all.ids]);
            if !ids.is_empty() && known.iter().all(|known| ids.without(known) == *ids) {
                let Some(left) = room.checked_sub(upload.carried_bytes()) else { continue };
                room = left;
                all.add(upload);
            }
            self.spent.push(name);
        }
        all
    }

    /// Spares the next winner their reading. If this deletes a newer upload, its replica only waits a little longer.
    pub(super) fn delete_spent(self, round: &Round) -> Task<()> {
        round.context.network.start(async move |bucket| {
            bucket.try_delete(self.spent).await;
            Ok(())
        })
    }
}
