//! The header and the checksum around an object's payload, and the names of objects that go by a hash.

use crate::error::Result;
use crate::ledger::Ledger;
use crate::ledger::link::Digest;
use crate::limits::MAX_COUNTER;
use crate::remote::transport::{Bucket, permanent};
use crate::storage::files::stored::{Decoded, ensure};

const MAGIC: &[u8; 15] = b"scenelog remote";
/// The latest format that this release reads. An object is written in the earliest that can hold it.
const FORMAT: u32 = 2;
pub(super) const MISPLACED: &str = "it belongs under another name";

/// What an object holds. The numbers are stored.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Origin = 0,
    LogObject = 1,
    Batch = 2,
    Base = 3,
    Snapshot = 4,
    Bookmark = 5,
    PendingUpload = 6,
}

/// The contents of an object that has passed its checks.
pub(crate) struct Opened<'a> {
    pub(crate) payload: &'a [u8],
    pub(super) digest: Digest,
    pub(super) format: u32,
}

/// An object that is ready to be written.
pub(crate) struct Sealed {
    pub(crate) bytes: Vec<u8>,
    pub(crate) digest: Digest,
}

impl Kind {
    pub(crate) fn most_bytes(self) -> u64 {
        match self {
            Self::Origin | Self::LogObject | Self::PendingUpload => 16 << 20,
            Self::Batch | Self::Bookmark => 256 << 20,
            Self::Base | Self::Snapshot => 2 << 30,
        }
    }

    pub(crate) fn seal(self, format: u32, payload: &[u8]) -> Sealed {
        let mut bytes = [MAGIC, &format.to_le_bytes()[..], &[self as u8], payload].concat();
        let digest: Digest = blake3::hash(&bytes).into();
        bytes.extend(digest);
        Sealed { bytes, digest }
    }

    /// Downloads the object `name`, checks it, and decodes it with `load`. `None` if there is none.
    pub(crate) async fn get<T>(
        self,
        bucket: &Bucket,
        name: &str,
        load: impl FnOnce(Opened) -> Decoded<T>,
    ) -> Result<Option<T>> {
        let Some(bytes) = bucket.get(name, self.most_bytes()).await? else { return Ok(None) };
        let (object, kind) = open(&bytes).map_err(|cause| bucket.damaged(name, cause))?;
        let format = object.format;
        if format > FORMAT {
            let cause = format!(
                "its object {name} has remote format {format}, from a newer scenelog; this one reads up to {FORMAT}, so upgrade scenelog"
            );
            return Err(permanent(bucket.url(), cause));
        }
        let is_in_place = ensure(format > 0 && kind == self as u8, MISPLACED);
        is_in_place.and_then(|()| load(object)).map(Some).map_err(|e| bucket.damaged(name, e))
    }

    /// As `get`, for an object that must exist and have this `digest`.
    pub(super) async fn get_hashed<T>(
        self,
        bucket: &Bucket,
        name: &str,
        digest: Digest,
        load: fn(Opened) -> Decoded<T>,
    ) -> Result<T> {
        let load = |it: Opened| ensure(it.digest == digest, MISPLACED).and_then(|()| load(it));
        self.get(bucket, name, load).await?.ok_or_else(|| bucket.missing(name))
    }
}

/// Verifies the checksum. Also returns the number of the object's kind.
fn open(bytes: &[u8]) -> Decoded<(Opened<'_>, u8)> {
    const CUT_OFF: &str = "it is cut off";
    let has_magic = MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]);
    ensure(has_magic, "it does not begin as scenelog's objects do")?;
    let (covered, &digest) = bytes.split_last_chunk().ok_or(CUT_OFF)?;
    ensure(blake3::hash(covered) == digest, "it is altered or cut off, as its checksum shows")?;
    let rest = covered.get(MAGIC.len()..).and_then(<[u8]>::split_first_chunk::<5>);
    let (&[format @ .., kind], payload) = rest.ok_or(CUT_OFF)?;
    Ok((Opened { payload, digest, format: u32::from_le_bytes(format) }, kind))
}

/// The earliest format that can hold Lamport times up to `latest`, and any character ids.
pub(super) fn format_for(latest: u64, has_char_ids: bool) -> u32 {
    if latest > MAX_COUNTER || has_char_ids { 2 } else { 1 }
}

impl Ledger {
    /// The earliest remote format that can hold its messages.
    pub(crate) fn remote_format(&self) -> u32 {
        format_for(self.lamport_time, self.has_char_ids)
    }
}

pub(super) fn hashed_name(folder: &str, hash: &Digest) -> String {
    let hex = blake3::Hash::from(*hash).to_hex();
    format!("{folder}/{}/{}", &hex[..2], &hex[2..])
}
