//! The core's errors as the exceptions of `scenelog.errors`.

use std::io::ErrorKind;

use pyo3::prelude::*;
use scenelog::Error;

/// For `?` on the core's results.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for scenelog::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            if let Error::Remote { url, is_transient, .. } = &error {
                return raise("RemoteError", (error.to_string(), url, is_transient));
            }
            let errno = match &error {
                Error::Io { source, .. } => source.raw_os_error(),
                _ => None,
            };
            match errno {
                Some(errno) => raise(class(&error), (errno, error.to_string())),
                None => raise(class(&error), (error.to_string(),)),
            }
        })
    }
}

fn class(error: &Error) -> &'static str {
    match error {
        Error::Malformed(_) => "MalformedError",
        Error::Conflict { .. } => "ConflictError",
        Error::CannotApply { .. } => "CannotApplyError",
        Error::NotFound { .. } => "StoreNotFoundError",
        Error::NotAStore { .. } => "NotAStoreError",
        Error::AlreadyExists { .. } => "StoreExistsError",
        Error::Locked { .. } => "LockedError",
        Error::Unconfirmed { .. } => "UnconfirmedError",
        Error::NewerFormat { .. } => "NewerFormatError",
        Error::Damaged { .. } => "DamagedError",
        Error::Io { source, .. } if source.kind() == ErrorKind::AlreadyExists => "StoreExistsError",
        Error::Io { .. } => "StorageError",
        Error::Poisoned { .. } | Error::Panicked => "PoisonedError",
        Error::ReadOnly => "ReadOnlyError",
        Error::Closed => "ClosedError",
        Error::Pruned { .. } => "PrunedError",
        Error::OutOfRange { .. } => "OutOfRangeError",
        _ => "ScenelogError",
    }
}

/// The exception of that class in `scenelog.errors`.
pub fn raise(class: &str, args: impl for<'py> pyo3::call::PyCallArgs<'py>) -> PyErr {
    Python::attach(|py| {
        let made = py.import("scenelog.errors").and_then(|errors| errors.call_method1(class, args));
        made.map_or_else(|e| e, PyErr::from_value)
    })
}

/// Gives a `ScenelogWarning`, which the program's filters may turn into an error.
pub fn warn(py: Python<'_>, text: &str) -> PyResult<()> {
    py.import("scenelog._warnings")?.call_method1("warn", (text,)).map(drop)
}
