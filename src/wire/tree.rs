//! The dict form as a [`Value`].

use std::mem;

use super::encode::Sink;
use super::source::{Parsed, Source, Token};
use crate::collections::Str;
use crate::value::Value;

/// The keys and values written so far at the current level.
#[derive(Default)]
pub(super) struct TreeSink {
    keys: Vec<Str>,
    values: Vec<Value>,
}

impl TreeSink {
    pub(super) fn finish(mut self) -> Value {
        self.values.pop().unwrap_or_default()
    }
}

impl Sink for TreeSink {
    fn value(&mut self, value: &Value) {
        self.values.push(value.clone());
    }

    fn string(&mut self, text: &str) {
        self.values.push(text.into());
    }

    fn key(&mut self, key: &str) {
        self.keys.push(key.into());
    }

    fn array(&mut self, _: usize, fill: impl FnOnce(&mut Self)) {
        let mut inner = Self::default();
        fill(&mut inner);
        self.values.push(inner.values.into());
    }

    fn map(&mut self, _: usize, fill: impl FnOnce(&mut Self)) {
        let mut inner = Self::default();
        fill(&mut inner);
        self.values.push(Value::Object(inner.keys.into_iter().zip(inner.values).collect()));
    }
}

/// Reads a tree of values. It holds the entry that comes next; cursors hold the rest.
pub(super) struct TreeSource {
    key: Str,
    value: Value,
}

impl TreeSource {
    pub(super) fn new(value: &Value) -> Self {
        Self { key: Str::default(), value: value.clone() }
    }
}

impl Source for TreeSource {
    /// An array's items have empty keys.
    type Cursor = std::vec::IntoIter<(Str, Value)>;

    fn token(&mut self) -> Parsed<Token<Self::Cursor>> {
        Ok(match mem::take(&mut self.value) {
            Value::Array(array) => {
                let items = array.iter().map(|item| (Str::default(), item));
                Token::Array(Vec::from_iter(items).into_iter())
            }
            Value::Object(object) => {
                let entries = object.0.iter().map(|(key, value)| (key.clone(), value.clone()));
                Token::Map(Vec::from_iter(entries).into_iter())
            }
            scalar => Token::Scalar(scalar),
        })
    }

    fn item(&mut self, cursor: &mut Self::Cursor) -> Parsed<bool> {
        Ok(cursor.next().map(|(key, value)| *self = Self { key, value }).is_some())
    }

    fn key(&mut self, cursor: &mut Self::Cursor) -> Parsed<Option<&str>> {
        Ok(self.item(cursor)?.then_some(&self.key))
    }

    fn skip(&mut self) -> Parsed<()> {
        Ok(())
    }

    fn prebuilt(&mut self) -> Option<Value> {
        Some(mem::take(&mut self.value))
    }
}
