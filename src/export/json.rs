//! An entry as JSON, for `scenelog log --json` and MCAP's `/messages`.

use crate::{DictForm, Entry, Object, Value};

/// Appends vuer's `JournalEntry` dict, so that `append` can read it, with two more fields. The message
/// is written directly, which spares a copy as a `Value`. Only MCAP has the `locations` of large
/// values.
pub(crate) fn write_entry(entry: &Entry, locations: Option<&Object>, json: &mut Vec<u8>) {
    json.extend(format!(r#"{{"position":{},"msg":"#, entry.position).bytes());
    entry.message.write_json(json);
    for (field, value) in [
        (r#","ack":"#, Value::from(entry.ack)),
        (r#","deletedAt":"#, entry.deleted_at.into()),
        (r#","description":"#, entry.description.as_deref().into()),
    ] {
        json.extend_from_slice(field.as_bytes());
        value.write_json(json);
    }
    if let Some(locations) = locations {
        json.extend_from_slice(br#","values":"#);
        Value::from(locations.clone()).write_json(json);
    }
    json.push(b'}');
}
