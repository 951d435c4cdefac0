//! A replica on a slow link would lose every race for a busy log. So one that keeps losing leaves
//! word of its batches, and the next winner lists them in its own step. The loser then finds its
//! messages in the log, as it does after a reply that was lost.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::objects::{Kind, Sealed};
use super::round::Round;
use super::tasks::Task;
use crate::error::Result;
use crate::model::ids::IdSet;
use crate::model::link::Digest;
use crate::storage::files::stored::{Decoded, Ids, decode, encode};

const NAME: &str = "waiting";
/// A replica that sends looks for others' word at most this often.
const LOOK_EVERY: Duration = Duration::from_secs(if cfg!(test) { 0 } else { 2 });

/// Batches that are in the remote, and wait for a place in the log.
pub(super) struct Waiting {
    pub(super) ids: IdSet,
    /// The size of their messages.
    pub(super) bytes: u64,
    pub(super) batches: Vec<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    ids: Ids<'a>,
    bytes: u64,
    batches: Vec<Digest>,
}

impl Waiting {
    /// Takes the place of any other's, whose replica will leave word again. Nothing depends on it, so
    /// nobody need wait for it.
    pub(super) fn post(self, round: &Round) -> Task<()> {
        let stored = Stored { ids: Ids::of(&self.ids), bytes: self.bytes, batches: self.batches };
        let object = Sealed::new(Kind::Waiting, &encode(&stored));
        round.course.network.start(async move |bucket| bucket.put(NAME, object.bytes).await)
    }

    fn load(object: Sealed) -> Decoded<Self> {
        let Stored { ids, bytes, batches } = decode(object.payload())?;
        Ok(Self { ids: ids.load()?, bytes, batches })
    }

    /// The last word that was left, if it is time to look.
    pub(super) fn look(round: &mut Round) -> Result<Option<Self>> {
        if round.course.looked_at.is_some_and(|then| then.elapsed() < LOOK_EVERY) {
            return Ok(None);
        }
        round.course.looked_at = Some(Instant::now());
        round.call(async |bucket| {
            let found = Sealed::get(&bucket, NAME, Kind::Waiting).await?.map(Self::load);
            found.transpose().map_err(|cause| bucket.damaged(NAME, cause))
        })
    }

    /// Whether the log, as far as it has been read, and the store have none of its ids. No id may be in
    /// the log twice.
    pub(super) fn is_new(&self, round: &Round) -> bool {
        self.ids.without(&round.head().ledger.ids).without(&round.link.ahead) == self.ids
    }
}
