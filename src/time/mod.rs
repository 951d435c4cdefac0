//! What stamps mean: their units, runs and set-ups, and which entries a time selects. docs/time.md
//! has the rules. Nothing here reads a file.
//!
//! A *stamp* is a message's `timestamp`, in whatever unit its clock counts. A *time* is a stamp in
//! milliseconds. Each block of history stores [`Stamps`](stamps::Stamps), a summary of its own. All
//! of those joined give the [`TimeIndex`](index::TimeIndex), which a query turns into a
//! [`Selection`](selection::Selection).

pub(crate) mod axis;
pub(crate) mod index;
pub(crate) mod marks;
pub(crate) mod runs;
pub(crate) mod selection;
mod set_ups;
mod span;
pub(crate) mod stamps;
mod tracks;
pub(crate) mod unit;
