//! [`TextRuns`]: the ids of all characters that a text has ever had, in their order.
//!
//! Most keystrokes add to the run of the last one, or take its last character. A cursor holds that
//! run outside the [tree](super::run_tree), so that they need neither search nor copy the tree.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::run_tree::{RunTree, TextRun};
use crate::message::char_ids::{Anchor, CharId, CharRange, CharRanges};

/// The run at whose end the last edit was. It is not deleted.
#[derive(Clone, Copy, PartialEq)]
struct Cursor {
    /// As the tree has it.
    stored: TextRun,
    position: u64,
    /// Its length now, and how many characters after those have been deleted since.
    len: u64,
    deleted: u64,
    /// Whether its last character has no child, and is the last of its author.
    can_grow: bool,
}

impl Cursor {
    /// The id after the last that it has had.
    fn end(&self) -> CharId {
        self.stored.id.plus(self.len + self.deleted)
    }

    /// The anchor of an insert that makes it longer.
    fn anchor(&self) -> Option<Anchor> {
        (self.can_grow && self.deleted == 0)
            .then(|| Anchor { id: self.stored.id.plus(self.len - 1), depth: 1 })
    }
}

/// Clones share structure.
#[derive(Clone, Default)]
pub(crate) struct TextRuns {
    tree: RunTree,
    cursor: Option<Cursor>,
    /// The author of the characters that were last edited.
    last_author: u32,
}

impl TextRuns {
    /// The deleted character that stands for the start of a text whose characters have had no ids.
    /// Its author is a hash of the text, so that every replica gives the same.
    pub(crate) fn start_of(text: &str) -> CharId {
        CharId { author: crc32fast::hash(text.as_bytes()), counter: 0 }
    }

    /// The runs of such a text.
    pub(crate) fn of(text: &str) -> Self {
        let start = TextRun { id: Self::start_of(text), depth: 0, len: 1, is_deleted: true };
        let rest = TextRun { len: text.chars().count() as u64, is_deleted: false, ..start.from(1) };
        let mut tree = RunTree::default();
        [start, rest].into_iter().filter(|run| run.len > 0).for_each(|run| tree.push(run));
        Self { tree, ..Self::default() }
    }

    /// The character that stands for the start.
    pub(crate) fn start(&self) -> Option<CharId> {
        self.tree.iter().next().map(|run| run.id)
    }

    /// `None` if they cannot be the runs of a text. There may be none, as in a patch.
    pub(crate) fn checked(runs: Vec<TextRun>) -> Option<Self> {
        let mut tree = RunTree::default();
        for run in &runs {
            let is_valid = run.len > 0
                && run.id.counter.max(tree.len()).saturating_add(run.len) < u64::MAX / 2
                && tree.is_free((run.id, run.len));
            is_valid.then(|| tree.push(*run))?;
        }
        runs.first()
            .is_none_or(|first| first.is_deleted)
            .then_some(Self { tree, ..Self::default() })
    }

    pub(crate) fn to_vec(&self) -> Vec<TextRun> {
        self.tree().iter().collect()
    }

    /// About how many there are.
    pub(crate) fn count(&self) -> usize {
        self.tree.count()
    }

    /// The length of the text, in code points.
    pub(crate) fn len(&self) -> u64 {
        self.cursor.iter().fold(self.tree.len(), |len, it| len + it.len - it.stored.len)
    }

    /// Whether both are clones of one.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.tree.is_same(&other.tree) && self.cursor == other.cursor
    }

    fn edited(&self) -> Option<&Cursor> {
        self.cursor.as_ref().filter(|it| (it.len, it.deleted) != (it.stored.len, 0))
    }

    /// The tree, with the cursor's edits.
    fn tree(&self) -> Cow<'_, RunTree> {
        match self.edited() {
            Some(_) => Cow::Owned(std::mem::take(self.clone().tree_mut())),
            None => Cow::Borrowed(&self.tree),
        }
    }

    fn tree_mut(&mut self) -> &mut RunTree {
        if let Some(&Cursor { stored, len, deleted, .. }) = self.edited() {
            self.tree.extend(stored.id, len + deleted);
            self.tree.delete((stored.id.plus(len), deleted));
        }
        self.cursor = None;
        &mut self.tree
    }

    /// Puts the cursor on the run that ends with `last`, if one does.
    fn focus(&mut self, last: CharId) {
        // While authors take turns, no cursor would be used.
        if std::mem::replace(&mut self.last_author, last.author) != last.author {
            return;
        }
        self.cursor = self.tree.ending_with(last).map(|(stored, position, is_leaf)| {
            let can_grow = is_leaf && self.tree.next_id(last.author) == Some(last.plus(1));
            Cursor { stored, position, len: stored.len, deleted: 0, can_grow }
        });
    }

    /// Whether it has all of these characters, deleted or not.
    pub(crate) fn has(&self, range @ (id, count): CharRange) -> bool {
        self.cursor.is_some_and(|it| it.stored.id <= id && id.plus(count) <= it.end())
            || self.tree().has(range)
    }

    /// Whether it has none of these characters, which must be some.
    pub(crate) fn is_free(&self, range @ (id, _): CharRange) -> bool {
        self.cursor.is_some_and(|it| it.can_grow && id == it.end()) || self.tree().is_free(range)
    }

    /// The id after the last of `author`, if it has any.
    pub(crate) fn next_id(&self, author: u32) -> Option<CharId> {
        let own = self.cursor.filter(|it| it.can_grow && it.stored.id.author == author);
        own.map(|it| it.end()).or_else(|| self.tree.next_id(author))
    }

    /// As [`RunTree::anchor`].
    pub(crate) fn anchor(&self, position: u64, author: Option<u32>) -> Option<Anchor> {
        let there = self.cursor.filter(|it| it.position + it.len == position);
        there.and_then(|it| it.anchor()).or_else(|| self.tree().anchor(position, author))
    }

    /// The characters at these positions.
    pub(crate) fn ranges(&self, span: Range<u64>) -> CharRanges {
        match self.cursor.filter(|it| it.position <= span.start && span.end <= it.position + it.len)
        {
            Some(_) if span.is_empty() => CharRanges::new(),
            Some(it) => {
                smallvec![(it.stored.id.plus(span.start - it.position), span.end - span.start)]
            }
            None => self.tree().ranges(span),
        }
    }

    /// Inserts characters whose ids are free, and returns their position. `None`, with no change, if
    /// it lacks the anchor.
    pub(crate) fn insert(
        &mut self,
        (id, len): CharRange,
        anchor: Anchor,
        is_deleted: bool,
    ) -> Option<u64> {
        if let Some(it) = self
            .cursor
            .as_mut()
            .filter(|it| !is_deleted && (it.end(), it.anchor()) == (id, Some(anchor)))
        {
            it.len += len;
            return Some(it.position + it.len - len);
        }
        let position = self.tree_mut().insert((id, len), anchor, is_deleted)?;
        self.focus(id.plus(len - 1));
        Some(position)
    }

    /// Deletes characters that it has. Returns the positions to take out of the text, in turn.
    pub(crate) fn delete(&mut self, (id, count): CharRange) -> SmallVec<[Range<u64>; 1]> {
        if let Some(it) = self
            .cursor
            .as_mut()
            .filter(|it| count < it.len && it.stored.id.plus(it.len - count) == id)
        {
            (it.len, it.deleted) = (it.len - count, it.deleted + count);
            return smallvec![it.position + it.len..it.position + it.len + count];
        }
        let spans = self.tree_mut().delete((id, count));
        id.counter
            .checked_sub(1)
            .into_iter()
            .for_each(|counter| self.focus(CharId { counter, ..id }));
        spans
    }
}

impl PartialEq for TextRuns {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || self.tree().iter().eq(other.tree().iter())
    }
}

impl fmt::Debug for TextRuns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_vec().fmt(f)
    }
}
