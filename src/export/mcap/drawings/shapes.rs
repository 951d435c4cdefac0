//! The simple shapes of three.js. Several nodes share a topic, so that a scene needs few.

use std::collections::BTreeSet;

use foldhash::HashMap;
use glam::{DMat4, DVec3};

use super::part::{Form, Part, Z_TO_Y, color_of, draw};
use crate::export::mcap::arrays::{numbers, tensor_of};
use crate::export::mcap::clock::LogTime;
use crate::export::mcap::file::File;
use crate::export::mcap::frames::{Frames, Id};
use crate::export::mcap::topics::{MAX_IN_FOLDER, Topic};
use crate::{Result, SceneNode, Value};

/// A change to one node writes all those of its topic.
const NODES_PER_TOPIC: usize = 32;
/// The viewer's radius for a `Mesh` that names no shape.
const MARKER_RADIUS: f64 = 0.05;
/// A flat shape is this much of its width thick, since a primitive with no depth has no normals.
const THINNESS: f64 = 1e-4;

#[derive(Default)]
pub(super) struct Shapes {
    topics: Vec<Group>,
    /// Each node's topic, and its index there.
    places: HashMap<Id, (usize, usize)>,
    /// The topics that have changed.
    stale: BTreeSet<usize>,
}

/// The nodes of one topic.
#[derive(Default)]
struct Group {
    nodes: Vec<Vec<Part>>,
    /// The log time of its last message, which the next must follow.
    time: u64,
}

/// The node's tag, or the shape that a `Mesh` names, in lower case.
pub(super) fn kind_of(node: &SceneNode) -> String {
    let named = node.property("geometry").and_then(Value::as_str).filter(|_| node.tag() == "Mesh");
    named.as_deref().unwrap_or(node.tag()).to_lowercase()
}

/// Each with the matrix that gives it its size and place.
fn forms_of(node: &SceneNode) -> Vec<(Form, DMat4)> {
    // Later arguments may be of other types.
    let args = match node.property("args") {
        Some(Value::Array(args)) => Vec::from_iter(args.iter().take(3).map(|arg| arg.as_f64())),
        args => args.and_then(tensor_of).map_or(Vec::new(), |args| {
            numbers(args.data(), args.dtype()).take(3).map(Some).collect()
        }),
    };
    let [a, b, c] = [0, 1, 2].map(|index| args.get(index).copied().flatten().unwrap_or(1.0));
    let sized = |x, y, z| DMat4::from_scale(DVec3::new(x, y, z));
    let ball = |radius: f64, y: f64| {
        let place = DMat4::from_translation(DVec3::Y * y);
        (Form::Sphere, place * DMat4::from_scale(DVec3::splat(2.0 * radius)))
    };
    let upright = |top: f64, bottom: f64, height| {
        let widest = top.max(bottom).max(f64::MIN_POSITIVE);
        let size = sized(2.0 * widest, 2.0 * widest, height);
        (Form::Cylinder(bottom / widest, top / widest), Z_TO_Y * size)
    };
    match &*kind_of(node) {
        "box" => vec![(Form::Cube, sized(a, b, c))],
        "plane" => vec![(Form::Cube, sized(a, b, a.min(b) * THINNESS))],
        "circle" => vec![(Form::Cylinder(1.0, 1.0), sized(2.0 * a, 2.0 * a, a * THINNESS))],
        "sphere" => vec![ball(a, 0.0)],
        "cylinder" => vec![upright(a, b, c)],
        "cone" => vec![upright(0.0, a, b)],
        "capsule" => vec![upright(a, a, b), ball(a, b / 2.0), ball(a, -b / 2.0)],
        _ if node.tag() == "Mesh" => vec![ball(MARKER_RADIUS, 0.0)],
        _ => Vec::new(),
    }
}

impl Shapes {
    pub(super) fn update(
        &mut self,
        file: &mut File,
        at: LogTime,
        node: &SceneNode,
        frames: &Frames,
        id: Id,
    ) {
        let forms = if frames.is_visible(id) { forms_of(node) } else { Vec::new() };
        let part = |(form, matrix)| Part::new(frames, id, form, &matrix, color_of(node));
        let parts = Vec::from_iter(forms.into_iter().filter_map(part));
        let known = self.places.get(&id).copied();
        if known.is_none() && parts.is_empty() {
            return;
        }
        let Some((topic, index)) = known.or_else(|| self.add(id, at)) else {
            let kind = "shapes would need over 10,000 topics, and are not drawn";
            return file.omissions.add(kind, node.key(), node.tag());
        };
        if self.topics[topic].nodes[index] != parts {
            self.topics[topic].nodes[index] = parts;
            self.stale.insert(topic);
        }
    }

    fn add(&mut self, id: Id, at: LogTime) -> Option<(usize, usize)> {
        // A recording that was merged in goes back in time, and its shapes must not wait for the others.
        let has_room = |it: &Group| it.nodes.len() < NODES_PER_TOPIC && it.time <= at.log_time;
        if !self.topics.last().is_some_and(has_room) {
            (self.topics.len() < MAX_IN_FOLDER).then(|| self.topics.push(Group::default()))?;
        }
        let topic = self.topics.len() - 1;
        let nodes = &mut self.topics[topic].nodes;
        nodes.push(Vec::new());
        Some(*self.places.entry(id).or_insert((topic, nodes.len() - 1)))
    }

    pub(super) fn write(&mut self, file: &mut File, at: LogTime, frames: &Frames) -> Result<()> {
        while let Some(number) = self.stale.pop_first() {
            let Group { nodes, time } = &mut self.topics[number];
            let (topic, at) = (Topic::fixed(format!("/shapes/{number}")), at.after(*time));
            *time = at.log_time;
            draw(file, &topic, at, frames, nodes.iter().flatten())?;
        }
        Ok(())
    }
}
