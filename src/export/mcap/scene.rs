//! Writes what each entry did to the scene, as transforms, drawings and samples.

use std::mem::replace;

use foldhash::{HashMap, HashSet};

use super::clock::{Clock, LogTime};
use super::drawings::Drawings;
use super::file::File;
use super::frames::{Frames, Id, is_pose};
use super::replay::Change;
use super::samples::{Origin, Samples};
use super::transforms::Transforms;
use crate::collections::Str;
use crate::{Message, Operation, Result, SceneGraph, SceneNode, Value};

#[derive(Default)]
pub(super) struct SceneWriter {
    is_open: bool,
    /// The latest log time at which each node has changed.
    changed_at: HashMap<Str, u64>,
    frames: Frames,
    drawings: Drawings,
    pub(super) transforms: Transforms,
    pub(super) samples: Samples,
}

impl SceneWriter {
    /// Writes the samples of a message that has no scene.
    pub(super) fn pass_over(
        &mut self,
        file: &mut File,
        at: LogTime,
        message: &Message,
    ) -> Result<()> {
        sets(message).try_for_each(|op| {
            self.samples.write(file, at, (op.key(), op.path()), op.value(), Origin::Logged)
        })
    }

    /// Writes the whole scene, unless that has been done.
    pub(super) fn open(
        &mut self,
        file: &mut File,
        (clock, at): (&Clock, LogTime),
        graph: &SceneGraph,
    ) -> Result<()> {
        if replace(&mut self.is_open, true) {
            return Ok(());
        }
        graph.nodes().for_each(|node| self.drawings.touch(node.key(), None));
        let mut touched = Vec::new();
        self.frames.update(graph, &[graph.root_key()], true, &mut touched);
        self.write_touched(file, [at; 2], graph, touched)?;
        for node in graph.nodes().filter(|node| !node.is_deleted()) {
            for property in node.properties() {
                self.sample(file, clock.published(at, node), node, property, true)?;
            }
        }
        Ok(())
    }

    /// `graph` is the scene after `message`, whose own time is `own`.
    pub(super) fn advance(
        &mut self,
        file: &mut File,
        own: LogTime,
        message: &Message,
        graph: &SceneGraph,
        change: Option<Change>,
    ) -> Result<()> {
        match change {
            Some(change) => self.write_change(file, own, message, graph, &change),
            None => self.write_sets(file, own, message, graph),
        }
    }

    /// Draws what has waited for more files.
    pub(super) fn finish(
        &mut self,
        file: &mut File,
        at: LogTime,
        graph: &SceneGraph,
    ) -> Result<()> {
        self.write_touched(file, [at; 2], graph, Vec::new())?;
        self.drawings.report(file);
        Ok(())
    }

    pub(super) fn warning(&self) -> Option<String> {
        self.frames.warning()
    }

    fn write_sets(
        &mut self,
        file: &mut File,
        at: LogTime,
        message: &Message,
        graph: &SceneGraph,
    ) -> Result<()> {
        let (mut touched, mut keys) = (Vec::with_capacity(message.ops().len()), Vec::new());
        let mut others = Vec::new();
        for ops in message.ops().chunk_by(|a, b| a.key == b.key) {
            self.note_change(ops[0].key(), at);
            if let [only] = ops
                && only.path() == "position"
                && let Some(id) = self.frames.translate(graph, only)
            {
                touched.push(id);
                continue;
            }
            keys.push(ops[0].key());
            others.extend(ops);
        }
        others.iter().for_each(|op| self.drawings.touch(op.key(), Some(op.path())));
        self.frames.update(graph, &keys, false, &mut touched);
        self.write_touched(file, [at; 2], graph, touched)?;
        for op in others {
            if !self.is_on_tf(op.key(), op.path())
                && let Some(node) = live(graph, op.key())
            {
                self.sample(file, at, node, (op.path(), op.value()), false)?;
            }
        }
        Ok(())
    }

    fn write_change(
        &mut self,
        file: &mut File,
        own: LogTime,
        message: &Message,
        graph: &SceneGraph,
        Change { before, keys: changed, is_replayed }: &Change,
    ) -> Result<()> {
        let changed = changed.iter().map(String::as_str);
        // A moved node does not itself change. As a rule the message names it, and only where other
        // messages were replayed must the lists of children be searched, which may be long.
        let structural = message.ops().iter().filter(|op| op.otype().is_structural());
        let mut keys =
            Vec::from_iter(changed.clone().chain(structural.clone().map(Operation::key)));
        if message.has_meta() || (*is_replayed && structural.count() > 0) {
            keys.extend(changed.clone().flat_map(|key| relisted(before, graph, key)));
        }
        // A replay leaves a node as it is after its latest entry, whatever this one's time.
        let latest = changed.clone().filter_map(|key| self.changed_at.get(key)).max();
        let at = latest.filter(|_| *is_replayed).map_or(own, |latest| own.after(*latest));
        changed.clone().for_each(|key| self.note_change(key, at));

        // Each node that lives, with what it was if it lived before, and a property that is new.
        let mut edits = Vec::new();
        for key in changed {
            let (old, node) = (live(before, key), live(graph, key));
            let all = node.into_iter().flat_map(|node| node.properties().map(move |it| (node, it)));
            let is_new =
                |(path, value): (&str, _)| old.and_then(|old| old.property(path)) != Some(value);
            edits.extend(all.filter(|(_, it)| is_new(*it)).map(|(node, it)| (old, node, it)));
            let is_edit = old.zip(node).is_some_and(|(old, node)| {
                old.tag() == node.tag() && old.properties().all(|it| node.property(it.0).is_some())
            });
            if !is_edit {
                self.drawings.touch(key, None);
            }
        }
        edits.iter().for_each(|(_, node, (path, _))| self.drawings.touch(node.key(), Some(path)));
        let mut touched = Vec::new();
        self.frames.update(graph, &keys, true, &mut touched);
        // The nodes of a recording that was merged in must not wait for their parent's last child.
        let only_adds = !message.has_meta() && edits.iter().all(|(old, ..)| old.is_none());
        self.write_touched(file, [if only_adds { own } else { at }, at], graph, touched)?;

        // A set is a sample at its own time, even if it is late and the scene never has it.
        let set = HashSet::from_iter(sets(message).map(|op| (op.key(), op.path())));
        for (old, node, property) in edits {
            if !set.contains(&(node.key(), property.0)) {
                let at = if old.is_some() { at } else { own };
                self.sample(file, at, node, property, old.is_none())?;
            }
        }
        for op in sets(message) {
            let is_sample =
                |node: &&SceneNode| node.deleted_at().is_none_or(|end| message.timestamp() < end);
            if let Some(node) = graph.node(op.key()).filter(is_sample) {
                let is_first = live(before, op.key()).is_none();
                self.sample(file, own, node, (op.path(), op.value()), is_first)?;
            }
        }
        Ok(())
    }

    fn note_change(&mut self, key: &str, at: LogTime) {
        match self.changed_at.get_mut(key) {
            Some(time) => *time = at.log_time.max(*time),
            None => _ = self.changed_at.insert(key.into(), at.log_time),
        }
    }

    /// Writes the drawings that have changed at one time, and the `touched` frames at another.
    fn write_touched(
        &mut self,
        file: &mut File,
        [drawn_at, at]: [LogTime; 2],
        graph: &SceneGraph,
        mut touched: Vec<Id>,
    ) -> Result<()> {
        self.drawings.write(file, drawn_at, graph, &mut self.frames, &mut touched)?;
        self.transforms.write(file, at, &self.frames, touched)
    }

    fn is_on_tf(&self, key: &str, path: &str) -> bool {
        is_pose(path) && self.frames.shown(key).is_some()
    }

    /// `is_first` says that the value comes with its node.
    fn sample(
        &mut self,
        file: &mut File,
        at: LogTime,
        node: &SceneNode,
        (path, value): (&str, &Value),
        is_first: bool,
    ) -> Result<()> {
        let is_shown = self.frames.shown(node.key()).is_some();
        if self.is_on_tf(node.key(), path) || (is_shown && Drawings::takes(node.tag(), path)) {
            return Ok(());
        }
        let origin = if is_first { Origin::NewNode } else { Origin::Node };
        let origin = if is_shown { origin } else { Origin::Logged };
        self.samples.write(file, at, (node.key(), path), value, origin)
    }
}

fn sets(message: &Message) -> impl Iterator<Item = &Operation> {
    message.ops().iter().filter(|op| op.otype().is_set())
}

pub(super) fn live<'a>(graph: &'a SceneGraph, key: &str) -> Option<&'a SceneNode> {
    graph.node(key).filter(|node| !node.is_deleted())
}

/// The children of `key` in either graph, less those with which both lists begin or end.
fn relisted<'a>(before: &'a SceneGraph, after: &'a SceneGraph, key: &str) -> Vec<&'a str> {
    let [old, new] = [before, after]
        .map(|graph| Vec::from_iter(graph.node(key).into_iter().flat_map(SceneNode::children)));
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    [&old[..old.len() - end], &new[..new.len() - end]].concat()
}
