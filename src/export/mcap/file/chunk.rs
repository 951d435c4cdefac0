//! A chunk: the messages that wait for it, and then its compressed records.

use std::collections::BTreeMap;
use std::ops::Range;

use mcap::records::{ChunkHeader, ChunkIndex, MessageHeader, op};
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use super::stream::Stream;
use super::{PREFIX_BYTES, record, set_length, unencodable};
use crate::export::json::write_entry;
use crate::{Entry, Object, Result};

/// A player reads a whole chunk for any message in it.
const USUAL_BYTES: usize = 1 << 20;
/// A chunk with repeats may grow to this, which is as far back as its compression looks.
const LONGEST_WINDOW_LOG: u32 = 26;

pub(super) enum Body {
    /// A range of the chunk's `data`.
    Bytes(Range<usize>),
    Entry(Entry, Option<Object>),
}

#[derive(Default)]
pub(super) struct Chunk {
    pub(super) stream: Stream,
    /// The records of the schemas and channels that are new in it.
    pub(super) definitions: Vec<u8>,
    /// Whether it may have the same large value twice.
    pub(super) has_repeats: bool,
    /// Once it is compressed, its record and those of its message indexes.
    pub(super) records: Vec<u8>,
    messages: Vec<(MessageHeader, Body)>,
    data: Vec<u8>,
    /// Roughly how many bytes it takes beside `data`.
    weight: usize,
}

pub(super) struct Compressed {
    pub(super) chunk: Chunk,
    /// As if the chunk began the file.
    pub(super) index: ChunkIndex,
}

/// What one thread keeps from chunk to chunk.
#[derive(Default)]
pub(super) struct Scratch {
    zstd: Compressor<'static>,
    plain: Vec<u8>,
    packed: Vec<u8>,
}

impl Chunk {
    pub(super) fn of(stream: Stream) -> Self {
        Self { stream, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Whether a message with this sequence must begin the next chunk.
    pub(super) fn is_full(&self, sequence: u32) -> bool {
        let is_same_entry = || self.messages.last().is_some_and(|it| it.0.sequence == sequence);
        let may_repeat = self.has_repeats && is_same_entry();
        self.data.len() + self.weight
            >= if may_repeat { 1 << LONGEST_WINDOW_LOG } else { USUAL_BYTES }
    }

    pub(super) fn push(&mut self, header: MessageHeader, fill: impl FnOnce(&mut Vec<u8>)) {
        let start = self.data.len();
        fill(&mut self.data);
        self.push_entry(header, Body::Bytes(start..self.data.len()));
    }

    pub(super) fn push_entry(&mut self, header: MessageHeader, body: Body) {
        self.weight += PREFIX_BYTES + size_of::<MessageHeader>();
        if let Body::Entry(Entry { message, description, .. }, _) = &body {
            // JSON is about half as large again as MessagePack.
            self.weight += message.size() as usize * 3 / 2;
            self.weight += description.as_ref().map_or(0, String::len);
        }
        self.messages.push((header, body));
    }

    pub(super) fn last_message(&self) -> &[u8] {
        match self.messages.last() {
            Some((_, Body::Bytes(range))) => &self.data[range.clone()],
            _ => &[],
        }
    }

    pub(super) fn clear(&mut self) {
        [&mut self.definitions, &mut self.records, &mut self.data].into_iter().for_each(Vec::clear);
        self.messages.clear();
        (self.has_repeats, self.weight) = (false, 0);
    }

    pub(super) fn compress(mut self, scratch: &mut Scratch) -> Result<Compressed> {
        let Scratch { zstd, plain, packed } = scratch;
        let (indexes, (level, hash_log)) = (self.lay_out(plain), self.stream.effort());
        packed.clear();
        packed.reserve(zstd::compress_bound(plain.len()));
        [
            CParameter::CompressionLevel(level),
            CParameter::HashLog(hash_log),
            CParameter::EnableLongDistanceMatching(self.has_repeats),
            CParameter::WindowLog(if self.has_repeats { LONGEST_WINDOW_LOG } else { 0 }),
        ]
        .into_iter()
        .try_for_each(|parameter| zstd.set_parameter(parameter))
        .and_then(|()| zstd.compress_to_buffer(plain, packed))
        .map_err(unencodable)?;

        let times = || self.messages.iter().map(|(header, _)| header.log_time);
        let header = ChunkHeader {
            message_start_time: times().min().unwrap_or_default(),
            message_end_time: times().max().unwrap_or_default(),
            uncompressed_size: plain.len() as u64,
            uncompressed_crc: crc32fast::hash(plain),
            compression: "zstd".into(),
            compressed_size: packed.len() as u64,
        };
        record(&mut self.records, op::CHUNK, &header, &[packed])?;
        let (chunk_length, mut message_index_offsets) =
            (self.records.len() as u64, BTreeMap::new());
        for (channel, mut places) in indexes {
            places.sort_unstable();
            let places = Vec::from_iter(places.iter().flatten().flat_map(|it| it.to_le_bytes()));
            message_index_offsets.insert(channel, self.records.len() as u64);
            record(
                &mut self.records,
                op::MESSAGE_INDEX,
                &(channel, places.len() as u32),
                &[&places],
            )?;
        }
        let index = ChunkIndex {
            message_start_time: header.message_start_time,
            message_end_time: header.message_end_time,
            chunk_start_offset: 0,
            chunk_length,
            message_index_offsets,
            message_index_length: self.records.len() as u64 - chunk_length,
            compression: header.compression,
            compressed_size: header.compressed_size,
            uncompressed_size: header.uncompressed_size,
        };
        Ok(Compressed { chunk: self, index })
    }

    /// Fills `plain` with its records. Returns each message's log time and offset, by channel.
    fn lay_out(&self, plain: &mut Vec<u8>) -> BTreeMap<u16, Vec<[u64; 2]>> {
        let mut indexes = BTreeMap::<_, Vec<_>>::new();
        plain.clone_from(&self.definitions);
        for (header, body) in &self.messages {
            let start = plain.len();
            indexes.entry(header.channel_id).or_default().push([header.log_time, start as u64]);
            plain.extend([op::MESSAGE; PREFIX_BYTES]);
            plain.extend(header.channel_id.to_le_bytes());
            plain.extend(header.sequence.to_le_bytes());
            plain.extend(header.log_time.to_le_bytes());
            plain.extend(header.publish_time.to_le_bytes());
            match body {
                Body::Bytes(range) => plain.extend_from_slice(&self.data[range.clone()]),
                Body::Entry(entry, locations) => write_entry(entry, locations.as_ref(), plain),
            }
            set_length(&mut plain[start..]);
        }
        indexes
    }
}
