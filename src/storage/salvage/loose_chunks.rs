//! Loose frames: those that a search of a volume's bytes finds.

use super::loose_rows::read_all;
use crate::storage::io::chunk::{Content, Frame, MAGIC, Spot};
use crate::storage::io::volume::Volume;

/// A volume in memory; empty if it cannot be read.
pub(super) struct LooseFrames {
    store: u64,
    bytes: Vec<u8>,
}

impl LooseFrames {
    pub(super) fn of(volume: &Volume) -> Self {
        let bytes = volume.file().ok().and_then(|file| read_all(&file).ok());
        Self { store: volume.store(), bytes: bytes.unwrap_or_default() }
    }

    pub(super) fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Each sound frame, with its offset.
    pub(super) fn all(&self) -> impl Iterator<Item = (u64, Frame<'_>)> {
        let (finder, mut at) = (memchr::memmem::Finder::new(MAGIC), 0);
        std::iter::from_fn(move || {
            loop {
                let start = at + finder.find(&self.bytes[at..])?;
                let frame = Frame::read(self.store, &self.bytes[start..]);
                // A frame's payload is skipped, since a user's value may look like a frame.
                at = start + frame.map_or(1, |frame| frame.len());
                if let Some(frame) = frame {
                    return Some((start as u64, frame));
                }
            }
        })
    }

    pub(super) fn payloads(&self, content: Content) -> impl Iterator<Item = &[u8]> {
        self.all().filter(move |(_, frame)| frame.holds(content)).map(|(_, frame)| frame.payload)
    }

    pub(super) fn at(&self, spot: &Spot) -> Option<&[u8]> {
        let frame = Frame::read(self.store, self.bytes.get(spot.span.start.try_into().ok()?..)?)?;
        (frame.checksum == spot.checksum).then_some(frame.payload)
    }
}
