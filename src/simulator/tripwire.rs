//! Stands in for a bug, or for another thread, in code that makes no call on the disk.

use std::sync::Arc;

use crate::platform::locks::Mutex;

type Action = Box<dyn FnOnce() + Send>;

/// Clones are the same wire.
#[derive(Clone, Default)]
pub(crate) struct Tripwire(Arc<Mutex<Option<(&'static str, Action)>>>);

impl Tripwire {
    /// Sets it to panic.
    pub(super) fn set_at(&self, point: &'static str) {
        self.run_at(point, || inject_panic());
    }

    pub(super) fn run_at(&self, point: &'static str, action: impl FnOnce() + Send + 'static) {
        *self.0.lock() = Some((point, Box::new(action)));
    }

    pub(super) fn clear(&self) {
        *self.0.lock() = None;
    }

    /// Goes off, once, if the wire is set here.
    pub(crate) fn pass(&self, point: &str) {
        let set = self.0.lock().take_if(|(set, _)| *set == point);
        set.into_iter().for_each(|(_, action)| action());
    }
}

/// Prints nothing, unlike `panic!`.
pub(super) fn inject_panic() -> ! {
    std::panic::resume_unwind(Box::new("injected"))
}
