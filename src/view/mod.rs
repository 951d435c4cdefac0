//! What the viewer reads: a store in the order of time, rather than of arrival.
//!
//! A [`Timeline`] is one state of a store. Its `clocks` give each entry a [`Point`], and its `index`
//! finds the entries around any point, by the summaries of history's blocks. On those rest the
//! `scenes`, the `plot`s, and the `labels`: marks and episodes. `tracks` describes a
//! scene's values, and a `picture` is one that a browser can show.

mod clocks;
mod index;
mod labels;
mod picture;
mod plot;
mod scenes;
mod timeline;
mod tracks;

pub use clocks::Point;
pub use picture::Picture;
pub use plot::Plot;
pub use timeline::Timeline;
pub use tracks::{ListedTrack, changed_keys, has_changed, list_tracks, readout, value_of};
