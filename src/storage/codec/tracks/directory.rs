//! The list of a block's tracks, with the place and the checksum of each section.

use std::ops::Range;

use crate::storage::codec::bytes::{Corrupt, Result, expect_end, put_bytes, put_text, put_varint};
use crate::storage::codec::bytes::{take, take_bytes, take_text, take_varint};
use crate::storage::codec::codes::layout;

/// Some bytes of a block of messages, counted from its first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Section {
    pub(crate) span: Range<u64>,
    pub(crate) checksum: u32,
}

pub(crate) struct ListedTrack<'a> {
    pub(crate) key: &'a str,
    pub(crate) path: &'a str,
    /// An index into the directory's `heads`.
    pub(crate) heads: usize,
    /// The least Lamport time of its messages.
    pub(crate) first_lamport: u64,
    pub(crate) section: Section,
    pub(crate) summary: Option<TrackSummary>,
}

/// What is known without a look at a track that only sets numbers, all in one form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TrackSummary {
    /// The checksum of that form.
    pub(crate) form: u32,
    pub(crate) last_lamport: u64,
    /// The least and the greatest timestamp.
    pub(crate) stamps: [f64; 2],
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N]> {
    Ok(take(input, N as u64)?.first_chunk().copied().unwrap_or([0; N]))
}

impl TrackSummary {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.form.to_le_bytes());
        put_varint(out, self.last_lamport);
        out.extend(self.stamps.iter().flat_map(|stamp| stamp.to_le_bytes()));
    }

    fn read(input: &mut &[u8]) -> Result<Self> {
        let (form, last_lamport) = (u32::from_le_bytes(take_array(input)?), take_varint(input)?);
        let stamps = [take_array(input)?, take_array(input)?].map(f64::from_le_bytes);
        Ok(Self { form, last_lamport, stamps })
    }
}

#[derive(Default)]
pub(crate) struct Directory<'a> {
    /// The sections of heads, each with its session.
    pub(crate) heads: Vec<(&'a str, Section)>,
    pub(crate) tracks: Vec<ListedTrack<'a>>,
    /// What the skeleton has of the nodes of those tracks: each property that it writes, and
    /// `None` for an operation on the node itself.
    pub(super) in_skeleton: Vec<(&'a str, Option<&'a str>)>,
    /// Where the skeleton starts.
    pub(super) end: u64,
}

/// Where a block has the operations that bear on one property.
pub(crate) enum Found<T> {
    /// In these tracks alone, which may be none.
    InTracks(Vec<T>),
    /// Some are in the skeleton.
    InSkeleton,
    /// The node has no track, and may be in the skeleton.
    Unlisted,
}

impl Section {
    /// `bytes`, as if they came at the start.
    pub(super) fn of(bytes: &[u8]) -> Self {
        Self { span: 0..bytes.len() as u64, checksum: crc32fast::hash(bytes) }
    }

    pub(super) fn within<'a>(&self, block: &'a [u8]) -> Result<&'a [u8]> {
        let rest = &mut &*block;
        take(rest, self.span.start).and_then(|_| take(rest, self.span.end - self.span.start))
    }

    fn write(&self, out: &mut Vec<u8>) {
        put_varint(out, self.span.end - self.span.start);
        out.extend(self.checksum.to_le_bytes());
    }

    /// The section that starts at `end`, which moves past it.
    fn read(input: &mut &[u8], end: &mut u64) -> Result<Self> {
        let start = std::mem::replace(end, end.saturating_add(take_varint(input)?));
        Ok(Self { span: start..*end, checksum: u32::from_le_bytes(take_array(input)?) })
    }
}

impl<'a> Directory<'a> {
    /// Where a block of messages has its directory, with the byte before. `None` if it has no tracks.
    pub(crate) fn locate(block: &[u8]) -> Option<Section> {
        let rest = &mut block.strip_prefix(&[layout::TRACKS])?;
        take_bytes(rest).ok().map(|_| Section::of(&block[..block.len() - rest.len()]))
    }

    /// The start of a block. Its sections follow in the order in which they are listed.
    pub(super) fn encode(&self) -> Vec<u8> {
        let out = &mut Vec::new();
        put_varint(out, self.heads.len() as u64);
        for (session, section) in &self.heads {
            put_text(out, session);
            section.write(out);
        }
        put_varint(out, self.tracks.len() as u64);
        for ListedTrack { key, path, heads, first_lamport, section, summary } in &self.tracks {
            [key, path].into_iter().for_each(|name| put_text(out, name));
            [*heads as u64, *first_lamport].into_iter().for_each(|number| put_varint(out, number));
            section.write(out);
            out.push(summary.is_some().into());
            summary.iter().for_each(|summary| summary.write(out));
        }
        put_varint(out, self.in_skeleton.len() as u64);
        for (key, path) in &self.in_skeleton {
            put_text(out, key);
            out.push(path.is_some().into());
            path.iter().for_each(|path| put_text(out, path));
        }
        let mut block = vec![layout::TRACKS];
        put_bytes(&mut block, out);
        block
    }

    /// `block` may end after the directory.
    pub(crate) fn decode(block: &'a [u8]) -> Result<Self> {
        let rest = &mut &*block;
        let input = &mut take(rest, 1).and_then(|_| take_bytes(rest))?;
        let mut all = Self { end: (block.len() - rest.len()) as u64, ..Self::default() };
        for _ in 0..take_varint(input)? {
            all.heads.push((take_text(input)?, Section::read(input, &mut all.end)?));
        }
        let count = take_varint(input)?;
        all.tracks.reserve(count.min(input.len() as u64 / 8) as usize);
        for _ in 0..count {
            let (key, path) = (take_text(input)?, take_text(input)?);
            let (heads, first_lamport) = (take_varint(input)?, take_varint(input)?);
            if heads >= all.heads.len() as u64 {
                return Err(Corrupt::unknown("section of heads", heads));
            }
            let (heads, section) = (heads as usize, Section::read(input, &mut all.end)?);
            let summary =
                (take(input, 1)?[0] != 0).then(|| TrackSummary::read(input)).transpose()?;
            all.tracks.push(ListedTrack { key, path, heads, first_lamport, section, summary });
        }
        for _ in 0..take_varint(input)? {
            let (key, has_path) = (take_text(input)?, take(input, 1)?[0] != 0);
            all.in_skeleton.push((key, has_path.then(|| take_text(input)).transpose()?));
        }
        expect_end(input).map(|()| all)
    }

    pub(crate) fn find<T>(
        &self,
        key: &str,
        path: &str,
        take: impl Fn(&ListedTrack) -> T,
    ) -> Found<T> {
        let of_node = || self.tracks.iter().filter(|track| track.key == key);
        let bears =
            |(own, on): &(&str, Option<&str>)| *own == key && on.is_none_or(|on| on == path);
        match of_node().next() {
            None => Found::Unlisted,
            Some(_) if self.in_skeleton.iter().any(bears) => Found::InSkeleton,
            Some(_) => {
                Found::InTracks(of_node().filter(|track| track.path == path).map(take).collect())
            }
        }
    }
}
