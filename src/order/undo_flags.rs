//! Which messages are undone, now and at any earlier position.

use crate::collections::{SharedMap, Str};
use crate::ledger::Record;
use crate::message::{Message, Meta, SortKey};

/// One `meta.undo` or `meta.redo`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UndoFlag {
    pub(crate) target: Str,
    pub(crate) order: UndoOrder,
    /// The position of its meta message.
    pub(crate) position: u64,
    /// The timestamp of an undo; `None` for a redo.
    pub(crate) undone_at: Option<f64>,
}

/// Where a flag sorts. The last flag on a target decides whether that is undone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UndoOrder {
    /// The meta message's key.
    pub(crate) message: SortKey,
    /// The operation's index in that message.
    pub(crate) operation: u64,
}

/// A stored message that some flag names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct UndoTarget {
    pub(crate) key: SortKey,
    /// Whether it has no meta operation, and so belongs on an undo stack.
    pub(crate) is_edit: bool,
}

/// Every flag whose target is not folded. Clones share structure.
#[derive(Clone, Default)]
pub(crate) struct UndoFlags {
    all: imbl::Vector<UndoFlag>,
    /// For each target, its last flag in the message order.
    last_flags: SharedMap<Str, UndoFlag>,
    /// The targets that have arrived.
    targets: SharedMap<Str, UndoTarget>,
    /// Each session's undone edits.
    undone: SharedMap<Str, UndoneEdits>,
}

#[derive(Clone, Default)]
struct UndoneEdits {
    keys: imbl::OrdSet<SortKey>,
    /// Their ids, by the flags that undo them.
    by_flag: imbl::OrdMap<UndoOrder, Str>,
}

/// The flags that a record makes, each with its operation's index.
pub(crate) fn undos_of(record: &Record) -> impl Iterator<Item = (usize, UndoFlag)> {
    record.message.metas().map(|Meta { index, is_undo, target }| {
        let undone_at = is_undo.then(|| record.message.timestamp());
        let order = UndoOrder { message: record.key().clone(), operation: index as u64 };
        (index, UndoFlag { target: target.into(), order, position: record.position, undone_at })
    })
}

impl UndoFlags {
    pub(crate) fn new(
        undos: impl IntoIterator<Item = UndoFlag>,
        targets: impl IntoIterator<Item = UndoTarget>,
    ) -> Self {
        let targets = targets.into_iter().map(|target| (target.key.id.clone(), target)).collect();
        let mut all = Self { targets, ..Self::default() };
        undos.into_iter().for_each(|flag| all.add(flag));
        all
    }

    pub(crate) fn add(&mut self, flag: UndoFlag) {
        if self.last_flags.get(&flag.target).is_none_or(|last| last.order <= flag.order) {
            self.set_listed(&flag.target, false);
            self.last_flags.insert(flag.target.clone(), flag.clone());
            self.set_listed(&flag.target, true);
        }
        self.all.push_back(flag);
    }

    /// If the message `id` is an undone edit, adds it to `undone` or takes it out.
    fn set_listed(&mut self, id: &Str, is_listed: bool) {
        let flag = self.last_flags.get(id).filter(|flag| flag.undone_at.is_some());
        let target = self.targets.get(id).filter(|target| target.is_edit);
        let Some((flag, UndoTarget { key, .. })) = flag.zip(target) else { return };
        let edits = self.undone.entry(key.session_id.clone()).or_default();
        if is_listed {
            edits.keys.insert(key.clone());
            edits.by_flag.insert(flag.order.clone(), id.clone());
        } else {
            edits.keys.remove(key);
            edits.by_flag.remove(&flag.order);
        }
    }

    /// Remembers where `message` sorts, if a flag names it.
    pub(crate) fn note_if_target(&mut self, message: &Message) {
        if self.names(message.id()) {
            self.add_target(UndoTarget {
                key: message.key().clone(),
                is_edit: !message.has_meta(),
            });
        }
    }

    pub(crate) fn add_target(&mut self, target: UndoTarget) {
        let id = target.key.id.clone();
        self.targets.insert(id.clone(), target);
        self.set_listed(&id, true);
    }

    pub(crate) fn names(&self, id: &str) -> bool {
        !self.last_flags.is_empty() && self.last_flags.contains_key(id)
    }

    /// The timestamp of the undo, if the message is undone.
    #[inline]
    pub(crate) fn undone_at(&self, id: &str) -> Option<f64> {
        if self.last_flags.is_empty() { None } else { self.last_flags.get(id)?.undone_at }
    }

    pub(crate) fn target(&self, id: &str) -> Option<&UndoTarget> {
        self.targets.get(id)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &UndoFlag> {
        self.all.iter()
    }

    /// The targets that have arrived, in the message order.
    pub(crate) fn targets(&self) -> Vec<UndoTarget> {
        let mut targets: Vec<UndoTarget> = self.targets.values().cloned().collect();
        targets.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        targets
    }

    /// The flags as they stood after `position` arrivals.
    pub(crate) fn at(&self, position: u64) -> Self {
        let mut undos = Self { targets: self.targets.clone(), ..Self::default() };
        let arrived = self.all().filter(|flag| flag.position <= position);
        arrived.for_each(|flag| undos.add(flag.clone()));
        undos
    }

    /// A copy without the flags on the ids that `folded` accepts.
    pub(crate) fn without(&self, folded: impl Fn(&str) -> bool) -> Self {
        let undos = self.all().filter(|flag| !folded(&flag.target)).cloned();
        Self::new(undos, self.targets.values().filter(|target| !folded(&target.key.id)).cloned())
    }

    /// Each flag's position, with the key of its target.
    pub(crate) fn reaches(&self) -> impl Iterator<Item = (u64, &SortKey)> {
        self.all().filter_map(|flag| Some((flag.position, &self.target(&flag.target)?.key)))
    }

    /// The id of the edit of `session` that was undone last, with the key of that undo.
    pub(crate) fn last_undo(&self, session: &str) -> Option<(&Str, &SortKey)> {
        self.undone.get(session)?.by_flag.get_max().map(|(order, id)| (id, &order.message))
    }

    /// The greatest key among the undone edits of `session`.
    pub(crate) fn latest_undone(&self, session: &str) -> Option<&SortKey> {
        self.undone.get(session)?.keys.get_max()
    }
}
