//! Finds the causes of divergence: messages that arrive too late for the base, and text edits that
//! name characters whose ids it lacks.

use std::sync::Arc;

use super::State;
use crate::error::{Error, Result};
use crate::ledger::{DivergenceCause, DivergenceCauses};
use crate::message::ids::parse_id;
use crate::message::{Id, Message, Operation};
use crate::order::{KnownChars, Touches};
use crate::scene::{LastWrites, OpKeyRef, TextRuns};

impl State {
    /// Whether every replica has the same base, so that nothing can be late for it.
    fn has_common_base(&self) -> bool {
        let link = self.ledger.sync.link.as_ref();
        link.is_some_and(|link| link.common_at == Some(self.ledger.base.entries))
    }

    /// The footprints of the folded messages, except those that every replica has folded.
    pub(crate) fn touches(&self) -> Result<Arc<Touches>> {
        if self.has_common_base() {
            return Ok(Arc::default());
        }
        match self.log.archive().touches() {
            // Damage must neither stop writes nor hide a divergence, so assume the worst.
            Ok(None) | Err(Error::Damaged { .. }) => {
                Ok(Arc::new(Touches::unknown(&self.ledger.base)))
            }
            Ok(Some(touches)) => Ok(touches),
            Err(error) => Err(error),
        }
    }

    /// Whether `message` may sort behind the base. Only then does `causes` read a file for it.
    pub(crate) fn may_be_late(&self, message: &Message) -> bool {
        let base = &self.ledger.base;
        message.lamport_time() <= base.lamport_time
            && !base.ids.is_empty()
            && message.ops().iter().any(|op| !op.otype.is_meta())
    }

    fn is_late(
        &self,
        message: &Message,
        touches: &Touches,
        chars: &mut KnownChars,
    ) -> Result<bool> {
        if touches.iter().next().is_none() {
            return Ok(touches.all.as_ref() > Some(message.key()));
        }
        match self.log.archive().cached_base_graph() {
            Ok(base) => {
                let is_merged =
                    &mut |op: &_, origin: OpKeyRef| chars.places(op, origin, self.graph());
                Ok(touches.conflicts_with(
                    message,
                    &message.footprint_with(&base, is_merged),
                    &base,
                ))
            }
            Err(Error::Damaged { .. }) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// The causes of divergence among `messages`, which must be new. `chars` has those of any
    /// earlier messages that the graph still lacks.
    pub(crate) fn causes<'a>(
        &self,
        messages: impl Iterator<Item = &'a Message>,
        chars: &mut KnownChars,
    ) -> Result<DivergenceCauses> {
        let base = &self.ledger.base;
        let (mut causes, mut touches) = (DivergenceCauses::default(), None);
        if base.ids.is_empty() || self.has_common_base() {
            return Ok(causes);
        }
        let common = self.ledger.sync.link.as_ref().map(|link| &link.common_ids);
        let is_forgotten = |id: Id| base.has_forgotten_free && !self.ledger.ids.contains(id);
        let is_folded_target = |id: &str| {
            let id = parse_id(id);
            (base.ids.contains(id) || (matches!(id, Id::Free(_)) && is_forgotten(id)))
                && !common.is_some_and(|ids| ids.contains(id))
        };
        for message in messages {
            if message.metas().any(|meta| is_folded_target(meta.target)) {
                DivergenceCause::add(&mut causes.undo, message.id(), 1);
            }
            if self.may_be_late(message) {
                let touches = match &touches {
                    Some(touches) => touches,
                    None => touches.insert(self.touches()?),
                };
                if self.is_late(message, touches, chars)? {
                    DivergenceCause::add(&mut causes.late, message.id(), 1);
                }
            }
        }
        Ok(causes)
    }

    /// Whether an edit may name characters that an import took the ids from.
    pub(crate) fn may_lack_char_ids(&self) -> bool {
        self.ledger.has_char_ids && !self.ledger.base.imported.is_empty() && !self.has_common_base()
    }

    /// The causes of the kind `text` among `messages`, which the graph must have.
    pub(crate) fn text_causes<'a>(
        &self,
        messages: impl Iterator<Item = &'a Message>,
    ) -> DivergenceCauses {
        let mut causes = DivergenceCauses::default();
        for message in messages.take_while(|_| self.may_lack_char_ids()) {
            if message.ops().iter().any(|op| self.lacks_chars(op, message) == Some(true)) {
                DivergenceCause::add(&mut causes.text, message.id(), 1);
            }
        }
        causes
    }

    fn lacks_chars(&self, op: &Operation, message: &Message) -> Option<bool> {
        let (named, ledger) = (op.char_ids()?.named(), &self.ledger);
        let runs = self.graph().node(&op.key)?.0.runs(&op.path)?;
        // A message that is still to come may have them.
        let has_gap = || ledger.ids.gaps().iter().any(|(id, _)| message.clock().get(id) > 0);
        let is_early = || message.clock().leads(&ledger.held) || has_gap();
        if named.into_iter().all(|range| runs.has(range)) || is_early() {
            return None;
        }
        // If the base cannot be read now, a later edit tells.
        let base = self.log.archive().cached_base_graph().ok()?;
        // A set since the import, folded or not, has given the text the same ids everywhere.
        let is_set = |writes: &LastWrites| {
            writes.born.is_some()
                || writes.cleared.is_some()
                || writes.overwritten.get(&op.path).is_some()
        };
        let node = base.node(&op.key).filter(|node| !node.last_writes().is_some_and(is_set))?;
        let start = node.0.runs(&op.path).and_then(TextRuns::start).or_else(|| {
            let stored = node.property(&op.path)?;
            let read = self.log.resolver().value(stored).ok()?;
            Some(TextRuns::start_of(&read.as_ref().unwrap_or(stored).as_str()?))
        });
        Some(runs.has((start?, 1)))
    }
}
