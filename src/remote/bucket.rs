//! Requests to a remote: each is bounded in time and size, and fails in this crate's terms.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::address::Address;
use super::failure::{Failures, is_absent, is_clash, lasting, transient};
use crate::error::{Error, Result};

/// How long a request may go without a sign of life.
const PATIENCE: Duration = Duration::from_secs(30);
/// An upload shows no progress, so it gets as long as it would take at this many bytes a second.
const SLOWEST_UPLOAD: u64 = 2 << 10;
/// The longest waits before a write that has clashed with another is repeated, in milliseconds.
const AFTER_CLASHES: [u64; 3] = [50, 200, 800];

type Answer<T> = object_store::Result<T>;

/// What has gone over the wire, less the client's own retries.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) requests: AtomicU64,
    pub(super) sent: AtomicU64,
    pub(super) taken: AtomicU64,
}

/// The objects under a remote's prefix, by their names.
pub(super) struct Bucket {
    client: Arc<dyn ObjectStore>,
    prefix: Path,
    failures: Failures,
    pub(super) traffic: Traffic,
}

impl Bucket {
    pub(super) fn new(address: &Address) -> Result<Self> {
        let (client, failures) = address.client()?;
        Ok(Self { client, prefix: address.prefix.clone(), failures, traffic: Traffic::default() })
    }

    pub(super) fn url(&self) -> &str {
        &self.failures.url
    }

    fn path(&self, name: &str) -> Path {
        Path::from_iter(self.prefix.parts().chain(name.split('/').map(Into::into)))
    }

    pub(super) fn damaged(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        lasting(self.url(), format!("its object {name} is damaged: {cause}"))
    }

    pub(super) fn missing(&self, name: &str) -> Error {
        lasting(self.url(), format!("its object {name} is missing"))
    }

    /// Waits for one answer, to a request that `uploads` so many bytes.
    async fn within<T>(&self, uploads: u64, answer: impl Future<Output = T>) -> Result<T> {
        let limit = PATIENCE + Duration::from_secs(uploads / SLOWEST_UPLOAD);
        let late = |_| transient(self.url(), format!("no answer came in {} s", limit.as_secs()));
        tokio::time::timeout(limit, answer).await.map_err(late)
    }

    async fn request<T>(&self, uploads: u64, answer: impl Future<Output = T>) -> Result<T> {
        self.traffic.requests.fetch_add(1, Relaxed);
        self.within(uploads, answer).await
    }

    /// `None` if there is no such object.
    fn found<T>(&self, answer: Answer<T>) -> Result<Option<T>> {
        match answer {
            Err(error) if is_absent(&error) => Ok(None),
            answer => answer.map(Some).map_err(|error| self.failures.of("reading", &error)),
        }
    }

    /// `None` if there is no such object. One of over `most` bytes is not read.
    pub(super) async fn get(&self, name: &str, most: u64) -> Result<Option<Vec<u8>>> {
        let answer = self.request(0, self.client.get(&self.path(name))).await?;
        let Some(object) = self.found(answer)? else { return Ok(None) };
        let oversized =
            || self.damaged(name, format!("it is larger than the limit of {most} bytes"));
        if object.meta.size > most {
            return Err(oversized());
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(object.meta.size as usize).map_err(|e| transient(self.url(), e))?;
        let mut chunks = object.into_stream();
        while let Some(chunk) = self.within(0, chunks.next()).await? {
            let chunk = chunk.map_err(|error| self.failures.of("reading", &error))?;
            if (bytes.len() + chunk.len()) as u64 > most {
                return Err(oversized());
            }
            self.traffic.taken.fetch_add(chunk.len() as u64, Relaxed);
            bytes.extend_from_slice(&chunk);
        }
        Ok(Some(bytes))
    }

    pub(super) async fn require(&self, name: &str, most: u64) -> Result<Vec<u8>> {
        self.get(name, most).await?.ok_or_else(|| self.missing(name))
    }

    pub(super) async fn has(&self, name: &str) -> Result<bool> {
        Ok(self.found(self.request(0, self.client.head(&self.path(name))).await?)?.is_some())
    }

    async fn write(&self, name: &str, bytes: Vec<u8>, mode: PutMode) -> Result<bool> {
        let (len, path, may_lose) = (bytes.len() as u64, self.path(name), mode == PutMode::Create);
        let payload = PutPayload::from(bytes);
        let put = || self.client.put_opts(&path, payload.clone(), mode.clone().into());
        let mut answer = self.request(len, put()).await?;
        for longest in AFTER_CLASHES {
            if answer.as_ref().is_err_and(is_clash) {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest))).await;
                answer = self.within(len, put()).await?;
            }
        }
        let has_written = match answer {
            Ok(_) => true,
            Err(object_store::Error::AlreadyExists { .. }) if may_lose => false,
            Err(error) => return Err(self.failures.of("writing", &error)),
        };
        self.traffic.sent.fetch_add(len, Relaxed);
        Ok(has_written)
    }

    /// For an object whose every version is as good as another, so that a retry is safe.
    pub(super) async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.write(name, bytes, PutMode::Overwrite).await.map(drop)
    }

    /// Writes the object unless there is one. Only a read can tell what `false` means: another's
    /// object (412), this very one after a reply was lost and the client tried again, or none at
    /// all, after clashes with writes that have failed since (409).
    pub(super) async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        self.write(name, bytes, PutMode::Create).await
    }

    /// For objects that do no harm if they stay, as they do where a replica may not delete.
    pub(super) async fn try_delete(&self, names: &[String]) {
        if !names.is_empty() {
            let paths = Vec::from_iter(names.iter().map(|name| Ok(self.path(name))));
            let answers = self.client.delete_stream(stream::iter(paths).boxed());
            let _ = self.request(0, answers.count()).await;
        }
    }

    /// Shows `visit` the last part of each name in `folder` that sorts after `name`, in no order.
    /// The client follows the pages.
    pub(super) async fn list_after(
        &self,
        folder: &str,
        name: &str,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        self.traffic.requests.fetch_add(1, Relaxed);
        let (folder, after) = (self.path(folder), self.path(name));
        let mut objects = match after == folder {
            // Told to start after the folder itself, SeaweedFS lists the folders beside it.
            true => self.client.list(Some(&folder)),
            false => self.client.list_with_offset(Some(&folder), &after),
        };
        while let Some(object) = self.within(0, objects.next()).await? {
            let object = object.map_err(|error| self.failures.of("listing", &error))?;
            object.location.filename().map(&mut visit);
        }
        Ok(())
    }

    /// The names of the objects and folders directly under the prefix.
    pub(super) async fn top(&self) -> Result<Vec<String>> {
        let found = self.request(0, self.client.list_with_delimiter(Some(&self.prefix))).await?;
        let found = found.map_err(|error| self.failures.of("listing", &error))?;
        let objects = found.objects.into_iter().map(|object| object.location);
        // A console makes a folder as an empty object, which has the prefix for its name.
        let first = |path: Path| Some(path.prefix_match(&self.prefix)?.next()?.as_ref().to_owned());
        Ok(objects.chain(found.common_prefixes).filter_map(first).collect())
    }
}
