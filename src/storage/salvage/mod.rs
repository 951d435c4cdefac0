//! Reading damaged files without trusting redb's tree, or a volume's index. Nothing here changes a
//! byte.
//!
//! `survivors` runs the steps. `copies` reads the redb files, and `loose` finds rows and chunks by
//! their checksums. `checkpoint` picks the state to start from. `parts` and `volumes` search the
//! volumes, into `finds`, and `values` tries the large values.

mod checkpoint;
pub(super) mod copies;
pub(crate) mod finds;
pub(super) mod loose;
pub(super) mod parts;
pub(crate) mod survivors;
mod values;
pub(super) mod volumes;
