//! Which messages are undone, now and at any earlier position.

use crate::model::message::{Message, Meta, SortKey};
use crate::model::record::{Mark, MarkOrder, Record, Target};
use crate::model::{SharedMap, Str};

/// Every mark whose target is not folded. Clones share structure.
#[derive(Clone, Default)]
pub(crate) struct Marks {
    all: imbl::Vector<Mark>,
    /// For each target, its last mark in the law's order.
    verdicts: SharedMap<Str, Mark>,
    /// The targets that have arrived.
    targets: SharedMap<Str, Target>,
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
            self.verdicts.insert(mark.target.clone(), mark.clone());
        }
        self.all.push_back(mark);
    }

    /// Remembers where `message` sorts, if a mark names it.
    pub(crate) fn meet(&mut self, message: &Message) {
        if self.names(message.id()) {
            let target = Target { key: message.key().clone(), is_edit: !message.has_meta() };
            self.targets.insert(target.key.id.clone(), target);
        }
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

    /// The least key among those `named` targets that are undone here or in `before`, not both.
    pub(crate) fn least_flipped(&self, before: &Self, named: &[Str]) -> Option<&SortKey> {
        let flipped = |id: &&Str| self.undone_at(id).is_some() != before.undone_at(id).is_some();
        named.iter().filter(flipped).filter_map(|id| Some(&self.target(id)?.key)).min()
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

    /// The undo mark of the edit of `session` that was undone last.
    pub(crate) fn last_undo(&self, session: &str) -> Option<&Mark> {
        let is_ours = |target: &Target| target.is_edit && target.key.session_id == session;
        let undos = self.verdicts.values().filter(|mark| mark.undone_at.is_some());
        undos.filter(|mark| self.target(&mark.target).is_some_and(is_ours)).max_by_key(|m| &m.order)
    }
}
