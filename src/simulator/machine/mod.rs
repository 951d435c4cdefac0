//! A machine whose disk loses power and fails. A store reaches it through `folder` and `handle`. `disk`
//! numbers their calls and fails them, and `medium` and `inode` hold what is cached and what is durable.

pub(crate) mod disk;
mod folder;
mod handle;
mod inode;
pub(crate) mod medium;
