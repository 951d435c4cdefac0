//! Draws the nodes under the root: `shapes`, clouds of `points`, and each `model`.
//!
//! A drawing lies in its node's frame, so it is written only when its looks change. A node that is
//! removed takes its drawing with it, under `$nowhere`.

mod files;
mod mesh;
mod model;
mod part;
pub(super) mod points;
mod shapes;
mod urdf;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use foldhash::{HashMap, HashSet};

use self::files::Files;
use self::model::{JOINT_VALUES, Model};
use self::points::{Points, write_cloud};
use self::shapes::{Shapes, kind_of};
use super::clock::LogTime;
use super::file::File;
use super::frames::{Frames, Id, Parent, is_pose};
use super::pose::Distortion;
use super::topics::FILE;
use crate::collections::Str;
use crate::{Result, SceneGraph, SceneNode, Value};

/// What vuer draws, and Foxglove has no type for. They are in lower case.
const UNDRAWN: [&str; 14] = [
    "dodecahedron",
    "icosahedron",
    "octahedron",
    "tetrahedron",
    "ring",
    "torus",
    "torusknot",
    "ply",
    "pcd",
    "fbx",
    "splat",
    "sparksplats",
    "lumasplats",
    "mujoco",
];

/// A cloud's vertices and colours, and the distortion that they were sent with.
type Cloud = ([Value; 2], Distortion);

#[derive(Default)]
pub(super) struct Drawings {
    shapes: Shapes,
    /// Those that are showing.
    clouds: HashMap<Id, Cloud>,
    models: BTreeMap<Str, Model>,
    file_names: BTreeSet<String>,
    /// The nodes whose looks may have changed, and those of which only the joints have.
    stale: Vec<Str>,
    posed: Vec<Str>,
    /// Whether this entry has changed a file, and whether the models have yet to see one.
    is_file_entry: bool,
    has_new_files: bool,
    /// The nodes that a warning has counted.
    undrawn: HashSet<Id>,
}

impl Drawings {
    /// Whether this property of a node with this tag goes into its drawing.
    pub(super) fn takes(tag: &str, path: &str) -> bool {
        matches!(tag, "PointCloud" | "TriMesh")
            && matches!(path, "vertices" | "colors" | "faces" | "uv")
    }

    /// Notes a change to one property of a node, or else to anything about it.
    pub(super) fn touch(&mut self, key: &str, path: Option<&str>) {
        if path.is_some_and(is_pose) {
            return;
        }
        if let Some(name) = key.strip_prefix(FILE) {
            self.file_names.insert(name.into());
            self.is_file_entry = true;
        } else if path.is_some_and(|path| path.starts_with(JOINT_VALUES)) {
            self.posed.push(key.into());
        } else {
            self.stale.push(key.into());
        }
    }

    /// Draws what has changed. The frames of links that may have moved are added to `touched`.
    pub(super) fn write(
        &mut self,
        file: &mut File,
        at: LogTime,
        graph: &SceneGraph,
        frames: &mut Frames,
        touched: &mut Vec<Id>,
    ) -> Result<()> {
        // A model's files come one by one, and it should not be sent again for each.
        if take(&mut self.is_file_entry) {
            self.has_new_files = true;
        } else if take(&mut self.has_new_files) {
            self.stale.extend(self.models.keys().cloned());
        }
        for key in take(&mut self.posed) {
            if let (Some(model), Some(node), Some(id)) =
                (self.models.get_mut(&key), graph.node(&key), frames.shown(&key))
            {
                model.pose(node, frames, id, touched);
            }
        }
        let mut keys = take(&mut self.stale);
        keys.append(&mut frames.restyled);
        let mut shown =
            Vec::from_iter(keys.iter().filter_map(|key| Some((frames.shown(key)?, key))));
        shown.sort_unstable();
        shown.dedup();
        for (id, key) in shown {
            let Some(node) = graph.node(key) else { continue };
            self.shapes.update(file, at, node, frames, id);
            self.write_cloud(file, at, node, frames, id)?;
            let is_model = model::TAGS.contains(&node.tag());
            if is_model || self.models.contains_key(key) {
                let files = Files { graph, names: &self.file_names };
                let model = self.models.entry(key.clone()).or_default();
                if is_model {
                    model.load(node, files, frames)
                } else {
                    model.unload()
                }
                model.pose(node, frames, id, touched);
                model.write(file, at, node, files, frames)?;
            }
            if UNDRAWN.contains(&&*kind_of(node)) && self.undrawn.insert(id) {
                let kind = "nodes have no type in Foxglove, and are not drawn as in vuer";
                file.omissions.add(kind, key, node.tag());
            }
        }
        self.shapes.write(file, at, frames)
    }

    /// Counts the models that lacked something when they were last drawn.
    pub(super) fn report(&self, file: &mut File) {
        for (key, model) in &self.models {
            model.trouble.iter().for_each(|(kind, address)| file.omissions.add(kind, key, address));
        }
    }

    fn write_cloud(
        &mut self,
        file: &mut File,
        at: LogTime,
        node: &SceneNode,
        frames: &Frames,
        id: Id,
    ) -> Result<()> {
        let arrays =
            || ["vertices", "colors"].map(|name| node.property(name).cloned().unwrap_or_default());
        let is_showing = node.tag() == "PointCloud" && frames.is_visible(id);
        let cloud =
            is_showing.then(|| (arrays(), frames.distortion(id))).filter(|it| !it.0[0].is_null());
        if self.clouds.get(&id) == cloud.as_ref() {
            return Ok(());
        }
        let points =
            cloud.as_ref().and_then(|([vertices, colors], by)| Points::new(vertices, colors, *by));
        if cloud.is_some() && points.is_none() {
            file.omissions.add(
                "clouds have no rows of 3 or 4 numbers, and are not drawn",
                node.key(),
                "vertices",
            );
        }
        write_cloud(
            file,
            at,
            (node.key(), "vertices"),
            frames.name(Parent::Frame(id)).into(),
            &points.unwrap_or_default(),
        )?;
        _ = match cloud {
            Some(cloud) => self.clouds.insert(id, cloud),
            None => self.clouds.remove(&id),
        };
        Ok(())
    }
}
