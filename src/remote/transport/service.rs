//! Single requests to an object store.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::failure::{Response, is_absent};

pub(super) struct Service {
    /// This client retries a request that fails, and resumes a download that breaks off.
    pub(super) reader: Arc<dyn ObjectStore>,
    /// This client retries nothing. `Bucket` retries writes itself.
    pub(super) writer: Arc<dyn ObjectStore>,
    pub(super) prefix: Path,
}

/// An object's size, and its bytes.
pub(super) type Download = (u64, BoxStream<'static, Response<PutPayload>>);

/// `None` if there is no such object.
fn found<T>(answer: Response<T>) -> Response<Option<T>> {
    match answer {
        Err(error) if is_absent(&error) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Service {
    fn path(&self, name: &str) -> Path {
        Path::from_iter(self.prefix.parts().chain(name.split('/').map(Into::into)))
    }

    pub(super) async fn get(&self, name: &str) -> Response<Option<Download>> {
        let object = found(self.reader.get(&self.path(name)).await)?;
        Ok(object.map(|object| (object.meta.size, object.into_stream().map_ok(Into::into).boxed())))
    }

    pub(super) async fn has(&self, name: &str) -> Response<bool> {
        Ok(found(self.reader.head(&self.path(name)).await)?.is_some())
    }

    pub(super) async fn put(&self, name: &str, payload: PutPayload, mode: PutMode) -> Response<()> {
        self.writer.put_opts(&self.path(name), payload, mode.into()).await.map(drop)
    }

    pub(super) async fn try_delete(&self, names: &[String]) {
        let paths = Vec::from_iter(names.iter().map(|name| Ok(self.path(name))));
        self.writer.delete_stream(stream::iter(paths).boxed()).count().await;
    }

    /// The client requests the further pages by itself.
    pub(super) fn list_after(
        &self,
        folder: &str,
        name: &str,
    ) -> BoxStream<'static, Response<String>> {
        let (folder, after) = (self.path(folder), self.path(name));
        let objects = match after == folder {
            // Told to start after the folder itself, SeaweedFS lists the folders beside it.
            true => self.reader.list(Some(&folder)),
            false => self.reader.list_with_offset(Some(&folder), &after),
        };
        let last = |object: ObjectMeta| object.location.filename().unwrap_or_default().to_owned();
        objects.map_ok(last).boxed()
    }

    pub(super) async fn list_root(&self) -> Response<Vec<String>> {
        let found = self.reader.list_with_delimiter(Some(&self.prefix)).await?;
        let objects = found.objects.into_iter().map(|object| object.location);
        // A web console makes a folder as an empty object, which has the prefix for its name.
        let first = |path: Path| Some(path.prefix_match(&self.prefix)?.next()?.as_ref().to_owned());
        Ok(objects.chain(found.common_prefixes).filter_map(first).collect())
    }
}
