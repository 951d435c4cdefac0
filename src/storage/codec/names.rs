//! Tables of names. A block spells a name once, and then refers to it by its index.

use foldhash::HashMap;

use super::Corrupt;
use super::columns::{Column, Reader, Writer, unzigzag, zigzag};
use crate::model::Str;

/// A longer name is spelled at each use, or one byte of input could cost any amount of copying.
const MAX_SHARED_LEN: usize = 255;

/// The reference that a new name follows.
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
    indexes: HashMap<Str, usize>,
}

struct Entry {
    name: Str,
    register: u64,
}

impl Names {
    /// Empty tables of sessions, of node keys, and of fields: paths, object keys and tags.
    pub(super) fn tables() -> [Self; 3] {
        [Column::Sessions, Column::Keys, Column::Shapes].map(|column| Self {
            column,
            entries: Vec::new(),
            base: 0,
            latest: 0,
            indexes: HashMap::default(),
        })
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

    #[inline]
    fn find(&self, name: &Str) -> Option<usize> {
        if name.len() > MAX_SHARED_LEN {
            return None;
        }
        let is_at = |index: &usize| self.entries.get(*index).is_some_and(|e| e.name == *name);
        let likely = [self.latest, self.latest + 1].into_iter().find(is_at);
        likely.or_else(|| self.indexes.get(name).copied())
    }

    /// Returns the name's index.
    #[inline]
    pub(super) fn write(&mut self, out: &mut Writer, name: &Str) -> usize {
        self.latest = match self.find(name) {
            Some(index) => {
                let reference = match self.column {
                    Column::Keys => zigzag(index as u64, self.base),
                    _ => index as u64,
                };
                self.base = index as u64;
                out.varint(self.column, reference + 1);
                index
            }
            None => self.spell(out, name),
        };
        self.latest
    }

    fn spell(&mut self, out: &mut Writer, name: &Str) -> usize {
        out.varint(self.column, NEW);
        out.bytes(name.as_bytes());
        self.indexes.insert(name.clone(), self.entries.len());
        self.add(name.clone())
    }

    /// Returns the name's index.
    #[inline]
    pub(super) fn read(&mut self, input: &mut Reader) -> Result<usize, Corrupt> {
        self.base = match (input.varint(self.column)?, self.column) {
            (NEW, _) => return Ok(self.add(input.text()?.into())),
            (reference, Column::Keys) => unzigzag(reference - 1, self.base),
            (reference, _) => reference - 1,
        };
        let index = usize::try_from(self.base).unwrap_or(usize::MAX);
        match self.entries.get(index) {
            Some(entry) if entry.name.len() <= MAX_SHARED_LEN => Ok(index),
            _ => Err(Corrupt::unknown("name", self.base)),
        }
    }

    #[inline]
    pub(super) fn read_name(&mut self, input: &mut Reader) -> Result<Str, Corrupt> {
        self.read(input).map(|index| self.name(index).clone())
    }
}
