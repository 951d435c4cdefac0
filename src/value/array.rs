//! Arrays: packed when they hold only floats, a tree once they are edited at length.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::list::List;
use super::{Equivalent, Value, same_float};

/// An edit turns an array of this many items into a tree.
const TREE_FROM: usize = 32;
/// A union does so too if the items take this many bytes, or it would hash them all each time.
const INDEX_FROM: usize = 4096;

/// The array inside a [`Value`].
#[derive(Clone)]
pub struct Array(pub(super) Repr);

#[derive(Clone)]
pub(super) enum Repr {
    Floats(Arc<[f64]>),
    Flat(Arc<[Value]>),
    Tree(Arc<List>),
}

impl Array {
    /// How many items there are.
    pub fn len(&self) -> usize {
        match &self.0 {
            Repr::Floats(floats) => floats.len(),
            Repr::Flat(flat) => flat.len(),
            Repr::Tree(tree) => tree.len(),
        }
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Value> {
        match &self.0 {
            Repr::Floats(floats) => floats.get(index).copied().map(Value::Float),
            Repr::Flat(flat) => flat.get(index).cloned(),
            Repr::Tree(tree) => tree.get(index).cloned(),
        }
    }

    /// The items, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Value> + '_ {
        self.borrowed().map(Cow::into_owned)
    }

    /// As `iter`, but it clones none.
    #[inline]
    pub(crate) fn borrowed(&self) -> impl ExactSizeIterator<Item = Cow<'_, Value>> {
        let mut tree = if let Repr::Tree(tree) = &self.0 { Some(tree.iter()) } else { None };
        (0..self.len()).map(move |index| match &self.0 {
            Repr::Floats(floats) => Cow::Owned(Value::Float(floats[index])),
            Repr::Flat(flat) => Cow::Borrowed(&flat[index]),
            Repr::Tree(_) => {
                tree.as_mut().and_then(Iterator::next).map_or_else(Cow::default, Cow::Borrowed)
            }
        })
    }

    /// The items, if they are packed floats. An array that is not packed may hold only floats too.
    pub(crate) fn packed(&self) -> Option<&[f64]> {
        match &self.0 {
            Repr::Floats(floats) => Some(floats),
            _ => None,
        }
    }

    /// Whether both are as long, and `same` accepts each pair of items.
    pub(crate) fn matches(&self, other: &Self, same: impl Fn(&Value, &Value) -> bool) -> bool {
        self.len() == other.len()
            && self.borrowed().zip(other.borrowed()).all(|(a, b)| same(&a, &b))
    }

    pub(crate) fn from_floats(floats: &[f64]) -> Self {
        Self(Repr::Floats(floats.into()))
    }

    pub(crate) fn from_items(items: Arc<[Value]>) -> Self {
        Self(Repr::Flat(items))
    }

    pub(crate) fn from_packed(floats: Arc<[f64]>) -> Self {
        Self(Repr::Floats(floats))
    }

    pub(crate) fn push(&mut self, item: Value) {
        match self.is_short() {
            true => *self = self.iter().chain([item]).collect(),
            false => self.edit_tree(|tree| tree.push(item)),
        }
    }

    /// Removes the first item that is [`equivalent`](Value::equivalent) to `item`.
    pub(crate) fn remove(&mut self, item: &Value) {
        if self.is_short() {
            let Some(at) = self.iter().position(|other| other.equivalent(item)) else { return };
            *self = self.iter().take(at).chain(self.iter().skip(at + 1)).collect();
        } else if !matches!(&self.0, Repr::Tree(tree) if tree.is_known_to_lack(item)) {
            self.edit_tree(|tree| tree.remove(item));
        }
    }

    /// Keeps the first of each set of equivalent items, among its own and then those of `added`.
    pub(crate) fn union(&mut self, added: &Self) {
        if self.needs_index_for(added) {
            return self.edit_tree(|tree| tree.union(added.iter()));
        }
        let mut seen = foldhash::HashSet::default();
        let items = self.iter().chain(added.iter());
        *self = items.filter(|item| seen.insert(Equivalent(item.clone()))).collect();
    }

    /// Whether building the union afresh would cost out of proportion to `added`.
    fn needs_index_for(&self, added: &Self) -> bool {
        if matches!(&self.0, Repr::Tree(tree) if tree.is_indexed()) {
            return true;
        }
        let size = |array: &Self| Value::Array(array.clone()).size();
        let own = size(self);
        (self.len() >= TREE_FROM || own >= INDEX_FROM) && own > size(added)
    }

    fn is_short(&self) -> bool {
        !matches!(self.0, Repr::Tree(_)) && self.len() < TREE_FROM
    }

    fn edit_tree(&mut self, edit: impl FnOnce(&mut List)) {
        if let Repr::Tree(tree) = &mut self.0 {
            return edit(Arc::make_mut(tree));
        }
        let mut tree = self.iter().collect();
        edit(&mut tree);
        self.0 = Repr::Tree(Arc::new(tree));
    }
}

/// Gathers an array whose length is not known, with little memory to spare.
#[derive(Default)]
pub(crate) struct ArrayBuilder {
    floats: smallvec::SmallVec<[f64; 4]>,
    /// Takes over from `floats` at the first item of another type.
    items: Vec<Value>,
    /// Earlier items, in full chunks. One growing vector would leave ever larger holes in the heap.
    chunks: Vec<Vec<Value>>,
}

impl ArrayBuilder {
    const CHUNK_ITEMS: usize = 1 << 14;

    #[inline]
    pub(crate) fn push(&mut self, item: Value) {
        match item {
            Value::Float(float) if self.items.is_empty() => self.floats.push(float),
            other => {
                if !self.floats.is_empty() {
                    let floats = std::mem::take(&mut self.floats);
                    floats.into_iter().for_each(|float| self.push_item(Value::Float(float)));
                }
                self.push_item(other);
            }
        }
    }

    #[inline]
    fn push_item(&mut self, item: Value) {
        if self.items.len() == Self::CHUNK_ITEMS {
            let next = Vec::with_capacity(Self::CHUNK_ITEMS);
            self.chunks.push(std::mem::replace(&mut self.items, next));
        }
        self.items.push(item);
    }

    #[inline]
    pub(crate) fn finish(self) -> Array {
        match (self.floats.len(), self.items.len()) {
            (0, 0) => Array::default(),
            (_, 0) => Array::from_floats(&self.floats),
            _ if self.chunks.is_empty() => Array(Repr::Flat(self.items.into())),
            (_, last) => {
                let len = self.chunks.len() * Self::CHUNK_ITEMS + last;
                let mut items = self.chunks.into_iter().flatten().chain(self.items);
                // A range tells its length, so the array is allocated once.
                Array(Repr::Flat((0..len).map(|_| items.next().unwrap_or_default()).collect()))
            }
        }
    }
}

impl Default for Array {
    fn default() -> Self {
        Self(Repr::Flat(Arc::default()))
    }
}

impl<T: Into<Value>> FromIterator<T> for Array {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut array = ArrayBuilder::default();
        items.into_iter().for_each(|item| array.push(item.into()));
        array.finish()
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && match (&self.0, &other.0) {
                (Repr::Floats(a), Repr::Floats(b)) => {
                    Arc::ptr_eq(a, b) || a.iter().zip(b.iter()).all(|(a, b)| same_float(*a, *b))
                }
                (Repr::Flat(a), Repr::Flat(b)) => Arc::ptr_eq(a, b) || a == b,
                (Repr::Tree(a), Repr::Tree(b)) => Arc::ptr_eq(a, b) || a == b,
                _ => self.iter().eq(other.iter()),
            }
    }
}

impl Eq for Array {}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
