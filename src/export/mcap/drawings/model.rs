//! A node that shows a URDF, a model file or a mesh. Its message holds the files.
//!
//! Those are large, so a model is moved and hidden through the frames of its links, and not sent again.

use foldhash::HashMap;
use glam::DMat4;
use memchr::memmem;

use super::files::{Files, content, name_of, suffix_of};
use super::part::{Form, Part, Z_TO_Y, color_of, draw};
use super::urdf::{Link, Robot, Visual};
use crate::export::mcap::clock::LogTime;
use crate::export::mcap::file::File;
use crate::export::mcap::frames::{Frames, Id};
use crate::export::mcap::topics::Kind;
use crate::value::elements::number_of;
use crate::{DictForm, Result, SceneNode, Value};

pub(super) const TAGS: [&str; 7] = ["Urdf", "Glb", "Gltf", "Stl", "Obj", "Dae", "TriMesh"];
pub(super) const JOINT_VALUES: &str = "jointValues";
/// How often the same files are sent again for another size or colour.
const MAX_RESTYLES: u32 = 3;

const MISSING: &str = "models, or parts of them, are not in the store, and are not drawn";
const UNFIT: &str = "models are damaged, are in several files or have a format that Foxglove lacks, \
                     and are not drawn";
const RESTYLED: &str = "models change their size or colour too often, and keep an earlier one";

/// The kind of an omission, and the address that it concerns.
pub(super) type Trouble = (&'static str, String);

#[derive(Default)]
pub(super) struct Model {
    /// The URDF that `links` come from, if any.
    urdf: Option<Value>,
    links: Vec<(Id, Link)>,
    /// As on the page, a joint keeps its value until it is given another.
    joint_values: HashMap<String, f64>,
    sent: Vec<Part>,
    restyles: u32,
    /// What its last drawing lacked.
    pub(super) trouble: Option<Trouble>,
}

/// A model file with this suffix, if Foxglove can show it.
fn file_form(file: &Value, suffix: &str) -> Option<Form> {
    let is_apart = |buffer: Value| {
        buffer.get("uri").and_then(Value::as_str).is_some_and(|uri| !uri.starts_with("data:"))
    };
    let media_type = match suffix {
        "glb" | "gltf" if content(file).starts_with(b"glTF") => "model/gltf-binary",
        "glb" | "gltf" => {
            let json = Value::from_json(str::from_utf8(&content(file)).ok()?).ok()?;
            (!json.get("buffers")?.as_array()?.iter().any(is_apart)).then_some("model/gltf+json")?
        }
        "stl" => "model/stl",
        "obj" => "model/obj",
        "dae" => "model/vnd.collada+xml",
        _ => return None,
    };
    Some(Form::File(file.clone(), media_type))
}

/// A URDF's mesh lies as its file has it, and Foxglove turns all but a Collada file with Z up.
fn turn_in_urdf(form: &Form) -> DMat4 {
    let Form::File(file, "model/vnd.collada+xml") = form else { return Z_TO_Y };
    let text = content(file);
    let axis = memmem::find(&text, b"<up_axis>").map(|at| text[at + 9..].trim_ascii_start());
    if axis.is_none_or(|axis| axis.starts_with(b"Y_UP")) { Z_TO_Y } else { DMat4::IDENTITY }
}

impl Model {
    /// Places the links under the node's frame `id`.
    pub(super) fn pose(
        &mut self,
        node: &SceneNode,
        frames: &mut Frames,
        id: Id,
        touched: &mut Vec<Id>,
    ) {
        let nested = node.property(JOINT_VALUES).and_then(Value::as_object);
        let dotted = node.properties().filter_map(|(path, value)| {
            Some((path.strip_prefix(JOINT_VALUES)?.strip_prefix('.')?, value))
        });
        for (name, value) in nested.into_iter().flat_map(|values| values.iter()).chain(dotted) {
            let value = number_of(value).or(value.as_floats().map(|[only]| only));
            match (value.filter(|value| value.is_finite()), self.joint_values.get_mut(name)) {
                (Some(value), Some(old)) => *old = value,
                (Some(value), None) => _ = self.joint_values.insert(name.into(), value),
                (None, _) => {}
            }
        }
        for (own, link) in &self.links {
            match &link.joint {
                Some(joint) => {
                    let matrix = joint.matrix(&self.joint_values);
                    frames.place_link(*own, self.links[joint.parent].0, &matrix, false);
                }
                None => frames.place_link(*own, id, &DMat4::IDENTITY, !frames.is_visible(id)),
            }
            touched.push(*own);
        }
    }

    /// Reads what the node shows. `pose` and then `write` must follow.
    pub(super) fn load(&mut self, node: &SceneNode, files: Files, frames: &mut Frames) {
        self.trouble = None;
        let address = address_of(node);
        let inline =
            ["buff", "text"].iter().find_map(|name| node.property(name).filter(|it| !it.is_null()));
        let file = inline.or_else(|| files.named(&name_of(&address)?));
        if node.tag() == "Urdf" && file.is_some() && self.urdf.as_ref() == file {
            return;
        }
        let array = |name| node.property(name).cloned().unwrap_or_default();
        let single = |form| {
            let visuals = vec![Visual { form, matrix: Z_TO_Y, color: None }];
            Robot(vec![Link { name: "model".into(), joint: None, visuals }])
        };
        let robot = match (node.tag(), file) {
            ("TriMesh", _) => Ok(single(Form::Mesh(["vertices", "colors", "faces"].map(array)))),
            ("Urdf", Some(file)) => {
                Robot::parse(&String::from_utf8_lossy(&content(file))).ok_or(UNFIT)
            }
            (tag, Some(file)) => file_form(file, &tag.to_lowercase()).map(single).ok_or(UNFIT),
            (tag, None) if tag != "Urdf" && is_outside(&address) => {
                Ok(single(Form::Url(address.clone())))
            }
            (_, None) => Err(MISSING),
        };
        self.urdf = file.filter(|_| node.tag() == "Urdf" && robot.is_ok()).cloned();
        let Robot(links) = robot.unwrap_or_else(|kind| {
            self.trouble = Some((kind, address));
            Robot(Vec::new())
        });
        self.links =
            links.into_iter().map(|it| (frames.of_link(node.key(), &it.name), it)).collect();
    }

    /// Makes it show nothing, once its node has another tag.
    pub(super) fn unload(&mut self) {
        (self.urdf, self.links, self.trouble) = Default::default();
    }

    pub(super) fn write(
        &mut self,
        file: &mut File,
        at: LogTime,
        node: &SceneNode,
        files: Files,
        frames: &Frames,
    ) -> Result<()> {
        let parts = self.parts(node, files, frames);
        if parts == self.sent {
            return Ok(());
        }
        let is_restyled = parts.iter().map(|it| &it.form).eq(self.sent.iter().map(|it| &it.form))
            && parts.iter().any(|it| matches!(it.form, Form::File(..) | Form::Mesh(_)));
        self.restyles = if is_restyled { self.restyles.saturating_add(1) } else { 0 };
        if self.restyles > MAX_RESTYLES {
            if self.restyles == MAX_RESTYLES + 1 {
                file.omissions.add(RESTYLED, node.key(), &address_of(node));
            }
            return Ok(());
        }
        self.sent = parts;
        let Some(topic) = file.topic(Kind::Model, node.key(), "") else { return Ok(()) };
        if !draw(file, &topic, at, frames, self.sent.iter())? {
            file.omissions.add(UNFIT, node.key(), "faces");
        }
        Ok(())
    }

    fn parts(&mut self, node: &SceneNode, files: Files, frames: &Frames) -> Vec<Part> {
        let (name, tint) = (name_of(&address_of(node)).unwrap_or_default(), color_of(node));
        let mut parts = Vec::new();
        for (id, link) in &self.links {
            for Visual { form, matrix, color } in &link.visuals {
                let (Form::Url(address), Some(_)) = (form, &self.urdf) else {
                    parts.extend(Part::new(frames, *id, form.clone(), matrix, tint.or(*color)));
                    continue;
                };
                let suffix = suffix_of(address);
                let form = match files.part_of(&name, address) {
                    Some(file) => file_form(file, &suffix).ok_or(UNFIT),
                    None => is_outside(address).then(|| form.clone()).ok_or(MISSING),
                };
                // The other formats have their own materials.
                let color = tint.or(color.filter(|_| matches!(&*suffix, "stl" | "obj")));
                match form {
                    Ok(form) => {
                        let matrix = *matrix * turn_in_urdf(&form);
                        parts.extend(Part::new(frames, *id, form, &matrix, color));
                    }
                    Err(kind) => _ = self.trouble.get_or_insert((kind, address.clone())),
                }
            }
        }
        parts
    }
}

fn address_of(node: &SceneNode) -> String {
    node.property("src").and_then(Value::as_str).unwrap_or_default().into_owned()
}

/// Whether Foxglove could fetch it, since it is not the app that serves it.
fn is_outside(address: &str) -> bool {
    ["http://", "https://"].iter().any(|it| address.starts_with(it)) && name_of(address).is_none()
}
