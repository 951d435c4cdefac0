//! [`Typist`]: gives a session's text edits their character ids.

use crate::apply::dispatch::OperationMeta;
use crate::apply::text::{checksum_of, piece, pieces, span};
use crate::message::char_ids::{CharId, CharIds, author_of};
use crate::message::{OpType, Operation};
use crate::scene::SceneGraph;
use crate::value::Value;
use crate::value::object::Object;

#[derive(Default)]
pub(super) struct Typist {
    /// An id after all that it has given out, in any text. `None` until its first insert.
    unused: Option<CharId>,
}

/// The same operand as an object, which has room for the ids.
fn as_object(op: &Operation) -> Option<Object> {
    Some(match &op.value {
        Value::Object(_) => return None,
        Value::Null => Object::new(),
        length if op.otype == OpType::TextDelete => Object::from([("length", length.clone())]),
        operand => Object::from([("value", &*piece(operand))]),
    })
}

impl Typist {
    /// Says in `op` which characters of `graph` it means. Returns whether it has changed `op`.
    pub(super) fn add_ids(
        &mut self,
        op: &mut Operation,
        graph: &SceneGraph,
        meta: &OperationMeta,
    ) -> bool {
        if op.otype == OpType::TextInit && op.tag().is_none() {
            *op = op.clone().starting_char_ids();
            return true;
        }
        let Some(ids) = self.ids(op, graph, meta) else { return false };
        as_object(op).into_iter().for_each(|operand| op.value = operand.into());
        op.set_char_ids(&ids);
        true
    }

    fn ids(&mut self, op: &Operation, graph: &SceneGraph, meta: &OperationMeta) -> Option<CharIds> {
        let node = &op.otype.splices_text().then(|| graph.node(&op.key))??.0;
        let is_concat = op.otype == OpType::StringConcat;
        // A string that is only appended to needs no ids, nor the remote format that they need.
        if is_concat && node.runs(&op.path).is_none() {
            return None;
        }
        let text = node.text(&op.path).ok()?;
        let (runs, span) = (node.runs_of(&op.path, &text), span(op, text.char_count()));
        if op.otype == OpType::TextDelete {
            let checksum = checksum_of(&text, &span);
            return Some(CharIds::Delete { ranges: runs.ranges(span), checksum });
        }
        // The session has not been this author before, whatever has become of its texts since.
        let new =
            || CharId { author: author_of(meta.lamport_time, &meta.session_id, false), counter: 0 };
        let unused = self.unused.get_or_insert_with(new);
        // Going on from its last character in this text keeps the runs long.
        let first = runs.next_id(unused.author).unwrap_or(*unused);
        *unused =
            first.plus(pieces(op).iter().map(|it| it.chars().count() as u64).sum()).max(*unused);
        let anchor = (!is_concat).then(|| runs.anchor(span.start, Some(first.author))).flatten();
        Some(CharIds::Insert { first, anchor })
    }
}
