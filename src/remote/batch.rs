//! Messages on their way to a batch. What history has compressed already goes as it is.

use std::sync::Arc;

use serde_bytes::{ByteBuf, Bytes};

use crate::error::Result;
use crate::message::Message;
use crate::storage::codec::{Packing, decode_messages, encode_messages};
use crate::storage::files::stored::{Decoded, decode};
use crate::storage::history::part::Block;

/// These count messages as MessagePack, the second with their large values.
const MOST_IN_A_STEP: u64 = if cfg!(test) { 1 << 10 } else { 256 << 10 };
const FULL: u64 = if cfg!(test) { 2 << 10 } else { 4 << 20 };
/// A block's weight is a guess, and a reader holds the whole batch in memory.
const MOST_PIECES: usize = 8;

/// A batch as it is stored.
pub(super) type Pieces = Vec<ByteBuf>;

enum Piece {
    /// With references in place of their large values.
    Messages(Vec<Message>),
    /// It has no large values.
    Block(Arc<Block>),
}

#[derive(Default)]
pub(super) struct Batch {
    pieces: Vec<Piece>,
    pub(super) count: u64,
    weight: u64,
}

impl Batch {
    pub(super) fn add(&mut self, unresolved: Message, weight: u64) {
        match self.pieces.last_mut() {
            Some(Piece::Messages(messages)) => messages.push(unresolved),
            _ => self.pieces.push(Piece::Messages(vec![unresolved])),
        }
        (self.count, self.weight) = (self.count + 1, self.weight + weight);
    }

    /// Returns about the size of its messages.
    pub(super) fn add_block(&mut self, block: Arc<Block>) -> u64 {
        let entries = block.bounds().entries;
        let weight = entries.saturating_mul(128).max(block.location.len().saturating_mul(4));
        (self.count, self.weight) = (self.count + entries, self.weight.saturating_add(weight));
        self.pieces.push(Piece::Block(block));
        weight
    }

    pub(super) fn is_full(&self) -> bool {
        self.weight >= FULL || self.pieces.len() >= MOST_PIECES
    }

    /// Whether an object of the log may hold it.
    pub(super) fn is_small(&self) -> bool {
        let size = |piece: &Piece| match piece {
            Piece::Messages(messages) => messages.iter().map(Message::size).sum(),
            Piece::Block(block) => block.location.len().saturating_mul(4),
        };
        self.pieces.iter().map(size).fold(0, u64::saturating_add) <= MOST_IN_A_STEP
    }

    /// Whether it would be small even with its large values.
    pub(super) fn is_light(&self) -> bool {
        self.weight <= MOST_IN_A_STEP
    }

    pub(super) fn pieces(&self) -> Result<Pieces> {
        let bytes = self.pieces.iter().map(|piece| match piece {
            Piece::Messages(messages) => Ok(encode_messages(messages.iter(), Packing::Compressed)),
            Piece::Block(block) => block.messages(),
        });
        bytes.map(|bytes| bytes.map(ByteBuf::from)).collect()
    }

    /// The messages may be thin.
    pub(super) fn decode(bytes: &[u8]) -> Decoded<Vec<Message>> {
        Self::unpack(&decode::<Vec<&Bytes>>(bytes)?)
    }

    pub(super) fn unpack(pieces: &[impl AsRef<[u8]>]) -> Decoded<Vec<Message>> {
        let mut messages = Vec::new();
        for piece in pieces {
            messages
                .append(&mut decode_messages(piece.as_ref()).map_err(|cause| cause.to_string())?);
        }
        Ok(messages)
    }
}
