//! What has happened to one store, and so which divergences it must report, and which it may.

use std::collections::{BTreeMap, BTreeSet};

use super::cut::Judged;
use super::model::Model;
use crate::message::Id;
use crate::{Divergence, Entry, Message, Operation, Result, SceneGraph, Store};

#[derive(Clone, Default)]
pub(super) struct Account {
    /// Every message that it has, folded or not, but for those in the base that all replicas share.
    pub(super) held: BTreeMap<String, Message>,
    /// Those that came after something was folded that they had to precede, or that they undo.
    late: BTreeSet<String>,
    undos: BTreeSet<String>,
    pub(super) reported: Vec<Divergence>,
    pub(super) has_snapshot: bool,
}

/// A plain fold of `messages` on the base of `common`.
pub(super) fn scene<'a>(common: &Model, messages: impl Iterator<Item = &'a Message>) -> SceneGraph {
    let entry = |message: &Message| {
        let message = message.clone();
        Entry { position: 0, message, description: None, ack: true, deleted_at: None }
    };
    let mut model = common.clone();
    model.entries = messages.map(entry).collect();
    model.graph_of(|_| true)
}

/// Whether the order of the two can matter in some scene. If `a` is `in_snapshot`, an operation on a
/// missing node cannot be told from one that names it as a parent.
fn may_meet(a: &Message, b: &Message, in_snapshot: bool) -> bool {
    let edits = |message: &'_ Message| -> Vec<Operation> {
        message.ops().iter().filter(|op| !op.otype().is_meta()).cloned().collect()
    };
    let meet = |a: &Operation, b: &Operation| {
        (a.otype().is_structural() && b.otype().is_structural())
            || a.key() == b.key()
            || (in_snapshot
                && [(a, b), (b, a)].iter().any(|(a, b)| a.named_keys().any(|key| key == b.key())))
    };
    edits(a).iter().any(|a| edits(b).iter().any(|b| meet(a, b)))
}

/// The first id and the count.
fn parts(divergence: &Divergence) -> (&str, u64) {
    divergence.cause().unwrap_or_default()
}

impl Account {
    pub(super) fn reports(&self, kind: &str) -> bool {
        self.reported.iter().any(|divergence| divergence.kind() == kind)
    }

    /// Takes in what `store` has gained. What it has folded unseen must be among `known`.
    fn gain(&mut self, store: &Store, common: &Model, known: &BTreeMap<String, Message>) -> Judged {
        let (ledger, mut new) = (&store.0.head().ledger, Vec::new());
        let entries = store.entries(..).collect::<Result<Vec<_>>>().map_err(|e| e.to_string())?;
        for Entry { message, .. } in entries {
            match self.held.insert(message.id().into(), message.clone()) {
                Some(old) if old != message => return Err(format!("{} has changed", old.id())),
                Some(_) => {}
                None => new.push(message),
            }
        }
        for (id, message) in known.iter().filter(|(id, _)| ledger.base.holds(id)) {
            if !self.held.contains_key(id) {
                self.held.insert(id.clone(), message.clone());
                // Otherwise it came in a snapshot.
                new.extend((ledger.base.entries > 0).then(|| message.clone()));
            }
        }
        if let Some(id) = self.held.keys().find(|id| !ledger.holds(id)) {
            return Err(format!("{id} is lost"));
        }
        let mut folded = Vec::from_iter(self.held.values().filter(|m| ledger.base.holds(m.id())));
        // A snapshot knows the Lamport times of what it has folded, but not the whole keys.
        let has_snapshot = self.has_snapshot;
        // Nor can it tell the shared base from the rest. A prune can, but for free-form ids.
        let is_pruned = !folded.is_empty();
        let spent = common.folded.iter().filter(|m| matches!(m.parsed_id(), Id::Free(_)));
        let spent =
            Vec::from_iter(spent.filter(|_| is_pruned || has_snapshot).chain(folded.clone()));
        folded.extend(common.folded.iter().filter(|_| has_snapshot));
        for message in new {
            let follows = |old: &Message| {
                old.key() > message.key()
                    || (has_snapshot && old.lamport_time() == message.lamport_time())
            };
            if folded.iter().any(|old| follows(old) && may_meet(old, &message, has_snapshot)) {
                self.late.insert(message.id().into());
            }
            if message.metas().any(|meta| spent.iter().any(|old| old.id() == meta.target)) {
                self.undos.insert(message.id().into());
            }
        }
        Ok(())
    }

    /// The ids that it has with other contents than `known`.
    pub(super) fn conflicts(&self, known: &BTreeMap<String, Message>) -> BTreeSet<String> {
        let differs = |id: &&String| known.get(*id).is_some_and(|other| *other != self.held[*id]);
        self.held.keys().filter(differs).cloned().collect()
    }

    /// Fails unless each of `reported` has happened.
    pub(super) fn agrees_with_replay(
        &self,
        reported: &[Divergence],
        known: &BTreeMap<String, Message>,
    ) -> Judged {
        for divergence in reported {
            let causes = match divergence {
                Divergence::Base | Divergence::Text { .. } => &BTreeSet::new(),
                Divergence::Conflict { .. } => &self.conflicts(known),
                Divergence::Late { .. } => &self.late,
                Divergence::Undo { .. } => &self.undos,
            };
            let (id, count) = parts(divergence);
            if !causes.contains(id) || count > causes.len() as u64 {
                let ops = self.held.get(id).into_iter().flat_map(Message::ops);
                let ops = Vec::from_iter(ops.map(|op| (op.otype(), op.key())));
                return Err(format!(
                    "{divergence:?}, with {ops:?}, is false; the causes are {causes:?}"
                ));
            }
        }
        Ok(())
    }

    /// `store` must have lost no message and no report. Its reports must be true, and unless one
    /// tells of a fold, its scene must be that of its messages.
    pub(super) fn update(
        &mut self,
        store: &Store,
        common: &Model,
        known: &BTreeMap<String, Message>,
    ) -> Judged {
        self.gain(store, common, known)?;
        let (reported, ledger) = (store.info().divergences, &store.0.head().ledger);
        self.agrees_with_replay(&reported, known)?;
        for old in &self.reported {
            let goes_on = |new: &Divergence| {
                (new.kind(), parts(new).0) == (old.kind(), parts(old).0)
                    && parts(new).1 >= parts(old).1
            };
            if !reported.iter().any(goes_on) {
                return Err(format!("{old:?} has become {reported:?}"));
            }
        }
        self.reported = reported;
        let has_common = common.folded.iter().all(|message| ledger.holds(message.id()));
        let common = if has_common { common } else { &Model::default() };
        if ledger.ids.len() != (self.held.len() + common.folded.len()) as u64 {
            return Err("it has ids from nowhere".into());
        }
        if !self.reports("late") && !self.reports("undo") {
            let (found, expected) = (store.graph(), scene(common, self.held.values()));
            if found != expected {
                let keys = Vec::from_iter(found.diff(&expected).into_iter().map(|c| c.key));
                return Err(format!("its scene differs in {keys:?}, and it does not say so"));
            }
        }
        Ok(())
    }
}
