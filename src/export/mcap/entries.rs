//! Writes what an entry itself holds: its message, its marks and its input.

use foxglove::Schema;
use foxglove::messages::Log;
use foxglove::messages::log::Level;

use super::clock::LogTime;
use super::file::File;
use super::topics::{FILE, INPUT, Kind, Topic};
use super::values::LEAST_BYTES;
use crate::message::Ops;
use crate::{DictForm, Entry, Object, Result, Value};

pub(super) const MESSAGES: &str = "/messages";

/// It leaves out the fields whose type varies, which Foxglove's schemas cannot express.
const ENTRY_SCHEMA: &str = r#"{"type": "object", "properties": {
  "position": {"type": "integer"},
  "ack": {"type": "boolean"},
  "msg": {"type": "object", "properties": {
    "id": {"type": "string"},
    "sessionId": {"type": "string"},
    "lamportTime": {"type": "integer"},
    "timestamp": {"type": "number"},
    "ops": {"type": "array", "items": {"type": "object", "properties": {
      "key": {"type": "string"}, "otype": {"type": "string"}, "path": {"type": "string"}
    }}}
  }}
}}"#;

/// Writes entries, and counts what they held.
#[derive(Default)]
pub(super) struct EntryWriter {
    pub(super) entries: u64,
    pub(super) marks: u64,
    pub(super) inputs: u64,
}

impl EntryWriter {
    /// The scene must have been written first, since it may hold the entry's large values.
    pub(super) fn write(&mut self, file: &mut File, at: LogTime, mut entry: Entry) -> Result<()> {
        if entry.deleted_at.is_none() {
            self.write_marks_and_input(file, at, &entry)?;
        }
        let (mut locations, mut has_refs) = (Object::new(), false);
        if entry.message.ops().iter().any(|op| op.value().size() >= LEAST_BYTES) {
            let mut ops = Ops::from(entry.message.ops());
            for op in ops.iter_mut().filter(|op| !op.otype().is_meta()) {
                // The recorder may store a model before the scene names it.
                let may_wait = op.key().starts_with(FILE);
                let refer = &mut |value: &Value| {
                    file.refer(at, value, (!may_wait).then_some(&mut locations))
                };
                if let Some(value) = op.value().visited(refer)? {
                    (op.value, has_refs) = (value, true);
                }
            }
            if has_refs {
                entry.message = entry.message.with_ops(ops)?;
            }
        }
        let schema = || Some(Schema::new("scenelog.Entry", "jsonschema", ENTRY_SCHEMA.as_bytes()));
        self.entries += 1;
        file.entry(&Topic::fixed(MESSAGES), at, schema, (entry, has_refs.then_some(locations)))
    }

    fn write_marks_and_input(&mut self, file: &mut File, at: LogTime, entry: &Entry) -> Result<()> {
        // The recorder sets an input's `key`, and then its `value`.
        let mut keyed = None;
        for op in entry.message.ops() {
            if let Some(label) = op.mark_label() {
                let mark = Log {
                    timestamp: at.timestamp(),
                    level: Level::Info.into(),
                    message: label,
                    name: entry.message.session_id().into(),
                    ..Log::default()
                };
                file.protobuf(&Topic::fixed("/marks"), at, &mark)?;
                self.marks += 1;
            } else if op.key().starts_with(INPUT) && op.path() == "key" {
                keyed = Some(op);
            } else if op.key().starts_with(INPUT)
                && op.path() == "value"
                && let Some(topic) = file.topic(Kind::Input, op.key(), op.path())
            {
                let key =
                    keyed.filter(|keyed| keyed.key() == op.key()).map(|op| finite(op.value()));
                let refer = &mut |value: &Value| file.refer(at, value, Some(&mut Object::new()));
                let value = op.value().visited(refer)?.unwrap_or_else(|| op.value().clone());
                let input =
                    Value::from(Object::from([("key", key.into()), ("value", finite(&value))]));
                file.write(&topic, at, || None, |json| input.write_json(json))?;
                self.inputs += 1;
            }
        }
        Ok(())
    }
}

/// With null for NaN and the infinities, which trackers do send, and strict readers of JSON refuse.
fn finite(value: &Value) -> Value {
    match value {
        Value::Float(float) if !float.is_finite() => Value::Null,
        Value::Array(items) => Value::Array(items.iter().map(|item| finite(&item)).collect()),
        Value::Object(fields) => {
            Value::Object(fields.iter().map(|(name, field)| (name, finite(field))).collect())
        }
        _ => value.clone(),
    }
}
