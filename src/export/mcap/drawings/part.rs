//! [`Part`]: one shape or model file in a frame, and the `SceneUpdate` that draws some.

use foxglove::bytes::Bytes;
use foxglove::messages::scene_entity_deletion::Type;
use foxglove::messages::{
    self, Color, CubePrimitive, CylinderPrimitive, ModelPrimitive, Quaternion, SceneEntity,
    SceneEntityDeletion, SceneUpdate, SpherePrimitive, Vector3,
};
use glam::{DMat4, DVec3, DVec4};

use super::files::content;
use super::mesh::glb;
use super::points::Views;
use crate::export::mcap::clock::LogTime;
use crate::export::mcap::file::File;
use crate::export::mcap::frames::{Frames, Id, Parent};
use crate::export::mcap::pose::Pose;
use crate::export::mcap::topics::Topic;
use crate::export::mcap::values::Held;
use crate::export::mcap::values::view::View;
use crate::{Result, SceneNode, Value};

/// Takes Z to Y. That stands one of Foxglove's cylinders as in three.js, and it undoes the turn that
/// Foxglove gives a model, which it takes to have Y up.
pub(super) const Z_TO_Y: DMat4 = DMat4::from_cols(DVec4::X, DVec4::NEG_Z, DVec4::Y, DVec4::W);
const GREY: Color = Color { r: 0.8, g: 0.8, b: 0.8, a: 1.0 };

/// A shape fills the unit cube around the origin.
#[derive(Clone, PartialEq)]
pub(super) enum Form {
    Cube,
    Sphere,
    /// Along Z, with the diameters of its bottom and its top.
    Cylinder(f64, f64),
    /// Bytes or text, and their media type.
    File(Value, &'static str),
    Url(String),
    /// Its vertices, colours and faces.
    Mesh([Value; 3]),
}

#[derive(Clone, PartialEq)]
pub(super) struct Part {
    pub(super) form: Form,
    frame: Id,
    pose: Pose,
    scale: DVec3,
    color: Option<Color>,
}

impl Part {
    /// `matrix` takes the form's coordinates to those of the frame's node. `None` unless it is finite.
    pub(super) fn new(
        frames: &Frames,
        frame: Id,
        form: Form,
        matrix: &DMat4,
        color: Option<Color>,
    ) -> Option<Self> {
        let (pose, rest) = frames.distortion(frame).split(matrix)?;
        Some(Self { form, frame, pose, scale: rest.scale(), color })
    }
}

/// A field of the node's material, or else its property of that name.
fn material<'a>(node: &'a SceneNode, dotted: &str) -> Option<&'a Value> {
    let name = &dotted["material.".len()..];
    let nested = || node.property("material")?.get(name);
    node.property(dotted).or_else(nested).or_else(|| node.property(name))
}

/// As three.js takes one: CSS, a number such as 0xff8800, or three fractions.
pub(super) fn color_of(node: &SceneNode) -> Option<Color> {
    let color = material(node, "material.color").and_then(|color| match color {
        Value::String(css) => {
            let [r, g, b, _] = csscolorparser::parse(&css.to_str()).ok()?.to_rgba8();
            Some([r, g, b].map(|level| f64::from(level) / 255.0))
        }
        Value::Int(_) => Some(
            [16, 8, 0].map(|shift| f64::from((color.as_i64().unwrap_or(0) >> shift) as u8) / 255.0),
        ),
        _ => color.as_floats().filter(|levels| levels.iter().all(|level| level.is_finite())),
    });
    let opacity = material(node, "material.opacity").and_then(Value::as_f64);
    let a = opacity.filter(|opacity| (0.0..1.0).contains(opacity));
    let color = color.map(|[r, g, b]| Color { r, g, b, a: a.unwrap_or(1.0) });
    color.or(a.map(|a| Color { a, ..GREY }))
}

pub(super) fn pose_message(Pose { translation, rotation }: Pose) -> Option<messages::Pose> {
    let [x, y, z, w] = rotation.to_array();
    Some(messages::Pose {
        position: vector(translation),
        orientation: Some(Quaternion { x, y, z, w }),
    })
}

fn vector(DVec3 { x, y, z }: DVec3) -> Option<Vector3> {
    Some(Vector3 { x, y, z })
}

/// Replaces all that `topic` shows, since a player may have only its last message after a seek. The
/// parts of one frame must come together. Returns false if a mesh cannot be read.
pub(super) fn draw<'a>(
    file: &mut File,
    topic: &Topic,
    at: LogTime,
    frames: &Frames,
    parts: impl Iterator<Item = &'a Part>,
) -> Result<bool> {
    let (timestamp, mut entities, mut last) = (at.timestamp(), Vec::<SceneEntity>::new(), None);
    let (mut held, mut is_whole) = (Vec::new(), true);
    for part in parts {
        if last.replace(part.frame) != Some(part.frame) {
            let id = String::from(frames.name(Parent::Frame(part.frame)));
            let frame_id = id.clone();
            entities.push(SceneEntity {
                timestamp,
                frame_id,
                id,
                frame_locked: true,
                ..Default::default()
            });
        }
        let Some(entity) = entities.last_mut() else { continue };
        let (pose, size) = (pose_message(part.pose), vector(part.scale.abs()));
        let (color, override_color) = (part.color.or(Some(GREY)), part.color.is_some());
        let model = ModelPrimitive {
            pose,
            scale: vector(part.scale),
            color,
            override_color,
            ..Default::default()
        };
        let mut embedded = |media_type: &str, data: Vec<u8>, views: Views<'a>| {
            let data = Bytes::from(data);
            held.extend(views.into_iter().map(|(value, view)| (value, data.clone(), view)));
            ModelPrimitive { media_type: media_type.into(), data, ..model.clone() }
        };
        match &part.form {
            Form::Cube => entity.cubes.push(CubePrimitive { pose, size, color }),
            Form::Sphere => entity.spheres.push(SpherePrimitive { pose, size, color }),
            &Form::Cylinder(bottom_scale, top_scale) => {
                entity.cylinders.push(CylinderPrimitive {
                    pose,
                    size,
                    bottom_scale,
                    top_scale,
                    color,
                });
            }
            Form::Url(url) => {
                entity.models.push(ModelPrimitive { url: url.clone(), ..model.clone() })
            }
            Form::File(value, media_type) => {
                let data = content(value).into_owned();
                let view = View::of_bytes(data.len());
                entity.models.push(embedded(media_type, data, vec![(value, view)]));
            }
            Form::Mesh(arrays) => match glb(arrays) {
                Some((data, views)) => {
                    entity.models.push(embedded("model/gltf-binary", data, views))
                }
                None => is_whole = false,
            },
        }
    }
    let all = SceneEntityDeletion { timestamp, r#type: Type::All.into(), id: String::new() };
    file.protobuf(topic, at, &SceneUpdate { deletions: vec![all], entities })?;
    if !held.is_empty() {
        file.expect_repeats();
    }
    let held = held.iter().map(|(value, field, view)| Held { value, field, view: view.clone() });
    file.locate(topic, at, held).map(|()| is_whole)
}
