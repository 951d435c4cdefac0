//! Reads operations, messages and journal entries.
//!
//! vuer's successor, vuer-rtc, writes messages that look alike and mean something else. They are
//! refused by the fields that only they have, and by `Operation::check_dialect`.

use std::sync::Arc;

use super::field::{self, absent, flag, lamport, missing, optional, string, timestamp, unexpected};
use super::{Checked, Decode, Decoder};
use crate::collections::Str;
use crate::error::Malformed;
use crate::limits::{MAX_MESSAGE_BYTES, MAX_MESSAGE_ITEMS, too_large};
use crate::message::{Extras, Message, OpType, Operation, Ops, SortKey, VectorClock};
use crate::scene::JournalEntry;
use crate::value::Value;
use crate::wire::escape::MAX_ESCAPE_ITEMS;
use crate::wire::source::{Parsed, Source};

/// No operation takes fewer than 28 bytes.
const MAX_OPS: usize = MAX_MESSAGE_BYTES / 28;

/// The fields of a message, or of the journal entry around one, not yet checked.
#[derive(Default)]
struct Envelope {
    id: Value,
    session_id: Value,
    clock: Option<Parsed<VectorClock>>,
    lamport_time: Value,
    timestamp: Value,
    ops: Option<Parsed<Ops>>,
    wrapped: Option<Parsed<Message>>,
    ack: Value,
    deleted_at: Value,
}

impl Envelope {
    fn with_id(&self, fault: Malformed) -> Malformed {
        match self.id.as_str() {
            Some(id) => fault.in_message(&id),
            None => fault,
        }
    }

    fn message(&mut self) -> Parsed<Message> {
        let id = string("id", &self.id)?;
        let session_id = string("sessionId", &self.session_id)?;
        let clock = self.clock.take().ok_or_else(|| missing("clock"))?;
        let clock = clock.map_err(|fault| fault.within("clock"))?;
        let lamport_time = lamport("lamportTime", &self.lamport_time)?;
        let timestamp = timestamp("timestamp", &self.timestamp)?;
        let ops = self.ops.take().ok_or_else(|| missing("ops"))??;
        Message::from_parts(SortKey { lamport_time, session_id, id }, clock, timestamp, ops)
    }

    fn entry(&self, message: Message) -> Parsed<JournalEntry> {
        let name = |fault: Malformed| fault.in_message(message.id());
        let ack = optional("ack", &self.ack, flag).map_err(name)?.unwrap_or_default();
        let deleted_at = optional("deletedAt", &self.deleted_at, timestamp).map_err(name)?;
        Ok(JournalEntry { message, ack, deleted_at })
    }
}

impl<S: Source> Decoder<S> {
    /// Reads a journal entry. A bare message counts as one.
    pub(in crate::wire) fn entry(&mut self) -> Parsed<JournalEntry> {
        self.with_item_limit(|decoder| decoder.envelope(true))?
    }

    /// Runs `read` under the limit on a message's items. The extra is for a `$bytes` or `$tensor`
    /// object, which counts as items until it has been read to its end and turns out to be one.
    fn with_item_limit<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.items_left = MAX_MESSAGE_ITEMS + MAX_ESCAPE_ITEMS;
        let result = read(self);
        self.items_left = usize::MAX;
        result
    }

    fn envelope(&mut self, may_be_entry: bool) -> Checked<JournalEntry> {
        let mut cursor = match self.enter_map()? {
            Ok(cursor) => cursor,
            Err(other) => return Ok(Err(unexpected("", "a message", &other))),
        };
        let mut envelope = Envelope::default();
        self.saw_state = false;
        self.envelope_fields(&mut cursor, &mut envelope, may_be_entry)
            .map_err(|fault| envelope.with_id(fault))?;
        Ok(match (envelope.ops.is_some(), envelope.wrapped.take()) {
            (false, Some(message)) => message.and_then(|message| envelope.entry(message)),
            (false, None) if self.saw_state => Err(field::state_is_no_message()),
            _ => envelope.message().map(JournalEntry::new).map_err(|fault| envelope.with_id(fault)),
        })
    }

    fn envelope_fields(
        &mut self,
        cursor: &mut S::Cursor,
        fields: &mut Envelope,
        may_be_entry: bool,
    ) -> Parsed<()> {
        while let Some(key) = self.source.key(cursor)? {
            match key {
                "id" => fields.id = self.field("id")?,
                "sessionId" | "session_id" => fields.session_id = self.field("sessionId")?,
                "clock" => fields.clock = self.clock().map_err(|e| e.within("clock"))?.transpose(),
                "lamportTime" | "lamport_time" => {
                    fields.lamport_time = self.field("lamportTime")?
                }
                "timestamp" => fields.timestamp = self.field("timestamp")?,
                "ops" => fields.ops = self.ops()?.transpose(),
                "msg" if may_be_entry && fields.ops.is_none() => {
                    fields.wrapped = Some(self.envelope(false)?.map(|entry| entry.message));
                }
                "ack" => fields.ack = self.field("ack")?,
                "deletedAt" | "deleted_at" => fields.deleted_at = self.field("deletedAt")?,
                "client" | "lt" | "ot" => {
                    let key = Str::new(key);
                    self.refuse_dialect(&key)?;
                }
                "graph" | "nodes" | "journal" | "edits" | "snapshot" => {
                    self.saw_state |= fields.id.is_null();
                    self.source.skip()?;
                }
                _ => self.source.skip()?,
            }
        }
        Ok(())
    }

    /// Refuses a field that only vuer-rtc writes, unless it is null.
    pub(super) fn refuse_dialect(&mut self, name: &str) -> Parsed<()> {
        match self.field(name) {
            Ok(Value::Null) => Ok(()),
            _ => Err(Malformed::successor_dialect(name, "this field")),
        }
    }

    /// `None` for null. The operands' shapes are not checked.
    pub(super) fn ops(&mut self) -> Checked<Option<Ops>> {
        let mut cursor = match self.enter_array().map_err(|fault| fault.within("ops"))? {
            Ok(cursor) => cursor,
            Err(other) => return Ok(absent("ops", "an array", &other)),
        };
        let (mut ops, mut first_fault, mut index) = (Ops::new(), None, 0);
        while self.source.item(&mut cursor)? {
            match self.operation().map_err(|fault| fault.in_operation(index))? {
                Ok(op) => ops.push(op),
                Err(fault) => first_fault = first_fault.or_else(|| Some(fault.in_operation(index))),
            }
            index += 1;
            if index > MAX_OPS {
                return Err(first_fault.unwrap_or_else(too_large));
            }
        }
        Ok(first_fault.map_or(Ok(Some(ops)), Err))
    }

    fn operation(&mut self) -> Checked<Operation> {
        let mut cursor = match self.enter_map()? {
            Ok(cursor) => cursor,
            Err(other) => return Ok(Err(unexpected("", "an operation", &other))),
        };
        let mut fields = OpFields::default();
        while let Some(key) = self.source.key(&mut cursor)? {
            match key {
                "key" => fields.key = self.field("key")?,
                "otype" => fields.otype = self.field("otype")?,
                "path" => fields.path = self.field("path")?,
                "value" => fields.value = self.field("value")?,
                "tag" => fields.tag = self.field("tag")?,
                "parentKey" | "parent_key" => fields.parent_key = self.field("parentKey")?,
                "targetMsgId" | "target_msg_id" => fields.target = self.field("targetMsgId")?,
                "ot" | "client" | "lt" | "position" | "length" | "separator" | "order"
                | "intrinsic" | "rm" => {
                    let key = Str::new(key);
                    self.refuse_dialect(&key)?;
                }
                _ => self.source.skip()?,
            }
        }
        let op = fields.build();
        op.iter().try_for_each(Operation::check_dialect)?;
        Ok(op)
    }
}

/// The fields of an operation, not yet checked.
#[derive(Default)]
struct OpFields {
    key: Value,
    otype: Value,
    path: Value,
    value: Value,
    tag: Value,
    parent_key: Value,
    target: Value,
}

impl OpFields {
    #[inline]
    fn build(self) -> Parsed<Operation> {
        let otype = OpType::parse(&string("otype", &self.otype)?)?;
        let key = string("key", &self.key)?;
        let path = match (optional("path", &self.path, string)?, otype) {
            (Some(path), _) => path,
            (None, _) if otype.is_structural() => Str::default(),
            (None, OpType::MetaUndo | OpType::MetaRedo) => Str::new_static("_meta"),
            (None, _) => return Err(missing("path")),
        };
        let mut extras = None;
        if !(self.tag.is_null() && self.parent_key.is_null() && self.target.is_null()) {
            extras = Some(Arc::new(Extras {
                tag: optional("tag", &self.tag, string)?,
                parent_key: optional("parentKey", &self.parent_key, string)?,
                target: optional("targetMsgId", &self.target, string)?,
            }));
        }
        Ok(Operation { otype, key, path, value: self.value, extras })
    }
}

impl Decode for Operation {
    const SIZE_LIMITED: bool = true;

    fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self> {
        let op = decoder.with_item_limit(Decoder::operation)??;
        op.validate().map(|_| op)
    }
}

impl Decode for Message {
    const SIZE_LIMITED: bool = true;

    fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self> {
        Ok(decoder.with_item_limit(|decoder| decoder.envelope(false))??.message)
    }
}

impl Decode for JournalEntry {
    const SIZE_LIMITED: bool = true;

    fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self> {
        decoder.entry()
    }
}
