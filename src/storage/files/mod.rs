//! What the journal, the snapshot and history hold, and the header that ties them together.

pub(crate) mod header;
pub(crate) mod history;
pub(crate) mod journal;
pub(crate) mod ledger;
pub(crate) mod segment;
pub(crate) mod snapshot;
pub(super) mod stored;
