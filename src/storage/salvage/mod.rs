//! Reading damaged files without trusting redb's tree. Nothing here changes a byte.

mod loose_rows;
pub(crate) mod survivors;
