//! The S3 server that `tests/with_s3` has started, and plain copies to and from it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use scenelog::Remote;
use tokio::runtime::Runtime;

const BUCKET: &str = "scenelog-test";
/// How many files a plain copy moves at once.
const AT_ONCE: usize = 4;

pub struct Server {
    /// As environment variables.
    pub settings: [(&'static str, String); 3],
    client: AmazonS3,
    runtime: Runtime,
}

impl Server {
    pub fn new() -> Result<Self> {
        let endpoint =
            std::env::var("SCENELOG_TEST_S3").context("it must run under tests/with_s3")?;
        let settings = [
            ("AWS_ENDPOINT_URL", endpoint),
            ("AWS_ACCESS_KEY_ID", "scenelog-test".into()),
            ("AWS_SECRET_ACCESS_KEY", "scenelog-test-secret".into()),
        ];
        let mut builder = AmazonS3Builder::new().with_bucket_name(BUCKET).with_allow_http(true);
        for (name, value) in &settings {
            builder = builder.with_config(name.to_lowercase().parse()?, value);
        }
        Ok(Self { settings, client: builder.build()?, runtime: Runtime::new()? })
    }

    /// A prefix that has not been used.
    pub fn prefix(&self) -> String {
        format!("bench-{:016x}", fastrand::u64(..))
    }

    pub fn remote(&self, prefix: &str) -> Result<Remote> {
        let remote = Remote::new(format!("s3://{BUCKET}/{prefix}"))?;
        Ok(self.settings.iter().fold(remote, |remote, (name, value)| remote.option(*name, value)))
    }

    pub fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>> {
        Ok(self.runtime.block_on(self.client.list(Some(&prefix.into())).try_collect())?)
    }

    pub fn size(&self, prefix: &str) -> Result<f64> {
        Ok(self.list(prefix)?.iter().map(|object| object.size).sum::<u64>() as f64)
    }

    pub fn delete(&self, prefix: &str) -> Result<()> {
        let names = stream::iter(self.list(prefix)?).map(|object| Ok(object.location));
        Ok(self
            .runtime
            .block_on(self.client.delete_stream(names.boxed()).map_ok(drop).try_collect())?)
    }

    /// Runs the jobs on both cores.
    fn run_all(
        &self,
        jobs: impl Iterator<Item: Future<Output = Result<()>> + Send + 'static>,
    ) -> Result<()> {
        let jobs = stream::iter(jobs).map(|job| self.runtime.spawn(job)).buffer_unordered(AT_ONCE);
        self.runtime.block_on(jobs.map(|outcome| outcome?).try_collect())
    }

    /// Each file of `folder` as an object.
    pub fn copy_up(&self, folder: &Path, prefix: &str) -> Result<()> {
        self.run_all(
            fs::read_dir(folder)?.flatten().map(|file| {
                let (client, name) =
                    (self.client.clone(), format!("{prefix}/{}", file.file_name().display()));
                async move {
                    Ok(client.put(&name.into(), fs::read(file.path())?.into()).await.map(drop)?)
                }
            }),
        )
    }

    /// Each object as a file, durably.
    pub fn copy_down(&self, prefix: &str, folder: &Path) -> Result<()> {
        fs::create_dir(folder)?;
        self.run_all(self.list(prefix)?.into_iter().map(|object| {
            let (client, path) =
                (self.client.clone(), folder.join(object.location.filename().unwrap_or_default()));
            async move {
                let (mut chunks, mut file) =
                    (client.get(&object.location).await?.into_stream(), File::create(path)?);
                while let Some(chunk) = chunks.try_next().await? {
                    file.write_all(&chunk)?;
                }
                Ok(tokio::task::spawn_blocking(move || file.sync_all()).await??)
            }
        }))?;
        Ok(File::open(folder)?.sync_all()?)
    }
}
