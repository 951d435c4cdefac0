//! Sync through an object store or a shared folder. docs/sync.md is its manual.
//!
//! The remote holds one numbered log. A replica reads to its end, and creates the next object with what the log
//! lacks. If another replica was first, it reads that object and tries again. The store records its place in the
//! log in an ordinary commit.
//!
//! The public types are in `settings`, `report` and `background`. Below them, `protocol` runs the rounds of a sync,
//! `format` reads and writes the objects, and `transport` makes the requests.

mod background;
mod format;
pub(crate) mod protocol;
mod report;
mod settings;
pub(crate) mod thresholds;
pub(crate) mod transport;

use std::ffi::OsStr;
use std::ops::ControlFlow;

pub use self::background::Syncer;
use self::protocol::join::find_origin;
use self::protocol::session::SyncSession;
pub use self::report::Synced;
pub use self::settings::Remote;
use self::transport::Network;
#[cfg(doc)]
use crate::Error;
use crate::Store;
use crate::error::Result;

impl Store {
    /// Sends the remote at `url` what it lacks, and takes what the store lacks. What is sent leaves
    /// its outbox. [`Remote`] says what a URL may be.
    ///
    /// ```
    /// use scenelog::{Operation, Store};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let url = folder.path();
    /// let (robot, laptop) = (Store::in_memory()?, Store::in_memory()?);
    /// let mut session = robot.session("robot")?;
    /// session.edit(Operation::node_insert("arm", "Group"))?;
    /// session.commit()?;
    ///
    /// assert_eq!(robot.sync(url)?.sent, 1);
    /// assert_eq!(laptop.sync(url)?.taken, 1);
    /// assert_eq!(laptop.graph(), robot.graph());
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    ///
    /// Other writers go on meanwhile, and it is safe to kill and to repeat. The store remembers its
    /// remote, and from then on no prune folds an entry that has not been sent.
    ///
    /// # Errors
    /// [`Remote`](Error::Remote), and [those of every write](Self#errors-of-every-write). A scene
    /// that may differ from the others is no error, unless the two have different bases and so can
    /// exchange nothing: see [`Synced::divergences`].
    pub fn sync(&self, url: impl AsRef<OsStr>) -> Result<Synced> {
        self.sync_with(&Remote::new(url)?, |_| ControlFlow::Continue(()))
    }

    /// As [`sync`](Self::sync), and shows `progress` the totals, many times a second. The callback can
    /// stop the sync, and must not write to this store.
    ///
    /// # Errors
    /// As `sync`, and [`Remote`](Error::Remote) if it is stopped.
    pub fn sync_with(
        &self,
        remote: &Remote,
        mut progress: impl FnMut(&Synced) -> ControlFlow<()>,
    ) -> Result<Synced> {
        let mut session = SyncSession::new(self, remote)?;
        session.run(&mut progress, true, true).map(|()| session.context.totals)
    }

    /// Syncs in the background, for as long as the result lives. No write waits for the network.
    /// After a failure it backs off and tries again, with one [warning](Self::take_warnings) for
    /// each run of failures.
    ///
    /// # Errors
    /// [`Remote`](Error::Remote) if the settings are wrong, and
    /// [those of every write](Self#errors-of-every-write). This call itself makes no request.
    pub fn keep_synced(&self, remote: &Remote) -> Result<Syncer> {
        Syncer::start(SyncSession::new(self, remote)?)
    }
}

impl Remote {
    /// Whether a store has sent it anything yet.
    ///
    /// # Errors
    /// [`Remote`](Error::Remote) if it cannot be reached, or holds something else.
    #[doc(hidden)]
    pub fn has_scene(&self) -> Result<bool> {
        let network = Network::new(&self.address)?;
        let origin = network.start(async |bucket| find_origin(&bucket).await);
        Ok(origin.wait(|| Ok(()))?.is_some())
    }
}
