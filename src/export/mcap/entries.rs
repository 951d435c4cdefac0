//! Writes what an entry itself holds: its message, its marks and its input.

use foxglove::Schema;
use foxglove::messages::Log;
use foxglove::messages::log::Level;

use super::clock::LogTime;
use super::file::File;
use super::topics::{INPUT, Kind, Topic};
use crate::export::json::write_entry;
use crate::{DictForm, Entry, Object, Result, Value};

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
    pub(super) fn write(&mut self, file: &mut File, at: LogTime, entry: &Entry) -> Result<()> {
        let schema = || Some(Schema::new("scenelog.Entry", "jsonschema", ENTRY_SCHEMA.as_bytes()));
        let mut json = Vec::new();
        write_entry(entry, &mut json);
        file.json(&Topic::fixed("/messages"), at, schema, &json)?;
        self.entries += 1;
        if entry.deleted_at.is_some() {
            return Ok(());
        }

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
                && let Some(topic) = file.topics.of(Kind::Input, op.key(), op.path())
            {
                let key =
                    keyed.filter(|keyed| keyed.key() == op.key()).map(|op| finite(op.value()));
                let input = Object::from([("key", key.into()), ("value", finite(op.value()))]);
                file.json(&topic, at, || None, Value::from(input).to_json().as_bytes())?;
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
