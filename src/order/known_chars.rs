//! [`KnownChars`]: tells whether a text edit finds the characters that it names. Such edits give the
//! same text in any order.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;

use crate::apply::text::piece;
use crate::collections::Str;
use crate::message::Operation;
use crate::message::char_ids::{CharIds, CharRange};
use crate::scene::{OpKeyRef, SceneGraph};

/// The characters of the edits that it has been shown, which a graph does not have yet.
#[derive(Default)]
pub(crate) struct KnownChars {
    /// The latest counters in a row, by node, path and author. It may forget others.
    added: HashMap<(Str, Str, u32), Range<u64>>,
}

impl KnownChars {
    /// Whether `op` finds its characters in `graph` or among the added ones. If so, it adds its own.
    pub(crate) fn places(&mut self, op: &Operation, origin: OpKeyRef, graph: &SceneGraph) -> bool {
        self.check(op, origin, graph).is_some()
    }

    fn check(&mut self, op: &Operation, origin: OpKeyRef, graph: &SceneGraph) -> Option<()> {
        let ids =
            op.char_ids().filter(|ids| !matches!(ids, CharIds::Insert { anchor: None, .. }))?;
        let node = graph.node_at(&op.key, Some(origin))?;
        // A large text may be an unread blob, but its runs never are.
        let first_runs = || Some(node.0.runs_of(&op.path, &*node.0.text(&op.path).ok()?));
        let runs = node.0.runs(&op.path).map(Cow::Borrowed).or_else(first_runs)?;
        let name = |author| (op.key.clone(), op.path.clone(), author);
        let is_known = |(id, count): CharRange| {
            // A range may begin in the graph, and end among the added characters.
            let end = id.counter + count;
            let added = self.added.get(&name(id.author)).filter(|all| end <= all.end);
            runs.has((id, added.map_or(end, |all| all.start.clamp(id.counter, end)) - id.counter))
        };
        let is_placed =
            !node.is_overwritten_after(&op.path, origin) && ids.named().into_iter().all(is_known);
        if is_placed && let CharIds::Insert { first, .. } = ids {
            let all = self.added.entry(name(first.author)).or_default();
            let start = if all.end == first.counter { all.start } else { first.counter };
            *all = start..first.counter + piece(&op.value).chars().count() as u64;
        }
        is_placed.then_some(())
    }
}
