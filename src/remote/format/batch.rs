//! A batch of messages, inside a log object or as an object of its own. Blocks of history are already
//! compressed, so they go in as they are.

use std::sync::Arc;

use serde_bytes::{ByteBuf, Bytes};

use super::envelope::{Kind, Opened, hashed_name};
use crate::error::Result;
use crate::ledger::link::Digest;
use crate::message::Message;
use crate::remote::transport::Bucket;
use crate::storage::codec::{Packing, decode_messages, encode_messages};
use crate::storage::files::stored::{Decoded, decode, encode};
use crate::storage::history::Block;

/// A block's weight is only a guess, and a reader holds the whole batch in memory.
const MOST_PIECES: usize = 8;

enum Piece {
    /// These have references in place of their blobs.
    Messages(Vec<Message>),
    /// A block that has no blobs.
    Block(Arc<Block>),
}

#[derive(Default)]
pub(crate) struct Batch {
    pieces: Vec<Piece>,
    pub(crate) count: u64,
    /// About the size of its messages as MessagePack, with their blobs.
    pub(crate) weight: u64,
}

pub(crate) fn batch_name(digest: &Digest) -> String {
    hashed_name("batches", digest)
}

impl Batch {
    pub(crate) fn add(&mut self, message: Message, weight: u64) {
        match self.pieces.last_mut() {
            Some(Piece::Messages(messages)) => messages.push(message),
            _ => self.pieces.push(Piece::Messages(vec![message])),
        }
        (self.count, self.weight) = (self.count + 1, self.weight + weight);
    }

    /// Returns the block's weight.
    pub(crate) fn add_block(&mut self, block: Arc<Block>) -> u64 {
        let entries = block.bounds().entries;
        let weight = entries.saturating_mul(128).max(block.location.len().saturating_mul(4));
        (self.count, self.weight) = (self.count + entries, self.weight.saturating_add(weight));
        self.pieces.push(Piece::Block(block));
        weight
    }

    pub(crate) fn is_full(&self, most_weight: u64) -> bool {
        self.weight >= most_weight || self.pieces.len() >= MOST_PIECES
    }

    /// About the size of its messages as MessagePack, without their blobs.
    pub(crate) fn size(&self) -> u64 {
        let size = |piece: &Piece| match piece {
            Piece::Messages(messages) => messages.iter().map(Message::size).sum(),
            Piece::Block(block) => block.location.len().saturating_mul(4),
        };
        self.pieces.iter().map(size).fold(0, u64::saturating_add)
    }

    /// Encodes each piece.
    pub(crate) fn pack(&self) -> Result<Vec<ByteBuf>> {
        let bytes = self.pieces.iter().map(|piece| match piece {
            Piece::Messages(messages) => Ok(encode_messages(messages.iter(), Packing::Compressed)),
            Piece::Block(block) => block.messages(),
        });
        bytes.map(|bytes| bytes.map(ByteBuf::from)).collect()
    }

    /// The messages may have blob references.
    pub(crate) fn unpack(pieces: &[impl AsRef<[u8]>]) -> Decoded<Vec<Message>> {
        let mut messages = Vec::new();
        for piece in pieces {
            messages.extend(decode_messages(piece.as_ref())?);
        }
        Ok(messages)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Decoded<Vec<Message>> {
        Self::unpack(&decode::<Vec<&Bytes>>(bytes)?)
    }

    pub(crate) async fn put(self, bucket: &Bucket) -> Result<Digest> {
        let object = Kind::Batch.seal(1, &encode(&self.pack()?));
        bucket.put_hashed(&batch_name(&object.digest), object.bytes).await?;
        Ok(object.digest)
    }

    pub(crate) async fn get(bucket: &Bucket, digest: Digest) -> Result<Vec<Message>> {
        let load = |object: Opened| Self::decode(object.payload);
        Kind::Batch.get_hashed(bucket, &batch_name(&digest), digest, load).await
    }
}
