//! What the remote holds, read by its format and not by the code that syncs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{FutureExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::ledger::link::Digest;
use crate::simulator::cut::Judged;
use crate::storage::codec::{LargeValue, decode_messages};
use crate::storage::files::stored::decode;
use crate::value::visit::Visit;
use crate::{Message, MessageReader, Value};

type LogObject<'a> = (u64, Digest, u64, u64, Vec<Digest>, &'a [u8]);

#[derive(Default)]
pub(super) struct Log {
    pub(super) objects: Arc<InMemory>,
    pub(super) messages: BTreeMap<String, Message>,
    /// The ids in each log object after the origin.
    pub(super) ids_by_object: Vec<Vec<String>>,
    /// The messages in `conflicts/`, and the objects that they came from.
    set_aside: Vec<Message>,
    conflicts: BTreeSet<String>,
}

fn hashed(folder: &str, hash: &Digest) -> String {
    let hex = blake3::Hash::from(*hash).to_hex();
    format!("{folder}/{}/{}", &hex[..2], &hex[2..])
}

fn numbered(number: usize) -> String {
    format!("log/{:012}/{:04}", number / 10_000, number % 10_000)
}

fn payload(object: &[u8]) -> &[u8] {
    &object[20..object.len() - 32]
}

fn unpack(batch: &[u8]) -> Vec<Message> {
    let pieces: Vec<&[u8]> = decode(batch).unwrap();
    pieces.into_iter().flat_map(|piece| decode_messages(piece).unwrap()).collect()
}

impl Log {
    fn get(&self, name: &str) -> Option<Vec<u8>> {
        let path = format!("scene/{name}").into();
        let object = self.objects.get(&path).now_or_never().unwrap().ok()?;
        Some(object.bytes().now_or_never().unwrap().unwrap().into())
    }

    fn require(&self, name: &str) -> Judged<Vec<u8>> {
        self.get(name).ok_or_else(|| format!("the log refers to {name}, which is missing"))
    }

    pub(super) fn has_begun(&self) -> bool {
        self.get(&numbered(0)).is_some()
    }

    /// Whether the remote has exactly this, in its log or put aside.
    pub(super) fn keeps(&self, message: &Message) -> bool {
        self.messages
            .get(message.id())
            .is_some_and(|m| m == message || self.set_aside.contains(message))
    }

    fn resolved(&self, unresolved: Message) -> Judged<Message> {
        let (mut names, mut values) = (Vec::new(), BTreeMap::new());
        unresolved.for_each_ref(&mut |reference| names.push(reference.hash));
        for hash in names {
            let value = LargeValue::unpack(&self.require(&hashed("values", &hash))?).unwrap();
            values.insert(hash, value.value().unwrap());
        }
        let mut resolve = |value: &Value| {
            Ok(value.reference().map_or(Visit::Enter, |r| Visit::Replace(values[&r.hash].clone())))
        };
        Ok(if values.is_empty() { unresolved } else { unresolved.visited(&mut resolve).unwrap() })
    }

    pub(super) fn catch_up(&mut self) -> Judged {
        while let Some(object) = self.get(&numbered(self.ids_by_object.len() + 1)) {
            let (_, _, count, _, batches, own): LogObject = decode(payload(&object)).unwrap();
            let (mut messages, mut ids) = (Vec::new(), Vec::new());
            for digest in batches {
                let batch = self.require(&hashed("batches", &digest))?;
                messages.extend(unpack(payload(&batch)));
            }
            for unresolved in messages.into_iter().chain(unpack(own)) {
                ids.push(unresolved.id().to_owned());
                if let Some(old) =
                    self.messages.insert(unresolved.id().into(), self.resolved(unresolved)?)
                {
                    return Err(format!("the log has {} twice", old.id()));
                }
            }
            if count != self.messages.len() as u64 {
                return Err("the log miscounts its messages".into());
            }
            self.ids_by_object.push(ids);
        }
        let listed = self.objects.list(Some(&"scene/conflicts".into())).try_collect::<Vec<_>>();
        for object in listed.now_or_never().unwrap().unwrap() {
            let name = format!("conflicts/{}", object.location.filename().unwrap());
            if self.conflicts.insert(name.clone()) {
                let bytes = self.require(&name)?;
                self.set_aside.extend(MessageReader::new(&bytes[..]).map(Result::unwrap));
            }
        }
        Ok(())
    }
}
