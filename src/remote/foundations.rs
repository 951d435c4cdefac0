//! A remote's base and its latest snapshot: a store's foundation, as an object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::objects::{CommonBase, Kind, LATEST, Sealed, format_for, hashed_name};
use super::transport::Bucket;
use super::values::{Incoming, Outgoing, references};
use crate::error::Result;
use crate::ledger::link::{Digest, LogTip};
use crate::message::Message;
use crate::storage::blobs::table::{BlobResolver, BlobTable};
use crate::storage::codec::{
    Corrupt, Packing, decode_graph, decode_messages, decode_touches, encode_base, encode_messages,
    encode_touches,
};
use crate::storage::files::ledger::{StoredBase, StoredUndoFlag};
use crate::storage::files::link::StoredTip;
use crate::storage::files::stored::{Clock, Decoded, Ids, decode_with_rest, encode};
use crate::store::maintenance::base_export::BaseExport;

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    /// Of a snapshot: the last object that it holds the messages of.
    tip: Option<StoredTip>,
    #[serde(borrow)]
    base: StoredBase<'a>,
    undos: Vec<StoredUndoFlag<'a>>,
    #[serde(with = "serde_bytes")]
    graph: &'a [u8],
    #[serde(with = "serde_bytes")]
    touches: &'a [u8],
    #[serde(with = "serde_bytes")]
    messages: &'a [u8],
}

/// The earliest format of a remote that can hold it.
pub(super) fn format_of(BaseExport { graph, base, messages, .. }: &BaseExport) -> u32 {
    let has_last_writes = graph.nodes().any(|node| node.last_writes().is_some());
    if has_last_writes || !base.forgotten.is_empty() || base.has_forgotten_free {
        return 2;
    }
    format_for(messages.iter().map(Message::lamport_time).fold(base.lamport_time, u64::max))
}

/// Covers all that decides what later messages make of a base.
pub(super) fn fingerprint(base: &BaseExport, packs: &BlobResolver) -> Result<Digest> {
    let undos = base.undos.iter().map(|flag| (flag.target.as_str(), flag.undone_at.is_some()));
    let mut undos = Vec::from_iter(undos);
    undos.sort_unstable();
    let scene = packs.graph(&base.graph)?.exact_hash();
    let all = (scene.as_bytes(), Ids::of(&base.base.ids), Clock::of(&base.base.imported), undos);
    Ok(blake3::hash(&encode(&all)).into())
}

/// Uploads its large values, and returns the object that refers to them.
async fn seal(
    bucket: &Bucket,
    packs: &BlobResolver,
    export: &BaseExport,
    tip: Option<LogTip>,
) -> Result<Sealed> {
    let (BaseExport { graph, base, touches, undos, messages }, format) =
        (export, format_of(export));
    let mut values = Outgoing::default();
    let graph = encode_base(&values.graph(graph)?);
    let messages = messages.iter().map(|message| values.message(message));
    let messages =
        encode_messages(messages.collect::<Result<Vec<_>>>()?.iter(), Packing::Compressed);
    values.upload(bucket, packs, tip.is_some()).await?;
    let stored = Stored {
        tip: tip.map(StoredTip::of),
        base: StoredBase::of(base, Ids::of(&base.ids)),
        undos: undos.iter().map(Into::into).collect(),
        graph: &graph,
        touches: &encode_touches(touches),
        messages: &messages,
    };
    let kind = if tip.is_some() { Kind::Snapshot } else { Kind::Base };
    let mut payload = encode(&stored);
    if format > 1 {
        payload.extend(encode(&(Clock::of(&base.forgotten), base.has_forgotten_free)));
    }
    Ok(Sealed::in_format(format, kind, &payload))
}

pub(super) async fn put_base(
    bucket: &Bucket,
    packs: &BlobResolver,
    base: &BaseExport,
) -> Result<CommonBase> {
    let Sealed { bytes, digest } = seal(bucket, packs, base, None).await?;
    bucket.put_hashed(&hashed_name("bases", &digest), bytes).await?;
    Ok(CommonBase { digest, fingerprint: fingerprint(base, packs)? })
}

/// A race may leave an earlier snapshot in its place, which serves as well.
pub(super) async fn put_snapshot(
    bucket: &Bucket,
    packs: &BlobResolver,
    snapshot: &BaseExport,
    tip: LogTip,
) -> Result<()> {
    bucket.put(LATEST, seal(bucket, packs, snapshot, Some(tip)).await?.bytes).await
}

fn load(payload: &[u8]) -> Decoded<(BaseExport, Option<LogTip>)> {
    let (stored, forgotten) = decode_with_rest::<Stored, (Clock, bool)>(payload)?;
    let (mut base, text) = (stored.base.load()?, |cause: Corrupt| cause.to_string());
    if let Some((sequences, has_free)) = forgotten {
        (base.forgotten, base.has_forgotten_free) = (sequences.load()?, has_free);
    }
    let export = BaseExport {
        graph: decode_graph(stored.graph).map_err(text)?,
        base,
        touches: decode_touches(stored.touches).map_err(text)?,
        undos: stored.undos.into_iter().map(Into::into).collect(),
        messages: decode_messages(stored.messages).map_err(text)?,
    };
    Ok((export, stored.tip.map(StoredTip::load).transpose()?))
}

async fn open(
    bucket: &Bucket,
    at_hand: &Arc<BlobTable>,
    name: &str,
    object: Sealed,
) -> Result<(BaseExport, Option<LogTip>)> {
    let (unresolved, tip) = load(object.payload()).map_err(|cause| bucket.damaged(name, cause))?;
    let mut wanted = references(&unresolved.messages);
    unresolved.graph.for_each_ref(&mut |value| _ = wanted.insert(value.hash, value.size));
    let values = Incoming::download(bucket, at_hand, wanted).await?;
    let fill = || {
        let graph = values.graph(&unresolved.graph)?;
        graph.nodes().try_for_each(|node| node.validate())?;
        let messages = unresolved.messages.into_iter().map(|message| values.message(message));
        Result::<_>::Ok(BaseExport {
            graph,
            messages: messages.collect::<Result<_>>()?,
            ..unresolved
        })
    };
    Ok((fill().map_err(|cause| bucket.damaged(name, cause))?, tip))
}

pub(super) async fn get_base(
    bucket: &Bucket,
    at_hand: &Arc<BlobTable>,
    base: CommonBase,
) -> Result<BaseExport> {
    let name = hashed_name("bases", &base.digest);
    let object = Sealed::named(bucket, &name, Kind::Base, &base.digest).await?;
    Ok(open(bucket, at_hand, &name, object).await?.0)
}

/// `None` if no replica has published one yet.
pub(super) async fn get_snapshot(
    bucket: &Bucket,
    at_hand: &Arc<BlobTable>,
) -> Result<Option<(BaseExport, LogTip)>> {
    let Some(object) = Sealed::get(bucket, LATEST, Kind::Snapshot).await? else { return Ok(None) };
    let (snapshot, tip) = open(bucket, at_hand, LATEST, object).await?;
    let tip = tip.ok_or_else(|| bucket.damaged(LATEST, "it names no place in the log"))?;
    Ok(Some((snapshot, tip)))
}
