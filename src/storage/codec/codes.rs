//! The numbers that docs/encoding.md gives a meaning. They never change once released.

/// A block's first byte.
pub(super) mod layout {
    pub(crate) const PLAIN_MESSAGES: u8 = 1;
    pub(crate) const COMPRESSED_MESSAGES: u8 = 2;
    pub(crate) const GRAPH: u8 = 3;
    pub(crate) const PATCH: u8 = 4;
    pub(crate) const VALUE: u8 = 5;
    pub(crate) const NAMES: u8 = 6;
    pub(crate) const TRACED_GRAPH: u8 = 7;
    pub(crate) const TOUCHES: u8 = 8;
    pub(crate) const TRACKS: u8 = 9;
}

/// A message's first byte.
pub(super) mod head {
    pub(crate) const END: u8 = 0;
    pub(crate) const NUMBERED_ID: u8 = 1;
    pub(crate) const TEXT_ID: u8 = 2;
    pub(crate) const IN_HEADS: u8 = 3;
}

/// An operation's code from here on is instead the index of the track that holds it.
pub(super) const FIRST_TRACK: u64 = 64;

/// The bits that say which optional fields an operation has.
pub(super) mod extra {
    pub(crate) const TAG: u8 = 1;
    pub(crate) const PARENT: u8 = 2;
    pub(crate) const TARGET: u8 = 4;
}

/// The bits that say what a node has beside its usual fields.
pub(super) mod state {
    pub(crate) const DELETED: u8 = 1;
    pub(crate) const LAST_WRITES: u8 = 2;
    pub(crate) const TEXTS: u8 = 4;
}

/// A value's first byte.
pub(super) mod kind {
    pub(crate) const NULL: u8 = 0;
    pub(crate) const FALSE: u8 = 1;
    pub(crate) const TRUE: u8 = 2;
    pub(crate) const SIGNED: u8 = 3;
    pub(crate) const UNSIGNED: u8 = 4;
    pub(crate) const FLOAT: u8 = 5;
    pub(crate) const STRING: u8 = 6;
    pub(crate) const BYTES: u8 = 7;
    pub(crate) const ARRAY: u8 = 8;
    pub(crate) const FLOATS: u8 = 9;
    pub(crate) const OBJECT: u8 = 10;
    pub(crate) const TENSOR: u8 = 11;
    pub(crate) const REFERENCE: u8 = 12;
}

/// Which layout of messages to write. One decoder reads them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    /// The quickest.
    Plain,
    Compressed,
    /// As `Compressed`, with the busy tracks apart. Formats 1 and 2 and the remotes lack this.
    ByTrack,
}
