//! Reading a store's past: entries, series, marks, scenes by position or time, diffs and followers.

pub(crate) mod creators;
pub(crate) mod cursor;
pub(crate) mod diff;
pub(crate) mod follow;
pub(crate) mod history;
pub(crate) mod marks;
pub(crate) mod moment;
pub(crate) mod operations;
pub(crate) mod playback;
pub(crate) mod property_past;
pub(crate) mod reads;
pub(crate) mod scene_at_time;
pub(crate) mod series;
