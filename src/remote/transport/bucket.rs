//! Requests to a remote. Each is bounded in time and size, and fails with one of this crate's errors.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{PutMode, PutPayload};

use super::address::Address;
use super::failure::{self, ErrorMapper, Response, permanent, transient};
use super::folder::Folder;
use super::service::{Download, Service};
use crate::error::{Error, Result};

/// How long a request may go without a sign of life.
const TIMEOUT: Duration = Duration::from_secs(30);
/// An upload shows no progress, so it gets as long as it would take at this many bytes a second.
const SLOWEST_UPLOAD: u64 = 2 << 10;
/// The longest wait before each retry of a write, in milliseconds.
const RETRY_WAITS: [u64; 3] = [50, 200, 800];
/// A busy server gets this much longer. GCS and R2 allow one write a second to a name.
const BUSY_WAIT: Duration = Duration::from_secs(1);
/// How much of a file is read at a time.
const READ_BYTES: u64 = 1 << 20;

/// What has gone over the wire, not counting retries.
#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) requests: AtomicU64,
    pub(crate) sent: AtomicU64,
    pub(crate) taken: AtomicU64,
}

enum Backend {
    Service(Service),
    Folder(Arc<Folder>),
}

/// The objects under a remote's prefix, by their names.
pub(crate) struct Bucket {
    backend: Backend,
    errors: ErrorMapper,
    pub(crate) traffic: Traffic,
}

/// Runs `call` on a thread that may block, and gives its error the form that a service's would have.
async fn blocking<S: Send + Sync + 'static, T: Send + 'static>(
    subject: &Arc<S>,
    call: impl FnOnce(&S) -> io::Result<T> + Send + 'static,
) -> Response<T> {
    let subject = subject.clone();
    tokio::task::spawn_blocking(move || call(&subject)).await?.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            object_store::Error::AlreadyExists { path: String::new(), source: error.into() }
        }
        _ => object_store::Error::Generic { store: "folder", source: error.into() },
    })
}

/// Opens the file of an object, to be read piece by piece.
async fn download(folder: &Arc<Folder>, name: String) -> Response<Option<Download>> {
    let next = async |file: Arc<std::fs::File>| {
        let read = blocking(&file, |file| {
            let mut piece = Vec::new();
            file.take(READ_BYTES).read_to_end(&mut piece).map(|_| piece)
        });
        let piece = read.await?;
        Ok((!piece.is_empty()).then(|| (piece.into(), file)))
    };
    let found = blocking(folder, move |folder| folder.open(&name)).await?;
    Ok(found.map(|(file, len)| (len, stream::try_unfold(Arc::new(file), next).boxed())))
}

impl Bucket {
    pub(crate) fn new(address: &Address) -> Result<Self> {
        let (service, errors) = address.service()?;
        let folder = || Backend::Folder(Arc::new(Folder::new(&address.url)));
        let backend = service.map_or_else(folder, Backend::Service);
        Ok(Self { backend, errors, traffic: Traffic::default() })
    }

    pub(crate) fn url(&self) -> &str {
        &self.errors.url
    }

    pub(crate) fn damaged(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        permanent(self.url(), format!("its object {name} is damaged: {cause}"))
    }

    pub(crate) fn missing(&self, name: &str) -> Error {
        permanent(self.url(), format!("its object {name} is missing"))
    }

    /// Waits until the timeout for the answer to a request that `uploads` so many bytes.
    async fn within<T>(&self, uploads: u64, answer: impl Future<Output = T>) -> Result<T> {
        let limit = TIMEOUT + Duration::from_secs(uploads / SLOWEST_UPLOAD);
        let late = |_| transient(self.url(), format!("no answer came in {} s", limit.as_secs()));
        tokio::time::timeout(limit, answer).await.map_err(late)
    }

    async fn request<T>(&self, uploads: u64, answer: impl Future<Output = T>) -> Result<T> {
        self.traffic.requests.fetch_add(1, Relaxed);
        self.within(uploads, answer).await
    }

    /// Makes the remote's folder, if it is one. A bucket must already exist.
    pub(crate) async fn create_folder(&self) -> Result<()> {
        let Backend::Folder(folder) = &self.backend else { return Ok(()) };
        let answer = self.within(0, blocking(folder, Folder::create)).await?;
        answer.map_err(|error| self.errors.of("making its folder", "", &error))
    }

    /// `None` if there is no such object. One of over `most` bytes is not read.
    pub(crate) async fn get(&self, name: &str, most: u64) -> Result<Option<Vec<u8>>> {
        let failed = |error| self.errors.of("reading", name, &error);
        let answer = match &self.backend {
            Backend::Service(service) => self.request(0, service.get(name)).await?,
            Backend::Folder(folder) => self.request(0, download(folder, name.into())).await?,
        };
        let Some((len, mut chunks)) = answer.map_err(failed)? else { return Ok(None) };
        let oversized =
            || self.damaged(name, format!("it is larger than the limit of {most} bytes"));
        if len > most {
            return Err(oversized());
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len as usize).map_err(|e| transient(self.url(), e))?;
        while let Some(chunk) = self.within(0, chunks.try_next()).await?.map_err(failed)? {
            if (bytes.len() + chunk.content_length()) as u64 > most {
                return Err(oversized());
            }
            self.traffic.taken.fetch_add(chunk.content_length() as u64, Relaxed);
            chunk.iter().for_each(|part| bytes.extend_from_slice(part));
        }
        Ok(Some(bytes))
    }

    pub(crate) async fn has(&self, name: &str) -> Result<bool> {
        let answer = match &self.backend {
            Backend::Service(service) => self.request(0, service.has(name)).await?,
            Backend::Folder(folder) => {
                self.request(0, download(folder, name.into())).await?.map(|it| it.is_some())
            }
        };
        answer.map_err(|error| self.errors.of("reading", name, &error))
    }

    async fn write_once(&self, name: String, bytes: PutPayload, mode: PutMode) -> Response<()> {
        match &self.backend {
            Backend::Service(service) => service.put(&name, bytes, mode).await,
            Backend::Folder(root) => blocking(root, move |it| it.put(&name, &bytes, &mode)).await,
        }
    }

    /// Writes with retries. Each attempt is signed afresh, and gets the whole timeout.
    async fn write(&self, name: &str, bytes: Vec<u8>, mode: PutMode) -> Result<Response<()>> {
        let (len, payload) = (bytes.len() as u64, PutPayload::from(bytes));
        let put = || self.write_once(name.into(), payload.clone(), mode.clone());
        let mut answer = self.request(len, put()).await?;
        for longest in RETRY_WAITS {
            if let Some(error) = answer.as_ref().err().filter(|it| failure::is_retryable(it)) {
                let least = if failure::is_busy(error) { BUSY_WAIT } else { Duration::ZERO };
                tokio::time::sleep(least + Duration::from_millis(fastrand::u64(..longest))).await;
                answer = self.within(len, put()).await?;
            }
        }
        self.traffic.sent.fetch_add(if answer.is_ok() { len } else { 0 }, Relaxed);
        Ok(answer)
    }

    /// Writes or replaces an object. A retry is only safe if each version is as good as another.
    pub(crate) async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        let answer = self.write(name, bytes, PutMode::Overwrite).await?;
        answer.map_err(|error| self.errors.of("writing", name, &error))
    }

    /// Writes an object that is named for its contents. A refusal to replace it is no error: on GCS that takes
    /// the right to delete, and a bucket's policy may forbid it.
    pub(crate) async fn put_hashed(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        match self.write(name, bytes, PutMode::Overwrite).await? {
            Err(error) if failure::is_refusal(&error) && self.is_there(name).await => Ok(()),
            answer => answer.map_err(|error| self.errors.of("writing", name, &error)),
        }
    }

    /// Writes the object unless there is one. Only a read can tell what `false` means: another's
    /// object, or this very one, after a reply was lost and the write was repeated.
    pub(crate) async fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool> {
        let Err(error) = self.write(name, bytes, PutMode::Create).await? else { return Ok(true) };
        // The client says that the object exists after every 409 and 412, such as that of a bucket
        // that is being deleted. A server may also check the right to replace it first.
        let has_lost = match error {
            object_store::Error::AlreadyExists { .. } if failure::is_taken(&error) => true,
            _ => failure::is_refusal(&error) && self.is_there(name).await,
        };
        if has_lost { Ok(false) } else { Err(self.errors.of("writing", name, &error)) }
    }

    /// Follows a failed write, whose own error says more than this request's would.
    async fn is_there(&self, name: &str) -> bool {
        self.has(name).await.unwrap_or(false)
    }

    /// Ignores every failure, since a replica may have no right to delete. The objects must do no harm if they stay.
    pub(crate) async fn try_delete(&self, names: Vec<String>) {
        match &self.backend {
            _ if names.is_empty() => {}
            Backend::Service(service) => drop(self.request(0, service.try_delete(&names)).await),
            Backend::Folder(folder) => {
                let paths = Vec::from_iter(names.iter().map(|name| folder.path(name)));
                let delete = move || paths.iter().for_each(|it| drop(std::fs::remove_file(it)));
                let _ = self.request(0, tokio::task::spawn_blocking(delete)).await;
            }
        }
    }

    /// Shows `visit` the last part of each name in `folder` that sorts after `name`, in no order.
    pub(crate) async fn list_after(
        &self,
        folder: &str,
        name: &str,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        self.traffic.requests.fetch_add(1, Relaxed);
        let failed = |error| self.errors.of("listing", folder, &error);
        let mut names = match &self.backend {
            Backend::Service(service) => service.list_after(folder, name),
            Backend::Folder(root) => {
                let (folder, name) = (folder.to_owned(), name.to_owned());
                let names = blocking(root, move |root| root.list_after(&folder, &name));
                stream::iter(self.within(0, names).await?.map_err(failed)?).map(Ok).boxed()
            }
        };
        while let Some(name) = self.within(0, names.try_next()).await?.map_err(failed)? {
            visit(&name);
        }
        Ok(())
    }

    /// The names of the objects and folders directly under the prefix.
    pub(crate) async fn list_root(&self) -> Result<Vec<String>> {
        let names = match &self.backend {
            Backend::Service(service) => self.request(0, service.list_root()).await?,
            Backend::Folder(folder) => self.request(0, blocking(folder, Folder::list_root)).await?,
        };
        names.map_err(|error| self.errors.of("listing", "", &error))
    }
}
