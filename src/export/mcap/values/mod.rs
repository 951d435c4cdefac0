//! Keeps each large value in the file once.
//!
//! A value is known by its hash. If an image, a cloud or a model holds it, that message is its place,
//! and otherwise it goes on `/values`. An entry has only its name, and its `location`.

pub(super) mod location;
mod residual;
pub(super) mod view;

use std::collections::BTreeMap;

use foldhash::HashMap;
use prost::encoding::{decode_varint, encode_varint};
use prost_types::field_descriptor_proto::{Label, Type};

use self::location::{describe, message_at};
use self::view::View;
use super::clock::LogTime;
use super::file::File;
use super::protobuf;
use super::topics::Topic;
use crate::value::BlobRef;
use crate::value::visit::Visit;
use crate::{DictForm, Object, Result, Value};

const TOPIC: &str = "/values";
/// A smaller image costs no more than its location does.
pub(super) const LEAST_BYTES: usize = 512;
/// At least this many values are remembered, as in a store.
const REMEMBERED: usize = 1 << 16;
/// The most bytes of values that may wait, which is what one run of the recorder stores in files.
const MAX_WAITING_BYTES: usize = 512 << 20;

type Hash = [u8; 32];

#[derive(Default)]
pub(super) struct Values {
    /// The latest locations as MessagePack, and those before them.
    known: [HashMap<Hash, Box<[u8]>>; 2],
    /// The values that have been named, and that the scene may yet show.
    waiting: BTreeMap<Hash, Value>,
    waiting_bytes: usize,
    /// The locations of those that have waited.
    late: Object,
}

/// A value that a message holds. The view is of `field`, which is the content of one of its fields.
pub(super) struct Held<'a> {
    pub(super) value: &'a Value,
    pub(super) field: &'a [u8],
    pub(super) view: View,
}

fn hash_of(value: &Value) -> Hash {
    blake3::hash(&value.to_msgpack()).into()
}

fn reference(hash: Hash) -> BlobRef {
    BlobRef { hash, size: 0, pack: 0, span: 0..0 }
}

/// The data of a message on `/values`, if it has this name.
fn payload_of(message: &[u8], name: &str) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    protobuf::bytes(&mut start, 1, name.as_bytes());
    let mut data = message.strip_prefix(&*start)?.get(1..)?;
    decode_varint(&mut data).ok().map(|_| data.to_vec())
}

/// Where the content of a protobuf field begins in its message.
fn offset_of(field: &[u8], message: &[u8]) -> Option<usize> {
    let mut start = Vec::new();
    encode_varint(field.len() as u64, &mut start);
    let length_bytes = start.len();
    start.extend(field.iter().take(32));
    let mut places = memchr::memmem::find_iter(message, &start).map(|at| at + length_bytes);
    places.find(|at| message[*at..].starts_with(field))
}

/// Whether a list or a dict has a part that may be in the file by itself. The rows of an array are not.
fn has_part_of_its_own(value: &Value) -> bool {
    let mut found = false;
    value.for_each_part(|part| {
        found = found
            || match (value, part) {
                (_, Value::Object(_)) | (Value::Array(_), Value::Array(_)) => {
                    has_part_of_its_own(part)
                }
                _ => part.size() >= LEAST_BYTES,
            };
    });
    found
}

impl Values {
    fn location(&mut self, hash: &Hash) -> Option<Value> {
        if let Some(location) = self.known[1].remove(hash) {
            self.known[0].insert(*hash, location);
        }
        Value::from_msgpack(self.known[0].get(hash)?).ok()
    }

    fn add(&mut self, hash: Hash, location: Object) -> Value {
        if self.known[0].len() >= REMEMBERED {
            self.known[1] = std::mem::take(&mut self.known[0]);
        }
        let location = Value::from(location);
        self.known[0].insert(hash, location.to_msgpack().into());
        if let Some(value) = self.waiting.remove(&hash) {
            self.waiting_bytes -= value.size();
            self.late.insert(reference(hash).name(), location.clone());
        }
        location
    }
}

impl File<'_> {
    /// Notes the values that the last message holds, which was written to `topic` at `at`.
    pub(super) fn locate<'a>(
        &mut self,
        topic: &Topic,
        at: LogTime,
        values: impl IntoIterator<Item = Held<'a>>,
    ) -> Result<()> {
        let mut residuals = Vec::new();
        for Held { value, field, mut view } in values {
            let hash = if value.size() >= LEAST_BYTES { hash_of(value) } else { continue };
            if self.values.location(&hash).is_some() {
                continue;
            }
            let (message, mut location) =
                (self.last_message(), message_at(&topic.name, at.log_time));
            let Some(start) = offset_of(field, message) else { continue };
            view.offset += start;
            let Some(residual) = describe(&mut location, value, &view, message) else { continue };
            if let Some(residual) = residual {
                location.insert("residual", true);
                residuals.push((hash, residual));
            }
            self.values.add(hash, location);
        }
        residuals.iter().try_for_each(|(hash, residual)| self.write_value(at, *hash, residual))
    }

    /// What stands for `value` in an entry or the base. Its location goes into `locations`. Without
    /// those, it waits for the scene to show it, and `finish_values` gives its location.
    pub(super) fn refer(
        &mut self,
        at: LogTime,
        value: &Value,
        locations: Option<&mut Object>,
    ) -> Result<Visit> {
        let size = value.size();
        let is_candidate = match value {
            _ if size < LEAST_BYTES => return Ok(Visit::Keep),
            Value::Object(_) | Value::Array(_) if has_part_of_its_own(value) => {
                return Ok(Visit::Enter);
            }
            // No image is a dict or a flat list of floats.
            Value::Object(_) => value.is_large(size),
            Value::Array(items) => items.packed().is_none() || value.is_large(size),
            _ => true,
        };
        let hash = if is_candidate { hash_of(value) } else { return Ok(Visit::Keep) };
        let values = &mut self.values;
        let location = match values.location(&hash) {
            Some(location) => location,
            None if values.waiting.contains_key(&hash) => {
                return Ok(Visit::Replace(reference(hash).into()));
            }
            None if !value.is_large(size) => return Ok(Visit::Keep),
            None if locations.is_none() && values.waiting_bytes + size <= MAX_WAITING_BYTES => {
                values.waiting_bytes += size;
                values.waiting.insert(hash, value.clone());
                return Ok(Visit::Replace(reference(hash).into()));
            }
            None => self.store(at, hash, value)?,
        };
        locations.unwrap_or(&mut self.values.late).insert(reference(hash).name(), location);
        Ok(Visit::Replace(reference(hash).into()))
    }

    /// Writes the values that still wait. Returns the locations of all that have waited.
    pub(super) fn finish_values(&mut self, at: LogTime) -> Result<Object> {
        for (hash, value) in self.values.waiting.clone() {
            self.store(at, hash, &value)?;
        }
        Ok(std::mem::take(&mut self.values.late))
    }

    fn store(&mut self, at: LogTime, hash: Hash, value: &Value) -> Result<Value> {
        self.write_value(at, hash, &value.to_msgpack())?;
        Ok(self.values.add(hash, message_at(TOPIC, at.log_time)))
    }

    fn write_value(&mut self, at: LogTime, hash: Hash, data: &[u8]) -> Result<()> {
        let schema = || {
            let fields =
                [(Label::Optional, Type::String, "name"), (Label::Optional, Type::Bytes, "data")];
            protobuf::schema("Value", &fields)
        };
        self.write(&Topic::fixed(TOPIC), at, schema, |out| {
            protobuf::bytes(out, 1, reference(hash).name().as_bytes());
            protobuf::bytes(out, 2, data);
        })
    }
}
