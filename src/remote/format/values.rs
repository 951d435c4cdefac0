//! Blobs, which travel as objects of their own, each named for its hash.

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::envelope::hashed_name;
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::message::Message;
use crate::remote::transport::Bucket;
use crate::storage::blobs::{BlobResolver, BlobTable};
use crate::storage::codec::LargeValue;
use crate::value::blob_ref::LARGE;
use crate::value::visit::Visit;
use crate::value::{BlobRef, Value};

pub(crate) const VALUES: &str = "values";
/// How many blobs of one batch are in transit at once.
const AT_ONCE: usize = 4;

enum Source {
    Pack(BlobRef),
    Memory(Box<LargeValue>),
}

/// Blobs that have been taken out of messages and graphs, to be uploaded.
#[derive(Default)]
pub(crate) struct OutgoingBlobs(HashMap<Digest, Source>);

impl OutgoingBlobs {
    /// Replaces a large value, or a reference into a pack, with a reference by hash alone.
    pub(super) fn visit(&mut self, value: &Value, packs: &BlobResolver) -> Result<Visit> {
        // A store's smaller blobs travel in their messages, since each would cost a request.
        let inline = &mut |part: &Value| match part.reference().filter(|it| it.size < LARGE as u64)
        {
            Some(small) => packs.load(small).map(Visit::Replace),
            None => Ok(Visit::Enter),
        };
        if let Some(value) = value.visited(inline)? {
            let extracted = value.visited(&mut |part| self.visit(part, packs))?;
            return Ok(Visit::Replace(extracted.unwrap_or(value)));
        }
        let (hash, size, source) = match value.reference() {
            Some(stored) => (stored.hash, stored.size, Source::Pack(stored.clone())),
            None if value.has_large_part(|_, size| size >= LARGE) => return Ok(Visit::Enter),
            None if value.size() < LARGE => return Ok(Visit::Keep),
            None => {
                let large = LargeValue::of(value);
                (large.hash(), value.size() as u64, Source::Memory(large.into()))
            }
        };
        self.0.insert(hash, source);
        Ok(Visit::Replace(Value::from(BlobRef { hash, size, pack: 0, span: 0..0 })))
    }

    pub(crate) fn extract(&mut self, message: &Message, packs: &BlobResolver) -> Result<Message> {
        if message.size() < LARGE as u64 && !message.has_refs() {
            return Ok(message.clone());
        }
        message.visited(&mut |value| self.visit(value, packs))
    }

    /// Leaves out the blobs that are `known`, and adds the others to that set.
    pub(crate) fn without(mut self, known: &mut HashSet<Digest>) -> Self {
        self.0.retain(|hash, _| known.insert(*hash));
        self
    }

    /// With `ask`, it first asks whether the remote has each. That pays if it has most of them.
    pub(crate) async fn upload(
        self,
        bucket: &Bucket,
        packs: &BlobResolver,
        ask: bool,
    ) -> Result<()> {
        let upload = async |(hash, source)| {
            let name = hashed_name(VALUES, &hash);
            if ask && bucket.has(&name).await? {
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

/// The size of each blob that is to be downloaded, by its hash.
pub(crate) type Wanted = HashMap<Digest, u64>;

pub(crate) fn references<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Wanted {
    let mut found = Wanted::default();
    for message in messages {
        message.for_each_ref(&mut |reference| _ = found.insert(reference.hash, reference.size));
    }
    found
}

/// Blobs that have been downloaded, to resolve messages and graphs with.
pub(crate) struct IncomingBlobs(HashMap<Digest, Value>);

impl IncomingBlobs {
    /// Makes no request for the blobs that `local` has in memory.
    pub(crate) async fn download(bucket: &Bucket, local: &BlobTable, all: Wanted) -> Result<Self> {
        let download = async |(hash, size): (Digest, u64)| {
            if let Some(value) = local.in_memory(&hash) {
                return Ok((hash, value));
            }
            let name = hashed_name(VALUES, &hash);
            // Columns of small numbers can take several times the size of their MessagePack.
            let most = size.saturating_mul(4).max(MAX_MESSAGE_BYTES as u64).min(2 << 30);
            let bytes = bucket.get(&name, most).await?.ok_or_else(|| bucket.missing(&name))?;
            let large = LargeValue::unpack(&bytes).map_err(|cause| bucket.damaged(&name, cause))?;
            drop(bytes);
            if large.hash() != hash {
                return Err(bucket.damaged(&name, "it is not the value that it is named for"));
            }
            Ok((hash, large.value().map_err(|cause| bucket.damaged(&name, cause))?))
        };
        stream::iter(all).map(download).buffer_unordered(AT_ONCE).try_collect().await.map(Self)
    }

    /// Resolves a reference, if its blob was downloaded.
    pub(super) fn visit(&self, value: &Value) -> Result<Visit> {
        let found = value.reference().and_then(|reference| self.0.get(&reference.hash));
        Ok(found.cloned().map_or(Visit::Enter, Visit::Replace))
    }

    pub(crate) fn resolve(&self, message: Message) -> Result<Message> {
        if message.has_refs() { message.visited(&mut |it| self.visit(it)) } else { Ok(message) }
    }
}
