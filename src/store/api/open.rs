//! Opens a store with [`Options`].

use std::path::Path;

use super::shared::Shared;
use super::store::Store;
use crate::error::{Error, Result};
use crate::storage::io::Folder;
use crate::storage::{open, reader};
use crate::store::engine::Engine;
use crate::store::options::Options;

const READ_ATTEMPTS: usize = 8;

impl Options {
    /// Opens the store at `path` with these options.
    ///
    /// # Errors
    /// As [`Store::open`], and [`NotFound`](Error::NotFound) if there is none and it is not to be
    /// created.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        let folder = Folder::new(self.disk.clone(), path.as_ref())?;
        let open = || {
            let (opened, journal, reader) = if self.read_only {
                let (opened, reader) = reader::open(&folder, self.feed_timeout)?;
                (opened, None, Some(reader))
            } else {
                let (opened, journal) = open::for_writing(&folder, self.create, self.file_bytes)?;
                (opened, Some(journal), None)
            };
            Shared::start(Engine::new(folder.clone(), self.clone(), opened, journal, reader)?)
        };
        // A late message in a reader's tail may need a file that a prune has just removed.
        let mut attempts = std::iter::repeat_with(open).take(READ_ATTEMPTS - 1);
        let opened = attempts.find(|opened| !matches!(opened, Err(Error::Pruned { .. })));
        opened.unwrap_or_else(open).map(Store).inspect_err(|error| {
            if matches!(error, Error::Damaged { .. } | Error::Io { .. }) {
                log::error!("{:?}: opening failed: {error}", path.as_ref());
            }
        })
    }

    /// Makes a store in memory with these options, apart from `create` and `read_only`.
    ///
    /// # Errors
    /// As [`Store::in_memory`].
    pub fn in_memory(&self) -> Result<Store> {
        let folder = Folder::in_memory();
        let (opened, _) = open::for_writing(&folder, true, self.file_bytes)?;
        let options = Self { read_only: false, background: false, ..self.clone() };
        Shared::start(Engine::new(folder, options, opened, None, None)?).map(Store)
    }
}
