//! [`RunTree`]: a text's runs of characters, found by id or by position.
//!
//! The order is that of RGA, the replicated growable array. The characters form a tree, in which each
//! is a child of the one that it was typed after, and the text is a walk of that tree. Siblings go by
//! descending depth and then id, which does not depend on the order of insertion. What one author
//! types at one spot is a subtree, or a row of siblings with one depth, and so stays together.

use std::ops::Range;

use smallvec::SmallVec;

use crate::collections::ranked::Ranked;
use crate::collections::sorted_list::{Keyed, SortedList, Weighed};
use crate::message::char_ids::{Anchor, CharId, CharRange, CharRanges};

/// Neighbouring characters, whose counters and depths each rise by one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TextRun {
    /// The id and the depth of the first.
    pub(crate) id: CharId,
    pub(crate) depth: u64,
    pub(crate) len: u64,
    pub(crate) is_deleted: bool,
}

impl TextRun {
    /// The part from `offset` on.
    pub(super) fn from(self, offset: u64) -> Self {
        let (id, depth) = (self.id.plus(offset), self.depth.saturating_add(offset));
        Self { id, depth, len: self.len - offset, ..self }
    }

    /// Of two siblings, the one with the greater key comes first. A child's exceeds its parent's.
    fn key(self) -> (u64, CharId) {
        (self.depth, self.id)
    }

    fn is_continued_by(self, next: Self) -> bool {
        self.from(self.len).key() == next.key() && self.is_deleted == next.is_deleted
    }
}

impl Weighed for TextRun {
    /// How much of the text it is.
    fn weight(&self) -> u64 {
        if self.is_deleted { 0 } else { self.len }
    }
}

/// The first id of a run, and its rank.
#[derive(Clone)]
struct Start(CharId, u64);

impl Weighed for Start {}

impl Keyed for Start {
    type Key = CharId;

    fn key(&self) -> &CharId {
        &self.0
    }
}

/// Clones share structure.
#[derive(Clone, Default)]
pub(super) struct RunTree {
    runs: SortedList<Ranked<TextRun>>,
    starts: SortedList<Start>,
}

impl RunTree {
    pub(super) fn iter(&self) -> impl Iterator<Item = TextRun> {
        self.runs.iter().map(|run| run.item)
    }

    pub(super) fn count(&self) -> usize {
        self.runs.len()
    }

    /// The length of the text, in code points.
    pub(super) fn len(&self) -> u64 {
        self.runs.weight()
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.runs.is_same(&other.runs)
    }

    /// The last run that starts at `id` or before, in the order of ids.
    fn up_to(&self, id: CharId) -> Option<Ranked<TextRun>> {
        self.runs.get(&self.starts.up_to(&id)?.1).cloned()
    }

    /// The run that has `id`, and the offset there.
    fn find(&self, id: CharId) -> Option<(Ranked<TextRun>, u64)> {
        let run = self.up_to(id).filter(|run| id < run.item.id.plus(run.item.len))?;
        let offset = id.counter - run.item.id.counter;
        Some((run, offset))
    }

    /// The run that ends with `last`, unless that is deleted; its position; and whether `last` is
    /// sure to have no child.
    pub(super) fn ending_with(&self, last: CharId) -> Option<(TextRun, u64, bool)> {
        let (run, offset) = self.find(last).filter(|(run, at)| at + 1 == run.item.weight())?;
        let depth = run.item.from(offset).depth;
        let is_leaf =
            depth < u64::MAX && self.runs.after(&run.rank).is_none_or(|it| it.item.depth <= depth);
        Some((run.item, self.runs.weight_before(&run.rank), is_leaf))
    }

    /// Gives the run that starts with `id` this length. The ids that it gains must be free.
    pub(super) fn extend(&mut self, id: CharId, len: u64) {
        if let Some(run) = self.up_to(id) {
            self.runs.replace(Ranked { item: TextRun { len, ..run.item }, ..run });
        }
    }

    /// Whether it has all of these characters, deleted or not.
    pub(super) fn has(&self, (mut id, count): CharRange) -> bool {
        let end = id.plus(count);
        while id < end {
            let Some((run, _)) = self.find(id) else { return false };
            id = run.item.id.plus(run.item.len);
        }
        true
    }

    /// Whether it has none of these characters, which must be some.
    pub(super) fn is_free(&self, (id, count): CharRange) -> bool {
        self.up_to(id.plus(count - 1)).is_none_or(|run| run.item.id.plus(run.item.len) <= id)
    }

    /// The id after the last of `author`, if it has any.
    pub(super) fn next_id(&self, author: u32) -> Option<CharId> {
        let last = self.up_to(CharId { author, counter: u64::MAX })?.item;
        (last.id.author == author).then(|| last.id.plus(last.len))
    }

    /// The anchor for what `author` types at `position`, which must not be past the end. An
    /// insert that goes by position names no author. It gets no deeper than its siblings, or it
    /// could pass what others have typed before it.
    pub(super) fn anchor(&self, position: u64, author: Option<u32>) -> Option<Anchor> {
        let (run, offset) = match position.checked_sub(1) {
            Some(before) => self.runs.at_weight(before)?,
            None => (self.runs.nth(0)?, 0),
        };
        let left = run.item.from(offset);
        let next = match left.len {
            1 => self.runs.after(&run.rank).map(|next| next.item),
            _ => Some(left.from(1)),
        };
        // The new character must come before those that were typed there earlier.
        Some(match next.filter(|next| next.depth > left.depth) {
            None => Anchor { id: left.id, depth: 1 },
            Some(child) if author.is_none_or(|it| it == child.id.author) => {
                Anchor { id: child.id, depth: 0 }
            }
            Some(child) => {
                Anchor { id: left.id, depth: (child.depth - left.depth).saturating_add(1) }
            }
        })
    }

    /// The characters at these positions.
    pub(super) fn ranges(&self, Range { mut start, end }: Range<u64>) -> CharRanges {
        let mut ranges = CharRanges::new();
        while start < end
            && let Some((run, offset)) = self.runs.at_weight(start)
        {
            let (id, count) = (run.item.id.plus(offset), (run.item.len - offset).min(end - start));
            match ranges.last_mut() {
                Some((first, len)) if first.plus(*len) == id => *len += count,
                _ => ranges.push((id, count)),
            }
            start += count;
        }
        ranges
    }

    /// Inserts characters whose ids are free, and returns their position. `None`, with no change, if
    /// it lacks the anchor.
    pub(super) fn insert(
        &mut self,
        (id, len): CharRange,
        anchor: Anchor,
        is_deleted: bool,
    ) -> Option<u64> {
        let (mut left, offset) = self.find(anchor.id)?;
        let depth = left.item.from(offset).depth.saturating_add(anchor.depth);
        let new = TextRun { id, depth, len, is_deleted };
        if anchor.depth == 0 {
            left = match offset {
                0 => self.runs.before(&left.rank)?.clone(),
                _ => self.split(left, offset)?,
            };
        } else if offset + 1 < left.item.len && left.item.from(offset + 1).key() < new.key() {
            left = self.split(left, offset + 1)?;
        } else {
            // Concurrent siblings may come first, each with its subtree.
            while let Some(next) =
                self.runs.after(&left.rank).filter(|it| it.item.key() > new.key())
            {
                left = next.clone();
            }
        }
        let position = self.runs.weight_before(&left.rank) + left.item.weight();
        match left.item.is_continued_by(new) {
            true => self.runs.replace(Ranked {
                item: TextRun { len: left.item.len + len, ..left.item },
                ..left
            }),
            false => self.insert_after(left.rank, new),
        }
        Some(position)
    }

    /// Deletes characters that it has. Returns the positions to take out of the text, in turn.
    pub(super) fn delete(&mut self, (mut id, count): CharRange) -> SmallVec<[Range<u64>; 1]> {
        let (end, mut spans) = (id.plus(count), SmallVec::new());
        while id < end
            && let Some((run, offset)) = self.find(id)
        {
            let len = (run.item.len - offset).min(end.counter - id.counter);
            if !run.item.is_deleted {
                let start = self.runs.weight_before(&run.rank) + offset;
                spans.push(start..start + len);
                self.delete_within(run, offset, len);
            }
            id = id.plus(len);
        }
        spans
    }

    /// Rewrites `run` and its neighbours, so that backspaces in a row make one deleted run.
    fn delete_within(&mut self, run: Ranked<TextRun>, offset: u64, len: u64) {
        let (head, tail) = (TextRun { len: offset, ..run.item }, run.item.from(offset + len));
        let mut deleted = TextRun { len, is_deleted: true, ..run.item.from(offset) };
        let next = self.runs.after(&run.rank).filter(|_| tail.len == 0);
        if let Some(next) = next.filter(|next| deleted.is_continued_by(next.item)).cloned() {
            deleted.len += next.item.len;
            self.remove(&next);
        }
        let before = self.runs.before(&run.rank).filter(|_| offset == 0);
        match before.filter(|before| before.item.is_continued_by(deleted)).cloned() {
            Some(mut before) => {
                self.remove(&run);
                before.item.len += deleted.len;
                deleted = before.item;
                self.runs.replace(before);
            }
            None if offset == 0 => self.runs.replace(Ranked { item: deleted, ..run }),
            None => {
                self.runs.replace(Ranked { item: head, ..run });
                self.insert_after(run.rank, deleted);
            }
        }
        if let Some(Start(_, rank)) = self.starts.get(&deleted.id).filter(|_| tail.len > 0) {
            self.insert_after(*rank, tail);
        }
    }

    /// Cuts `run` in two, and returns the first part. Something must go between them.
    fn split(&mut self, run: Ranked<TextRun>, offset: u64) -> Option<Ranked<TextRun>> {
        self.runs.replace(Ranked { item: TextRun { len: offset, ..run.item }, ..run });
        self.insert_after(run.rank, run.item.from(offset));
        // Its rank may have changed.
        self.up_to(run.item.id)
    }

    fn insert_after(&mut self, rank: u64, run: TextRun) {
        self.insert_at(self.runs.index_of(&rank) + 1, run);
    }

    pub(super) fn push(&mut self, run: TextRun) {
        self.insert_at(self.runs.len(), run);
    }

    fn insert_at(&mut self, index: usize, run: TextRun) {
        let Self { runs, starts } = self;
        runs.insert_at(index, run, |rank, run| match starts.get_mut(&run.id) {
            Some(start) => start.1 = rank,
            None => starts.insert(Start(run.id, rank)),
        });
    }

    fn remove(&mut self, run: &Ranked<TextRun>) {
        self.runs.remove(&run.rank);
        self.starts.remove(&run.item.id);
    }
}
