//! Rows: the pieces that every stored item is cut into.
//!
//! A row says what it is and carries its own checksum, so salvage can find it in a file whose
//! pages no longer make a tree.

use std::fmt;

pub(crate) const MAGIC: &[u8; 4] = b"SCNL";
const HEAD: usize = 39;

/// The most bytes of an item in one row. With the row's head, this fills a redb page. A longer row
/// would be rounded up to a power of two.
pub(crate) const PIECE: usize = 4036;

/// What an item holds. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    SnapshotHeader = 0,
    Ledger = 1,
    Floor = 2,
    Window = 3,
    JournalHeader = 4,
    Commit = 5,
    SegmentIndex = 6,
    SegmentData = 7,
    FirstLedger = 8,
    Manifest = 9,
}

/// An item's name in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Item {
    pub(crate) kind: Kind,
    pub(crate) number: u64,
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::SnapshotHeader | Kind::JournalHeader => f.write_str("the header"),
            Kind::Ledger | Kind::FirstLedger => f.write_str("the ledger"),
            Kind::Manifest => f.write_str("the list of files"),
            Kind::Floor => f.write_str("the graph"),
            Kind::Window => f.write_str("the window"),
            Kind::Commit => write!(f, "commit {}", self.number),
            Kind::SegmentIndex => write!(f, "the index of segment {}", self.number),
            Kind::SegmentData => write!(f, "segment {}", self.number),
        }
    }
}

/// A row's key as redb's table has it: kind, item number and piece.
pub(crate) type RowKey = (u8, u64, u32);

impl Item {
    pub(crate) const fn new(kind: Kind, number: u64) -> Self {
        Self { kind, number }
    }

    pub(crate) fn key(self, piece: u32) -> RowKey {
        (self.kind as u8, self.number, piece)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row<'a> {
    pub(crate) store: u64,
    pub(crate) key: RowKey,
    pub(crate) pieces: u32,
    /// The checksum of the whole item, which ties its pieces together.
    pub(crate) digest: u32,
    pub(crate) payload: &'a [u8],
}

impl<'a> Row<'a> {
    /// The rows of an item. An empty item has one.
    pub(crate) fn split(store: u64, item: Item, bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        let (pieces, digest) = (bytes.len().div_ceil(PIECE).max(1) as u32, crc32fast::hash(bytes));
        let mut payloads = bytes.chunks(PIECE);
        (0..pieces).map(move |piece| {
            let payload = payloads.next().unwrap_or_default();
            Self { store, key: item.key(piece), pieces, digest, payload }
        })
    }

    pub(crate) fn len(&self) -> usize {
        HEAD + self.payload.len()
    }

    /// Replaces the contents of `out`.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let (kind, number, piece) = self.key;
        out.clear();
        out.reserve(self.len());
        out.extend(MAGIC);
        out.extend([0; 4]);
        out.extend(self.store.to_le_bytes());
        out.push(kind);
        out.extend(number.to_le_bytes());
        for field in [piece, self.pieces, self.digest] {
            out.extend(field.to_le_bytes());
        }
        out.extend((self.payload.len() as u16).to_le_bytes());
        out.extend(self.payload);
        let checksum = crc32fast::hash(&out[8..]);
        out[4..8].copy_from_slice(&checksum.to_le_bytes());
    }

    /// The row at the start of `bytes`, if one is there and its checksum holds.
    pub(crate) fn read(bytes: &'a [u8]) -> Option<Self> {
        fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
            let (field, after) = rest.split_first_chunk()?;
            *rest = after;
            Some(*field)
        }
        let rest = &mut bytes.strip_prefix(MAGIC)?;
        let checksum = u32::from_le_bytes(take(rest)?);
        let store = u64::from_le_bytes(take(rest)?);
        let [kind] = take(rest)?;
        let (number, piece) = (u64::from_le_bytes(take(rest)?), u32::from_le_bytes(take(rest)?));
        let (pieces, digest) = (u32::from_le_bytes(take(rest)?), u32::from_le_bytes(take(rest)?));
        let len = usize::from(u16::from_le_bytes(take(rest)?));
        let payload = rest.get(..len)?;
        let is_valid = piece < pieces && crc32fast::hash(&bytes[8..HEAD + len]) == checksum;
        is_valid.then_some(Self { store, key: (kind, number, piece), pieces, digest, payload })
    }
}
