//! Which messages are undone, now and at any earlier position.

use crate::collections::{SharedMap, Str};
use crate::ledger::record::Record;
use crate::message::{Message, Meta, SortKey};

/// One `meta.undo` or `meta.redo`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mark {
    pub(crate) target: Str,
    pub(crate) order: MarkOrder,
    /// When it arrived.
    pub(crate) position: u64,
    /// The timestamp of an undo; `None` for a redo.
    pub(crate) undone_at: Option<f64>,
}

/// Where a mark sorts. Of the marks on one target, the last decides.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MarkOrder {
    /// The meta message's key.
    pub(crate) message: SortKey,
    /// The operation's index in that message.
    pub(crate) operation: u64,
}

/// A stored message that some mark names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) key: SortKey,
    /// Whether it has no meta operation, and so belongs on an undo stack.
    pub(crate) is_edit: bool,
}

/// Every mark whose target is not folded. Clones share structure.
#[derive(Clone, Default)]
pub(crate) struct Marks {
    all: imbl::Vector<Mark>,
    /// For each target, its last mark in the law's order.
    verdicts: SharedMap<Str, Mark>,
    /// The targets that have arrived.
    targets: SharedMap<Str, Target>,
    /// By session.
    undone: SharedMap<Str, UndoneEdits>,
}

#[derive(Clone, Default)]
struct UndoneEdits {
    keys: imbl::OrdSet<SortKey>,
    /// Their ids, by the marks that undo them.
    by_mark: imbl::OrdMap<MarkOrder, Str>,
}

/// The marks that a record makes, each with its operation's index.
pub(crate) fn marks_of(record: &Record) -> impl Iterator<Item = (usize, Mark)> {
    record.message.metas().map(|Meta { index, is_undo, target }| {
        let undone_at = is_undo.then(|| record.message.timestamp());
        let order = MarkOrder { message: record.key().clone(), operation: index as u64 };
        (index, Mark { target: target.into(), order, position: record.position, undone_at })
    })
}

impl Marks {
    pub(crate) fn new(
        marks: impl IntoIterator<Item = Mark>,
        targets: impl IntoIterator<Item = Target>,
    ) -> Self {
        let targets = targets.into_iter().map(|target| (target.key.id.clone(), target)).collect();
        let mut all = Self { targets, ..Self::default() };
        marks.into_iter().for_each(|mark| all.add(mark));
        all
    }

    pub(crate) fn add(&mut self, mark: Mark) {
        if self.verdicts.get(&mark.target).is_none_or(|last| last.order <= mark.order) {
            self.set_listed(&mark.target, false);
            self.verdicts.insert(mark.target.clone(), mark.clone());
            self.set_listed(&mark.target, true);
        }
        self.all.push_back(mark);
    }

    /// Puts the message `id` among the undone edits, or takes it out, if it is one.
    fn set_listed(&mut self, id: &Str, is_listed: bool) {
        let mark = self.verdicts.get(id).filter(|mark| mark.undone_at.is_some());
        let target = self.targets.get(id).filter(|target| target.is_edit);
        let Some((mark, Target { key, .. })) = mark.zip(target) else { return };
        let edits = self.undone.entry(key.session_id.clone()).or_default();
        if is_listed {
            edits.keys.insert(key.clone());
            edits.by_mark.insert(mark.order.clone(), id.clone());
        } else {
            edits.keys.remove(key);
            edits.by_mark.remove(&mark.order);
        }
    }

    /// Remembers where `message` sorts, if a mark names it.
    pub(crate) fn meet(&mut self, message: &Message) {
        if self.names(message.id()) {
            self.know(Target { key: message.key().clone(), is_edit: !message.has_meta() });
        }
    }

    pub(crate) fn know(&mut self, target: Target) {
        let id = target.key.id.clone();
        self.targets.insert(id.clone(), target);
        self.set_listed(&id, true);
    }

    pub(crate) fn names(&self, id: &str) -> bool {
        !self.verdicts.is_empty() && self.verdicts.contains_key(id)
    }

    /// The timestamp of the undo, if the message is undone.
    #[inline]
    pub(crate) fn undone_at(&self, id: &str) -> Option<f64> {
        if self.verdicts.is_empty() { None } else { self.verdicts.get(id)?.undone_at }
    }

    pub(crate) fn target(&self, id: &str) -> Option<&Target> {
        self.targets.get(id)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Mark> {
        self.all.iter()
    }

    /// In the law's order.
    pub(crate) fn targets(&self) -> Vec<Target> {
        let mut targets: Vec<Target> = self.targets.values().cloned().collect();
        targets.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        targets
    }

    /// The marks as they stood after `position` arrivals.
    pub(crate) fn at(&self, position: u64) -> Self {
        let mut marks = Self { targets: self.targets.clone(), ..Self::default() };
        let arrived = self.all().filter(|mark| mark.position <= position);
        arrived.for_each(|mark| marks.add(mark.clone()));
        marks
    }

    /// Without the marks on the ids that `folded` accepts.
    pub(crate) fn without(&self, folded: impl Fn(&str) -> bool) -> Self {
        let marks = self.all().filter(|mark| !folded(&mark.target)).cloned();
        Self::new(marks, self.targets.values().filter(|target| !folded(&target.key.id)).cloned())
    }

    /// Each mark's position, with the key of its target.
    pub(crate) fn reaches(&self) -> impl Iterator<Item = (u64, &SortKey)> {
        self.all().filter_map(|mark| Some((mark.position, &self.target(&mark.target)?.key)))
    }

    /// The id of the edit of `session` that was undone last, with the key of that undo.
    pub(crate) fn last_undo(&self, session: &str) -> Option<(&Str, &SortKey)> {
        self.undone.get(session)?.by_mark.get_max().map(|(order, id)| (id, &order.message))
    }

    /// The greatest key among the undone edits of `session`.
    pub(crate) fn latest_undone(&self, session: &str) -> Option<&SortKey> {
        self.undone.get(session)?.keys.get_max()
    }
}
