//! What stamps mean: their units, runs and set-ups, and which entries a time selects. docs/time.md
//! has the rules. Nothing here reads a file.
//!
//! A *stamp* is a message's `timestamp`, in whatever `unit` its clock counts. A *time* is a stamp
//! in milliseconds. Each block of history stores a summary of its `stamps`, in which `tracks` shows
//! where time goes back. The summaries join into the `index`, with its `runs` and `set_ups`. A
//! query turns that into a `selection`, and a viewer into an `axis`. `marks` and `episodes`
//! are the user's labels.

pub(crate) mod axis;
pub(crate) mod episodes;
pub(crate) mod index;
pub(crate) mod marks;
pub(crate) mod runs;
pub(crate) mod selection;
mod set_ups;
pub(crate) mod span;
pub(crate) mod stamps;
mod tracks;
pub(crate) mod unit;

pub(crate) use self::index::TimeIndex;
pub(crate) use self::selection::Selection;
pub(crate) use self::span::{JITTER, YEAR, is_one_clock};
pub(crate) use self::unit::Time;
