//! Chunks: the checksummed pieces that a volume consists of.
//!
//! A chunk says what it holds and how long it is, so salvage can find it without any index.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(crate) const MAGIC: &[u8; 4] = b"SCNF";
pub(crate) const HEAD: usize = 17;

/// What a chunk holds. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Block = 0,
    Nodes = 1,
    Graph = 2,
    Index = 3,
    Value = 4,
    Patch = 5,
    Ids = 6,
    Ledger = 7,
    Manifest = 8,
    NodeIndex = 9,
    Touches = 10,
}

/// Where a chunk is. The checksum tells it from another chunk that a copy of the store has at the
/// same offset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ChunkLocation {
    pub(crate) span: Range<u64>,
    pub(crate) checksum: u32,
}

impl ChunkLocation {
    pub(crate) fn len(&self) -> u64 {
        self.span.end.saturating_sub(self.span.start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chunk<'a> {
    /// A `Content`, unless a later format wrote the chunk.
    content: u8,
    pub(crate) checksum: u32,
    pub(crate) payload: &'a [u8],
}

/// The checksum covers the store's id, so another store's chunk never passes, whether it is in a
/// swapped file or inside a user's value.
fn checksum(store: u64, content: u8, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&store.to_le_bytes());
    hasher.update(&[content]);
    hasher.update(&(payload.len() as u64).to_le_bytes());
    hasher.update(payload);
    hasher.finalize()
}

impl<'a> Chunk<'a> {
    pub(crate) fn new(store: u64, content: Content, payload: &'a [u8]) -> Self {
        Self { content: content as u8, checksum: checksum(store, content as u8, payload), payload }
    }

    pub(crate) fn holds(&self, content: Content) -> bool {
        self.content == content as u8
    }

    pub(crate) fn len(&self) -> usize {
        HEAD + self.payload.len()
    }

    /// What comes before the payload.
    pub(crate) fn head(&self) -> Vec<u8> {
        let len = (self.payload.len() as u64).to_le_bytes();
        [&MAGIC[..], &self.checksum.to_le_bytes(), &[self.content], &len].concat()
    }

    /// The chunk at the start of `bytes`, if there is one and its checksum is right.
    pub(crate) fn read(store: u64, bytes: &'a [u8]) -> Option<Self> {
        let (stored, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (&content, rest) = rest.split_first()?;
        let (len, rest) = rest.split_first_chunk()?;
        let payload = rest.get(..usize::try_from(u64::from_le_bytes(*len)).ok()?)?;
        let checksum = checksum(store, content, payload);
        (checksum == u32::from_le_bytes(*stored)).then_some(Self { content, checksum, payload })
    }
}
