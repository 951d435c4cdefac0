//! From the file system up to checksummed items in a redb file, and frames in a volume.
//! Nothing here knows what they hold.

mod backend;
pub(crate) mod chunk;
pub(super) mod db;
pub(crate) mod disk;
mod file_cache;
pub(crate) mod folder;
mod identity;
pub(super) mod memory;
pub(crate) mod names;
pub(crate) mod os;
pub(crate) mod reserve;
pub(super) mod row;
pub(crate) mod volume;
pub(crate) mod volumes;
