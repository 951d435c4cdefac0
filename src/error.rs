//! The crate's one error type.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::platform::wall_clock::looks_like_date;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is not a valid message, operation or state. Nothing was written.
    #[error(transparent)]
    Malformed(#[from] Malformed),

    /// A different message is already stored under this id, or a prune has had to forget whether one
    /// was. Nothing was written.
    #[error(
        "a different message with id {id:?} is already stored, or may have been pruned; a restarted vuer client \
         counts from 1 again, so give it a new session id"
    )]
    #[non_exhaustive]
    Conflict {
        /// The id that both messages carry.
        id: String,
        /// The refused message's index in its batch.
        index: usize,
    },

    /// A local edit, or an operation given to an `apply_*` function, cannot apply.
    #[error("{otype} on node {key:?}{} cannot apply: {reason}", at_path(otype, path))]
    #[non_exhaustive]
    CannotApply {
        /// The operation's type, as vuer spells it.
        otype: &'static str,
        /// The operation's node.
        key: String,
        /// The operation's property.
        path: String,
        /// Why it cannot apply.
        reason: Skip,
    },

    /// There is no store at this path, and the call does not create one.
    #[error("there is no store at {path:?}")]
    #[non_exhaustive]
    NotFound {
        /// Where the store was looked for.
        path: PathBuf,
    },

    /// The path holds something else. It was left as it was.
    #[error(
        "{path:?} is not a scenelog store; a new store needs an unused path or an empty folder"
    )]
    #[non_exhaustive]
    NotAStore {
        /// The file or folder.
        path: PathBuf,
    },

    /// The call makes a new store, and there is one at this path.
    #[error("there is already a store at {path:?}; choose an unused path")]
    #[non_exhaustive]
    AlreadyExists {
        /// The store's folder.
        path: PathBuf,
    },

    /// Another open of the store, in this process or another, is in the way. It has the session's
    /// id, another retention or another remote, or the call needs the store to itself.
    #[error("{path:?} is locked: {cause}")]
    #[non_exhaustive]
    Locked {
        /// The store's folder.
        path: PathBuf,
        /// What is in the way, with the process's id where that is known.
        cause: String,
    },

    /// The write went to another process that holds the journal, and has not been confirmed. It stays
    /// queued, in its order, so it must not be repeated. It is durable once any later write returns.
    #[error(
        "a write to {path:?} is not confirmed, and may yet be stored, so do not repeat it: {cause}"
    )]
    #[non_exhaustive]
    Unconfirmed {
        /// The store's folder.
        path: PathBuf,
        /// Why there is no answer.
        cause: String,
    },

    /// A later release wrote this store. It was left as it was.
    #[error(
        "{path:?} has {layer} {found}, from a newer scenelog; this one reads up to {layer} \
         {supported}, so upgrade scenelog"
    )]
    #[non_exhaustive]
    NewerFormat {
        /// The store's folder.
        path: PathBuf,
        /// What is newer: `format`, which is scenelog's own, or the `redb file format` under it.
        layer: &'static str,
        /// Its version in the store.
        found: u32,
        /// The latest version that this release reads.
        supported: u32,
    },

    /// A file of the store is missing, altered, or belongs to another store.
    #[error(
        "{file:?} is damaged at {place}: {cause}; restore a backup, or salvage what is \
         readable into a new store"
    )]
    #[non_exhaustive]
    Damaged {
        /// The file at fault.
        file: PathBuf,
        /// Where in the file.
        place: String,
        /// What is wrong there.
        cause: String,
    },

    /// The operating system refused a read, write or sync.
    #[error("cannot access {path:?}: {source}")]
    #[non_exhaustive]
    Io {
        /// The file or folder; `-` for a stream that the caller supplied.
        path: PathBuf,
        /// What the system said.
        source: Arc<io::Error>,
    },

    /// An earlier write failed. Reopen the store; retrying the same messages is then safe.
    #[error("the store refuses writes until it is reopened, because one failed: {cause}")]
    #[non_exhaustive]
    Poisoned {
        /// The earlier failure.
        cause: Arc<Error>,
    },

    /// scenelog has a bug, and panicked in this call or on one of its threads. The write may or may
    /// not be stored, and the store is now [`Poisoned`](Self::Poisoned). Its files are sound.
    #[error("scenelog panicked, which is a bug in it; please report the panic's message")]
    Panicked,

    /// The call writes, and the store was opened read-only.
    #[error("the store is open read-only")]
    ReadOnly,

    /// The store has been closed.
    #[error("the store is closed")]
    Closed,

    /// A [`Session`](crate::Session) with this id is already open on the store.
    #[error("session {id:?} is already open; drop it first, or use another id")]
    #[non_exhaustive]
    SessionInUse {
        /// The session's id.
        id: String,
    },

    /// The write came from the iterator or the callback of
    /// [`append_stream`](crate::Store::append_stream), and might have waited for that for ever.
    #[error("a stream cannot write to, or close, the store that it is being appended to")]
    WithinStream,

    /// The call needs entries that a prune or an import folded into the base.
    #[error("{needed} has been folded into the base, and its messages are gone")]
    #[non_exhaustive]
    Pruned {
        /// What was needed.
        needed: String,
    },

    /// A sync failed, because of the remote or of the way to it. Nothing is lost, and what had been
    /// exchanged before the failure stays so.
    #[error("cannot sync with {url:?}: {cause}")]
    #[non_exhaustive]
    Remote {
        /// The remote's URL, or its folder.
        url: String,
        /// What went wrong. It never holds a credential.
        cause: String,
        /// Whether the trouble may pass by itself, as when the network is down.
        is_transient: bool,
    },

    /// The position lies past the last entry.
    #[error(
        "position {position} is past the end: the store has {entries} entries{}",
        if looks_like_date(*position) { "; for a time, use graph_at_time or series_between" } else { "" }
    )]
    #[non_exhaustive]
    OutOfRange {
        /// The position asked for.
        position: u64,
        /// How many entries the store has.
        entries: u64,
    },
}

impl Error {
    pub(crate) fn io(path: impl AsRef<Path>, source: io::Error) -> Self {
        Self::Io { path: path.as_ref().to_owned(), source: Arc::new(source) }
    }

    /// For work that needs the journal's lock, and cannot tell who has it.
    pub(crate) fn locked(path: &Path) -> Self {
        Self::Locked { path: path.into(), cause: "a writer has it open; close that one".into() }
    }

    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { source, .. } = self { Some(source.kind()) } else { None }
    }

    pub(crate) fn is_disk_full(&self) -> bool {
        self.io_kind().is_some_and(means_disk_full)
    }

    pub(crate) fn damaged(file: &Path, place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::Damaged { file: file.to_owned(), place: place.to_string(), cause: cause.to_string() }
    }
}

fn at_path(otype: &str, path: &str) -> String {
    if otype.starts_with("node.") { String::new() } else { format!(", path {path:?},") }
}

pub(crate) fn means_disk_full(kind: io::ErrorKind) -> bool {
    matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Why an operation cannot apply to the graph as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Skip {
    /// No node has the operation's key.
    #[error("there is no such node")]
    MissingNode,
    /// The property holds a value that the operation cannot work on.
    #[error("the property holds {found}, not {expected}")]
    #[non_exhaustive]
    WrongType {
        /// What the operation works on.
        expected: &'static str,
        /// What the property holds.
        found: &'static str,
    },
    /// `color.blend` met a colour, in the property or the operand, that is not `#rrggbb`.
    #[error("only #rrggbb colours can be blended")]
    NotHexColor,
    /// No node has the key of the new parent.
    #[error("the parent does not exist")]
    MissingParent,
    /// A tombstone cannot be moved.
    #[error("the node was removed; node.replace brings it back")]
    Removed,
    /// The root cannot be moved.
    #[error("the root cannot have a parent")]
    Root,
    /// The new parent is the node itself, or lies below it.
    #[error("the parent is the node itself, or lies below it")]
    Cycle,
}

/// What is wrong with a piece of input, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(Box<Fault>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Fault {
    line: Option<u64>,
    message_id: Option<String>,
    operation: Option<usize>,
    field: String,
    cause: String,
}

impl Malformed {
    /// `field` is empty when the fault is not in one field, as with bad syntax.
    pub(crate) fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        let (field, cause) = (field.into(), cause.into());
        Self(Box::new(Fault { line: None, message_id: None, operation: None, field, cause }))
    }

    /// The error for input in the dialect of vuer's successor. `sign` is what gave it away.
    pub(crate) fn successor_dialect(field: &str, sign: &str) -> Self {
        let cause = format!(
            "{sign} belongs to the vuer-rtc dialect, whose operations have other meanings; \
             scenelog reads the messages of vuer.rtc (vuer 0.1.6)"
        );
        Self::new(field, cause)
    }

    pub(crate) fn at_line(mut self, line: u64) -> Self {
        self.0.line = Some(line);
        self
    }

    pub(crate) fn in_message(mut self, id: &str) -> Self {
        self.0.message_id = Some(id.chars().take(200).collect());
        self
    }

    pub(crate) fn in_operation(mut self, index: usize) -> Self {
        self.0.operation = Some(index);
        self
    }

    /// Prefixes the field with `outer`, unless the fault is already placed in an operation.
    pub(crate) fn within(mut self, outer: &str) -> Self {
        if self.0.operation.is_none() {
            self.0.field = self.field().map_or(outer.into(), |field| format!("{outer}.{field}"));
        }
        self
    }

    pub(crate) fn noting(mut self, note: impl fmt::Display) -> Self {
        self.0.cause = format!("{} ({note})", self.cause());
        self
    }

    /// The line of the input, counted from 1, if it was text.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// The id of the message at fault, if it has one.
    pub fn message_id(&self) -> Option<&str> {
        self.0.message_id.as_deref()
    }

    /// The index of the operation at fault, counted from 0.
    pub fn operation(&self) -> Option<usize> {
        self.0.operation
    }

    /// The field at fault, as the dict form spells it.
    pub fn field(&self) -> Option<&str> {
        Some(self.0.field.as_str()).filter(|field| !field.is_empty())
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line() {
            write!(f, "line {line}: ")?;
        }
        if let Some(id) = self.message_id() {
            write!(f, "message {id:?}: ")?;
        }
        match (self.operation(), self.field()) {
            (Some(index), Some(field)) => write!(f, "ops[{index}].{field}: ")?,
            (Some(index), None) => write!(f, "ops[{index}]: ")?,
            (None, Some(field)) => write!(f, "{field}: ")?,
            (None, None) => {}
        }
        f.write_str(self.cause())
    }
}

impl std::error::Error for Malformed {}
