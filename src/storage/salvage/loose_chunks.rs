//! Loose frames: those that a search of a volume's bytes finds.

use super::loose_rows::read_all;
use crate::storage::io::chunk::{Chunk, ChunkLocation, Content, MAGIC};
use crate::storage::io::volume::Volume;

/// A volume in memory; empty if it cannot be read.
pub(super) struct LooseChunks {
    store: u64,
    bytes: Vec<u8>,
}

impl LooseChunks {
    pub(super) fn of(volume: &Volume) -> Self {
        let bytes = volume.file().ok().and_then(|file| read_all(&file).ok());
        Self { store: volume.store(), bytes: bytes.unwrap_or_default() }
    }

    pub(super) fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Each sound frame, with its offset.
    pub(super) fn all(&self) -> impl Iterator<Item = (u64, Chunk<'_>)> {
        let (finder, mut at) = (memchr::memmem::Finder::new(MAGIC), 0);
        std::iter::from_fn(move || {
            loop {
                let start = at + finder.find(&self.bytes[at..])?;
                let chunk = Chunk::read(self.store, &self.bytes[start..]);
                // A frame's payload is skipped, since a user's value may look like a frame.
                at = start + chunk.map_or(1, |chunk| chunk.len());
                if let Some(chunk) = chunk {
                    return Some((start as u64, chunk));
                }
            }
        })
    }

    pub(super) fn payloads(&self, content: Content) -> impl Iterator<Item = &[u8]> {
        self.all().filter(move |(_, chunk)| chunk.holds(content)).map(|(_, chunk)| chunk.payload)
    }

    pub(super) fn at(&self, location: &ChunkLocation) -> Option<&[u8]> {
        let chunk =
            Chunk::read(self.store, self.bytes.get(location.span.start.try_into().ok()?..)?)?;
        (chunk.checksum == location.checksum).then_some(chunk.payload)
    }
}
