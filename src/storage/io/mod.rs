//! From the file system up to checksummed items in a redb file. Nothing here knows what they hold.

mod backend;
pub(super) mod db;
pub(crate) mod disk;
pub(crate) mod folder;
pub(super) mod memory;
pub(crate) mod names;
pub(crate) mod os;
pub(super) mod row;
