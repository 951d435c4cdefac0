//! The tree of frames, kept in step with a graph at the cost of what changes.

use foldhash::HashMap;

use super::pose::{Distortion, Pose};
use crate::{NOWHERE, SceneGraph, SceneNode};

const WORLD: &str = "$world";

/// A frame's index. Frames are never dropped, as Foxglove has no way to remove one.
pub(super) type Id = usize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent {
    World,
    Frame(Id),
    /// For a node that has left the scene: a frame with no path to the world.
    Nowhere,
}

struct Frame {
    name: String,
    parent: Parent,
    depth: usize,
    pose: Pose,
    distortion: Distortion,
}

/// A frame for each node that has ever hung from the root.
#[derive(Default)]
pub(super) struct Frames {
    frames: Vec<Frame>,
    ids: HashMap<String, Id>,
    /// Why the first node that could not be placed could not.
    unplaceable: Option<String>,
}

/// The name of a node's frame: its key, with one more `$` if it could be taken for another or for none.
pub(super) fn frame_name(key: &str) -> String {
    let bare = key.trim_start_matches('$');
    let is_reserved = |name: &str| key.starts_with('$') && bare == &name[1..];
    let needs_escape = bare.is_empty() || is_reserved(WORLD) || is_reserved(NOWHERE);
    if needs_escape { format!("${key}") } else { key.into() }
}

impl Frames {
    /// Takes in `graph`, where only the nodes with these `keys` may have new properties or a new parent.
    /// Returns the frames that may have changed, some of them twice.
    pub(super) fn update(&mut self, graph: &SceneGraph, keys: &[&str]) -> Vec<Id> {
        let mut touched = Vec::new();
        // What has moved comes off first. Then nothing can hang from its own descendant, nor can a
        // cycle of nodes pass for a part of the scene.
        for key in keys {
            if let Some(id) = self.shown(key)
                && self.frames[id].parent != self.parent_in(graph, key)
            {
                self.hide(graph, key, &mut touched);
            }
        }
        // The highest comes off the stack first, so that a subtree is gone through once.
        let mut stack = Vec::from_iter(keys.iter().filter_map(|key| graph.node(key)));
        stack.sort_by_cached_key(|node| !self.depth_under(self.parent_in(graph, node.key())));
        while let Some(node) = stack.pop() {
            if self.place(graph, node, &mut touched) {
                stack.extend(graph.children(node.key()));
            }
        }
        touched
    }

    pub(super) fn link(&self, id: Id) -> (Parent, Pose) {
        (self.frames[id].parent, self.frames[id].pose)
    }

    pub(super) fn depth(&self, id: Id) -> usize {
        self.frames[id].depth
    }

    pub(super) fn name(&self, frame: Parent) -> &str {
        match frame {
            Parent::World => WORLD,
            Parent::Frame(id) => &self.frames[id].name,
            Parent::Nowhere => NOWHERE,
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        let cause = self.unplaceable.as_ref()?;
        Some(format!("{cause}; such a node's frame hangs from {NOWHERE} for as long as that lasts"))
    }

    fn shown(&self, key: &str) -> Option<Id> {
        self.ids.get(key).copied().filter(|id| self.frames[*id].parent != Parent::Nowhere)
    }

    /// What the node should hang from, given the frames as they are.
    fn parent_in(&self, graph: &SceneGraph, key: &str) -> Parent {
        if graph.node(key).is_none_or(SceneNode::is_deleted) {
            return Parent::Nowhere;
        }
        if key == graph.root_key() {
            return Parent::World;
        }
        let parent = graph.parent(key).and_then(|parent| self.shown(parent.key()));
        parent.map_or(Parent::Nowhere, Parent::Frame)
    }

    fn depth_under(&self, parent: Parent) -> usize {
        if let Parent::Frame(id) = parent { self.frames[id].depth + 1 } else { 0 }
    }

    /// Takes a frame off the tree, with those below it.
    fn hide(&mut self, graph: &SceneGraph, key: &str, touched: &mut Vec<Id>) {
        let mut stack = Vec::from_iter(self.shown(key).map(|id| (key, id)));
        while let Some((key, id)) = stack.pop() {
            let frame = &mut self.frames[id];
            (frame.parent, frame.depth, frame.pose) = (Parent::Nowhere, 0, Pose::default());
            touched.push(id);
            let children = graph.children(key).map(SceneNode::key);
            let children = children.filter_map(|key| Some((key, self.shown(key)?)));
            stack.extend(
                children.filter(|(_, child)| self.frames[*child].parent == Parent::Frame(id)),
            );
        }
    }

    /// Works out the node's frame from its parent's. Returns whether its children's must follow.
    fn place(&mut self, graph: &SceneGraph, node: &SceneNode, touched: &mut Vec<Id>) -> bool {
        let (key, parent) = (node.key(), self.parent_in(graph, node.key()));
        let above = match parent {
            Parent::World => Distortion::upright(node),
            Parent::Frame(id) => self.frames[id].distortion,
            Parent::Nowhere => return false,
        };
        let Some((pose, distortion)) = above.split(&node.local_matrix()) else {
            self.unplaceable.get_or_insert_with(|| match node.placement() {
                Err(error) => error.to_string(),
                Ok(_) => {
                    let key: String = key.chars().take(200).collect();
                    format!("some placements are not finite, first that of {key:?}")
                }
            });
            self.hide(graph, key, touched);
            return false;
        };
        let (id, depth) = (self.id(key), self.depth_under(parent));
        let frame = &mut self.frames[id];
        let (was_hidden, is_distorted) =
            (frame.parent == Parent::Nowhere, !frame.distortion.is_near(&distortion));
        (frame.parent, frame.depth, frame.pose) = (parent, depth, pose);
        if is_distorted {
            frame.distortion = distortion;
        }
        touched.push(id);
        was_hidden || is_distorted
    }

    fn id(&mut self, key: &str) -> Id {
        if let Some(id) = self.ids.get(key) {
            return *id;
        }
        let (id, name, parent) = (self.frames.len(), frame_name(key), Parent::Nowhere);
        self.frames.push(Frame {
            name,
            parent,
            depth: 0,
            pose: Pose::default(),
            distortion: Distortion::default(),
        });
        self.ids.insert(key.into(), id);
        id
    }
}
