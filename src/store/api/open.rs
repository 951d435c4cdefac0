//! Opens a store with [`Options`].

use std::path::Path;

use super::shared::Shared;
use super::store::Store;
use crate::error::{Error, Result};
use crate::storage::io::claims::Claims;
use crate::storage::io::{Access, Folder};
use crate::storage::recovery::Opened;
use crate::storage::{open, reader};
use crate::store::engine::client::Client;
use crate::store::engine::ipc::dial::{Dialed, Dialer, claim_ownership};
use crate::store::engine::{Engine, Role};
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
            let (claims, opened, role) = if self.read_only {
                let (opened, reader) = reader::open(&folder, self.feed_timeout)?;
                (Claims::new(&folder), opened, Role::Reader(reader))
            } else {
                let dialer = Dialer::new(&folder, open::journal(&folder, self.create)?, self);
                let claims = dialer.claims.clone();
                let (opened, role) = self.open_for_writing(&folder, dialer)?;
                (claims, opened, role)
            };
            Shared::start(Engine::new(folder.clone(), self.clone(), claims, opened, role)?)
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

    fn open_for_writing(&self, folder: &Folder, mut dialer: Dialer) -> Result<(Opened, Role)> {
        match dialer.dial()? {
            Dialed::Lock(lock, mut ownership) => {
                let file = dialer.journal.clone();
                let (opened, journal) = open::with_lock(folder, file, lock, self.file_bytes)?;
                if ownership.is_none() && dialer.open_claims(Access::Create)? {
                    ownership = claim_ownership(&dialer.claims);
                }
                Ok((opened, Role::Owner(journal, ownership, dialer.into_retention_claim())))
            }
            Dialed::Owner(owner) => {
                let (opened, reader) = reader::open(folder, self.feed_timeout)?;
                Ok((opened, Role::Client(reader, Client::new(dialer, owner).into())))
            }
        }
    }

    /// Makes a store in memory with these options, apart from `create` and `read_only`.
    ///
    /// # Errors
    /// As [`Store::in_memory`].
    pub fn in_memory(&self) -> Result<Store> {
        let folder = Folder::in_memory();
        let journal = open::journal(&folder, true)?;
        let lock = folder.lock(&journal)?;
        let (opened, _) = open::with_lock(&folder, journal, lock, self.file_bytes)?;
        let claims = Claims::new(&folder);
        let options = Self { read_only: false, background: false, ..self.clone() };
        Shared::start(Engine::new(folder, options, claims, opened, Role::InMemory)?).map(Store)
    }
}
