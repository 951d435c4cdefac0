//! The remotes that the tests of sync run on: a folder, and the server of `tests/with_s3`.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::ControlFlow;
use std::process::Command;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use scenelog::{Error, Message, OpType, Operation, Remote, Result, Store, Synced, Value};
use tempfile::TempDir;

use crate::support::{message, stored};

pub const BUCKET: &str = "scenelog-test";
pub const KEY: &str = "scenelog-test";
pub const SECRET: &str = "scenelog-test-secret";

/// A remote's objects, by their names.
pub type Objects = BTreeMap<String, Vec<u8>>;

pub fn s3_endpoint() -> Option<String> {
    let endpoint = std::env::var("SCENELOG_TEST_S3").ok().filter(|text| !text.is_empty())?;
    let port = endpoint.strip_prefix("http://127.0.0.1:");
    assert!(port.is_some_and(|port| port.parse::<u16>().is_ok()), "the server must be on loopback");
    Some(endpoint)
}

/// Without an endpoint and keys, the client would ask the cloud for them.
pub fn s3_remote(url: &str, endpoint: &str) -> Remote {
    let remote = Remote::new(url).unwrap().option("AWS_ENDPOINT_URL", endpoint);
    remote.option("AWS_ACCESS_KEY_ID", KEY).option("AWS_SECRET_ACCESS_KEY", SECRET)
}

/// An unused remote, and a way to its objects that does not go through a store.
pub struct Site {
    pub remote: Remote,
    client: Arc<dyn ObjectStore>,
    folder: Option<TempDir>,
}

fn block_on<T>(work: impl Future<Output = object_store::Result<T>>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(work).unwrap()
}

impl Site {
    pub fn folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let client = LocalFileSystem::new_with_prefix(&folder).unwrap();
        let remote = Remote::new(folder.path().to_str().unwrap()).unwrap();
        Self { remote, client: Arc::new(client), folder: Some(folder) }
    }

    pub fn s3() -> Option<Self> {
        let (endpoint, prefix) = (s3_endpoint()?, format!("{:016x}/scene", fastrand::u64(..)));
        let builder = AmazonS3Builder::new().with_endpoint(&endpoint).with_allow_http(true);
        let builder = builder.with_access_key_id(KEY).with_secret_access_key(SECRET);
        let client = builder.with_bucket_name(BUCKET).build().unwrap();
        let remote = s3_remote(&format!("s3://{BUCKET}/{prefix}"), &endpoint);
        Some(Self { remote, client: Arc::new(PrefixStore::new(client, prefix)), folder: None })
    }

    /// Another unused remote on the same back end.
    pub fn another(&self) -> Self {
        if self.folder.is_some() { Self::folder() } else { Self::s3().unwrap() }
    }

    #[track_caller]
    pub fn sync(&self, store: &Store) -> Synced {
        sync(store, &self.remote).unwrap()
    }

    /// A new store that has taken everything.
    #[track_caller]
    pub fn replica(&self) -> Store {
        let store = Store::in_memory().unwrap();
        self.sync(&store);
        store
    }

    pub fn objects(&self) -> Objects {
        let read = async |object: object_store::ObjectMeta| {
            let bytes = self.client.get(&object.location).await?.bytes().await?;
            Ok((object.location.to_string(), bytes.to_vec()))
        };
        let mut objects: Objects = block_on(self.client.list(None).and_then(read).try_collect());
        // Each store that has something to send leaves one, which means nothing.
        objects.retain(|name, _| !name.starts_with("probes/"));
        objects
    }

    pub fn put(&self, name: &str, bytes: &[u8]) {
        self.put_all(&[(name.into(), bytes.into())].into());
    }

    pub fn put_all(&self, objects: &Objects) {
        let put = async |(name, bytes): (&String, &Vec<u8>)| {
            self.client.put(&name.as_str().into(), bytes.clone().into()).await.map(drop)
        };
        block_on(stream::iter(objects).map(put).buffer_unordered(8).try_collect())
    }

    pub fn delete(&self, name: &str) {
        block_on(self.client.delete(&name.into()));
    }

    pub fn clear(&self) {
        self.objects().keys().for_each(|name| self.delete(name));
    }
}

pub fn on_each_site(scenario: impl Fn(&Site)) {
    for site in [Some(Site::folder()), Site::s3()].iter().flatten() {
        println!("on {}", site.remote.url());
        scenario(site);
    }
}

pub fn sync(store: &Store, remote: &Remote) -> Result<Synced> {
    store.sync_with(remote, |_| ControlFlow::Continue(()))
}

pub fn store_of(messages: impl IntoIterator<Item = Message>) -> Store {
    let store = Store::in_memory().unwrap();
    store.append_batch(messages).unwrap();
    store
}

/// Sets `value` on the node that is named for the session, which its first message makes.
pub fn reading(session: &str, sequence: u64, time: u64, value: impl Into<Value>) -> Message {
    let insert = (sequence == 1).then(|| Operation::node_insert(session, "Sensor"));
    let set = Operation::new(OpType::StringSet, session, "value", value.into());
    message(session, sequence, time, Vec::from_iter(insert.into_iter().chain([set])))
}

/// Two messages that make a snapshot due, and leave little in the scene and in the remote.
pub fn bulk(time: u64) -> [Message; 2] {
    [reading("bulk", 1, time, Value::bytes(vec![0; 16 << 20])), reading("bulk", 2, time + 1, 0)]
}

/// The cause of a sync's error, and whether it is transient.
#[track_caller]
pub fn cause_of<T: std::fmt::Debug>(outcome: Result<T>) -> (String, bool) {
    match outcome {
        Err(Error::Remote { cause, is_transient, .. }) => (cause, is_transient),
        other => panic!("{other:?}"),
    }
}

/// Asserts that a sync fails for good, says `words`, and leaves the entries and the scene alone.
#[track_caller]
pub fn assert_refused(store: &Store, remote: &Remote, words: &str) {
    let contents = || (stored(store), store.graph(), store.have(), store.info().unacknowledged);
    let before = contents();
    let (cause, is_transient) = cause_of(sync(store, remote));
    assert!(cause.contains(words) && !is_transient, "{cause:?} ({is_transient}) for {words:?}");
    assert!(contents() == before, "the store has changed: {cause}");
}

/// For a test that needs the logger, the environment or the current folder to itself. Returns true
/// in a process of its own. In any other, it runs the test in one, as `prepare` has set that up.
pub fn is_alone(prepare: impl FnOnce(&mut Command) -> &mut Command) -> bool {
    if std::env::var_os("SCENELOG_TEST_ALONE").is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    let output = prepare(command.env("SCENELOG_TEST_ALONE", "1")).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    false
}

#[test]
fn an_unused_remote_has_no_scene_and_an_empty_store_gives_it_none() {
    if s3_endpoint().is_none() {
        // `eprintln!` would be captured.
        let notice = "\nSkipped: sync against a real S3 server. tests/with_s3 starts one.\n";
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    on_each_site(|site| {
        assert_eq!(site.replica().position(), 0);
        assert!(!site.remote.has_scene().unwrap() && site.objects().is_empty());
        site.sync(&store_of([reading("a", 1, 1, 1)]));
        assert!(site.remote.has_scene().unwrap());
    });
}
