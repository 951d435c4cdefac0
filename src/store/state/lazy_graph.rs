//! Replaying thin messages. A large value is read only if an edit needs it, or if it is still in the
//! graph at the end: of a thousand camera frames, that is the last.

use std::borrow::Cow;

use foldhash::HashSet;

use crate::apply::dispatch::apply;
use crate::apply::property::Stamp;
use crate::collections::Str;
use crate::error::Result;
use crate::message::Message;
use crate::message::operation::Operation;
use crate::order::fold::{Change, Notes, apply_where};
use crate::order::undo_flags::Marks;
use crate::scene::graph::SceneGraph;
use crate::storage::blobs::table::Filler;
use crate::value::Value;

/// Whether one of `changes` may need a large value that it or `graph` only refers to.
pub(super) fn edits_references(graph: &SceneGraph, changes: &[Change]) -> bool {
    let ops = || changes.iter().flat_map(|change| change.message.ops());
    let thin = HashSet::from_iter(ops().filter(|op| op.value.is_thin()).map(|op| &op.key));
    ops().any(|op| match op.otype {
        otype if otype.is_set() => false,
        otype if otype.is_structural() => op.value.reference().is_some(),
        _ => {
            thin.contains(&op.key) || graph.property(&op.key, &op.path).is_some_and(Value::is_thin)
        }
    })
}

#[derive(Clone)]
pub(crate) struct ThinGraph<'a> {
    graph: SceneGraph,
    /// The node and path of every property that may be thin.
    thin: HashSet<(Str, Str)>,
    filler: Cow<'a, Filler>,
}

impl<'a> ThinGraph<'a> {
    /// Of a graph that is not thin.
    pub(crate) fn whole(graph: SceneGraph, filler: &'a Filler) -> Self {
        Self { graph, thin: HashSet::default(), filler: Cow::Borrowed(filler) }
    }

    pub(crate) fn new(graph: SceneGraph, filler: &'a Filler) -> Self {
        let mut thin = HashSet::default();
        // A store that has no packs has nothing to refer to.
        for node in graph.nodes().take_while(|_| !filler.packs.is_empty()) {
            let paths = node.properties().filter(|(_, value)| value.is_thin());
            thin.extend(paths.map(|(path, _)| (node.key().into(), path.into())));
        }
        Self { graph, thin, filler: Cow::Borrowed(filler) }
    }

    pub(crate) fn into_owned(self) -> ThinGraph<'static> {
        let Self { graph, thin, filler } = self;
        ThinGraph { graph, thin, filler: Cow::Owned(filler.into_owned()) }
    }

    pub(crate) fn thin(&self) -> &SceneGraph {
        &self.graph
    }

    /// The caller must put no reference into it.
    pub(crate) fn thin_mut(&mut self) -> &mut SceneGraph {
        &mut self.graph
    }

    fn fill(&mut self, (key, path): &(Str, Str)) -> Result<()> {
        let value = self.graph.node(key).and_then(|node| node.property(path));
        if let Some(value) = value.map(|value| self.filler.value(value)).transpose()?.flatten()
            && let Some(node) = self.graph.node_mut(key)
        {
            node.set_property(path, value);
        }
        Ok(())
    }

    /// Reads what `op` cannot do without. Returns the operation to apply in its place, if any.
    fn prepare(&mut self, op: &Operation, may_be_thin: bool) -> Result<Option<Operation>> {
        let is_thin = may_be_thin && op.value.is_thin();
        let place = |path: &Str| (op.key.clone(), path.clone());
        if op.otype.is_set() {
            self.thin.extend(is_thin.then(|| place(&op.path)));
            return Ok(None);
        }
        if !op.otype.may_create() {
            self.thin.take(&place(&op.path)).map_or(Ok(()), |place| self.fill(&place))?;
        } else if let Some(properties) = op.value.as_object() {
            let thin = properties.0.iter().filter(|(_, value)| is_thin && value.is_thin());
            self.thin.extend(thin.map(|(path, _)| place(path)));
            return Ok(None);
        }
        let value = if is_thin { self.filler.value(&op.value)? } else { None };
        Ok(value.map(|value| op.clone().with_value(value)))
    }

    /// Applies all of a message, unless it is undone.
    #[inline]
    pub(crate) fn fold(&mut self, message: &Message, marks: &Marks, notes: Notes) -> Result<()> {
        self.fold_where(message, marks, |_| true, notes)
    }

    #[inline]
    pub(crate) fn fold_where(
        &mut self,
        message: &Message,
        marks: &Marks,
        wanted: impl Fn(&Operation) -> bool,
        notes: Notes,
    ) -> Result<()> {
        if marks.undone_at(message.id()).is_some() {
            return Ok(());
        }
        if self.thin.is_empty() && !message.is_thin() {
            apply_where(&mut self.graph, message, wanted, notes);
            return Ok(());
        }
        for (index, op) in message.ops().iter().enumerate() {
            if !op.otype.is_meta() && wanted(op) {
                let filled = self.prepare(op, message.is_thin())?;
                let op = filled.as_ref().unwrap_or(op);
                notes(message, index, apply(&mut self.graph, op, Stamp::of(message, index)));
            }
        }
        Ok(())
    }

    pub(crate) fn filled(mut self) -> Result<SceneGraph> {
        std::mem::take(&mut self.thin).iter().try_for_each(|place| self.fill(place))?;
        Ok(self.graph)
    }
}
