//! Arrays: packed when they hold only floats, a tree once they are edited at length.

use std::fmt;
use std::sync::Arc;

use super::value::{Value, same_float};

/// An edit turns an array of this many items into a tree.
const TREE_FROM: usize = 32;

/// The array inside a [`Value`].
#[derive(Clone)]
pub struct Array(Repr);

#[derive(Clone)]
enum Repr {
    Floats(Arc<[f64]>),
    Flat(Arc<[Value]>),
    Tree(Arc<imbl::Vector<Value>>),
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
        (0..self.len()).map(|index| self.get(index).unwrap_or_default())
    }

    /// A fast path: `None` does not mean that some item is not a float.
    pub(crate) fn packed(&self) -> Option<&[f64]> {
        match &self.0 {
            Repr::Floats(floats) => Some(floats),
            _ => None,
        }
    }

    pub(crate) fn from_floats(floats: &[f64]) -> Self {
        Self(Repr::Floats(floats.into()))
    }

    pub(crate) fn from_packed(floats: Arc<[f64]>) -> Self {
        Self(Repr::Floats(floats))
    }

    pub(crate) fn push(&mut self, item: Value) {
        match self.tree() {
            Some(tree) => tree.push_back(item),
            None => *self = self.iter().chain([item]).collect(),
        }
    }

    /// Removes the first item that `matches` accepts.
    pub(crate) fn remove_first(&mut self, matches: impl Fn(&Value) -> bool) {
        let Some(index) = self.iter().position(|item| matches(&item)) else { return };
        match self.tree() {
            Some(tree) => drop(tree.remove(index)),
            None => *self = self.iter().take(index).chain(self.iter().skip(index + 1)).collect(),
        }
    }

    fn tree(&mut self) -> Option<&mut imbl::Vector<Value>> {
        if self.len() >= TREE_FROM && !matches!(self.0, Repr::Tree(_)) {
            self.0 = Repr::Tree(Arc::new(self.iter().collect()));
        }
        match &mut self.0 {
            Repr::Tree(tree) => Some(Arc::make_mut(tree)),
            _ => None,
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
        let mut items = items.into_iter().map(Into::into);
        let mut floats = smallvec::SmallVec::<[f64; 4]>::new();
        while let Some(item) = items.next() {
            let Value::Float(float) = item else {
                let floats = floats.into_iter().map(Value::Float);
                return Self(Repr::Flat(floats.chain([item]).chain(items).collect()));
            };
            floats.push(float);
        }
        Self::from_floats(&floats)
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
                (Repr::Tree(a), Repr::Tree(b)) if Arc::ptr_eq(a, b) => true,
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
