//! Blocks of messages, in each of their layouts.

use std::sync::Arc;

use super::bytes::{Corrupt, Result};
use super::clocks::LazyClock;
use super::codes::{FIRST_TRACK, Packing, extra, head, layout};
use super::columns::{Column, Reader, Writer};
use super::decode::Decoder;
use super::encode::Encoder;
use super::float_xor::LastFloats;
use super::sections;
use super::tracks::{Join, Split, Taken, sequence_of};
use crate::collections::Str;
use crate::limits::{MAX_NESTING, check_counter};
use crate::message::ids::numbered_id;
use crate::message::{Extras, Message, OpType, Operation, Ops, SortKey};

pub(crate) fn encode_messages<'a>(
    messages: impl Iterator<Item = &'a Message>,
    packing: Packing,
) -> Vec<u8> {
    let compressed = || Encoder::new(Writer::compressed(layout::COMPRESSED_MESSAGES));
    let whole = |message| (message, Taken::default());
    match packing {
        Packing::Plain => {
            Encoder::new(Writer::plain(layout::PLAIN_MESSAGES, messages.size_hint().0))
                .messages(messages.map(whole), packing)
        }
        Packing::Compressed => compressed().messages(messages.map(whole), packing),
        Packing::ByTrack => {
            let messages = Vec::from_iter(messages);
            let Some(split) = Split::of(&messages) else {
                return compressed().messages(messages.into_iter().map(whole), packing);
            };
            let mut block = split.encode();
            block.extend(compressed().messages(split.taken(), packing));
            block
        }
    }
}

/// Runs `read` on a block of messages in any layout. It gets the tracks of the nodes that are
/// `wanted`.
fn with_messages<T>(
    bytes: &[u8],
    wanted: &dyn Fn(&str) -> bool,
    read: impl FnOnce(Decoder, Packing, Join) -> Result<T>,
) -> Result<T> {
    let has_tracks = bytes.first() == Some(&layout::TRACKS);
    let (join, bytes) =
        if has_tracks { Join::read(bytes, wanted)? } else { (Join::default(), bytes) };
    match sections::split_layout(bytes)? {
        (layout::PLAIN_MESSAGES, body) => {
            read(Decoder::new(Reader::plain(body)), Packing::Plain, join)
        }
        (layout::COMPRESSED_MESSAGES, body) => {
            let columns = sections::unpack_body(body, &mut [])?;
            read(Decoder::new(Reader::gathered(&columns)), Packing::Compressed, join)
        }
        (other, _) => Err(Corrupt::unknown("message layout", other)),
    }
}

pub(crate) fn decode_messages(bytes: &[u8]) -> Result<Vec<Message>> {
    with_messages(bytes, &|_| true, |decoder, packing, join| decoder.messages(packing, join))
}

/// Decodes only the operations on the nodes that are `wanted`. A message that has none is `None`.
pub(crate) fn decode_messages_on(
    bytes: &[u8],
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Vec<Option<Message>>> {
    with_messages(bytes, wanted, |decoder, packing, join| {
        decoder.messages_on(packing, join, wanted)
    })
}

impl Encoder {
    fn messages<'a>(
        mut self,
        messages: impl Iterator<Item = (&'a Message, Taken<'a>)>,
        packing: Packing,
    ) -> Vec<u8> {
        let mut last_floats = LastFloats::new(packing);
        messages.for_each(|(message, taken)| self.message(message, taken, &mut last_floats));
        self.io.byte(Column::Sessions, head::END);
        self.io.finish()
    }

    fn message(&mut self, message: &Message, taken: Taken, last_floats: &mut LastFloats) {
        let (out, key, sequence) = (&mut self.io, message.key(), sequence_of(message));
        let kind = sequence.map_or(head::TEXT_ID, |_| head::NUMBERED_ID);
        out.byte(Column::Sessions, taken.heads.map_or(kind, |_| head::IN_HEADS));
        let session = self.sessions.write(out, &key.session_id);
        let register = self.sessions.register(session);
        if let Some((heads, sequence)) = taken.heads.zip(sequence) {
            out.varint(Column::Sessions, heads as u64);
            *register = sequence;
        } else {
            match sequence {
                Some(sequence) => out.delta(Column::Counters, register, sequence),
                None => out.bytes(key.id.as_bytes()),
            }
            out.delta(Column::Counters, &mut self.last.lamport_time, key.lamport_time);
            out.delta(Column::Times, &mut self.last.timestamp, message.timestamp().to_bits());
        }
        self.clocks.write(out, &mut self.sessions, message.clock());
        self.io.count(message.ops().len());
        for (index, op) in message.ops().iter().enumerate() {
            match taken.tracks.get(index) {
                Some(Some(track)) => {
                    self.io.varint(Column::Shapes, FIRST_TRACK + u64::from(*track))
                }
                _ => self.operation(op, last_floats),
            }
        }
    }

    fn operation(&mut self, op: &Operation, last_floats: &mut LastFloats) {
        self.io.varint(Column::Shapes, op.otype as u64);
        let key = self.keys.write(&mut self.io, &op.key);
        let path = self.fields.write(&mut self.io, &op.path);
        match &op.extras {
            Some(extras) => self.extras(extras),
            None => self.io.byte(Column::Shapes, 0),
        }
        self.value(&op.value, path, &mut last_floats.of(key, path));
    }

    fn extras(&mut self, Extras { tag, parent_key, target }: &Extras) {
        let fields = [(tag, extra::TAG), (parent_key, extra::PARENT), (target, extra::TARGET)];
        let present = fields.iter().filter(|(field, _)| field.is_some()).map(|(_, bit)| bit);
        self.io.byte(Column::Shapes, present.sum());
        if let Some(tag) = tag {
            self.fields.write(&mut self.io, tag);
        }
        if let Some(key) = parent_key {
            self.keys.write(&mut self.io, key);
        }
        if let Some(id) = target {
            self.io.bytes(id.as_bytes());
        }
    }
}

/// A message without its operations. Nothing is built yet, since the message may be skipped.
struct Head<'a> {
    /// An index among the names.
    session: usize,
    id: Id<'a>,
    lamport_time: u64,
    timestamp: f64,
    clock: LazyClock,
}

enum Id<'a> {
    /// The id is `session:sequence`.
    Sequence(u64),
    Text(&'a str),
}

/// An operation without its value. `key` and `path` are indexes among the names.
struct OperationHead {
    otype: OpType,
    key: usize,
    path: usize,
    extras: Option<Arc<Extras>>,
}

impl<'a> Decoder<'a> {
    fn messages(mut self, packing: Packing, mut join: Join) -> Result<Vec<Message>> {
        let (mut messages, mut last_floats) = (Vec::new(), LastFloats::new(packing));
        while let Some(head) = self.head(&mut join, messages.len())? {
            let mut operation = |this: &mut Self| match this.io.varint(Column::Shapes)? {
                code @ FIRST_TRACK.. => {
                    let op = this.track_operation(&mut join, code, messages.len())?;
                    op.ok_or_else(|| Corrupt::unknown("track", code))
                }
                code => {
                    this.operation_head(code).and_then(|it| this.operation(it, &mut last_floats))
                }
            };
            let ops = match self.io.count()? {
                1 => Ops::from_buf([operation(&mut self)?]),
                count => {
                    let mut ops = Ops::with_capacity(count.min(64) as usize);
                    for _ in 0..count {
                        ops.push(operation(&mut self)?);
                    }
                    ops
                }
            };
            messages.push(self.message(head, ops)?);
        }
        join.finish().and(self.io.finish()).map(|()| messages)
    }

    /// `join` must have read only the tracks of the nodes that are `wanted`.
    fn messages_on(
        mut self,
        packing: Packing,
        mut join: Join,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<Option<Message>>> {
        let (mut messages, mut last_floats) = (Vec::new(), LastFloats::new(packing));
        // Whether each key is wanted, by its index.
        let mut verdicts = Vec::new();
        while let Some(head) = self.head(&mut join, messages.len())? {
            let mut ops = Ops::new();
            for _ in 0..self.io.count()? {
                let head = match self.io.varint(Column::Shapes)? {
                    code @ FIRST_TRACK.. => {
                        if let Some(op) = self.track_operation(&mut join, code, messages.len())? {
                            ops.push(op);
                        }
                        continue;
                    }
                    code => self.operation_head(code)?,
                };
                while verdicts.len() <= head.key {
                    verdicts.push(wanted(self.keys.name(verdicts.len())));
                }
                if verdicts[head.key] {
                    ops.push(self.operation(head, &mut last_floats)?);
                } else {
                    self.skip_value(head.path, MAX_NESTING)?;
                }
            }
            messages.push((!ops.is_empty()).then(|| self.message(head, ops)).transpose()?);
        }
        join.finish().and(self.io.finish()).map(|()| messages)
    }

    /// The head of the message with the index `entry`. `None` at the end of the block.
    #[inline(always)]
    fn head(&mut self, join: &mut Join, entry: usize) -> Result<Option<Head<'a>>> {
        let input = &mut self.io;
        let kind = match input.byte(Column::Sessions)? {
            head::END => return Ok(None),
            kind @ (head::NUMBERED_ID | head::TEXT_ID | head::IN_HEADS) => kind,
            other => return Err(Corrupt::unknown("kind of message", other)),
        };
        let session = self.sessions.read(input)?;
        let register = self.sessions.register(session);
        let (id, lamport_time, timestamp) = if kind == head::IN_HEADS {
            let (heads, row) = join.head(input.varint(Column::Sessions)?, entry as u64)?;
            *register = heads.sequences[row];
            (Id::Sequence(*register), heads.lamport_times[row], heads.timestamps[row])
        } else {
            let id = if kind == head::NUMBERED_ID {
                check_counter("id", input.delta(Column::Counters, register)?)?;
                Id::Sequence(*register)
            } else {
                Id::Text(input.text()?)
            };
            let lamport_time = input.delta(Column::Counters, &mut self.last.lamport_time)?;
            (
                id,
                lamport_time,
                f64::from_bits(input.delta(Column::Times, &mut self.last.timestamp)?),
            )
        };
        let clock = self.clocks.read(input, &mut self.sessions)?;
        Ok(Some(Head { session, id, lamport_time, timestamp, clock }))
    }

    #[inline(always)]
    fn message(&mut self, head: Head, ops: Ops) -> Result<Message> {
        let Head { session, id, lamport_time, timestamp, clock } = head;
        let (session_id, clock) =
            (self.sessions.name(session).clone(), clock.build(&self.sessions)?);
        let id = match id {
            Id::Sequence(sequence) => numbered_id(&session_id, sequence),
            Id::Text(text) => text.into(),
        };
        let key = SortKey { lamport_time, session_id, id };
        Ok(Message::checked(key, clock, timestamp, ops, std::mem::take(&mut self.has_refs))?)
    }

    #[inline(always)]
    fn track_operation(
        &mut self,
        join: &mut Join,
        code: u64,
        entry: usize,
    ) -> Result<Option<Operation>> {
        Ok(join.operation(code - FIRST_TRACK, entry as u64)?.map(|(op, has_refs)| {
            self.has_refs |= has_refs;
            op
        }))
    }

    #[inline(always)]
    fn operation_head(&mut self, code: u64) -> Result<OperationHead> {
        let otype = usize::try_from(code).ok().and_then(|code| OpType::CODES.get(code));
        let otype = *otype.ok_or_else(|| Corrupt::unknown("operation type", code))?;
        let key = self.keys.read(&mut self.io)?;
        let path = self.fields.read(&mut self.io)?;
        let extras = match self.io.byte(Column::Shapes)? {
            0 => None,
            present => Some(self.extras(present)?),
        };
        Ok(OperationHead { otype, key, path, extras })
    }

    #[inline(always)]
    fn operation(
        &mut self,
        OperationHead { otype, key, path, extras }: OperationHead,
        last_floats: &mut LastFloats,
    ) -> Result<Operation> {
        let value = self.value(path, MAX_NESTING, &mut last_floats.of(key, path))?;
        let (key, path) = (self.keys.name(key).clone(), self.fields.name(path).clone());
        Ok(Operation { otype, key, path, value, extras })
    }

    fn extras(&mut self, present: u8) -> Result<Arc<Extras>> {
        if present & !(extra::TAG | extra::PARENT | extra::TARGET) != 0 {
            return Err(Corrupt::unknown("set of operation fields", present));
        }
        let (input, has) = (&mut self.io, |bit: u8| present & bit != 0);
        Ok(Arc::new(Extras {
            tag: has(extra::TAG).then(|| self.fields.read_name(input)).transpose()?,
            parent_key: has(extra::PARENT).then(|| self.keys.read_name(input)).transpose()?,
            target: has(extra::TARGET).then(|| input.text().map(Str::from)).transpose()?,
        }))
    }
}
