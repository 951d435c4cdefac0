//! Reading damaged files without trusting redb's tree, or a volume's index. Nothing here changes a
//! byte.

mod checkpoint;
mod copies;
pub(crate) mod finds;
mod journal;
mod legacy;
pub(crate) mod loose_chunks;
mod loose_rows;
mod parts;
mod shelf;
pub(crate) mod survivors;
mod values;
