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

/// What turns one map into another, order included.
pub(crate) struct Changes<'a, V> {
    /// A key that has moved is removed, and put again.
    pub(crate) removed: Vec<Str>,
    /// Each key, with the value that it replaces and its new one.
    pub(crate) put: Vec<(&'a Str, Option<&'a V>, &'a V)>,
}

impl<V> Changes<'_, V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.put.is_empty()
    }
}

impl<'a, V> Changes<'a, V> {
    /// Matches each old key with the next new one, and removes it if they differ.
    fn add(
        &mut self,
        old: impl Iterator<Item = &'a (Str, V)>,
        new: impl Iterator<Item = &'a (Str, V)>,
        same: &impl Fn(&V, &V) -> bool,
    ) {
        let mut new = new.peekable();
        for (key, before) in old {
            match new.next_if(|(next, _)| next == key) {
                Some((_, after)) if same(before, after) => {}
                Some((_, after)) => self.put.push((key, Some(before), after)),
                None => self.removed.push(key.clone()),
            }
        }
        self.put.extend(new.map(|(key, after)| (key, None, after)));
    }
}

/// Whether `new` has the keys of `old` in the same slots, or else holes.
fn lines_up<V>(old: &[Option<(Str, V)>], new: &[Option<(Str, V)>]) -> bool {
    old.len() == new.len()
        && old.iter().zip(new).all(|(old, new)| {
            new.as_ref().is_none_or(|new| old.as_ref().is_some_and(|old| old.0 == new.0))
        })
}

impl<V: Clone> OrderedMap<V> {
    /// Skips what the two share, so the work mostly follows what differs.
    pub(crate) fn changes_from<'a>(
        &'a self,
        old: &'a Self,
        same: impl Fn(&V, &V) -> bool,
    ) -> Changes<'a, V> {
        let mut changes = Changes { removed: Vec::new(), put: Vec::new() };
        match (old, self) {
            (Self::Many(old), Self::Many(new)) if Arc::ptr_eq(old, new) => {}
            (Self::Many(old), Self::Many(new)) => {
                let (mut old, mut new) =
                    (old.slots.leaves().peekable(), new.slots.leaves().peekable());
                while let (Some(&a), Some(&b)) = (old.peek(), new.peek()) {
                    if !std::ptr::eq(a, b) {
                        if !lines_up(a, b) {
                            break;
                        }
                        changes.add(a.iter().flatten(), b.iter().flatten(), &same);
                    }
                    _ = (old.next(), new.next());
                }
                changes.add(old.flatten().flatten(), new.flatten().flatten(), &same);
            }
            _ => changes.add(old.entries(), self.entries(), &same),
        }
        changes
    }

    fn entries(&self) -> impl Iterator<Item = &(Str, V)> {
        let (few, many) = match self {
            Self::Few(few) => (&few[..], None),
            Self::Many(many) => (&[][..], Some(&many.slots)),
        };
        few.iter().chain(many.into_iter().flatten().flatten())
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
