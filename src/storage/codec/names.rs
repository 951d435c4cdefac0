//! Tables of names. A block spells a name once, and then refers to it by its index.

use foldhash::HashMap;

use super::bytes::{Corrupt, Result, unzigzag, zigzag};
use super::columns::{Column, Reader, Writer};
use crate::collections::Str;

/// A longer name is spelled at each use, or one byte of input could cost any amount of copying.
const MAX_SHARED_LEN: usize = 255;

/// A shorter table is searched linearly, so that a lone message builds no hash table.
const HASH_FROM: usize = 8;

/// Written in place of an index, before the spelling of a new name.
const NEW: u64 = 0;

/// The names of one column. Those of [`Column::Keys`] are referred to by their distance from the
/// last reference, since nodes tend to come round in the same order.
pub(super) struct Names {
    column: Column,
    entries: Vec<Entry>,
    /// The index in the last reference.
    base: u64,
    /// Writing only: the last name's index, and every name's.
    latest: usize,
    indexes: Option<HashMap<Str, usize>>,
}

struct Entry {
    name: Str,
    register: u64,
}

impl Names {
    /// Empty tables of sessions, of node keys, and of fields: paths, object keys and tags.
    #[inline]
    pub(super) fn tables() -> [Self; 3] {
        let table =
            |column| Self { column, entries: Vec::new(), base: 0, latest: 0, indexes: None };
        [table(Column::Sessions), table(Column::Keys), table(Column::Shapes)]
    }

    /// Makes room to write this many names.
    pub(super) fn reserve(&mut self, count: usize) {
        self.entries.reserve(count);
        self.indexes().reserve(count);
    }

    fn indexes(&mut self) -> &mut HashMap<Str, usize> {
        let names = self.entries.iter().map(|entry| entry.name.clone());
        self.indexes.get_or_insert_with(|| names.zip(0..).collect())
    }

    #[inline]
    pub(super) fn name(&self, index: usize) -> &Str {
        &self.entries[index].name
    }

    /// The last count of this session, or the last integer under this field.
    #[inline]
    pub(super) fn register(&mut self, index: usize) -> &mut u64 {
        &mut self.entries[index].register
    }

    fn add(&mut self, name: Str) -> usize {
        self.entries.push(Entry { name, register: 0 });
        self.entries.len() - 1
    }

    /// Returns the name's index.
    #[inline]
    pub(super) fn write(&mut self, out: &mut Writer, name: &Str) -> usize {
        let is_at = |index: usize| self.entries.get(index).is_some_and(|e| e.name == *name);
        let next = if self.latest + 1 < self.entries.len() { self.latest + 1 } else { 0 };
        self.latest = if name.len() > MAX_SHARED_LEN {
            self.spell(out, name)
        } else if is_at(next) {
            self.refer(out, next)
        } else if is_at(self.latest) {
            self.refer(out, self.latest)
        } else {
            self.search(out, name)
        };
        self.latest
    }

    fn search(&mut self, out: &mut Writer, name: &Str) -> usize {
        let len = self.entries.len();
        let index = if len < HASH_FROM && self.indexes.is_none() {
            self.entries.iter().position(|entry| entry.name == *name).unwrap_or(len)
        } else {
            *self.indexes().entry(name.clone()).or_insert(len)
        };
        if index < len { self.refer(out, index) } else { self.spell(out, name) }
    }

    #[inline]
    fn refer(&mut self, out: &mut Writer, index: usize) -> usize {
        let base = std::mem::replace(&mut self.base, index as u64);
        let reference = match self.column {
            Column::Keys => zigzag(index as u64, base),
            _ => index as u64,
        };
        out.varint(self.column, reference + 1);
        index
    }

    fn spell(&mut self, out: &mut Writer, name: &Str) -> usize {
        out.varint(self.column, NEW);
        out.bytes(name.as_bytes());
        self.add(name.clone())
    }

    /// Returns the name's index.
    #[inline(always)]
    pub(super) fn read(&mut self, input: &mut Reader) -> Result<usize> {
        self.base = match (input.varint(self.column)?, self.column) {
            (NEW, _) => return self.read_spelling(input),
            (reference, Column::Keys) => unzigzag(reference - 1, self.base),
            (reference, _) => reference - 1,
        };
        let index = usize::try_from(self.base).unwrap_or(usize::MAX);
        match self.entries.get(index) {
            Some(entry) if entry.name.len() <= MAX_SHARED_LEN => Ok(index),
            _ => Err(Corrupt::unknown("name", self.base)),
        }
    }

    #[inline(never)]
    fn read_spelling(&mut self, input: &mut Reader) -> Result<usize> {
        Ok(self.add(input.text()?.into()))
    }

    #[inline]
    pub(super) fn read_name(&mut self, input: &mut Reader) -> Result<Str> {
        self.read(input).map(|index| self.name(index).clone())
    }
}
