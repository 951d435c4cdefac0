//! Creating, removing, moving and replacing nodes.

use super::note::Note;
use super::property::OpContext;
use crate::collections::Str;
use crate::error::Skip;
use crate::message::Operation;
use crate::message::operation::NOWHERE;
use crate::scene::last_writes::is_after;
use crate::scene::{MissingNodeTrace, OpKey, SceneGraph, SceneNode, Trace};

pub(super) fn insert(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<Note> {
    if let Some(node) = context.node(graph, &op.key) {
        merge_properties(node, op, context);
        if node.is_deleted() {
            return Some(Note::StillRemoved);
        }
        let parent = op.named_parent().filter(|parent| *parent != NOWHERE)?;
        return (!graph.parents(&op.key).any(|key| key == parent)).then_some(Note::NotMoved);
    }
    let (op_key, parent) = (create(graph, op, context), op.parent_in(graph));
    trace(graph, &parent, context, |trace| &mut trace.listed);
    (!link(graph, &op.key, &parent, context, op_key) && parent != NOWHERE)
        .then_some(Note::Unattached)
}

/// Puts `key` last under `parent`, but before the children that the base attached later. Returns whether
/// the parent exists.
fn link(
    graph: &mut SceneGraph,
    key: &Str,
    parent: &str,
    context: OpContext,
    op_key: Option<OpKey>,
) -> bool {
    let Some(node) = graph.node_at(parent, context.origin) else { return false };
    let joined = node.last_writes().and_then(|last| last.joined.as_ref());
    let is_late = op_key.is_some()
        && joined > op_key.as_ref()
        && node.0.structure.children.get(key).is_none();
    graph.attach(key, parent, op_key.clone());
    if is_late {
        graph.sort_child(parent, key, |graph, parent, child, link| {
            Some(graph.folded_link(parent, child, link) > op_key.as_ref())
        });
    }
    true
}

fn tag_of(op: &Operation) -> &str {
    op.tag().filter(|tag| !tag.is_empty()).unwrap_or("Group")
}

/// Creates the node. The base may have it already, from an insert that sorts later. That insert
/// then counts as having only merged its properties.
fn create(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<OpKey> {
    if graph.has_node(&op.key) {
        detach(graph, &op.key, context);
    }
    let node = graph.node(&op.key).cloned();
    let (mut node, op_key) =
        (node.unwrap_or_else(|| SceneNode::new(&op.key, "")), context.op_key());
    let set_at = node.last_writes().map_or(0, |last| last.set_at.max(last.guard));
    let structure = node.structure_mut();
    (structure.clock, structure.created_at) = (context.clock.clone(), context.timestamp);
    (structure.tag, structure.trace.born) = (tag_of(op).into(), op_key.clone());
    node.data_mut().lamport_time = context.lamport_time.max(set_at);
    context.update(node.data_mut());
    merge_properties(&mut node, op, context);
    graph.set_node(node);
    op_key
}

fn merge_properties(node: &mut SceneNode, op: &Operation, context: OpContext) {
    context.write(node);
    for (path, value) in op.value.as_object().into_iter().flat_map(|object| object.0.iter()) {
        if !context.is_overwritten(node, path) {
            node.data_mut().overwrite(path, value.clone());
            context.update(node.data_mut());
        }
    }
}

/// Raises one Lamport bound in the trace of the node `key`, which may be missing.
fn trace(graph: &mut SceneGraph, key: &Str, context: OpContext, bound: fn(&mut Trace) -> &mut u64) {
    match context.node(graph, key).map(|node| bound(&mut node.structure_mut().trace)) {
        Some(bound) => *bound = context.lamport_bound().max(*bound),
        None => graph
            .trace_missing(key, MissingNodeTrace { written: 0, named: context.lamport_bound() }),
    }
}

fn detach(graph: &mut SceneGraph, key: &str, context: OpContext) {
    for parent in graph.detach(key) {
        trace(graph, &parent, context, |trace| &mut trace.listed);
    }
}

pub(super) fn remove(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<Note> {
    trace(graph, &op.key, context, |trace| &mut trace.placed);
    let Some(node) = context.node(graph, &op.key) else {
        return Some(Note::Skipped(Skip::MissingNode));
    };
    node.structure_mut().deleted_at = Some(context.timestamp);
    detach(graph, &op.key, context);
    None
}

fn check_move(graph: &SceneGraph, key: &str, parent: &str, context: OpContext) -> Result<(), Skip> {
    let node = graph.node_at(key, context.origin).ok_or(Skip::MissingNode)?;
    let is_above =
        || node.children().next().is_some() && graph.ancestors(parent).any(|above| above == key);
    Err(match () {
        () if key == graph.root_key() => Skip::Root,
        () if node.is_deleted() => Skip::Removed,
        () if graph.node_at(parent, context.origin).is_none() => Skip::MissingParent,
        () if key == parent || is_above() => Skip::Cycle,
        () => return Ok(()),
    })
}

/// Puts the node last under `parent`, unless it `stays`.
fn attach(
    graph: &mut SceneGraph,
    key: &Str,
    parent: &Str,
    context: OpContext,
    stays: bool,
) -> Result<(), Skip> {
    trace(graph, key, context, |trace| &mut trace.placed);
    trace(graph, parent, context, |trace| &mut trace.listed);
    if !stays {
        check_move(graph, key, parent, context)?;
        detach(graph, key, context);
        link(graph, key, parent, context, context.op_key());
    }
    Ok(())
}

pub(super) fn move_to(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<Note> {
    let parent = op.parent_in(graph);
    if let Err(reason) = attach(graph, &op.key, &parent, context, false) {
        return Some(Note::Skipped(reason));
    }
    let index = op.index()?;
    trace(graph, &parent, context, |trace| &mut trace.shuffled);
    graph.move_child(&parent, &op.key, index);
    None
}

pub(super) fn replace(graph: &mut SceneGraph, op: &Operation, context: OpContext) -> Option<Note> {
    if let Some(node) = context.node(graph, &op.key) {
        let cleared = node.last_writes().and_then(|last| last.cleared.as_ref());
        let is_removed_later = context.origin.is_some_and(|origin| is_after(cleared, origin));
        let structure = node.structure_mut();
        structure.tag = tag_of(op).into();
        structure.deleted_at = structure.deleted_at.filter(|_| is_removed_later);
        // A snapshot overwrites this field with the property `name`, so replicas could differ in
        // it.
        structure.name = Str::default();
        let last_writes = structure.last_writes.clone().zip(context.origin);
        let data = node.data_mut();
        data.retain(|path| last_writes.iter().any(|(last, at)| last.overwrites_after(path, *at)));
        data.lamport_time = data.lamport_time.max(context.lamport_time);
        context.update(data);
        merge_properties(node, op, context);
    } else {
        create(graph, op, context);
    }
    let parent = op.parent_in(graph);
    let stays = graph.parents(&op.key).any(|key| *key == parent)
        || (op.key == graph.root_key() && op.named_parent().is_none());
    attach(graph, &op.key, &parent, context, stays).err().map(Note::NotAttached)
}
