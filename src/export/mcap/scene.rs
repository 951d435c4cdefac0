//! Writes what each entry did to the scene, as transforms and images.

use std::mem::replace;

use foldhash::HashMap;

use super::clock::LogTime;
use super::file::File;
use super::frames::Frames;
use super::images::Images;
use super::transforms::Transforms;
use crate::{Frame, Message, Operation, Result, SceneGraph, SceneNode};

pub(super) struct SceneWriter {
    graph: SceneGraph,
    is_open: bool,
    /// The greatest Lamport time so far.
    lamport_time: Option<u64>,
    /// The latest log time at which each node has changed.
    changed_at: HashMap<String, u64>,
    frames: Frames,
    pub(super) transforms: Transforms,
    pub(super) images: Images,
}

impl SceneWriter {
    pub(super) fn new(graph: SceneGraph) -> Self {
        let (changed_at, frames, transforms, images) = Default::default();
        Self { graph, is_open: false, lamport_time: None, changed_at, frames, transforms, images }
    }

    /// Notes a message whose effect the graph has already.
    pub(super) fn pass_over(&mut self, message: &Message) {
        self.lamport_time = self.lamport_time.max(Some(message.lamport_time()));
    }

    /// Writes the whole scene, unless that has been done.
    pub(super) fn open(&mut self, file: &mut File, at: LogTime) -> Result<()> {
        if replace(&mut self.is_open, true) {
            return Ok(());
        }
        let (graph, nothing) = (self.graph.clone(), SceneGraph::from_nodes("", []));
        self.write_transforms(file, at, &[graph.root_key()])?;
        self.write_images(file, at, &nothing, graph.nodes().map(SceneNode::key))
    }

    pub(super) fn advance(&mut self, file: &mut File, at: LogTime, frame: Frame) -> Result<()> {
        let (before, message) = (replace(&mut self.graph, frame.graph), &frame.entry.message);
        let (after, changed) = (self.graph.clone(), frame.changed_keys.iter().map(String::as_str));

        // A moved node does not itself change. As a rule the message names it, and only where other
        // messages were replayed must the lists of children be searched, which may be long.
        let named =
            message.ops().iter().filter(|op| op.otype().is_structural()).map(Operation::key);
        let is_late = Some(message.lamport_time()) <= self.lamport_time;
        let replays =
            |op: &Operation| op.otype().is_meta() || (is_late && op.otype().is_structural());
        let mut keys = Vec::from_iter(changed.clone().chain(named));
        if message.ops().iter().any(replays) {
            keys.extend(changed.clone().flat_map(|key| relisted(&before, &after, key)));
        }
        // A replay leaves a node as it is after its latest entry, whatever this one's time.
        let is_replayed = is_late || message.ops().iter().any(|op| op.otype().is_meta());
        let latest = changed.clone().filter_map(|key| self.changed_at.get(key)).max();
        let at = latest.filter(|_| is_replayed).map_or(at, |latest| at.after(*latest));
        for key in changed.clone() {
            match self.changed_at.get_mut(key) {
                Some(time) => *time = at.log_time.max(*time),
                None => _ = self.changed_at.insert(key.into(), at.log_time),
            }
        }
        self.pass_over(message);
        self.write_transforms(file, at, &keys)?;
        self.write_images(file, at, &before, changed)
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        self.frames.warning().into_iter().chain(self.images.warning())
    }

    fn write_transforms(&mut self, file: &mut File, at: LogTime, keys: &[&str]) -> Result<()> {
        let touched = self.frames.update(&self.graph, keys);
        self.transforms.write(file, at, &self.frames, touched)
    }

    fn write_images<'a>(
        &mut self,
        file: &mut File,
        at: LogTime,
        before: &SceneGraph,
        keys: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        keys.filter_map(|key| live(&self.graph, key))
            .try_for_each(|node| self.images.write(file, at, live(before, node.key()), node))
    }
}

fn live<'a>(graph: &'a SceneGraph, key: &str) -> Option<&'a SceneNode> {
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
