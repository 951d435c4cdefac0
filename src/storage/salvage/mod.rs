//! Reading damaged files without trusting redb's tree, or a volume's index. Nothing here changes a
//! byte.

pub(crate) mod finds;
mod legacy;
mod loose_frames;
mod loose_rows;
pub(crate) mod survivors;
mod values;
mod volumes;
