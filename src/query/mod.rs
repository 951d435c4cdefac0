//! Reading a store's past. Each file has the methods of `Store` for one kind of query, and what they
//! return.

pub(crate) mod columns;
mod creators;
mod diff;
pub(crate) mod episodes;
pub(crate) mod follow;
pub(crate) mod history;
pub(crate) mod marks;
pub(crate) mod moment;
pub(crate) mod operations;
pub(crate) mod playback;
pub(crate) mod playback_cursor;
pub(crate) mod property;
pub(crate) mod scene_at_time;
pub(crate) mod series;
mod stack;
pub(crate) mod table;
pub(crate) mod tracks;
