//! The remote's log: an origin with the number 0, and then a chain of numbered objects.

use serde::{Deserialize, Serialize};

use super::envelope::{Kind, MISPLACED, Opened, Sealed};
use crate::error::Result;
use crate::ledger::LogTip;
use crate::ledger::link::Digest;
use crate::message::IdSet;
use crate::remote::transport::{Bucket, LOG};
use crate::storage::files::stored::{Ids, decode, encode, ensure};
use crate::storage::random_token;

/// How many of the log's objects share a folder. A file system can only list a whole folder.
const PER_FOLDER: u64 = 10_000;

fn folder_name(number: u64) -> String {
    format!("{LOG}/{:012}", number / PER_FOLDER)
}

pub(crate) fn log_name(number: u64) -> String {
    format!("{}/{:04}", folder_name(number), number % PER_FOLDER)
}

/// The base that all replicas share.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct CommonBase {
    /// The digest of its object.
    pub(crate) digest: Digest,
    /// Equal bases have the same fingerprint, however they were encoded.
    pub(crate) fingerprint: Digest,
}

pub(crate) struct Origin {
    pub(crate) base: Option<CommonBase>,
    /// The numbered ids in that base.
    pub(crate) ids: IdSet,
    pub(crate) tip: LogTip,
    pub(crate) format: u32,
}

#[derive(Serialize, Deserialize)]
struct StoredOrigin<'a> {
    /// A random number, which tells this log from any other.
    scene: u64,
    until_snapshot: u64,
    base: Option<CommonBase>,
    #[serde(borrow)]
    ids: Ids<'a>,
}

impl Origin {
    /// `format` is that of the base, so that a release which cannot read the base goes no further.
    pub(crate) fn seal(format: u32, base: Option<CommonBase>, ids: &IdSet, due: u64) -> Sealed {
        let (scene, ids) = (random_token(), Ids::ranges_of(ids));
        Kind::Origin.seal(format, &encode(&StoredOrigin { scene, until_snapshot: due, base, ids }))
    }

    pub(crate) async fn get(bucket: &Bucket) -> Result<Option<Self>> {
        let load = |Opened { payload, digest, format }: Opened| {
            let StoredOrigin { until_snapshot, base, ids, .. } = decode(payload)?;
            let tip = LogTip { digest, until_snapshot, ..LogTip::default() };
            Ok(Self { base, ids: ids.load()?, tip, format })
        };
        Kind::Origin.get(bucket, &log_name(0), load).await
    }
}

/// Any object of the log after the origin. It adds the messages of its batches, and then its inline ones.
#[derive(Serialize, Deserialize)]
pub(crate) struct LogObject {
    pub(crate) number: u64,
    pub(crate) previous: Digest,
    /// How many messages the log has, up to and with this object.
    pub(crate) messages: u64,
    pub(crate) until_snapshot: u64,
    pub(crate) batches: Vec<Digest>,
    #[serde(with = "serde_bytes")]
    pub(crate) inline: Vec<u8>,
}

impl LogObject {
    pub(crate) fn tip(&self, digest: Digest) -> LogTip {
        let Self { number, messages, until_snapshot, .. } = *self;
        LogTip { number, digest, messages, until_snapshot }
    }

    pub(crate) async fn get(bucket: &Bucket, number: u64) -> Result<Option<(LogTip, Self)>> {
        let load = |opened: Opened| {
            let object: Self = decode(opened.payload)?;
            ensure(object.number == number, MISPLACED)?;
            Ok((object.tip(opened.digest), object))
        };
        Kind::LogObject.get(bucket, &log_name(number), load).await
    }
}

/// The log up to the object with this number. `None` if there is no such object.
pub(crate) async fn tip_at(bucket: &Bucket, number: u64) -> Result<Option<LogTip>> {
    Ok(match number {
        0 => Origin::get(bucket).await?.map(|origin| origin.tip),
        _ => LogObject::get(bucket, number).await?.map(|(tip, _)| tip),
    })
}

pub(crate) async fn require_tip(bucket: &Bucket, number: u64) -> Result<LogTip> {
    tip_at(bucket, number).await?.ok_or_else(|| bucket.missing(&log_name(number)))
}

/// Lists the objects after `known`, and returns the last. If there are none, this takes one request.
pub(crate) async fn last_tip(bucket: &Bucket, known: LogTip) -> Result<LogTip> {
    let parse =
        |name: &str| name.parse().ok().filter(|n| *n < PER_FOLDER && name == format!("{n:04}"));
    let mut last = known.number;
    loop {
        let (folder, first) = (folder_name(last + 1), (last + 1) / PER_FOLDER * PER_FOLDER);
        let after = if first > last { folder.clone() } else { log_name(last) };
        let visit = |name: &str| last = last.max(parse(name).map_or(0, |n: u64| first + n));
        bucket.list_after(&folder, &after, visit).await?;
        if last != first + PER_FOLDER - 1 {
            return if last == known.number { Ok(known) } else { require_tip(bucket, last).await };
        }
    }
}
