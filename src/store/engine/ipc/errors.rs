//! An owner's errors and notes, as its client gets them.

use std::io::{self, ErrorKind};
use std::mem::discriminant;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::apply::Note;
use crate::error::{Error, Malformed, Skip};

/// Files go by their names alone, since the client may know the folder by another path.
#[derive(Serialize, Deserialize)]
pub(super) enum SentError {
    Malformed(Text),
    Conflict { id: Text, index: usize },
    Damaged { file: Text, place: Text, cause: Text },
    Pruned(Text),
    Poisoned(Text),
    Io { file: Text, errno: Option<i32>, is_disk_full: bool, cause: Text },
}

/// It is decoded by borrowing, so that a claimed length never allocates.
#[derive(Serialize, Deserialize)]
#[serde(from = "&str")]
pub(super) struct Text(String);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl SentError {
    pub(super) fn of(error: &Error, folder: &Path) -> Self {
        let text = |text: &dyn ToString| Text(text.to_string());
        let name = |path: &Path| text(&path.strip_prefix(folder).unwrap_or("".as_ref()).display());
        let is_disk_full = error.is_disk_full();
        match error {
            Error::Malformed(fault) => Self::Malformed(text(fault)),
            Error::Conflict { id, index } => Self::Conflict { id: text(id), index: *index },
            Error::Damaged { file, place, cause } => {
                Self::Damaged { file: name(file), place: text(place), cause: text(cause) }
            }
            Error::Pruned { needed } => Self::Pruned(text(needed)),
            Error::Poisoned { cause } => Self::Poisoned(text(cause)),
            Error::Io { path, source } => {
                let errno = source.raw_os_error();
                Self::Io { file: name(path), errno, is_disk_full, cause: text(source) }
            }
            other => Self::Io { file: "".into(), errno: None, is_disk_full, cause: text(other) },
        }
    }

    pub(super) fn load(self, folder: &Path) -> Error {
        match self {
            Self::Malformed(cause) => Malformed::new("", cause.0).into(),
            Self::Conflict { id, index } => Error::Conflict { id: id.0, index },
            Self::Damaged { file, place, cause } => {
                Error::damaged(&folder.join(file.0), place.0, cause.0)
            }
            Self::Pruned(needed) => Error::Pruned { needed: needed.0 },
            Self::Poisoned(cause) => {
                Error::Poisoned { cause: Error::io(folder, io::Error::other(cause.0)).into() }
            }
            Self::Io { file, errno, is_disk_full, cause } => {
                let kind = if is_disk_full { ErrorKind::StorageFull } else { ErrorKind::Other };
                let worded = || io::Error::new(kind, cause.0);
                Error::io(
                    folder.join(file.0),
                    errno.map_or_else(worded, io::Error::from_raw_os_error),
                )
            }
        }
    }
}

/// The place of a note in `NOTES`, and for one with a reason, that of the reason in `SKIPS` and of
/// its two types in `TYPES`.
#[derive(Serialize, Deserialize)]
pub(super) struct SentNote([usize; 4]);

const ANY: Skip = Skip::MissingNode;
#[rustfmt::skip]
const NOTES: [Note; 8] = [
    Note::Skipped(ANY), Note::NotAttached(ANY), Note::Superseded, Note::StillRemoved,
    Note::Unattached, Note::TargetFolded, Note::Rounded, Note::NotMoved,
];
#[rustfmt::skip]
const SKIPS: [Skip; 7] = [
    Skip::WrongType { expected: "", found: "" }, Skip::MissingNode, Skip::NotHexColor,
    Skip::MissingParent, Skip::Removed, Skip::Root, Skip::Cycle,
];
/// The first stands for any that is not listed.
#[rustfmt::skip]
const TYPES: [&str; 14] = [
    "another type", "null", "a boolean", "an integer", "a float", "a number", "a string", "bytes",
    "an array", "an object", "a tensor", "a colour", "an array of 3 numbers", "an array of 4 numbers",
];

impl SentNote {
    pub(super) fn of(note: Note) -> Self {
        fn place<T>(kinds: &[T], one: &T) -> usize {
            kinds.iter().position(|kind| discriminant(kind) == discriminant(one)).unwrap_or(0)
        }
        let skip =
            if let Note::Skipped(skip) | Note::NotAttached(skip) = note { skip } else { ANY };
        let types = if let Skip::WrongType { expected, found } = skip {
            [expected, found]
        } else {
            [""; 2]
        };
        let [expected, found] =
            types.map(|name| TYPES.iter().position(|it| *it == name).unwrap_or(0));
        Self([place(&NOTES, &note), place(&SKIPS, &skip), expected, found])
    }

    pub(super) fn load(self) -> Option<Note> {
        let [note, skip, expected, found] = self.0;
        let skip = match *SKIPS.get(skip)? {
            Skip::WrongType { .. } => {
                Skip::WrongType { expected: TYPES.get(expected)?, found: TYPES.get(found)? }
            }
            skip => skip,
        };
        Some(match *NOTES.get(note)? {
            Note::Skipped(_) => Note::Skipped(skip),
            Note::NotAttached(_) => Note::NotAttached(skip),
            note => note,
        })
    }
}
