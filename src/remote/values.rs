//! Large values, which travel as objects of their own, each under its hash.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::objects::hashed_name;
use super::transport::Bucket;
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::message::Message;
use crate::scene::graph::SceneGraph;
use crate::storage::blobs::table::{BlobResolver, BlobTable};
use crate::storage::codec::LargeValue;
use crate::value::Value;
use crate::value::blob_ref::{BlobRef, LARGE};
use crate::value::visit::Visit;

const FOLDER: &str = "values";
/// How many are on their way at once, for one batch.
const AT_ONCE: usize = 4;

enum Source {
    Pack(BlobRef),
    Memory(Box<LargeValue>),
}

/// The values that have been taken out of messages and graphs.
#[derive(Default)]
pub(super) struct Outgoing(HashMap<Digest, Source>);

impl Outgoing {
    fn visit(&mut self, value: &Value) -> Result<Visit> {
        let (hash, size, source) = match value.reference() {
            Some(stored) => (stored.hash, stored.size, Source::Pack(stored.clone())),
            None if value.has_large_part() => return Ok(Visit::Enter),
            None if value.size() < LARGE => return Ok(Visit::Keep),
            None => {
                let large = LargeValue::of(value);
                (large.hash(), value.size() as u64, Source::Memory(large.into()))
            }
        };
        self.0.insert(hash, source);
        // Where one store keeps it means nothing to another.
        Ok(Visit::Replace(Value::from(BlobRef { hash, size, pack: 0, span: 0..0 })))
    }

    pub(super) fn message(&mut self, message: &Message) -> Result<Message> {
        if message.size() < LARGE as u64 && !message.has_refs() {
            return Ok(message.clone());
        }
        message.visited(&mut |value| self.visit(value))
    }

    pub(super) fn graph(&mut self, graph: &SceneGraph) -> Result<SceneGraph> {
        graph.visited(&mut |value| self.visit(value))
    }

    /// Leaves out those that are `known`, and adds the others to them.
    pub(super) fn without(mut self, known: &mut HashSet<Digest>) -> Self {
        self.0.retain(|hash, _| known.insert(*hash));
        self
    }

    /// If the remote `may_have` most of them, it is asked for each first.
    pub(super) async fn upload(
        self,
        bucket: &Bucket,
        packs: &BlobResolver,
        may_have: bool,
    ) -> Result<()> {
        let upload = async |(hash, source)| {
            let name = hashed_name(FOLDER, &hash);
            if may_have && bucket.has(&name).await? {
                return Ok(());
            }
            let bytes = match source {
                Source::Pack(reference) => packs.packed(&reference)?,
                Source::Memory(value) => value.pack(),
            };
            bucket.put_hashed(&name, bytes).await
        };
        stream::iter(self.0).map(upload).buffer_unordered(AT_ONCE).try_collect().await
    }
}

/// The values that some messages and graphs refer to.
#[derive(Default)]
pub(super) struct Incoming(HashMap<Digest, Value>);

impl Incoming {
    /// Those that the store has in memory are not asked for.
    pub(super) async fn download(
        bucket: &Bucket,
        at_hand: &Arc<BlobTable>,
        wanted: HashMap<Digest, u64>,
    ) -> Result<Self> {
        let download = async |(hash, size): (Digest, u64)| {
            if let Some(value) = at_hand.in_memory(&hash) {
                return Ok((hash, value));
            }
            let name = hashed_name(FOLDER, &hash);
            // The columns of small numbers can take several times their MessagePack.
            let most = size.saturating_mul(4).max(MAX_MESSAGE_BYTES as u64).min(2 << 30);
            let large = LargeValue::unpack(&bucket.require(&name, most).await?);
            let large = large.map_err(|cause| bucket.damaged(&name, cause))?;
            if large.hash() != hash {
                return Err(bucket.damaged(&name, "it is not the value that it is named for"));
            }
            Ok((hash, large.value().map_err(|cause| bucket.damaged(&name, cause))?))
        };
        stream::iter(wanted).map(download).buffer_unordered(AT_ONCE).try_collect().await.map(Self)
    }

    fn visit(&self, value: &Value) -> Result<Visit> {
        let found = value.reference().and_then(|reference| self.0.get(&reference.hash));
        Ok(found.cloned().map_or(Visit::Enter, Visit::Replace))
    }

    /// It stays thin unless its values were downloaded.
    pub(super) fn message(&self, message: Message) -> Result<Message> {
        if message.has_refs() {
            message.visited(&mut |value| self.visit(value))
        } else {
            Ok(message)
        }
    }

    pub(super) fn graph(&self, graph: &SceneGraph) -> Result<SceneGraph> {
        graph.visited(&mut |value| self.visit(value))
    }
}

/// The hash and the size of each value that `messages` refer to.
pub(super) fn references<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
) -> HashMap<Digest, u64> {
    let mut found = HashMap::default();
    for message in messages {
        message.for_each_ref(&mut |reference| _ = found.insert(reference.hash, reference.size));
    }
    found
}
