//! A session's undo and redo stacks. They are not stored: they follow from the messages.

use super::State;
use crate::collections::Str;
use crate::error::Result;
use crate::message::{Message, Operation, SortKey};

#[derive(Clone, Copy)]
pub(crate) enum UndoStep {
    Undo,
    Redo,
}

impl UndoStep {
    /// The meta operation that takes this step for `session`, if there is one to take.
    pub(crate) fn operation(self, state: &State, session: &str) -> Result<Option<Operation>> {
        Ok(match self {
            Self::Undo => last_edit(state, session, None)?.map(Operation::meta_undo),
            Self::Redo => {
                let Some((target, undo)) = state.undos.last_undo(session) else { return Ok(None) };
                let has_edited = state.undos.latest_undone(session) > Some(undo)
                    || last_edit(state, session, Some(undo))?.is_some();
                (!has_edited).then(|| Operation::meta_redo(target))
            }
        })
    }
}

/// The id of the session's last edit that sorts after `after` and is not undone.
fn last_edit(state: &State, session: &str, after: Option<&SortKey>) -> Result<Option<Str>> {
    if !state.ledger.has_session(session) {
        return Ok(None);
    }
    let fits = |m: &&Message| {
        m.session_id() == session && !m.has_meta() && state.undos.undone_at(m.id()).is_none()
    };
    let mut recent = state.window.active().rev().take_while(|m| Some(m.key()) > after);
    if let Some(message) = recent.find(fits) {
        return Ok(Some(message.key().id.clone()));
    }
    if state.window.cut() <= after {
        return Ok(None);
    }
    let in_tail = state.log.tail().map(|record| &record.message).filter(fits).map(Message::key);
    let mut last = in_tail.max().max(after).cloned();
    for part in state.log.archive().parts.iter().rev() {
        let blocks = state.log.blocks_of(part, |bounds| Some(bounds.keys.end()) > last.as_ref());
        for block in blocks.into_iter().rev() {
            let block = block?;
            if Some(block.bounds().keys.end()) > last.as_ref()
                && block.summary.sessions.binary_search(&session.into()).is_ok()
            {
                let records = state.log.cached_block(&block)?;
                let edits = records.iter().map(|record| &record.message).filter(fits);
                last = last.max(edits.map(Message::key).max().cloned());
            }
        }
    }
    Ok(last.filter(|key| Some(key) > after).map(|key| key.id))
}
