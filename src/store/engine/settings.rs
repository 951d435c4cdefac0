//! The options that are in force. An owner without a retention takes that of its clients, for as
//! long as one of them claims it. A client without one takes the owner's.

use std::sync::Arc;

use super::Engine;
use crate::storage::io::claims::Subject;
use crate::store::options::Options;
use crate::store::retention::Retention;

impl Engine {
    pub(crate) fn options(&self) -> Arc<Options> {
        self.options.lock().clone()
    }

    /// Puts another process's retention in force. Returns whether that changed anything.
    pub(crate) fn take_retention(&self, retention: Option<Retention>) -> bool {
        self.change_retention(|_| retention)
    }

    pub(crate) fn drop_unclaimed_retention(&self) {
        self.change_retention(|held| held.filter(|_| self.claims.is_claimed(Subject::Retention)));
    }

    fn change_retention(
        &self,
        change: impl FnOnce(Option<Retention>) -> Option<Retention>,
    ) -> bool {
        if self.has_own_retention {
            return false;
        }
        let mut options = self.options.lock();
        let retention = change(options.retention);
        let has_changed = retention != options.retention;
        if has_changed {
            Arc::make_mut(&mut options).retention = retention;
            drop(options);
            self.apply_retention();
        }
        has_changed
    }

    /// Sizes the queue, the journal and the files for the retention.
    pub(super) fn apply_retention(&self) {
        let head = self.head();
        // The lock keeps a later change from being applied first.
        let (options, archive) = (self.options.lock(), head.log.archive());
        self.queue.set_limit(options.share_of_limit().unwrap_or(u64::MAX));
        self.schedule.set_limits(&options);
        archive.values().set_file_bytes(options.file_bytes_for(archive.sizes().history));
        let limit = options.retention.and_then(Retention::max_bytes);
        if limit.is_some_and(|limit| archive.sizes().total() > limit) {
            self.schedule.await_release(true);
            self.schedule.release();
        }
    }
}
