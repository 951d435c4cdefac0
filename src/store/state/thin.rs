//! Replaying thin messages. A large value is read only if an edit needs it, or if it is still in the
//! graph at the end: of a thousand camera frames, that is the last.

use foldhash::HashSet;

use crate::apply::dispatch::apply;
use crate::apply::property::Stamp;
use crate::error::Result;
use crate::model::Str;
use crate::model::graph::SceneGraph;
use crate::model::message::Message;
use crate::model::operation::Operation;
use crate::storage::values::table::Filler;
use crate::timeline::marks::Marks;
use crate::timeline::window::{Notes, fold};

#[derive(Clone)]
pub(crate) struct ThinGraph<'a> {
    graph: SceneGraph,
    /// The node and path of every property that may be thin.
    thin: HashSet<(Str, Str)>,
    filler: &'a Filler,
}

impl<'a> ThinGraph<'a> {
    /// Of a graph that is not thin.
    pub(crate) fn whole(graph: SceneGraph, filler: &'a Filler) -> Self {
        Self { graph, thin: HashSet::default(), filler }
    }

    pub(crate) fn new(graph: SceneGraph, filler: &'a Filler) -> Self {
        let mut thin = HashSet::default();
        // A store that has no packs has nothing to refer to.
        for node in graph.nodes().take_while(|_| !filler.packs.is_empty()) {
            let paths = node.properties().filter(|(_, value)| value.is_thin());
            thin.extend(paths.map(|(path, _)| (node.key().into(), path.into())));
        }
        Self { graph, thin, filler }
    }

    pub(crate) fn thin(&self) -> &SceneGraph {
        &self.graph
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

    /// As [`fold`].
    #[inline]
    pub(crate) fn fold(&mut self, message: &Message, marks: &Marks, notes: Notes) -> Result<()> {
        if self.thin.is_empty() && !message.is_thin() {
            fold(&mut self.graph, message, marks, notes);
        } else if marks.undone_at(message.id()).is_none() {
            for (index, op) in message.ops().iter().enumerate() {
                let filled = self.prepare(op, message.is_thin())?;
                let op = filled.as_ref().unwrap_or(op);
                if let Some(note) = apply(&mut self.graph, op, Stamp::of(message, index)) {
                    notes(message, index, note);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn filled(mut self) -> Result<SceneGraph> {
        std::mem::take(&mut self.thin).iter().try_for_each(|place| self.fill(place))?;
        Ok(self.graph)
    }
}
