//! A session's pending edits, and which of them a thread's commit takes.

use std::thread::ThreadId;

use foldhash::HashSet;

use crate::limits::Size;
use crate::message::Operation;

/// Who makes an edit. `None` in a session that does not tell threads apart.
pub(super) type Editor = Option<ThreadId>;

#[derive(Default)]
pub(super) struct Pending {
    ops: Vec<Operation>,
    /// One for each of `ops`.
    details: Vec<(Editor, Size)>,
    size: Size,
}

/// For each pending edit, whether it is selected. `None` selects all.
pub(super) struct EditSelection(Option<Vec<bool>>);

impl EditSelection {
    fn has(&self, index: usize) -> bool {
        self.0.as_ref().is_none_or(|selected| selected[index])
    }

    pub(super) fn is_partial(&self) -> bool {
        self.0.is_some()
    }
}

impl Pending {
    pub(super) fn ops(&self) -> &[Operation] {
        &self.ops
    }

    pub(super) fn size(&self) -> Size {
        self.size
    }

    pub(super) fn push(&mut self, editor: Editor, op: Operation, size: Size) {
        self.ops.push(op);
        self.details.push((editor, size));
        self.size = self.size + size;
    }

    /// The edits of `editor`, or all edits if it has none.
    pub(super) fn made_by(&self, editor: Editor) -> EditSelection {
        let own = || self.details.iter().map(|(maker, _)| *maker == editor);
        let is_mixed = own().any(|is_own| is_own) && !own().all(|is_own| is_own);
        EditSelection(is_mixed.then(|| own().collect()))
    }

    /// The edits of `editor`, and the earlier ones that they depend on. The rest can then be
    /// committed later, and still give the scene that was shown, apart from the order of new
    /// siblings.
    pub(super) fn to_commit(&self, editor: Editor) -> EditSelection {
        let (mut selection, mut later) = (self.made_by(editor), Dependents::default());
        let Some(selected) = &mut selection.0 else { return selection };
        for (is_selected, op) in selected.iter_mut().zip(&self.ops).rev() {
            *is_selected = *is_selected || later.depend_on(op);
            if *is_selected {
                later.add(op);
            }
        }
        selection
    }

    /// The selected edits, and their size.
    pub(super) fn get(&self, selection: &EditSelection) -> (Vec<Operation>, Size) {
        let indices = || (0..self.ops.len()).filter(|index| selection.has(*index));
        let mut ops = Vec::with_capacity(self.ops.len());
        ops.extend(indices().map(|index| self.ops[index].clone()));
        (ops, indices().fold(Size::default(), |size, index| size + self.details[index].1))
    }

    pub(super) fn remove(&mut self, selection: &EditSelection) {
        let Self { ops, details, .. } = std::mem::take(self);
        for (index, (op, (editor, size))) in ops.into_iter().zip(details).enumerate() {
            if !selection.has(index) {
                self.push(editor, op, size);
            }
        }
    }
}

/// What some edits use. An earlier edit that writes any of it must stay before them.
#[derive(Default)]
struct Dependents<'a> {
    properties: HashSet<(&'a str, &'a str)>,
    /// The nodes that they write, or name as a parent.
    named: HashSet<&'a str>,
    /// The nodes that they insert, remove, move or replace.
    restructured: HashSet<&'a str>,
    /// Whether one looks for a cycle, which any change to the tree may make or break.
    checks_for_cycle: bool,
}

impl<'a> Dependents<'a> {
    fn add(&mut self, op: &'a Operation) {
        self.named.extend(op.named_keys());
        self.checks_for_cycle |= op.checks_for_cycle();
        if op.otype().is_structural() {
            self.restructured.insert(op.key());
        } else {
            self.properties.insert((op.key(), op.path()));
        }
    }

    fn depend_on(&self, earlier: &Operation) -> bool {
        let restructures_tree = || {
            self.checks_for_cycle || (earlier.checks_for_cycle() && !self.restructured.is_empty())
        };
        earlier.named_keys().any(|key| self.restructured.contains(key))
            || match earlier.otype().is_structural() {
                true => self.named.contains(earlier.key()) || restructures_tree(),
                false => self.properties.contains(&(earlier.key(), earlier.path())),
            }
    }
}
