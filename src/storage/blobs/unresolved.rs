//! [`Unresolved`]: what was read from a file, and may still have blob references.

use std::ops::Deref;

/// A record or a graph whose large values may not have been read. It can be looked at, but a caller
/// that needs a `T` of its own must have a [`BlobResolver`](super::table::BlobResolver) read them,
/// or say that references will do.
#[derive(Clone, Debug)]
pub(crate) struct Unresolved<T>(T);

impl<T> Unresolved<T> {
    pub(crate) fn new(inner: T) -> Self {
        Self(inner)
    }

    /// For a replay or a copy, which handles references itself. The result must not reach a user.
    pub(crate) fn with_refs(self) -> T {
        self.0
    }
}

impl<T> Deref for Unresolved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
