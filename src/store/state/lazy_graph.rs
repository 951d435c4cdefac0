//! Replays messages that have blob references. A blob is read only if an edit needs it, or if it is
//! still in the graph at the end. Of a thousand camera frames, only the last is read.

use std::borrow::Cow;

use foldhash::HashSet;

use crate::apply::OpContext;
use crate::apply::text::by_position;
use crate::collections::Str;
use crate::error::Result;
use crate::message::{Message, OpType, Operation};
use crate::order::fold::{apply_where, apply_with};
use crate::order::{Change, Effect, Notes, UndoFlags};
use crate::scene::SceneGraph;
use crate::storage::blobs::BlobResolver;
use crate::value::Value;

/// Whether one of `changes` may need the contents of a blob that it or `graph` refers to.
pub(super) fn edits_refs(graph: &SceneGraph, changes: &[Change]) -> bool {
    let ops = || changes.iter().flat_map(|change| change.message.ops());
    let unresolved = HashSet::from_iter(ops().filter(|op| op.value.has_refs()).map(|op| &op.key));
    ops().any(|op| match op.otype {
        otype if otype.is_set() => false,
        otype if otype.is_structural() => op.value.reference().is_some(),
        _ => {
            unresolved.contains(&op.key)
                || graph.property(&op.key, &op.path).is_some_and(Value::has_refs)
        }
    })
}

#[derive(Clone)]
pub(crate) struct LazyGraph<'a> {
    graph: SceneGraph,
    /// The node and path of every property that may have blob references.
    unresolved: HashSet<(Str, Str)>,
    resolver: Cow<'a, BlobResolver>,
}

impl<'a> LazyGraph<'a> {
    /// `graph` must have no blob references.
    pub(crate) fn from_resolved(graph: SceneGraph, resolver: &'a BlobResolver) -> Self {
        Self { graph, unresolved: HashSet::default(), resolver: Cow::Borrowed(resolver) }
    }

    pub(crate) fn new(graph: SceneGraph, resolver: &'a BlobResolver) -> Self {
        let mut unresolved = HashSet::default();
        // A store that has no packs has nothing to refer to.
        for node in graph.nodes().take_while(|_| !resolver.packs.is_empty()) {
            let paths = node.properties().filter(|(_, value)| value.has_refs());
            unresolved.extend(paths.map(|(path, _)| (node.key().into(), path.into())));
        }
        Self { graph, unresolved, resolver: Cow::Borrowed(resolver) }
    }

    pub(crate) fn into_owned(self) -> LazyGraph<'static> {
        let Self { graph, unresolved, resolver } = self;
        LazyGraph { graph, unresolved, resolver: Cow::Owned(resolver.into_owned()) }
    }

    pub(crate) fn unresolved(&self) -> &SceneGraph {
        &self.graph
    }

    /// The caller must not add blob references.
    pub(crate) fn unresolved_mut(&mut self) -> &mut SceneGraph {
        &mut self.graph
    }

    fn resolve(&mut self, (key, path): &(Str, Str)) -> Result<()> {
        let value = self.graph.node(key).and_then(|node| node.property(path));
        if let Some(value) = value.map(|value| self.resolver.value(value)).transpose()?.flatten()
            && let Some(node) = self.graph.node_mut(key)
        {
            node.data_mut().properties.insert(path.clone(), value);
        }
        Ok(())
    }

    /// Resolves the blobs that `op` needs. Returns the operation to apply in its place, if any.
    fn prepare(&mut self, op: &Operation, may_have_refs: bool) -> Result<Option<Operation>> {
        let has_refs = may_have_refs && op.value.has_refs();
        let place = |path: &Str| (op.key.clone(), path.clone());
        if op.otype.is_set() {
            self.unresolved.extend(has_refs.then(|| place(&op.path)));
            return Ok(None);
        }
        if !op.otype.may_create() {
            self.unresolved.take(&place(&op.path)).map_or(Ok(()), |place| self.resolve(&place))?;
        } else if let Some(properties) = op.value.as_object() {
            let unresolved = properties.0.iter().filter(|(_, value)| has_refs && value.has_refs());
            self.unresolved.extend(unresolved.map(|(path, _)| place(path)));
            return Ok(None);
        }
        let value = if has_refs { self.resolver.value(&op.value)? } else { None };
        Ok(value.map(|value| op.clone().with_value(value)))
    }

    /// Applies all of a message, as far as it is not undone.
    #[inline]
    pub(crate) fn fold(
        &mut self,
        message: &Message,
        undos: &UndoFlags,
        notes: Notes,
    ) -> Result<()> {
        self.fold_where(message, undos, |_| true, notes)
    }

    #[inline]
    pub(crate) fn fold_where(
        &mut self,
        message: &Message,
        undos: &UndoFlags,
        wanted: impl Fn(&Operation) -> bool,
        notes: Notes,
    ) -> Result<()> {
        let effect = Effect::of(message, undos);
        if self.unresolved.is_empty() && !message.has_refs() {
            apply_where(&mut self.graph, message, effect, wanted, notes);
            return Ok(());
        }
        for (index, op) in message.ops().iter().enumerate() {
            let applies =
                if effect == Effect::Full { !op.otype.is_meta() } else { op.otype.inserts_text() };
            if applies && wanted(op) {
                let resolved = self.prepare(op, message.has_refs())?;
                let op = resolved.as_ref().unwrap_or(op);
                apply_with(&mut self.graph, op, (message, index), effect, notes);
            }
        }
        Ok(())
    }

    /// As `fold`, and returns the message's operations with positions in place of character ids.
    pub(crate) fn fold_by_position(
        &mut self,
        message: &Message,
        undos: &UndoFlags,
    ) -> Result<Vec<Operation>> {
        let (effect, mut ops) = (Effect::of(message, undos), Vec::new());
        for (index, op) in message.ops().iter().enumerate().filter(|(_, op)| !op.otype.is_meta()) {
            let resolved = self.prepare(op, message.has_refs())?;
            let whole = resolved.as_ref().unwrap_or(op);
            let has_ids = op.otype != OpType::StringConcat && whole.char_ids().is_some();
            match self.graph.node(&op.key).filter(|_| has_ids) {
                Some(node) => {
                    ops.extend(by_position(&node.0, whole, OpContext::of(message, index)))
                }
                None => ops.push(op.clone()),
            }
            apply_with(&mut self.graph, whole, (message, index), effect, &mut |_, _, _| {});
        }
        Ok(ops)
    }

    pub(crate) fn resolved(mut self) -> Result<SceneGraph> {
        std::mem::take(&mut self.unresolved).iter().try_for_each(|place| self.resolve(place))?;
        Ok(self.graph)
    }
}
