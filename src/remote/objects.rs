//! A remote's objects: their names and their bytes. docs/remote-format.md specifies them.

use serde::{Deserialize, Serialize};

use super::transport::{Bucket, LOG, lasting};
use crate::error::Result;
use crate::ledger::link::{Digest, LogTip};
use crate::limits::MAX_COUNTER;
use crate::message::ids::IdSet;
use crate::storage::files::stored::{Decoded, Ids, decode, encode};

const MAGIC: &[u8; 15] = b"scenelog remote";
/// The latest that this release reads. An object has the earliest that can hold it.
const FORMAT: u32 = 2;

/// How many of the log's objects share a folder. A file system lists a folder only whole.
pub(super) const SHELF: u64 = 10_000;
pub(super) const LATEST: &str = "latest";
pub(super) const PROBES: &str = "probes";
/// All that a remote may have before its log begins.
pub(super) const EARLY_NAMES: [&str; 3] = [PROBES, "bases", "values"];

/// What an object holds. The numbers are stored.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Origin = 0,
    Step = 1,
    Batch = 2,
    Base = 3,
    Snapshot = 4,
    Bookmark = 5,
    Waiting = 6,
}

impl Kind {
    pub(super) fn most_bytes(self) -> u64 {
        match self {
            Self::Origin | Self::Step | Self::Waiting => 16 << 20,
            Self::Batch | Self::Bookmark => 256 << 20,
            Self::Base | Self::Snapshot => 2 << 30,
        }
    }
}

/// The earliest format that can hold Lamport times up to `latest`.
pub(super) fn format_for(latest: u64) -> u32 {
    if latest > MAX_COUNTER { 2 } else { 1 }
}

/// The folder of the log's object with this number.
pub(super) fn shelf_name(number: u64) -> String {
    format!("{LOG}/{:012}", number / SHELF)
}

pub(super) fn log_name(number: u64) -> String {
    format!("{}/{:04}", shelf_name(number), number % SHELF)
}

/// An object's place on its shelf, by the last part of its name.
pub(super) fn parse_log_name(name: &str) -> Option<u64> {
    name.parse().ok().filter(|place| *place < SHELF && name == format!("{place:04}"))
}

pub(super) fn hashed_name(folder: &str, hash: &Digest) -> String {
    let hex = blake3::Hash::from(*hash).to_hex();
    format!("{folder}/{}/{}", &hex[..2], &hex[2..])
}

/// An object, with its head and its digest.
pub(super) struct Sealed {
    pub(super) bytes: Vec<u8>,
    pub(super) digest: Digest,
}

impl Sealed {
    pub(super) fn new(kind: Kind, payload: &[u8]) -> Self {
        Self::in_format(1, kind, payload)
    }

    pub(super) fn in_format(format: u32, kind: Kind, payload: &[u8]) -> Self {
        let mut bytes = [MAGIC, &format.to_le_bytes()[..], &[kind as u8], payload].concat();
        let digest: Digest = blake3::hash(&bytes).into();
        bytes.extend(digest);
        Self { bytes, digest }
    }

    /// The object `name`, checked. `None` if there is none.
    pub(super) async fn get(bucket: &Bucket, name: &str, kind: Kind) -> Result<Option<Self>> {
        let Some(bytes) = bucket.get(name, kind.most_bytes()).await? else { return Ok(None) };
        let cut_off = || bucket.damaged(name, "it is cut off");
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(bucket.damaged(name, "it does not begin as scenelog's objects do"));
        }
        let (covered, digest) = bytes.split_last_chunk().ok_or_else(cut_off)?;
        if blake3::hash(covered) != *digest {
            return Err(bucket.damaged(name, "it is altered or cut off, as its checksum shows"));
        }
        let head = covered.get(MAGIC.len()..).and_then(<[u8]>::first_chunk::<5>);
        let [format @ .., found] = *head.ok_or_else(cut_off)?;
        match u32::from_le_bytes(format) {
            1..=FORMAT if found == kind as u8 => Ok(Some(Self { digest: *digest, bytes })),
            0..=FORMAT => Err(bucket.damaged(name, "it belongs under another name")),
            format => Err(lasting(
                bucket.url(),
                format!(
                    "its object {name} has remote format {format}, from a newer scenelog; this one reads up to {FORMAT}, so upgrade scenelog"
                ),
            )),
        }
    }

    /// The object that is named for its digest.
    pub(super) async fn named(
        bucket: &Bucket,
        name: &str,
        kind: Kind,
        digest: &Digest,
    ) -> Result<Self> {
        match Self::get(bucket, name, kind).await? {
            Some(object) if object.digest == *digest => Ok(object),
            Some(_) => Err(bucket.damaged(name, "it belongs under another name")),
            None => Err(bucket.missing(name)),
        }
    }

    fn format(&self) -> u32 {
        self.bytes[MAGIC.len()..].first_chunk().map_or(1, |format| u32::from_le_bytes(*format))
    }

    pub(super) fn payload(&self) -> &[u8] {
        &self.bytes[MAGIC.len() + 5..self.bytes.len() - size_of::<Digest>()]
    }
}

/// The base of every replica.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct CommonBase {
    /// Of its object.
    pub(super) digest: Digest,
    /// Equal bases have the same, however they were encoded.
    pub(super) fingerprint: Digest,
}

/// The first object of the log.
pub(super) struct Origin {
    pub(super) base: Option<CommonBase>,
    /// The numbered ids in that base.
    pub(super) ids: IdSet,
    pub(super) tip: LogTip,
    pub(super) format: u32,
}

#[derive(Serialize, Deserialize)]
struct StoredOrigin<'a> {
    /// Tells this log from any other.
    scene: u64,
    until_snapshot: u64,
    base: Option<CommonBase>,
    #[serde(borrow)]
    ids: Ids<'a>,
}

impl Origin {
    /// `format` is that of the base, so that a release which cannot read that goes no further.
    pub(super) fn seal(
        format: u32,
        base: Option<CommonBase>,
        ids: &IdSet,
        until_snapshot: u64,
    ) -> Sealed {
        let (scene, ids) = (crate::storage::random_token(), Ids::ranges_of(ids));
        Sealed::in_format(
            format,
            Kind::Origin,
            &encode(&StoredOrigin { scene, until_snapshot, base, ids }),
        )
    }

    pub(super) async fn get(bucket: &Bucket) -> Result<Option<Self>> {
        let load = |object: Sealed| -> Decoded<Self> {
            let StoredOrigin { until_snapshot, base, ids, .. } = decode(object.payload())?;
            let tip = LogTip { digest: object.digest, until_snapshot, ..LogTip::default() };
            Ok(Self { base, ids: ids.load()?, tip, format: object.format() })
        };
        let (name, kind) = (log_name(0), Kind::Origin);
        let origin = Sealed::get(bucket, &name, kind).await?.map(load).transpose();
        origin.map_err(|cause| bucket.damaged(&name, cause))
    }
}

/// Any later object of the log: the messages of its batches, then its own.
#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub(crate) number: u64,
    pub(super) previous: Digest,
    /// In the log up to here.
    pub(super) messages: u64,
    pub(super) until_snapshot: u64,
    pub(super) batches: Vec<Digest>,
    #[serde(with = "serde_bytes")]
    pub(super) own: Vec<u8>,
}

impl Step {
    fn tip(&self, digest: Digest) -> LogTip {
        let Self { number, messages, until_snapshot, .. } = *self;
        LogTip { number, digest, messages, until_snapshot }
    }

    /// `format` is the least that its messages need.
    pub(super) fn seal(&self, format: u32) -> (LogTip, Sealed) {
        let object = Sealed::in_format(format, Kind::Step, &encode(self));
        (self.tip(object.digest), object)
    }

    pub(super) async fn get(bucket: &Bucket, number: u64) -> Result<Option<(Self, LogTip)>> {
        let name = log_name(number);
        let Some(object) = Sealed::get(bucket, &name, Kind::Step).await? else { return Ok(None) };
        let step: Self = decode(object.payload()).map_err(|cause| bucket.damaged(&name, cause))?;
        if step.number != number {
            return Err(bucket.damaged(&name, "it belongs under another name"));
        }
        let tip = step.tip(object.digest);
        Ok(Some((step, tip)))
    }
}

/// Of the log's object with this number, if there is one.
pub(super) async fn tip_at(bucket: &Bucket, number: u64) -> Result<Option<LogTip>> {
    Ok(match number {
        0 => Origin::get(bucket).await?.map(|origin| origin.tip),
        _ => Step::get(bucket, number).await?.map(|(_, tip)| tip),
    })
}
