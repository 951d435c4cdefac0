//! What most commands use.

pub(super) use super::access::{self, Access, with_store};
pub(super) use super::console::Console;
pub(super) use super::failure::{Failure, Outcome};
pub(super) use super::progress::Total;
pub(super) use super::range::HistoryRange;
pub(super) use super::{divergence, escape, preview, units};
