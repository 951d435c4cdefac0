//! The map behind objects, clocks, properties, children and the node table.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{SharedMap, Str};

/// Up to this many entries, a scan beats a hash and a copy beats sharing.
const FEW: usize = 16;

/// Keeps insertion order, as a Python dict does. Changing a clone costs O(log n).
#[derive(Clone)]
pub(crate) enum OrderedMap<V: Clone> {
    Few(SmallVec<[(Str, V); 1]>),
    Many(Arc<Many<V>>),
}

#[derive(Clone)]
pub(crate) struct Many<V: Clone> {
    index: SharedMap<Str, usize>,
    /// A removal leaves a hole, so that `index` stays valid.
    slots: imbl::Vector<Option<(Str, V)>>,
}

impl<V: Clone> Many<V> {
    fn push(&mut self, key: Str, value: V) {
        self.index.insert(key.clone(), self.slots.len());
        self.slots.push_back(Some((key, value)));
    }
}

impl<V: Clone> Default for OrderedMap<V> {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl<V: Clone> OrderedMap<V> {
    /// Makes room for a few entries at most, so `count` need not be trusted.
    #[inline]
    pub(crate) fn with_capacity(count: usize) -> Self {
        Self::Few(SmallVec::with_capacity(count.min(FEW)))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Few(few) => few.len(),
            Self::Many(many) => many.index.len(),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&V> {
        match self {
            Self::Few(few) => few.iter().find(|(k, _)| k == key).map(|(_, v)| v),
            Self::Many(many) => many.slots.get(*many.index.get(key)?)?.as_ref().map(|(_, v)| v),
        }
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        match self {
            Self::Few(few) => few.iter_mut().find(|(k, _)| k == key).map(|(_, v)| v),
            Self::Many(many) => {
                let slot = *many.index.get(key)?;
                Arc::make_mut(many).slots.get_mut(slot)?.as_mut().map(|(_, v)| v)
            }
        }
    }

    /// A key that is already present keeps its place.
    pub(crate) fn insert(&mut self, key: Str, value: V) {
        if let Some(current) = self.get_mut(&key) {
            *current = value;
            return;
        }
        match self {
            Self::Few(few) if few.len() < FEW => few.push((key, value)),
            Self::Few(few) => {
                let mut many = Many { index: SharedMap::default(), slots: imbl::Vector::new() };
                for (key, value) in few.drain(..).chain([(key, value)]) {
                    many.push(key, value);
                }
                *self = Self::Many(Arc::new(many));
            }
            Self::Many(many) => Arc::make_mut(many).push(key, value),
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<V> {
        match self {
            Self::Few(few) => Some(few.remove(few.iter().position(|(k, _)| k == key)?).1),
            Self::Many(many) => {
                let many = Arc::make_mut(many);
                let (_, value) = many.slots.get_mut(many.index.remove(key)?)?.take()?;
                if many.slots.len() > 4 * many.index.len() {
                    *self = many.slots.iter().flatten().cloned().collect();
                }
                Some(value)
            }
        }
    }

    pub(crate) fn iter(&self) -> Iter<'_, V> {
        match self {
            Self::Few(few) => Iter::Few(few.iter()),
            Self::Many(many) => Iter::Many(Box::new(many.slots.iter())),
        }
    }

    /// Whether both have the same keys, in any order, with values that `same` accepts.
    pub(crate) fn matches(&self, other: &Self, same: impl Fn(&V, &V) -> bool) -> bool {
        self.len() == other.len()
            && self.iter().all(|(key, a)| other.get(key).is_some_and(|b| same(a, b)))
    }
}

pub(crate) enum Iter<'a, V: Clone> {
    Few(std::slice::Iter<'a, (Str, V)>),
    Many(Box<imbl::vector::Iter<'a, Option<(Str, V)>, imbl::shared_ptr::DefaultSharedPtr>>),
}

impl<'a, V: Clone> Iterator for Iter<'a, V> {
    type Item = (&'a Str, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = match self {
            Self::Few(few) => few.next()?,
            Self::Many(many) => many.find_map(Option::as_ref)?,
        };
        Some((key, value))
    }
}

impl<V: Clone> FromIterator<(Str, V)> for OrderedMap<V> {
    fn from_iter<I: IntoIterator<Item = (Str, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }
}

impl<V: Clone + PartialEq> PartialEq for OrderedMap<V> {
    fn eq(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Many(a), Self::Many(b)) if Arc::ptr_eq(a, b))
            || self.matches(other, V::eq)
    }
}

impl<V: Clone + fmt::Debug> fmt::Debug for OrderedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
