//! Stands in for a bug, in code that makes no call on the disk.

use std::sync::Arc;

use crate::sync::Mutex;

/// Clones are the same wire.
#[derive(Clone, Default)]
pub(crate) struct Tripwire(Arc<Mutex<Option<&'static str>>>);

impl Tripwire {
    pub(super) fn set_at(&self, point: &'static str) {
        *self.0.lock() = Some(point);
    }

    /// Panics, once, if the wire is set here.
    pub(crate) fn pass(&self, point: &str) {
        if self.0.lock().take_if(|set| *set == point).is_some() {
            inject_panic();
        }
    }
}

/// Prints nothing, unlike `panic!`.
pub(super) fn inject_panic() -> ! {
    std::panic::resume_unwind(Box::new("injected"))
}
