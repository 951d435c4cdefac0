//! A sorted list whose clones share structure.
//!
//! It is a B-tree that counts its items, so it finds one by key or by index, and two versions can be
//! compared without visiting what they share. imbl's collections each do only part of that.

use std::ops::Range;
use std::sync::Arc;

/// The most items in a leaf, and the most children of a branch.
const WIDTH: usize = 32;

pub(crate) trait Keyed: Clone {
    type Key: Ord + Clone;

    fn key(&self) -> &Self::Key;
}

/// An item whose place is given by a rank. Unlike an index, a rank outlasts changes to other items.
#[derive(Clone)]
pub(crate) struct Ranked<T> {
    pub(crate) rank: u64,
    pub(crate) item: T,
}

impl<T: Clone> Keyed for Ranked<T> {
    type Key = u64;

    fn key(&self) -> &u64 {
        &self.rank
    }
}

#[derive(Clone)]
pub(crate) struct SortedList<T: Keyed> {
    len: usize,
    root: Arc<Node<T>>,
}

/// Only a root is ever empty. Nodes are not merged, so the height follows the greatest length.
#[derive(Clone)]
enum Node<T: Keyed> {
    Leaf(Vec<T>),
    /// Each child, with its least key.
    Branch(Vec<(T::Key, SortedList<T>)>),
}

impl<T: Keyed> Default for SortedList<T> {
    fn default() -> Self {
        Self::of(Node::Leaf(Vec::new()))
    }
}

/// The index of the child that has `key`, or would have it.
#[inline]
fn child_for<T: Keyed>(children: &[(T::Key, SortedList<T>)], key: &T::Key) -> usize {
    children.partition_point(|(least, _)| least <= key).saturating_sub(1)
}

/// Inserts `item`, and returns what no longer fits. Appending leaves full nodes behind.
fn insert_and_split<I>(items: &mut Vec<I>, index: usize, item: I, is_last: bool) -> Option<Vec<I>> {
    if items.len() < WIDTH {
        if items.len() == items.capacity() {
            // A copy has no room to spare, and doubling could give it more than it can use.
            items.reserve_exact(items.len().max(4).min(WIDTH - items.len()));
        }
        items.insert(index, item);
        return None;
    }
    let kept = if is_last { WIDTH } else { WIDTH / 2 };
    let mut rest = items.split_off(kept);
    match index.checked_sub(kept) {
        Some(index) => rest.insert(index, item),
        None => items.insert(index, item),
    }
    Some(rest)
}

impl<T: Keyed> SortedList<T> {
    fn of(node: Node<T>) -> Self {
        let len = match &node {
            Node::Leaf(items) => items.len(),
            Node::Branch(children) => children.iter().map(|(_, child)| child.len).sum(),
        };
        Self { len, root: Arc::new(node) }
    }

    fn least(&self) -> Option<&T::Key> {
        match &*self.root {
            Node::Leaf(items) => items.first().map(T::key),
            Node::Branch(children) => children.first().map(|(least, _)| least),
        }
    }

    fn into_child(self) -> Option<(T::Key, Self)> {
        Some((self.least()?.clone(), self))
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<&T> {
        match &*self.root {
            Node::Leaf(items) => items.last(),
            Node::Branch(children) => children.last()?.1.last(),
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: &T::Key) -> Option<&T> {
        let mut tree = self;
        loop {
            match &*tree.root {
                Node::Branch(children) => tree = &children.get(child_for(children, key))?.1,
                Node::Leaf(items) => {
                    return items.get(items.binary_search_by(|item| item.key().cmp(key)).ok()?);
                }
            }
        }
    }

    /// The caller must not change the key.
    #[inline]
    pub(crate) fn get_mut(&mut self, key: &T::Key) -> Option<&mut T> {
        let mut tree = self;
        loop {
            match Arc::make_mut(&mut tree.root) {
                Node::Branch(children) => {
                    let index = child_for(children, key);
                    tree = &mut children.get_mut(index)?.1;
                }
                Node::Leaf(items) => {
                    let index = items.binary_search_by(|item| item.key().cmp(key)).ok()?;
                    return items.get_mut(index);
                }
            }
        }
    }

    /// How many items sort before `key`.
    pub(crate) fn index_of(&self, key: &T::Key) -> usize {
        match &*self.root {
            Node::Leaf(items) => items.partition_point(|item| item.key() < key),
            Node::Branch(children) => {
                let (before, rest) = children.split_at(child_for(children, key));
                let within = rest.first().map_or(0, |(_, child)| child.index_of(key));
                within + before.iter().map(|(_, child)| child.len).sum::<usize>()
            }
        }
    }

    /// The subtrees that hold the item at `index`, the largest first, each with its index there.
    fn path(&self, index: usize) -> impl Iterator<Item = (&Self, usize)> {
        std::iter::successors((index < self.len).then_some((self, index)), |&(tree, mut index)| {
            let Node::Branch(children) = &*tree.root else { return None };
            children.iter().find_map(|(_, child)| match index.checked_sub(child.len) {
                Some(rest) => {
                    index = rest;
                    None
                }
                None => Some((child, index)),
            })
        })
    }

    /// The leaf that holds the item at `index`, and its index there.
    fn leaf(&self, index: usize) -> Option<(&[T], usize)> {
        let (tree, index) = self.path(index).last()?;
        if let Node::Leaf(items) = &*tree.root { Some((items, index)) } else { None }
    }

    pub(crate) fn nth(&self, index: usize) -> Option<&T> {
        self.leaf(index).and_then(|(items, index)| items.get(index))
    }

    pub(crate) fn iter(&self) -> Iter<'_, T> {
        self.range(0..self.len)
    }

    pub(crate) fn range(&self, indexes: Range<usize>) -> Iter<'_, T> {
        Iter { tree: self, front: [].iter(), unread: indexes, back: [].iter() }
    }

    /// The list must not have an item with this key yet.
    pub(crate) fn insert(&mut self, item: T) {
        let is_last = self.last().is_none_or(|last| last.key() < item.key());
        if let Some(rest) = self.insert_below(item, is_last) {
            let halves = [self.clone(), rest].into_iter().filter_map(Self::into_child);
            *self = Self::of(Node::Branch(halves.collect()));
        }
    }

    /// Returns the sibling that this tree has split off, if any.
    fn insert_below(&mut self, item: T, is_last: bool) -> Option<Self> {
        self.len += 1;
        let rest = Self::of(match Arc::make_mut(&mut self.root) {
            Node::Leaf(items) => {
                let index = match is_last {
                    true => items.len(),
                    false => items.partition_point(|other| other.key() < item.key()),
                };
                Node::Leaf(insert_and_split(items, index, item, is_last)?)
            }
            Node::Branch(children) => {
                let index =
                    if is_last { children.len() - 1 } else { child_for(children, item.key()) };
                let (least, child) = &mut children[index];
                if !is_last && item.key() < least {
                    *least = item.key().clone();
                }
                let sibling = child.insert_below(item, is_last)?.into_child()?;
                Node::Branch(insert_and_split(children, index + 1, sibling, is_last)?)
            }
        });
        self.len -= rest.len;
        Some(rest)
    }

    pub(crate) fn remove(&mut self, key: &T::Key) -> Option<T> {
        self.get(key)?;
        let item = self.remove_below(key);
        self.shorten();
        item
    }

    fn remove_below(&mut self, key: &T::Key) -> Option<T> {
        self.len -= 1;
        match Arc::make_mut(&mut self.root) {
            Node::Leaf(items) => Some(items.remove(items.partition_point(|i| i.key() < key))),
            Node::Branch(children) => {
                let index = child_for(children, key);
                let (least, child) = &mut children[index];
                let item = child.remove_below(key);
                match child.least() {
                    Some(key) => least.clone_from(key),
                    None => drop(children.remove(index)),
                }
                item
            }
        }
    }

    /// A list of the items at `indexes`. The cost follows the height, not their number.
    pub(crate) fn slice(&self, indexes: Range<usize>) -> Self {
        let mut slice = self.slice_below(indexes);
        slice.shorten();
        slice
    }

    fn slice_below(&self, Range { mut start, end }: Range<usize>) -> Self {
        let mut end = end.min(self.len);
        match &*self.root {
            _ if start >= end => Self::default(),
            _ if end - start == self.len => self.clone(),
            Node::Leaf(items) => Self::of(Node::Leaf(items[start..end].to_vec())),
            Node::Branch(children) => {
                let kept = children.iter().filter_map(|(_, child)| {
                    let within = (start < end.min(child.len)).then_some(start..end);
                    (start, end) = (start.saturating_sub(child.len), end.saturating_sub(child.len));
                    child.slice_below(within?).into_child()
                });
                Self::of(Node::Branch(kept.collect()))
            }
        }
    }

    fn shorten(&mut self) {
        while let Node::Branch(children) = &*self.root
            && children.len() < 2
        {
            *self = children.first().map(|(_, only)| only.clone()).unwrap_or_default();
        }
    }
}

pub(crate) struct Iter<'a, T: Keyed> {
    tree: &'a SortedList<T>,
    front: std::slice::Iter<'a, T>,
    /// The indexes between `front` and `back`.
    unread: Range<usize>,
    back: std::slice::Iter<'a, T>,
}

impl<'a, T: Keyed> Iter<'a, T> {
    /// Passes over the subtrees that come next in both, and returns how many items they have. Both
    /// must run to their trees' ends.
    pub(crate) fn skip_shared(&mut self, other: &mut Self) -> usize {
        let start = self.unread.start;
        while self.front.len() == 0 && other.front.len() == 0 {
            let ahead = |of: &Self| of.tree.path(of.unread.start).filter(|(_, index)| *index == 0);
            let is_shared = |ours: &SortedList<T>| {
                ahead(other).any(|(theirs, _)| Arc::ptr_eq(&ours.root, &theirs.root))
            };
            let Some((shared, _)) = ahead(self).find(|(ours, _)| is_shared(ours)) else { break };
            self.unread.start += shared.len;
            other.unread.start += shared.len;
        }
        self.unread.start - start
    }

    #[inline(never)]
    fn next_leaf(&mut self) -> Option<&'a T> {
        if self.unread.is_empty() {
            return self.back.next();
        }
        let (items, index) = self.tree.leaf(self.unread.start)?;
        self.front = items[index..items.len().min(index + self.unread.len())].iter();
        self.unread.start += self.front.len();
        self.front.next()
    }
}

impl<'a, T: Keyed> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        self.front.next().or_else(|| self.next_leaf())
    }
}

impl<T: Keyed> DoubleEndedIterator for Iter<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.len() == 0 && !self.unread.is_empty() {
            let (items, index) = self.tree.leaf(self.unread.end - 1)?;
            self.back = items[(index + 1).saturating_sub(self.unread.len())..=index].iter();
            self.unread.end -= self.back.len();
        }
        self.back.next_back().or_else(|| self.front.next_back())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Keyed for u32 {
        type Key = u32;

        fn key(&self) -> &u32 {
            self
        }
    }

    #[test]
    fn a_tree_and_its_earlier_versions_match_sorted_vectors() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut model, mut versions) = (SortedList::default(), Vec::new(), Vec::new());
        for step in 0..40_000 {
            let key = if rng.bool() { 20_000 + step } else { rng.u32(..20_000 + step) };
            match model.binary_search(&key) {
                Ok(index) => assert_eq!(tree.remove(&key), Some(model.remove(index))),
                Err(index) => {
                    assert_eq!((tree.remove(&key), tree.index_of(&key)), (None, index));
                    tree.insert(key);
                    model.insert(index, key);
                    assert_eq!((tree.nth(index), tree.get(&key)), (Some(&key), Some(&key)));
                }
            }
            if step % 2000 == 1999 {
                versions.push((tree.clone(), model.clone()));
                let range = rng.usize(..=model.len() / 9)..rng.usize(model.len() / 2..=model.len());
                assert!(tree.range(range.clone()).rev().eq(model[range.clone()].iter().rev()));
                (tree, model) = (tree.slice(range.clone()), model[range].to_vec());
            }
        }
        for (mut tree, model) in versions {
            assert!(tree.iter().eq(&model) && tree.len() == model.len());
            assert!(model.iter().all(|key| tree.remove(key).is_some()) && tree.last().is_none());
        }
    }
}
