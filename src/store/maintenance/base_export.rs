//! [`BaseExport`]: all that another store needs in place of the earlier entries. Unlike vuer's
//! snapshot, it says exactly which messages it holds, and what they touched.

use std::sync::Arc;

use super::rebase;
use super::replace_base::{add_journal, install, with_base};
use crate::error::Result;
use crate::ledger::base::own_count;
use crate::ledger::{Base, Link, Record};
use crate::limits::MAX_COUNTER;
use crate::message::{IdSet, Message};
use crate::order::{Touches, UndoFlag};
use crate::scene::{JournalEntry, SceneGraph};
use crate::storage::history::HistoryWriter;
use crate::store::engine::guards::Maintenance;
use crate::store::state::State;

pub(crate) struct BaseExport {
    /// It has blob references only when it is exported, never when it is adopted.
    pub(crate) graph: SceneGraph,
    /// Its positions mean nothing.
    pub(crate) base: Base,
    pub(crate) touches: Touches,
    /// The undos and redos that none of its entries makes, on messages that are not folded.
    pub(crate) undos: Vec<UndoFlag>,
    /// The entries that go with it, in message order.
    pub(crate) messages: Vec<Message>,
}

/// The undo flags of `state` that a store with `base` could not work out from its entries.
fn hidden_undos(state: &State, base: &Base) -> Vec<UndoFlag> {
    let is_hidden = |UndoFlag { target, order, .. }: &&UndoFlag| {
        // An import gives an undone entry a flag of its own, if no message explains the undo.
        !base.holds(target) && (base.holds(&order.message.id) || order.message.id == *target)
    };
    let hidden = state.undos.all().filter(is_hidden);
    hidden.map(|flag| UndoFlag { position: 0, ..flag.clone() }).collect()
}

impl BaseExport {
    /// Exports the store's base, for all replicas to share. `None` if it is the empty scene.
    pub(crate) fn of_base(state: &State) -> Result<Option<Self>> {
        let (graph, base) =
            (state.log.archive().base_graph()?.with_refs(), Base::clone(&state.ledger.base));
        let undos = hidden_undos(state, &base);
        // A replica accepts Lamport times past the usual limit only if its base leads up to them.
        let is_bare = base.ids.is_empty()
            && base.lamport_time <= MAX_COUNTER
            && undos.is_empty()
            && graph == SceneGraph::new();
        let (touches, messages) = Default::default();
        Ok((!is_bare).then_some(Self { graph, base, touches, undos, messages }))
    }

    /// Exports the store without the entries `left_out`. Returns `None` unless those are all recent
    /// and undo nothing. `has_last_writes` must be true if the replicas' shared base may have them.
    pub(crate) fn of_head(
        state: &State,
        left_out: &IdSet,
        has_last_writes: bool,
    ) -> Result<Option<Self>> {
        let (State { ledger, .. }, mut window) = (state, state.window.clone());
        window.remember_rewind(state.log.thresholds.snapshot_margin);
        window.trim_within(4 * state.log.thresholds.snapshot_margin);
        // Without last writes, the base must include the entries that would need them.
        let needs =
            |message: &&Message| !has_last_writes && window.floor().needs_last_writes(message);
        let window = window.raised_to(window.active().rfind(needs).map(Message::key), &state.undos);
        let mut recent = IdSet::default();
        let mut messages = window.messages();
        recent.extend(messages.iter().map(Message::parsed_id));
        let is_left_out = |message: &Message| left_out.contains(message.parsed_id());
        if !left_out.without(&recent).is_empty()
            || messages.iter().any(|message| message.has_meta() && is_left_out(message))
        {
            return Ok(None);
        }
        let (old, ids) = (&*ledger.base, ledger.ids.without(&recent));
        let mut clock = ledger.held.clone();
        for message in &messages {
            let session = &message.key().session_id;
            let least = old.clock.get(session).max(ids.highest(session));
            let before = own_count(message).saturating_sub(1).max(least);
            clock.set(session, clock.get(session).min(before));
        }
        let key = old.key.clone().max(window.cut().cloned());
        let lamport_time = old.lamport_time.max(key.as_ref().map_or(0, |key| key.lamport_time));
        let base = Base { ids, clock, key, lamport_time, ..old.clone() };
        let (mut graph, mut touches) =
            (window.floor().clone(), Arc::unwrap_or_clone(state.touches()?));
        if has_last_writes {
            graph.prepare_as_base(window.cut());
        } else {
            (graph, touches) = (graph.without_last_writes(), touches.without_last_writes());
        }
        touches.add_traces(window.floor());
        messages.retain(|message| !is_left_out(message));
        let undos = hidden_undos(state, &base);
        Ok(Some(Self { graph, base, touches, undos, messages }))
    }

    /// Whether a store can take it without losing anything.
    fn fits(&self, state: &State) -> Result<bool> {
        let State { ledger, log, .. } = state;
        let is_apart = ledger.ids.without(&self.base.ids) == ledger.ids;
        if !is_apart || Self::of_base(state)?.is_some() {
            return Ok(false);
        }
        for record in log.records(1..=u64::MAX) {
            if self.base.is_claimed_by_import(&record?.message) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `state` with this as its base, and with `link`.
    fn under(&self, state: &State, mut link: Link) -> Result<rebase::RebasedState> {
        let (count, mut undos) = (state.ledger.count, state.undos.clone());
        self.undos.iter().for_each(|flag| undos.add(UndoFlag { position: count, ..flag.clone() }));
        let writer = HistoryWriter::new(state.log.archive().values(), None, Vec::new(), 0);
        let keeps = |record: &Record| {
            undos.note_if_target(&record.message);
            true
        };
        let history = rebase::copy(&state.log, writer, keeps, |_| false)?;
        let base = Base { entries: 0, position: count, timestamp: None, ..self.base.clone() };
        let mut ledger = state.ledger.clone();
        ledger.ids = ledger.ids.union(&base.ids);
        ledger.clock.merge(&base.clock);
        ledger.held.merge(&base.clock);
        ledger.lamport_time = ledger.lamport_time.max(base.lamport_time);
        ledger.base = Arc::new(base);
        let (mut state, values) =
            with_base(state, &self.graph, Some(&self.touches), ledger, undos, history)?;
        let entry = |message: &Message| JournalEntry {
            message: message.clone(),
            ack: true,
            deleted_at: None,
        };
        add_journal(&mut state, &Vec::from_iter(self.messages.iter().map(entry)))?;
        link.sent = if count == 0 { state.ledger.count } else { 0 };
        state.ledger.sync = state.ledger.sync.with_link(Some(link));
        Ok((state, values))
    }

    /// Makes it the base of a store that has none, and records `link`, all or nothing. A store that
    /// has entries keeps them, but can adopt only a base that `is_common` to all replicas. Returns
    /// whether it was adopted.
    pub(crate) fn adopt(
        &self,
        maintenance: &mut Maintenance,
        link: Link,
        is_common: bool,
    ) -> Result<bool> {
        install(maintenance, |state| {
            let fits = (is_common || state.ledger.count == 0) && self.fits(state)?;
            fits.then(|| self.under(state, link)).transpose()
        })
    }
}
