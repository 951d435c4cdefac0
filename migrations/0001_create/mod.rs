//! Format 1, which kept all of history in `history.redb`. docs/format-1.md has the bytes.
//!
//! `read` and `migrate` are for a store that is still in format 1. A migrated store keeps that file
//! until it is rewritten, so the current format also calls `history` and `salvage`.

pub(crate) mod history;
pub(super) mod migrate;
pub(crate) mod read;
pub(crate) mod salvage;
