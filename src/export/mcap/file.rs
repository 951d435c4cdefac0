//! The MCAP container: channels, chunks and the index, onto a stream that cannot seek.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use foldhash::HashMap;
use foxglove::{Encode, Schema};
use mcap::records::MessageHeader;
use mcap::write::NoSeek;
use mcap::{Attachment, Compression, WriteOptions, Writer};

use super::clock::LogTime;
use super::topics::{Topic, Topics};
use crate::{Error, Result};

/// MCAP's id for a channel without a schema.
const NO_SCHEMA: u16 = 0;

/// A buffer between the `mcap` crate and the stream. That crate finishes any file that is dropped, and a
/// file that has failed must not get a footer. It also gives the stream whole chunks, and keeps its errors.
#[derive(Clone, Default)]
struct Spool(Rc<RefCell<Vec<u8>>>);

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct File<'a> {
    pub(super) topics: Topics,
    writer: Writer<NoSeek<Spool>>,
    channels: HashMap<String, u16>,
    spool: Spool,
    out: &'a mut dyn Write,
    bytes: u64,
}

impl<'a> File<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Result<Self> {
        let options = WriteOptions::new()
            .library(concat!("scenelog ", env!("CARGO_PKG_VERSION")))
            .compression(Some(Compression::Zstd))
            .compression_threads(0)
            .disable_seeking(true);
        let (spool, topics, channels) = Default::default();
        let writer = options.create(NoSeek::new(Spool::clone(&spool))).map_err(unencodable)?;
        Ok(Self { topics, writer, channels, spool, out, bytes: 0 })
    }

    /// Writes one of Foxglove's messages.
    pub(super) fn protobuf<M: Encode>(
        &mut self,
        to: &Topic,
        at: LogTime,
        message: &M,
    ) -> Result<()> {
        let mut data = Vec::with_capacity(message.encoded_len().unwrap_or_default());
        message.encode(&mut data).map_err(unencodable)?;
        let channel = self.channel(to, "protobuf", M::get_schema)?;
        self.write(channel, at, &data)
    }

    pub(super) fn json(
        &mut self,
        to: &Topic,
        at: LogTime,
        schema: fn() -> Option<Schema>,
        json: &[u8],
    ) -> Result<()> {
        let channel = self.channel(to, "json", schema)?;
        self.write(channel, at, json)
    }

    pub(super) fn attach(&mut self, name: &str, json: &[u8]) -> Result<()> {
        let (name, media_type, data) = (name.into(), "application/json".into(), json.into());
        let attachment = Attachment { log_time: 0, create_time: 0, name, media_type, data };
        self.writer.attach(&attachment).map_err(unencodable)?;
        self.drain()
    }

    /// Writes the index. Returns the size of the file.
    pub(super) fn finish(mut self) -> Result<u64> {
        self.writer.finish().map_err(unencodable)?;
        self.drain()?;
        self.out.flush().map_err(of_stream)?;
        Ok(self.bytes)
    }

    fn channel(
        &mut self,
        to: &Topic,
        encoding: &str,
        schema: fn() -> Option<Schema>,
    ) -> Result<u16> {
        if let Some(channel) = self.channels.get(&to.name) {
            return Ok(*channel);
        }
        let schema = schema().map_or(Ok(NO_SCHEMA), |Schema { name, encoding, data }| {
            self.writer.add_schema(&name, &encoding, &data)
        });
        let channel = schema
            .and_then(|schema| self.writer.add_channel(schema, &to.name, encoding, &to.metadata))
            .map_err(unencodable)?;
        self.channels.insert(to.name.clone(), channel);
        Ok(channel)
    }

    fn write(&mut self, channel_id: u16, at: LogTime, data: &[u8]) -> Result<()> {
        let LogTime { log_time, publish_time, position } = at;
        let header =
            MessageHeader { channel_id, sequence: position as u32, log_time, publish_time };
        self.writer.write_to_known_channel(&header, data).map_err(unencodable)?;
        self.drain()
    }

    fn drain(&mut self) -> Result<()> {
        let bytes = self.spool.0.take();
        self.bytes += bytes.len() as u64;
        self.out.write_all(&bytes).map_err(of_stream)
    }
}

fn of_stream(error: io::Error) -> Error {
    Error::io("-", error)
}

fn unencodable(error: impl std::error::Error) -> Error {
    of_stream(io::Error::other(format!("encoding MCAP failed: {error}")))
}
