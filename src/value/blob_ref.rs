//! [`BlobRef`]: what a store's files hold in place of a large value.

use std::ops::Range;

/// A value is large from this size as MessagePack. It is then stored once and apart, as a blob.
pub(crate) const LARGE: usize = 64 << 10;
/// A store, unlike a remote, takes bytes, a text or a tensor for large from this size. That is where
/// a camera's compressed frames start, and there is nothing in them to store by track.
pub(crate) const LARGE_BULK: usize = 16 << 10;

/// Where a blob is stored, and what it must be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlobRef {
    pub(crate) hash: [u8; 32],
    /// The value's size as MessagePack.
    pub(crate) size: u64,
    pub(crate) pack: u64,
    /// The range of its bytes in the pack, as the pack was first written.
    pub(crate) span: Range<u64>,
}

impl BlobRef {
    /// What MessagePack shows for a reference. Only a bug in this crate lets one get there.
    pub(crate) const UNRESOLVED: &str = "<a large value that was not read>";

    /// What JSON shows for it, which only an MCAP file has.
    pub(crate) fn name(&self) -> String {
        format!("blake3:{}", blake3::Hash::from(self.hash))
    }
}
