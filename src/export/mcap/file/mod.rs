//! The MCAP container: channels, chunks and the index, onto a stream that cannot seek.
//!
//! The records are those of the `mcap` crate. Its writer is not used, because it compresses one chunk
//! at a time, and that is most of the work.

mod chunk;
mod compressors;
pub(super) mod reader;
mod stream;
mod summary;

use std::io::{self, Cursor, Write};

use binrw::BinWrite;
use foldhash::HashMap;
use foxglove::{Encode, Schema};
use mcap::records::{
    AttachmentHeader, AttachmentIndex, Channel, Header, MessageHeader, SchemaHeader, op,
};

use self::chunk::{Body, Chunk, Compressed};
use self::compressors::Compressors;
use self::stream::Stream;
use self::summary::Summary;
use super::clock::LogTime;
use super::omissions::Omissions;
use super::topics::{Topic, Topics};
use super::values::Values;
use crate::{Entry, Error, Object, Result};

/// MCAP's id for a channel without a schema.
const NO_SCHEMA: u16 = 0;
/// A record's opcode and length.
const PREFIX_BYTES: usize = 9;

/// Gives a channel's schema. Without one, its messages are JSON.
pub(super) type SchemaOf = fn() -> Option<Schema>;

pub(super) struct File<'a> {
    pub(super) topics: Topics,
    pub(super) values: Values,
    pub(super) omissions: Omissions,
    schemas: HashMap<String, u16>,
    channels: HashMap<String, (u16, Stream)>,
    /// The open chunk of each stream, and the stream of the last message.
    chunks: [Chunk; Stream::ALL.len()],
    stream: Stream,
    compressors: Compressors,
    summary: Summary,
    out: &'a mut dyn Write,
    bytes: u64,
}

impl<'a> File<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Result<Self> {
        let (topics, values, omissions, schemas, channels, stream, summary) = Default::default();
        let compressors = Compressors::start();
        let mut file = Self {
            topics,
            values,
            omissions,
            schemas,
            channels,
            chunks: Stream::ALL.map(Chunk::of),
            stream,
            compressors,
            summary,
            out,
            bytes: 0,
        };
        let library = concat!("scenelog ", env!("CARGO_PKG_VERSION")).into();
        let mut start = mcap::MAGIC.to_vec();
        record(&mut start, op::HEADER, &Header { profile: String::new(), library }, &[])?;
        file.put(&start).map(|()| file)
    }

    /// Writes one of Foxglove's messages.
    pub(super) fn protobuf<M: Encode>(
        &mut self,
        to: &Topic,
        at: LogTime,
        message: &M,
    ) -> Result<()> {
        let mut encoded = Ok(());
        self.write(to, at, M::get_schema, |data| encoded = message.encode(data))?;
        encoded.map_err(unencodable)
    }

    /// Writes the message that `fill` appends.
    pub(super) fn write(
        &mut self,
        to: &Topic,
        at: LogTime,
        schema: SchemaOf,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let header = self.begin(to, at, schema)?;
        self.chunk().push(header, fill);
        Ok(())
    }

    /// Writes an entry with the locations of its large values. Another thread spells it as JSON.
    pub(super) fn entry(
        &mut self,
        to: &Topic,
        at: LogTime,
        schema: SchemaOf,
        (entry, locations): (Entry, Option<Object>),
    ) -> Result<()> {
        let header = self.begin(to, at, schema)?;
        self.chunk().push_entry(header, Body::Entry(entry, locations));
        Ok(())
    }

    /// The message that `write` or `protobuf` has just written.
    pub(super) fn last_message(&self) -> &[u8] {
        self.chunks[self.stream as usize].last_message()
    }

    /// Says that the last message has models, which others of the same entry may repeat.
    pub(super) fn expect_repeats(&mut self) {
        self.chunk().has_repeats = true;
    }

    pub(super) fn attach(&mut self, name: &str, media_type: &str, data: &[u8]) -> Result<()> {
        let (name, media_type) = (String::from(name), String::from(media_type));
        let header = AttachmentHeader { log_time: 0, create_time: 0, name, media_type };
        let (mut bytes, data_size) = (Vec::new(), data.len() as u64);
        record(&mut bytes, op::ATTACHMENT, &header, &[&data_size.to_le_bytes(), data, &[0; 4]])?;
        seal(&mut bytes, PREFIX_BYTES);
        let AttachmentHeader { log_time, create_time, name, media_type } = header;
        let (offset, length) = (self.bytes, bytes.len() as u64);
        let index =
            AttachmentIndex { offset, length, log_time, create_time, data_size, name, media_type };
        self.summary.attachments.push(index);
        self.put(&bytes)
    }

    /// The nanoseconds from the earliest message to the latest.
    pub(super) fn span(&self) -> u64 {
        self.summary.times.map_or(0, |(start, end)| end - start)
    }

    /// Writes the last chunks and the index. Returns the size of the file.
    pub(super) fn finish(mut self) -> Result<u64> {
        for stream in Stream::ALL {
            self.stream = stream;
            self.close_chunk()?;
        }
        while let Some(compressed) = self.compressors.take() {
            self.put_chunk(compressed?)?;
        }
        let end = std::mem::take(&mut self.summary).encode(self.bytes)?;
        self.put(&end)?;
        self.out.flush().map_err(of_stream)?;
        Ok(self.bytes)
    }

    fn begin(&mut self, to: &Topic, at: LogTime, schema: SchemaOf) -> Result<MessageHeader> {
        let LogTime { log_time, publish_time, position } = at;
        let sequence = position as u32;
        let channel_id;
        (channel_id, self.stream) = match self.channels.get(&to.name) {
            Some(channel) => *channel,
            None => self.add_channel(to, schema())?,
        };
        if self.chunk().is_full(sequence) {
            self.close_chunk()?;
        }
        self.summary.count(channel_id, log_time);
        Ok(MessageHeader { channel_id, sequence, log_time, publish_time })
    }

    fn add_channel(&mut self, to: &Topic, schema: Option<Schema>) -> Result<(u16, Stream)> {
        self.stream = Stream::of(schema.as_ref().map(|schema| &*schema.name));
        let is_protobuf = schema.as_ref().is_some_and(|schema| schema.encoding == "protobuf");
        let channel = Channel {
            // `Topics` keeps their number within this type.
            id: self.channels.len() as u16,
            schema_id: schema.map_or(Ok(NO_SCHEMA), |schema| self.add_schema(schema))?,
            topic: to.name.clone(),
            message_encoding: if is_protobuf { "protobuf" } else { "json" }.into(),
            metadata: to.metadata.clone(),
        };
        for records in
            [&mut self.chunks[self.stream as usize].definitions, &mut self.summary.channels]
        {
            record(records, op::CHANNEL, &channel, &[])?;
        }
        Ok(*self.channels.entry(channel.topic).or_insert((channel.id, self.stream)))
    }

    fn add_schema(&mut self, Schema { name, encoding, data }: Schema) -> Result<u16> {
        if let Some(id) = self.schemas.get(&name) {
            return Ok(*id);
        }
        self.summary.schema_count += 1;
        let header = SchemaHeader { id: self.summary.schema_count, name, encoding };
        for records in
            [&mut self.chunks[self.stream as usize].definitions, &mut self.summary.schemas]
        {
            record(records, op::SCHEMA, &header, &[&(data.len() as u32).to_le_bytes(), &data])?;
        }
        self.schemas.insert(header.name, header.id);
        Ok(header.id)
    }

    fn chunk(&mut self) -> &mut Chunk {
        &mut self.chunks[self.stream as usize]
    }

    fn close_chunk(&mut self) -> Result<()> {
        if self.chunk().is_empty() {
            return Ok(());
        }
        let mut next = Chunk::default();
        if self.compressors.are_busy()
            && let Some(compressed) = self.compressors.take()
        {
            next = self.put_chunk(compressed?)?;
        }
        next.stream = self.stream;
        let full = std::mem::replace(self.chunk(), next);
        self.compressors.give(full);
        Ok(())
    }

    /// Returns the chunk, emptied, so that its memory is used again.
    fn put_chunk(&mut self, Compressed { mut chunk, mut index }: Compressed) -> Result<Chunk> {
        index.chunk_start_offset = self.bytes;
        index.message_index_offsets.values_mut().for_each(|offset| *offset += self.bytes);
        self.summary.add_chunk(&index)?;
        self.put(&chunk.records)?;
        chunk.clear();
        Ok(chunk)
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        self.out.write_all(bytes).map_err(of_stream)
    }
}

/// Appends a record of these `fields`, followed by the bytes of `rest`.
fn record<T>(out: &mut Vec<u8>, opcode: u8, fields: &T, rest: &[&[u8]]) -> Result<()>
where
    T: for<'a> BinWrite<Args<'a> = ()>,
{
    let start = out.len();
    out.extend([opcode; PREFIX_BYTES]);
    let mut cursor = Cursor::new(&mut *out);
    cursor.set_position((start + PREFIX_BYTES) as u64);
    fields.write_le(&mut cursor).map_err(unencodable)?;
    rest.iter().for_each(|bytes| out.extend_from_slice(bytes));
    set_length(&mut out[start..]);
    Ok(())
}

fn set_length(record: &mut [u8]) {
    let length = (record.len() - PREFIX_BYTES) as u64;
    record[1..PREFIX_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// Puts the checksum of what lies from `start` on into the last four bytes.
fn seal(bytes: &mut [u8], start: usize) {
    if let Some((covered, checksum)) = bytes[start..].split_last_chunk_mut() {
        *checksum = crc32fast::hash(covered).to_le_bytes();
    }
}

fn of_stream(error: io::Error) -> Error {
    Error::io("-", error)
}

fn unencodable(error: impl std::fmt::Display) -> Error {
    of_stream(io::Error::other(format!("encoding MCAP failed: {error}")))
}
