//! How much history to keep.

use std::time::Duration;

/// Which entries a prune keeps. It folds the others, oldest first in the law's order, into the base.
///
/// ```
/// use std::time::Duration;
/// use scenelog::{Options, Retention};
///
/// let last_hour = Retention::age(Duration::from_secs(3600));
/// let store = Options::new().retention(last_hour).in_memory()?;
/// # Ok::<(), scenelog::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub(crate) keep: Keep,
    pub(crate) fold_unacknowledged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keep {
    Entries(u64),
    Age(Duration),
}

impl Retention {
    /// Keeps the last `count` entries.
    pub fn entries(count: u64) -> Self {
        Self { keep: Keep::Entries(count), fold_unacknowledged: false }
    }

    /// Keeps every entry from the first whose timestamp is at most `age` before the present.
    pub fn age(age: Duration) -> Self {
        Self { keep: Keep::Age(age), fold_unacknowledged: false }
    }

    /// Also folds entries that wait in an outbox, which can then never be sent. By default a prune
    /// stops at the first one, so sessions that have no peer need this.
    #[must_use]
    pub fn fold_unacknowledged(self) -> Self {
        Self { fold_unacknowledged: true, ..self }
    }
}
