//! One sync's connection to an object store in memory. Its faults follow from a seed and the request
//! alone, so the order in which threads make their requests does not matter.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use fastrand::Rng;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};

use crate::Remote;
use crate::platform::locks::Mutex;
use crate::remote::thresholds::SyncThresholds;
use crate::remote::transport::Address;
use crate::simulator::reached::Reached;

/// With these, a few messages take every path, and nothing waits for the clock.
const SMALL: &SyncThresholds = &SyncThresholds {
    inline_bytes: 1 << 10,
    batch_bytes: 2 << 10,
    upload_bytes: (256 << 10, 256 << 10),
    inbox_bytes: 2 << 10,
    snapshot_interval: 64 << 10,
    slow_create: Duration::from_secs(60),
    contended_losses: 1,
    pending_wait: (Duration::ZERO, Duration::ZERO),
    list_pending_every: 2,
};

pub(super) fn remote_over(objects: Arc<dyn ObjectStore>) -> Remote {
    Remote::at(Address::given(objects), SMALL)
}

/// The sync stands still until this is dropped.
pub(super) type Pause = Sender<()>;

pub(super) struct Connection {
    pub(super) objects: Arc<InMemory>,
    pub(super) seed: u64,
    /// How many requests in a hundred fail.
    pub(super) faults: u8,
    pub(super) reached: Reached,
    /// Where to report the chances for a race.
    pub(super) pauses: Mutex<Option<Sender<Pause>>>,
    pub(super) attempts: Mutex<HashMap<String, u32>>,
    /// Nothing gets through any more, as from a process that is gone.
    pub(super) is_cut: AtomicBool,
    /// A request will never be answered, so the user stops the sync.
    pub(super) hangs: AtomicBool,
}

fn failure(kind: ErrorKind) -> Error {
    Error::Generic { store: "simulated", source: io::Error::from(kind).into() }
}

impl Connection {
    pub(super) fn pause(&self) {
        let (pause, end) = channel();
        let pauses = self.pauses.lock().clone();
        if pauses.is_some_and(|pauses| pauses.send(pause).is_ok()) {
            let _ = end.recv();
        }
    }

    /// Takes a request. If it `is_alone`, the sync does nothing else meanwhile, so it is a moment that
    /// a seed can find again. Others may be made ahead, or twice, and each attempt has the same fate.
    fn begin(&self, kind: &str, path: &Path, is_alone: bool) -> Result<Rng> {
        let (request, mut attempt) = (format!("{} {kind} {path}", self.seed), 0);
        if is_alone {
            attempt =
                *self.attempts.lock().entry(request.clone()).and_modify(|n| *n += 1).or_default();
            self.pause();
        }
        let hash = blake3::hash(format!("{request} {attempt}").as_bytes());
        let mut rng = Rng::with_seed(u64::from_le_bytes(*hash.as_bytes().first_chunk().unwrap()));
        if self.is_cut.load(SeqCst) {
            return Err(failure(ErrorKind::NotConnected));
        }
        if rng.u16(..400) >= self.faults.into() {
            return Ok(rng);
        }
        let (situation, kind) = match rng.bool() {
            true => ("a request fails", ErrorKind::ConnectionReset),
            false => ("a request times out", ErrorKind::TimedOut),
        };
        self.reached.note(situation);
        Err(failure(kind))
    }
}

fn is_in(path: &Path, folder: &str) -> bool {
    path.parts().nth(1).is_some_and(|part| part.as_ref() == folder)
}

#[async_trait::async_trait]
impl ObjectStore for Connection {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        let creates = how.mode == PutMode::Create;
        let is_alone = creates || ["latest", "waiting"].iter().any(|name| is_in(path, name));
        let mut rng = self.begin("put", path, is_alone)?;
        let fault =
            (rng.u8(..100) < self.faults * if is_alone { 2 } else { 1 }).then(|| rng.u8(..10));
        let exists = || Error::AlreadyExists { path: path.to_string(), source: "simulated".into() };
        if creates && matches!(fault, Some(0..3)) {
            self.reached.note("409 and no object");
            return Err(exists());
        }
        let answer = self.objects.put_opts(path, bytes, how).now_or_never().unwrap();
        self.reached.note_if(answer.is_err() && is_in(path, "log"), "a lost race for the log");
        self.reached.note_if(is_in(path, "waiting"), "a loser posts a pending upload");
        if is_alone {
            self.pause();
        }
        match fault {
            None => answer,
            Some(3..6) if creates => {
                self.reached.note_if(answer.is_ok(), "412 for the client's own object");
                Err(exists())
            }
            Some(6) if creates => {
                self.hangs.store(true, SeqCst);
                std::future::pending().await
            }
            Some(_) => {
                self.reached.note("a reply is lost");
                Err(failure(ErrorKind::TimedOut))
            }
        }
    }

    async fn get_opts(&self, path: &Path, how: GetOptions) -> Result<GetResult> {
        let is_origin = path.filename().is_some_and(|name| name.parse() == Ok(0));
        let is_alone = (is_in(path, "log") && (how.head || is_origin))
            || ["latest", "bases", "bookmarks"].iter().any(|folder| is_in(path, folder));
        self.begin(if how.head { "head" } else { "get" }, path, is_alone)?;
        self.objects.get_opts(path, how).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        match self.begin("list", prefix.unwrap(), true) {
            Ok(_) => self.objects.list(prefix),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.begin("list", prefix.unwrap(), true)?;
        self.objects.list_with_delimiter(prefix).await
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("a sync uploads whole objects")
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let delete = |path: Result<Path>| {
            let path = path?;
            assert!(is_in(&path, "waiting"), "a sync deletes {path}");
            self.begin("delete", &path, false)?;
            self.reached.note("a pending upload is deleted");
            self.objects.delete(&path).now_or_never().unwrap().map(|()| path)
        };
        let answers: Vec<_> = paths.map(delete).collect().now_or_never().unwrap();
        stream::iter(answers).boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("a sync copies nothing")
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a simulated remote")
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
