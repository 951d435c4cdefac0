//! Makes a store from an export.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{Read, Seek};
use std::path::Path;

use jiter::Jiter;
use memchr::memmem;

use super::entries::MESSAGES;
use super::file::reader::{Reader, damaged};
use super::manifest::Manifest;
use super::values::location::restore;
use crate::collections::Str;
use crate::ledger::Commit;
use crate::storage::io::staging::Staging;
use crate::store::engine::request::Annotations;
use crate::store::engine::{Request, StreamTally};
use crate::store::maintenance::{merge, replace_base};
use crate::{DictForm, Error, Message, Object, Options, Result, Store, Value};

/// What stands before and after the name of a large value. In a user's data, it would be escaped.
const NAMED: [&str; 2] = [r#"{"$bytes":"blake3:"#, r#""}"#];
const HASH_DIGITS: usize = 64;
const BATCH_BYTES: u64 = 4 << 20;

/// Makes a new store at `path`, whole or not at all, from a file that [`export_mcap`](crate::export_mcap)
/// wrote, and returns it open for reading. It needs the cargo feature `mcap`.
///
/// The store has the same base and the same entries, with their descriptions and acknowledgements.
/// Its positions count from 1, and it has no remote. `progress` hears how many entries are done, and
/// how many there are. Memory holds the scene, the file's index and a few of its chunks.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("copy");
/// use scenelog::{Store, export_mcap, import_mcap};
///
/// let store = Store::in_memory()?;
/// store.session("robot")?.mark("episode 1", Default::default())?;
/// let mut file = Vec::new();
/// export_mcap(&store, &mut file, |_| {})?;
///
/// let copy = import_mcap(path, std::io::Cursor::new(file), |_, _| {})?;
/// assert_eq!(copy.graph(), store.graph());
/// # Ok::<(), scenelog::Error>(())
/// ```
///
/// # Errors
/// [`Malformed`](Error::Malformed) if the file is damaged, is incomplete or is not such an export.
/// [`Io`](Error::Io) if `path` exists or cannot be written, and with the path `-` if `file` fails.
pub fn import_mcap(
    path: impl AsRef<Path>,
    file: impl Read + Seek,
    progress: impl FnMut(u64, u64),
) -> Result<Store> {
    import(Options::new(), path.as_ref(), file, progress)
}

pub(crate) fn import(
    options: Options,
    path: &Path,
    file: impl Read + Seek,
    mut progress: impl FnMut(u64, u64),
) -> Result<Store> {
    let mut reader = Reader::new(file)?;
    let Manifest { base, imported, undone, entries, scene, values } = Manifest::read(&mut reader)?;
    let staging = Staging::new(options.disk.clone(), path)?;
    let store = options.clone().open(staging.path())?;
    store.0.maintain(|maintenance| replace_base::restore(maintenance, base, imported, undone))?;

    let annotations = RefCell::default();
    let mut source = Source { reader, values, chunk: 0, lines: VecDeque::new(), position: 0 };
    let mut done = 0;
    let batches = std::iter::from_fn(|| {
        let batch = source.batch(&mut annotations.borrow_mut());
        done += batch.as_ref().map_or(0, Vec::len) as u64;
        progress(done, entries);
        batch.map(|batch| (!batch.is_empty()).then_some(batch)).transpose()
    });
    append(&store, batches, &annotations)?;
    if store.position() != entries {
        return Err(damaged(format_args!("it has {} of its {entries} entries", store.position())));
    }
    let is_same = store.graph().content_hash().to_string() == scene;
    store.close()?;
    staging.publish()?;
    // An open for writing could fail on a full disk, after the store has appeared.
    let store = options.read_only(true).open(path)?;
    if !is_same {
        let text = "the scene's content hash is not the exported one; another release may have written the file";
        store.0.engine.warnings.add(text.into());
    }
    Ok(store)
}

/// Commits the batches that are in order, and merges the others, as `append_stream` does. Reading a
/// batch adds to `annotations`.
fn append(
    store: &Store,
    mut batches: impl Iterator<Item = Result<Vec<Message>>>,
    annotations: &RefCell<Annotations>,
) -> Result<()> {
    // A merge reads a batch ahead.
    let amend = |commit: &mut Commit| {
        let mut annotations = annotations.borrow_mut();
        annotations.add_to(commit);
        commit.records.iter().for_each(|record| _ = annotations.0.remove(&record.key().id));
    };
    let mut more = 1_usize;
    while let Some(first) = batches.next().transpose()? {
        if !store.0.head().needs_replay(&Vec::from_iter(&first)) {
            store.0.submit(Request::Restore(first, annotations.take()))?;
            continue;
        }
        // A merge stores no graph for seeks, and replays all that sorts after it. So the first are short,
        // and there are few.
        more = more.saturating_mul(2);
        let late = &mut [Ok(first)].into_iter().chain(batches.by_ref().take(more));
        let no_notes = &mut |_: &Message, _, _| {};
        store
            .0
            .maintain(|guard| merge::run(guard, late, &amend, &mut StreamTally::new(no_notes)))?;
    }
    Ok(())
}

struct Source<R> {
    reader: Reader<R>,
    /// The locations that the entries themselves lack.
    values: Object,
    /// The number of the next chunk, and the entries that are left of the last.
    chunk: usize,
    lines: VecDeque<Vec<u8>>,
    position: i64,
}

impl<R: Read + Seek> Source<R> {
    /// It is empty at the end.
    fn batch(&mut self, annotations: &mut Annotations) -> Result<Vec<Message>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES {
            if let Some(line) = self.lines.pop_front() {
                let message = self.entry(&line, annotations)?;
                bytes += message.size();
                batch.push(message);
            } else if let Some(lines) = self.reader.messages(self.chunk, MESSAGES)? {
                (self.lines, self.chunk) = (lines.into(), self.chunk + 1);
            } else {
                break;
            }
        }
        Ok(batch)
    }

    fn entry(&mut self, line: &[u8], annotations: &mut Annotations) -> Result<Message> {
        let (json, fields) = split(line).ok_or_else(|| damaged("an entry is not JSON"))?;
        let position = fields.get("position").and_then(Value::as_i64).unwrap_or_default();
        if std::mem::replace(&mut self.position, position) >= position {
            return Err(damaged("its entries are out of order; has a tool sorted it?"));
        }
        let json = self.resolved(json, fields.get("values"))?;
        let message = Message::from_json(str::from_utf8(&json).map_err(damaged)?)?;
        let description = fields.get("description").and_then(Value::as_str).map(String::from);
        let waits = fields.get("ack").and_then(Value::as_bool) == Some(false);
        if description.is_some() || waits {
            annotations.0.insert(message.key().id.clone(), (description, waits));
        }
        Ok(message)
    }

    /// `json`, with each large value in place of its name.
    fn resolved(&mut self, mut json: &[u8], locations: Option<&Value>) -> Result<Vec<u8>> {
        let mut whole = Vec::with_capacity(json.len());
        while let Some(start) = locations.and_then(|_| memmem::find(json, NAMED[0].as_bytes())) {
            let (before, rest) = json.split_at(start + NAMED[0].len());
            let (digits, after) = rest.split_at_checked(HASH_DIGITS).unwrap_or_default();
            let is_hash = digits.iter().all(u8::is_ascii_hexdigit);
            let Some(after) = after.strip_prefix(NAMED[1].as_bytes()).filter(|_| is_hash) else {
                whole.extend_from_slice(before);
                json = rest;
                continue;
            };
            let name = format!("blake3:{}", digits.escape_ascii());
            let location = locations.and_then(|own| own.get(&name)).or(self.values.get(&name));
            whole.extend_from_slice(&before[..start]);
            restore(&mut self.reader, &name, location)?.write_json(&mut whole);
            json = after;
            // A few names could stand for any size. No byte of a message takes more than six in JSON.
            if whole.len() > 6 * crate::MAX_MESSAGE_BYTES {
                return Err(Error::from(crate::limits::too_large()));
            }
        }
        whole.extend_from_slice(json);
        Ok(whole)
    }
}

/// An entry's message as JSON, and its other fields.
fn split(line: &[u8]) -> Option<(&[u8], Object)> {
    let (mut jiter, mut message, mut fields) =
        (Jiter::new(line).with_allow_inf_nan(), None, Object::new());
    let mut next = jiter.next_object().ok()?.map(Str::from);
    while let Some(name) = next {
        let start = jiter.current_index();
        jiter.next_skip().ok()?;
        let json = &line[start..jiter.current_index()];
        match &*name {
            "msg" => message = Some(json),
            _ => fields.insert(name, Value::from_json(str::from_utf8(json).ok()?).ok()?),
        }
        next = jiter.next_key().ok()?.map(Str::from);
    }
    Some((message?, fields))
}
