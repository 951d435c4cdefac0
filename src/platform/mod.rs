//! What the store needs of the machine, apart from files: clocks, locks and threads.

pub(crate) mod boot;
pub(crate) mod locks;
pub(crate) mod parallel;
pub(crate) mod wall_clock;
