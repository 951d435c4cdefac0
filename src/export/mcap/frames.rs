//! The tree of frames, kept in step with a graph at the cost of what changes.

use foldhash::HashMap;
use glam::{DMat3, DMat4};

use super::pose::{Distortion, Pose};
use crate::collections::Str;
use crate::scene::placement::SPELLINGS;
use crate::{NOWHERE, Operation, SceneGraph, SceneNode, Value};

pub(super) const WORLD: &str = "$world";
/// How the names of the frames of a model's links begin.
const LINK: &str = "$link/";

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
    /// Whether neither it nor an ancestor is hidden.
    is_visible: bool,
    /// What its rotation and distortion came from: its parent's distortion, and its own turn and scale.
    linear: Option<(Distortion, DMat3)>,
    /// Whether its node's `position` counts, once that has been looked up.
    is_at_position: Option<bool>,
}

/// A frame for each node that has ever hung from the root, and for each link of a model.
#[derive(Default)]
pub(super) struct Frames {
    frames: Vec<Frame>,
    ids: HashMap<Str, Id>,
    /// By their names.
    links: HashMap<String, Id>,
    /// The nodes that have come into the scene, or have a new distortion or visibility.
    pub(super) restyled: Vec<Str>,
    /// Why the first node that could not be placed could not.
    unplaceable: Option<String>,
}

/// The name of a node's frame: its key, with one more `$` if it could be taken for another or for none.
pub(super) fn frame_name(key: &str) -> String {
    let bare = key.trim_start_matches('$');
    let is_reserved = |name: &str| key.starts_with('$') && bare == &name[1..];
    let is_link = key.starts_with('$') && bare.starts_with(&LINK[1..]);
    let needs_escape = bare.is_empty() || is_reserved(WORLD) || is_reserved(NOWHERE) || is_link;
    if needs_escape { format!("${key}") } else { key.into() }
}

/// Whether a frame holds this property of its node. It has no scale.
pub(super) fn is_pose(path: &str) -> bool {
    SPELLINGS.contains(&path) && !path.ends_with("scale")
}

impl Frames {
    /// Takes in `graph`, where only the nodes with these `keys` may have new properties, or a new
    /// parent if they `may_have_moved`. Adds the frames that may have changed to `touched`, some twice.
    pub(super) fn update(
        &mut self,
        graph: &SceneGraph,
        keys: &[&str],
        may_have_moved: bool,
        touched: &mut Vec<Id>,
    ) {
        let mut stack = Vec::new();
        for key in keys {
            match (self.shown(key), graph.node(key)) {
                (Some(id), Some(node)) if !may_have_moved => {
                    if self.place(graph, node, (self.frames[id].parent, Some(id)), touched) {
                        stack.extend(graph.children(key));
                    }
                    continue;
                }
                // What has moved comes off first. Then nothing can hang from its own descendant, nor
                // can a cycle of nodes pass for a part of the scene.
                (Some(id), _) if self.frames[id].parent != self.parent_in(graph, key) => {
                    self.hide(graph, key, touched);
                }
                _ => {}
            }
            stack.extend(graph.node(key));
        }
        // The highest comes off the stack first, so that a subtree is gone through once.
        stack.sort_by_cached_key(|node| !self.depth_under(self.parent_in(graph, node.key())));
        while let Some(node) = stack.pop() {
            let known = (self.parent_in(graph, node.key()), self.ids.get(node.key()).copied());
            if self.place(graph, node, known, touched) {
                stack.extend(graph.children(node.key()));
            }
        }
    }

    /// Does what `update` would for a node of which only `position` has been set, without reading the
    /// node. `None` if it takes `update`.
    pub(super) fn translate(&mut self, graph: &SceneGraph, set: &Operation) -> Option<Id> {
        let position = set.value().as_array()?.packed()?.first_chunk()?;
        let id = self.shown(set.key())?;
        let frame = &mut self.frames[id];
        let overrides = |path: &&str| *path == "matrix" || path.starts_with("transform");
        let is_at_position = frame.is_at_position.get_or_insert_with(|| {
            SPELLINGS
                .into_iter()
                .filter(overrides)
                .all(|it| graph.property(set.key(), it).is_none())
        });
        let (above, _) = frame.linear.as_ref().filter(|_| *is_at_position)?;
        frame.pose.translation = above.translation((*position).into())?;
        Some(id)
    }

    /// The frame of one link of the model that the node `key` has.
    pub(super) fn of_link(&mut self, key: &str, link: &str) -> Id {
        let name = format!("{LINK}{key}/{}", link.replace('%', "%25").replace('/', "%2F"));
        self.links.get(&name).copied().unwrap_or_else(|| {
            self.links.insert(name.clone(), self.frames.len());
            self.add(name)
        })
    }

    /// Hangs a link from `parent`. If it `is_hidden`, it takes only its distortion from there.
    pub(super) fn place_link(&mut self, id: Id, parent: Id, local: &DMat4, is_hidden: bool) {
        let is_placed = self.set_pose(id, self.frames[parent].distortion, local).is_some();
        let parent = if is_placed && !is_hidden { Parent::Frame(parent) } else { Parent::Nowhere };
        (self.frames[id].parent, self.frames[id].depth) = (parent, self.depth_under(parent));
    }

    pub(super) fn distortion(&self, id: Id) -> Distortion {
        self.frames[id].distortion
    }

    pub(super) fn is_visible(&self, id: Id) -> bool {
        self.frames[id].is_visible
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

    pub(super) fn shown(&self, key: &str) -> Option<Id> {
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
            frame.linear = None;
            touched.push(id);
            let children = graph.children(key).map(SceneNode::key);
            let children = children.filter_map(|key| Some((key, self.shown(key)?)));
            stack.extend(
                children.filter(|(_, child)| self.frames[*child].parent == Parent::Frame(id)),
            );
        }
    }

    /// Works out the node's frame from its parent's. Returns whether its children's must follow.
    fn place(
        &mut self,
        graph: &SceneGraph,
        node: &SceneNode,
        (parent, id): (Parent, Option<Id>),
        touched: &mut Vec<Id>,
    ) -> bool {
        let (above, is_visible) = match parent {
            Parent::World => (Distortion::upright(node), true),
            Parent::Frame(id) => (self.frames[id].distortion, self.frames[id].is_visible),
            Parent::Nowhere => return false,
        };
        let (key, local) =
            (node.key(), DMat4::from_cols_array_2d(&node.local_matrix()).transpose());
        let id = id.unwrap_or_else(|| {
            self.ids.insert(key.into(), self.frames.len());
            self.add(frame_name(key))
        });
        let Some(is_distorted) = self.set_pose(id, above, &local) else {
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
        let flag = |name| node.property(name).and_then(Value::as_bool);
        let is_visible = is_visible && flag("visible") != Some(false) && flag("hide") != Some(true);
        let (depth, frame) = (self.depth_under(parent), &mut self.frames[id]);
        let is_restyled =
            is_distorted || frame.parent == Parent::Nowhere || frame.is_visible != is_visible;
        (frame.parent, frame.depth, frame.is_visible) = (parent, depth, is_visible);
        frame.is_at_position = None;
        self.restyled.extend(is_restyled.then(|| key.into()));
        touched.push(id);
        is_restyled
    }

    /// Returns whether its distortion has changed, or `None` if it cannot be placed.
    fn set_pose(&mut self, id: Id, above: Distortion, local: &DMat4) -> Option<bool> {
        let (frame, linear) = (&mut self.frames[id], Some((above, DMat3::from_mat4(*local))));
        if frame.linear == linear {
            frame.pose.translation = above.translation(local.w_axis.truncate())?;
            return Some(false);
        }
        let (pose, distortion) = above.split(local)?;
        let is_distorted = !frame.distortion.is_near(&distortion);
        (frame.pose, frame.linear) = (pose, linear);
        if is_distorted {
            frame.distortion = distortion;
        }
        Some(is_distorted)
    }

    fn add(&mut self, name: String) -> Id {
        let (depth, pose, distortion, is_visible, linear, is_at_position) = Default::default();
        let parent = Parent::Nowhere;
        self.frames.push(Frame {
            name,
            parent,
            depth,
            pose,
            distortion,
            is_visible,
            linear,
            is_at_position,
        });
        self.frames.len() - 1
    }
}
