//! [`Remote`]: which remote to sync with, and how.

use std::ffi::OsStr;
use std::fmt;
use std::time::Duration;

use super::thresholds::SyncThresholds;
use super::transport::{Address, permanent};
#[cfg(doc)]
use crate::Error;
use crate::error::Result;

/// The place in an object store, or the folder, where the replicas of one scene meet.
///
/// Credentials and other settings come from the usual environment variables, which begin with `AWS_`,
/// `GOOGLE_` or `AZURE_`.
#[derive(Clone)]
#[must_use]
pub struct Remote {
    pub(super) address: Address,
    pub(super) latest: bool,
    pub(super) interval: Duration,
    pub(super) thresholds: &'static SyncThresholds,
}

impl Remote {
    /// `url` is `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX`, `az://CONTAINER/PREFIX`, or a folder, as
    /// a path or as `file://`. This makes no request.
    ///
    /// # Errors
    /// [`Remote`](Error::Remote) if it is none of these.
    pub fn new(url: impl AsRef<OsStr>) -> Result<Self> {
        let text = url.as_ref().to_str().ok_or_else(|| permanent("...", "it is not UTF-8"))?;
        Ok(Self::at(Address::parse(text)?, SyncThresholds::DEFAULT))
    }

    pub(crate) fn at(address: Address, thresholds: &'static SyncThresholds) -> Self {
        Self { address, latest: false, interval: Duration::from_secs(1), thresholds }
    }

    /// Its URL or its folder, as [`RemoteInfo::url`](crate::RemoteInfo::url) spells it.
    pub fn url(&self) -> &str {
        &self.address.url
    }

    /// Overrides the environment variable with this name, such as `AWS_ENDPOINT_URL`. A
    /// folder has no options.
    pub fn option(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.address.options.push((name.into(), value.into()));
        self
    }

    /// Whether an empty store starts from the remote's latest snapshot, and does without the history
    /// before it. The default is to take everything. For any other store it makes no difference.
    pub fn latest(self, latest: bool) -> Self {
        Self { latest, ..self }
    }

    /// The longest pause between two rounds of a sync in the background. The default is a second.
    /// Every round makes requests, and with zero there is no pause at all.
    pub fn interval(self, interval: Duration) -> Self {
        Self { interval, ..self }
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The options may be credentials.
        f.debug_struct("Remote").field("url", &self.url()).finish_non_exhaustive()
    }
}
