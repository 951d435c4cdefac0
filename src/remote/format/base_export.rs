//! The remote's base and its latest snapshot. Each is a `BaseExport`, stored as one object.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::envelope::{Kind, Opened, format_for, hashed_name};
use super::log::{CommonBase, tip_at};
use super::values::{IncomingBlobs, OutgoingBlobs, references};
use crate::error::Result;
use crate::ledger::LogTip;
use crate::ledger::link::Digest;
use crate::message::Message;
use crate::order::UndoFlag;
use crate::remote::transport::Bucket;
use crate::storage::blobs::{BlobResolver, BlobTable};
use crate::storage::codec::{
    Packing, decode_graph, decode_messages, decode_touches, encode_base, encode_messages,
    encode_touches,
};
use crate::storage::files::ledger::StoredBase;
use crate::storage::files::link::checked_tip;
use crate::storage::files::stored::{Clock, Decoded, Ids, decode_with_rest, encode};
use crate::store::maintenance::base_export::BaseExport;

pub(crate) const BASES: &str = "bases";
const LATEST: &str = "latest";

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    /// A snapshot holds the log's messages up to here. A base has no tip.
    tip: Option<LogTip>,
    #[serde(borrow)]
    base: StoredBase<'a>,
    undos: Cow<'a, [UndoFlag]>,
    #[serde(with = "serde_bytes")]
    graph: &'a [u8],
    #[serde(with = "serde_bytes")]
    touches: &'a [u8],
    #[serde(with = "serde_bytes")]
    messages: &'a [u8],
}

/// The earliest remote format that can hold the export.
pub(crate) fn format_of(BaseExport { graph, base, messages, .. }: &BaseExport) -> u32 {
    let is_new = graph.nodes().any(|node| node.last_writes().is_some() || node.0.texts.is_some());
    if is_new || !base.forgotten.is_empty() || base.has_forgotten_free {
        return 2;
    }
    let lamport_time = messages.iter().map(Message::lamport_time).fold(base.lamport_time, u64::max);
    format_for(lamport_time, messages.iter().any(Message::may_have_char_ids))
}

/// Hashes everything in a base that decides what later messages do to it.
pub(crate) fn fingerprint(base: &BaseExport, packs: &BlobResolver) -> Result<Digest> {
    let undos = base.undos.iter().map(|flag| (flag.target.as_str(), flag.undone_at.is_some()));
    let mut undos = Vec::from_iter(undos);
    undos.sort_unstable();
    let scene = packs.graph(&base.graph)?.exact_hash();
    let all = (scene.as_bytes(), Ids::of(&base.base.ids), Clock::of(&base.base.imported), undos);
    Ok(blake3::hash(&encode(&all)).into())
}

/// Uploads the export's blobs and then its object, and returns the digest of that. With a `tip` it is the
/// latest snapshot, and otherwise a base. A race may leave an earlier snapshot in place, which serves as well.
pub(crate) async fn put(
    bucket: &Bucket,
    packs: &BlobResolver,
    export: &BaseExport,
    tip: Option<LogTip>,
) -> Result<Digest> {
    let BaseExport { graph, base, touches, undos, messages } = export;
    let (format, mut blobs) = (format_of(export), OutgoingBlobs::default());
    let graph = encode_base(&graph.visited(&mut |value| blobs.visit(value, packs))?);
    let messages = messages.iter().map(|it| blobs.extract(it, packs)).collect::<Result<Vec<_>>>();
    let messages = encode_messages(messages?.iter(), Packing::Compressed);
    blobs.upload(bucket, packs, tip.is_some()).await?;
    let mut payload = encode(&Stored {
        tip,
        base: StoredBase::of(base, Ids::of(&base.ids)),
        undos: undos.into(),
        graph: &graph,
        touches: &encode_touches(touches),
        messages: &messages,
    });
    if format > 1 {
        payload.extend(encode(&(Clock::of(&base.forgotten), base.has_forgotten_free)));
    }
    let object = if tip.is_some() { Kind::Snapshot } else { Kind::Base }.seal(format, &payload);
    // These may be large, and the upload slow.
    drop((graph, messages, payload));
    match tip {
        Some(_) => bucket.put(LATEST, object.bytes).await?,
        None => bucket.put_hashed(&hashed_name(BASES, &object.digest), object.bytes).await?,
    }
    Ok(object.digest)
}

fn load(object: Opened) -> Decoded<(BaseExport, Option<LogTip>)> {
    let (stored, forgotten) = decode_with_rest::<Stored, (Clock, bool)>(object.payload)?;
    let mut base = stored.base.load()?;
    if let Some((sequences, has_free)) = forgotten {
        (base.forgotten, base.has_forgotten_free) = (sequences.load()?, has_free);
    }
    let export = BaseExport {
        graph: decode_graph(stored.graph)?,
        base,
        touches: decode_touches(stored.touches)?,
        undos: stored.undos.into_owned(),
        messages: decode_messages(stored.messages)?,
    };
    Ok((export, checked_tip(stored.tip)?))
}

/// Downloads the blobs that the object `name` refers to, and puts them in place.
async fn resolve(
    bucket: &Bucket,
    local: &BlobTable,
    name: &str,
    export: BaseExport,
) -> Result<BaseExport> {
    let mut wanted = references(&export.messages);
    export.graph.for_each_ref(&mut |blob| _ = wanted.insert(blob.hash, blob.size));
    let blobs = IncomingBlobs::download(bucket, local, wanted).await?;
    let damaged = |cause| bucket.damaged(name, cause);
    let graph = export.graph.visited(&mut |value| blobs.visit(value)).map_err(damaged)?;
    graph.nodes().try_for_each(|node| node.validate()).map_err(|e| damaged(e.into()))?;
    let messages = export.messages.into_iter().map(|it| blobs.resolve(it).map_err(damaged));
    Ok(BaseExport { graph, messages: messages.collect::<Result<_>>()?, ..export })
}

pub(crate) async fn get_base(
    bucket: &Bucket,
    local: &BlobTable,
    base: CommonBase,
) -> Result<BaseExport> {
    let name = hashed_name(BASES, &base.digest);
    let (export, _) = Kind::Base.get_hashed(bucket, &name, base.digest, load).await?;
    resolve(bucket, local, &name, export).await
}

/// The latest snapshot, and its place in the log. `None` if no replica has published one yet.
pub(crate) async fn get_snapshot(
    bucket: &Bucket,
    local: &BlobTable,
) -> Result<Option<(BaseExport, LogTip)>> {
    let Some((export, tip)) = Kind::Snapshot.get(bucket, LATEST, load).await? else {
        return Ok(None);
    };
    let snapshot = resolve(bucket, local, LATEST, export).await?;
    let tip = tip.ok_or_else(|| bucket.damaged(LATEST, "it names no place in the log"))?;
    if tip_at(bucket, tip.number).await? != Some(tip) {
        return Err(bucket.damaged(LATEST, "it belongs to another log"));
    }
    Ok(Some((snapshot, tip)))
}
