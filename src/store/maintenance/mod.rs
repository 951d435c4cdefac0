//! Work that changes the snapshot and history. Only one piece of it runs at a time.

pub(crate) mod checkpoint;
pub(crate) mod new_history;
pub(crate) mod prune;
pub(crate) mod replace_base;
