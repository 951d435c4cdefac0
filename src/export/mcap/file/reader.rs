//! Reading a file by its index, a chunk at a time. All that is read is checked against its checksum.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{Read, Seek, SeekFrom};
use std::rc::Rc;

use foldhash::HashMap;
use mcap::MAGIC;
use mcap::records::{AttachmentIndex, ChunkIndex, Record, op};

use super::{PREFIX_BYTES, of_stream};
use crate::{Error, Malformed, Result};

const FOOTER_BYTES: usize = PREFIX_BYTES + 20;
/// A few bytes can unpack to any size. No export has a chunk near this.
const MAX_CHUNK_BYTES: u64 = 2 << 30;
/// Enough for the chunk of the next values, and for a few that are named again and again.
const CHUNKS_KEPT: usize = 4;

pub(in crate::export::mcap) struct Reader<R> {
    stream: R,
    length: u64,
    topics: HashMap<u16, String>,
    chunks: Vec<ChunkIndex>,
    attachments: Vec<AttachmentIndex>,
    /// The records of the chunks that were used last, the latest first.
    kept: VecDeque<(usize, Rc<Vec<u8>>)>,
}

pub(in crate::export::mcap) fn damaged(cause: impl Display) -> Error {
    Malformed::new("", format!("the MCAP file is damaged: {cause}")).into()
}

/// Each record's opcode and content.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = Result<(u8, &[u8])>> {
    std::iter::from_fn(move || {
        let (opcode, rest) = std::mem::take(&mut bytes).split_first()?;
        let content = rest.split_first_chunk().and_then(|(length, rest)| {
            rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)
        });
        bytes = content.unwrap_or_default().1;
        Some(content.map(|it| (*opcode, it.0)).ok_or_else(|| damaged("a record is cut short")))
    })
}

fn parsed(bytes: &[u8]) -> impl Iterator<Item = Result<Record<'_>>> {
    records(bytes).map(|it| it.and_then(|(op, data)| mcap::parse_record(op, data).map_err(damaged)))
}

/// A tool that rewrites a file may leave a checksum out, as 0.
fn check(bytes: &[u8], checksum: u32, what: impl Display) -> Result<()> {
    let is_sound = checksum == 0 || checksum == crc32fast::hash(bytes);
    is_sound.then_some(()).ok_or_else(|| damaged(format_args!("{what} fails its checksum")))
}

impl<R: Read + Seek> Reader<R> {
    pub(in crate::export::mcap) fn new(mut stream: R) -> Result<Self> {
        let length = stream.seek(SeekFrom::End(0)).map_err(of_stream)?;
        let (topics, chunks, attachments, kept) = Default::default();
        let mut reader = Self { stream, length, topics, chunks, attachments, kept };
        if reader.read(0, length.min(MAGIC.len() as u64))? != MAGIC {
            return Err(Malformed::new("", "it is not an MCAP file").into());
        }
        let footer_start = length.saturating_sub((FOOTER_BYTES + MAGIC.len()) as u64);
        let end = reader.read(footer_start, length - footer_start)?;
        let Some(Ok(Record::Footer(footer))) =
            end.strip_suffix(MAGIC).and_then(|it| parsed(it).next())
        else {
            return Err(damaged("it has no footer, so it may be cut short"));
        };
        if footer.summary_start == 0 {
            return Err(Malformed::new("", "the MCAP file has no index").into());
        }
        // The checksum covers the footer too, up to itself.
        let size = footer_start.saturating_sub(footer.summary_start);
        let summary = reader.read(footer.summary_start, size + FOOTER_BYTES as u64 - 4)?;
        check(&summary, footer.summary_crc, "its index")?;
        for record in parsed(&summary[..size as usize]) {
            match record? {
                Record::Channel(channel) => _ = reader.topics.insert(channel.id, channel.topic),
                Record::ChunkIndex(index) => reader.chunks.push(index),
                Record::AttachmentIndex(index) => reader.attachments.push(index),
                _ => {}
            }
        }
        reader.chunks.sort_by_key(|index| index.chunk_start_offset);
        Ok(reader)
    }

    pub(in crate::export::mcap) fn attachment(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(index) = self.attachments.iter().find(|index| index.name == name) else {
            return Ok(None);
        };
        match parsed(&self.read(index.offset, index.length)?).next().transpose()? {
            Some(Record::Attachment { data, .. }) => Ok(Some(data.into_owned())),
            _ => Err(damaged(format_args!("{name} is not where its index says"))),
        }
    }

    /// The messages on `topic` in the chunk with this number. `None` past the last chunk.
    pub(in crate::export::mcap) fn messages(
        &mut self,
        number: usize,
        topic: &str,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let mut all = Vec::new();
        let take = &mut |_, data: &[u8]| {
            all.push(data.to_vec());
            None::<()>
        };
        let found = (number < self.chunks.len()).then(|| self.search(number, topic, take));
        Ok(found.transpose()?.map(|_| all))
    }

    /// The first result of `accept` for a message with this topic and log time.
    pub(in crate::export::mcap) fn find<T>(
        &mut self,
        topic: &str,
        time: u64,
        mut accept: impl FnMut(&[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let kept = Vec::from_iter(self.kept.iter().map(|(number, _)| *number));
        // The next value is as a rule in one of the next chunks.
        let near = kept.first().copied().unwrap_or_default();
        let others = (near..self.chunks.len()).chain((0..near).rev());
        for number in kept.iter().copied().chain(others.filter(|it| !kept.contains(it))) {
            let ChunkIndex { message_start_time, message_end_time, .. } = self.chunks[number];
            let accept = &mut |at, data: &[u8]| (at == time).then(|| accept(data))?;
            if (message_start_time..=message_end_time).contains(&time)
                && let found @ Some(_) = self.search(number, topic, accept)?
            {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Gives `accept` the log time and the content of a chunk's messages on `topic`.
    fn search<T>(
        &mut self,
        number: usize,
        topic: &str,
        accept: &mut dyn FnMut(u64, &[u8]) -> Option<T>,
    ) -> Result<Option<T>> {
        let is_wanted = |channel: &u16| self.topics.get(channel).is_some_and(|own| own == topic);
        let channels = &self.chunks[number].message_index_offsets;
        if !(channels.is_empty() || channels.keys().any(is_wanted)) {
            return Ok(None);
        }
        let chunk = self.chunk(number)?;
        for record in records(&chunk) {
            let (opcode @ op::MESSAGE, content) = record? else { continue };
            if let Record::Message { header, data } =
                mcap::parse_record(opcode, content).map_err(damaged)?
                && self.topics.get(&header.channel_id).is_some_and(|own| own == topic)
                && let found @ Some(_) = accept(header.log_time, &data)
            {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn chunk(&mut self, number: usize) -> Result<Rc<Vec<u8>>> {
        let place = self.kept.iter().position(|(own, _)| *own == number);
        let chunk = match place.and_then(|place| self.kept.remove(place)) {
            Some((_, chunk)) => chunk,
            None => Rc::new(self.unpack(number)?),
        };
        self.kept.truncate(CHUNKS_KEPT - 1);
        self.kept.push_front((number, chunk.clone()));
        Ok(chunk)
    }

    fn unpack(&mut self, number: usize) -> Result<Vec<u8>> {
        let ChunkIndex { chunk_start_offset, chunk_length, uncompressed_size, .. } =
            self.chunks[number];
        let what = format!("the chunk at byte {chunk_start_offset}");
        let bytes = self.read(chunk_start_offset, chunk_length)?;
        let (header, data) = match parsed(&bytes).next() {
            Some(Ok(Record::Chunk { header, data }))
                if header.compression == self.chunks[number].compression =>
            {
                (header, data)
            }
            _ => return Err(damaged(format_args!("{what} cannot be read"))),
        };
        let mut plain = Vec::new();
        match &*header.compression {
            "" => plain = data.into_owned(),
            "zstd" => {
                let most = uncompressed_size.min(MAX_CHUNK_BYTES);
                zstd::Decoder::with_buffer(&*data)
                    .and_then(|decoder| decoder.take(most).read_to_end(&mut plain))
                    .map_err(|error| damaged(format_args!("{what} does not unpack: {error}")))?;
            }
            other => {
                let cause =
                    format!("the MCAP file is compressed with {other:?}, and not with zstd");
                return Err(Malformed::new("", cause).into());
            }
        }
        check(&plain, header.uncompressed_crc, what).map(|()| plain)
    }

    fn read(&mut self, offset: u64, length: u64) -> Result<Vec<u8>> {
        if offset.checked_add(length).is_none_or(|end| end > self.length) {
            return Err(damaged("its index points past its end"));
        }
        let mut bytes = vec![0; length as usize];
        let stream = &mut self.stream;
        stream
            .seek(SeekFrom::Start(offset))
            .and_then(|_| stream.read_exact(&mut bytes))
            .map_err(of_stream)?;
        Ok(bytes)
    }
}
