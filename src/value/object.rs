//! [`Object`]: values under string keys.

use std::fmt;
use std::sync::Arc;

use super::Value;
use crate::collections::ordered_map::OrderedMap;

/// The object inside a [`Value`]. Keys keep their insertion order, which equality ignores.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object(pub(crate) Arc<OrderedMap<Value>>);

impl Object {
    /// An empty object.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    /// Sets the value under `key`.
    pub fn insert(&mut self, key: impl AsRef<str>, value: impl Into<Value>) {
        Arc::make_mut(&mut self.0).insert(key.as_ref().into(), value.into());
    }

    /// The keys and values, in insertion order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

impl<K: AsRef<str>, V: Into<Value>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.as_ref().into(), value.into()));
        Self(Arc::new(entries.collect()))
    }
}

impl<K: AsRef<str>, V: Into<Value>, const N: usize> From<[(K, V); N]> for Object {
    fn from(entries: [(K, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
