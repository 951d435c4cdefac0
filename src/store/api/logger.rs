//! [`Logger`]: the part of a session that any thread may use, and with it `log`.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use foldhash::HashMap;

use super::commit_options::CommitOptions;
use super::episodes::Unended;
use super::preview::Preview;
use super::store::Store;
use crate::collections::Str;
use crate::error::{Error, Malformed, Result};
use crate::limits::Size;
use crate::message::{OpType, Operation};
use crate::platform::locks::Mutex;
use crate::platform::wall_clock::now;
use crate::storage::io::claims::Claim;
use crate::store::engine::{Deferred, DeferredDraft, Draft, Receipt};
use crate::time::unit::likely_time;
use crate::value::Value;

/// The most bytes that a message takes, apart from its operations, session id and clock.
pub(super) const ENVELOPE_BYTES: usize = 128;
/// A timestamp within this many milliseconds of the wall clock is taken to be that clock's.
const WALL_CLOCK_TOLERANCE: f64 = 1000.0;

/// It has the session's id for as long as it lives.
#[doc(hidden)] // For the Python package; not part of the API.
pub struct Logger {
    pub(super) store: Store,
    pub(super) id: Str,
    /// The timestamp that its last message was given, unless that was the wall clock's.
    pub(super) last_timestamp: Mutex<Option<f64>>,
    pub(super) preview: Mutex<Preview>,
    /// Gets the receipts of deferred commits.
    pub(super) listener: Mutex<Option<Sender<Receipt>>>,
    /// The session's pending inserts, by key, without their properties.
    pub(super) inserts: Mutex<HashMap<Str, Operation>>,
    /// This is locked before the preview and the last timestamp.
    pub(super) episode: Mutex<Option<Unended>>,
    _claim: Claim,
}

opaque_debug!(Logger, id);

/// The set that suits `value`. vuer has none for bytes or null, and its `string.set` takes anything.
fn set_for(value: &Value) -> OpType {
    match value {
        Value::Int(_) | Value::Float(_) => OpType::NumberSet,
        Value::Bool(_) => OpType::BooleanSet,
        Value::Array(_) | Value::Tensor(_) => OpType::ArraySet,
        Value::Object(_) => OpType::ObjectSet,
        _ => OpType::StringSet,
    }
}

/// The operations that set these properties of the node `key`, and their size.
pub(super) fn sets(
    key: Str,
    properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
) -> Result<(Vec<Operation>, Size)> {
    let properties = properties.into_iter();
    let (mut ops, mut size) =
        (Vec::with_capacity(properties.size_hint().0.min(64)), Size::default());
    // Each is measured before the next is drawn, since they may have no end.
    for (path, value) in properties {
        let (key, path, value) = (key.clone(), path.as_ref().into(), value.into());
        let op = Operation { otype: set_for(&value), key, path, value, extras: None };
        size = (size + op.edit_size().map_err(|fault| fault.within(&op.path))?).check()?;
        ops.push(op);
    }
    Ok((ops, size))
}

pub(super) fn is_wall_clock(stamp: f64) -> bool {
    (likely_time(stamp) - now()).abs() <= WALL_CLOCK_TOLERANCE
}

impl Logger {
    pub(super) fn new(store: Store, id: Str, claim: Claim) -> Arc<Self> {
        let (last_timestamp, preview, listener, inserts) = Default::default();
        let is_writer = store.0.engine.check_writable().is_ok();
        let episode = is_writer.then(|| Unended::find(&store.0.engine.head(), &id)).flatten();
        let episode = Mutex::new(episode);
        Arc::new(Self {
            store,
            id,
            last_timestamp,
            preview,
            listener,
            inserts,
            episode,
            _claim: claim,
        })
    }

    /// As `Session::log`.
    pub fn log(
        &self,
        key: &str,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<Receipt> {
        let receipt = self.author(self.sample(key, properties, options)?.0);
        receipt.inspect(|_| self.preview.lock().forget())
    }

    /// As `Session::log_deferred`. Its receipt goes to the listener only if it `is_heard`.
    pub fn log_deferred(
        &self,
        key: &str,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
        is_heard: bool,
    ) -> Result<()> {
        let (draft, size) = self.sample(key, properties, options)?;
        self.defer(draft, size, is_heard).map(drop)
    }

    /// Whether `log_deferred` is likely to wait for the disk.
    pub fn may_wait(&self) -> bool {
        self.store.0.engine.lacks_room_to_defer()
    }

    fn sample(
        &self,
        key: &str,
        properties: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Value>)>,
        options: CommitOptions,
    ) -> Result<(Draft, Size)> {
        let key = Str::from(key);
        let (ops, mut size) = sets(key.clone(), properties)?;
        if ops.is_empty() {
            return Err(Malformed::new("properties", "a sample needs at least one").into());
        }
        let mut draft = Draft { is_sample: true, ..options.draft(self.id.clone(), ops)? };
        // An insert would leave a `$log` node as it is, so the node starts as its insert will have it.
        let (mut inserts, mut next) = (self.inserts.lock(), Some(key));
        while let Some(insert) = next.and_then(|key| inserts.remove(&key)) {
            next = insert.parent_key().map(Str::from);
            size = size + insert.edit_size()?;
            draft.ops.insert(0, insert);
        }
        Ok((draft, size))
    }

    /// `size` is that of its operations.
    pub(super) fn defer(
        &self,
        draft: Draft,
        size: Size,
        is_heard: bool,
    ) -> Result<Arc<DeferredDraft>> {
        self.prepare_episode(&draft)?;
        let given = draft.timestamp;
        self.queue(draft, size, is_heard).inspect(|_| self.note_timestamp(given))
    }

    pub(super) fn queue(
        &self,
        mut draft: Draft,
        size: Size,
        is_heard: bool,
    ) -> Result<Arc<DeferredDraft>> {
        draft.timestamp.get_or_insert_with(now);
        let listener = is_heard.then(|| self.listener.lock().clone()).flatten();
        let deferred = DeferredDraft::new(draft, size + Size::of_bytes(ENVELOPE_BYTES), listener);
        self.store.0.defer(Deferred::Draft(deferred.clone())).map(|()| deferred)
    }

    /// A client's head gets the message only later, so until then its preview has it.
    pub(super) fn author(&self, mut draft: Draft) -> Result<Receipt> {
        self.prepare_episode(&draft)?;
        let (shared, engine) = (&self.store.0, &self.store.0.engine);
        let (given, is_sample, is_edit) = (draft.timestamp, draft.is_sample, !draft.has_meta());
        shared.fix_timestamp(&mut draft);
        let deferred = || DeferredDraft::unconfirmed(draft.clone(), self.listener.lock().clone());
        let deferred = engine.is_client().then(deferred);
        let receipt = shared.author_or_defer(draft, deferred.clone());
        let shown = match &receipt {
            Ok(receipt) => (engine.is_client() && (!is_sample || engine.previews_sample()))
                .then(|| DeferredDraft::stored(receipt)),
            Err(Error::Unconfirmed { .. }) => deferred.filter(|_| !is_sample),
            Err(_) => return receipt,
        };
        self.note_timestamp(given);
        shown.into_iter().filter(|_| is_edit).for_each(|shown| self.add_to_preview(shown));
        receipt
    }

    pub(super) fn add_to_preview(&self, deferred: Arc<DeferredDraft>) {
        let (engine, mut preview) = (&self.store.0.engine, self.preview.lock());
        preview.push(deferred);
        if engine.is_client() && preview.catch_up(&engine.head()) && preview.is_long() {
            engine.note_use();
        }
    }

    fn note_timestamp(&self, given: Option<f64>) {
        *self.last_timestamp.lock() = given.filter(|given| !is_wall_clock(*given));
    }

    /// Gives a message that is no sample the session's last timestamp, so it lies among the samples.
    pub(super) fn on_own_clock(&self, mut options: CommitOptions) -> CommitOptions {
        options.timestamp = options.timestamp.or(*self.last_timestamp.lock());
        options
    }
}

impl Drop for Logger {
    fn drop(&mut self) {
        let shared = &self.store.0;
        if shared.engine.has_deferred() && shared.engine.check_writable().is_ok() {
            // The next session with this id must see them. A failure shows at the next write.
            let _ = shared.drain();
        }
    }
}
