//! A machine whose disk loses power and fails.

pub(crate) mod disk;
pub(crate) mod handle;
pub(crate) mod inode;
pub(crate) mod medium;
