//! What a URDF says of a robot's looks: its links, how they move, and their visuals.

use foldhash::HashMap;
use foxglove::messages::Color;
use glam::{DMat4, DQuat, DVec3, EulerRot};
use roxmltree::{Document, Node};

use super::part::Form;

/// Its links, each after its parent.
pub(super) struct Robot(pub(super) Vec<Link>);

pub(super) struct Link {
    pub(super) name: String,
    /// A root has none.
    pub(super) joint: Option<Joint>,
    pub(super) visuals: Vec<Visual>,
}

pub(super) struct Joint {
    pub(super) name: String,
    /// The index of its parent link.
    pub(super) parent: usize,
    origin: DMat4,
    /// The axis that it turns about, and the one that it slides along. At least one is zero.
    turn: DVec3,
    slide: DVec3,
    limits: [f64; 2],
    /// The joint that it follows, a multiplier and an offset.
    mimic: Option<(String, f64, f64)>,
}

pub(super) struct Visual {
    /// A mesh is a `Url`, as the file has it.
    pub(super) form: Form,
    pub(super) matrix: DMat4,
    pub(super) color: Option<Color>,
}

fn children<'a, 'b>(node: Node<'a, 'b>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}

fn attribute<'a>(node: Node<'a, '_>, tag: &'static str, name: &str) -> Option<&'a str> {
    children(node, tag).next()?.attribute(name)
}

fn numbers<const N: usize>(text: Option<&str>) -> Option<[f64; N]> {
    let number = |word: &str| word.parse().ok().filter(|number: &f64| number.is_finite());
    text?.split_whitespace().map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn number(text: Option<&str>, default: f64) -> f64 {
    numbers(text).map_or(default, |[number]| number)
}

fn origin(node: Node) -> DMat4 {
    let [place, [roll, pitch, yaw]] =
        ["xyz", "rpy"].map(|name| numbers(attribute(node, "origin", name)).unwrap_or([0.0; 3]));
    DMat4::from_rotation_translation(
        DQuat::from_euler(EulerRot::ZYX, yaw, pitch, roll),
        place.into(),
    )
}

impl Robot {
    /// As in vuer's client, what cannot be read has its default. `None` if it is no URDF at all.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches(['\u{feff}', ' ', '\r', '\n']);
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        let document = Document::parse_with_options(text, options).ok()?;
        let robot = Some(document.root_element()).filter(|root| root.has_tag_name("robot"))?;
        let by_name =
            |tag| HashMap::from_iter(children(robot, tag).map(|it| (it.attribute("name"), it)));
        let (mut unplaced, materials) = (by_name("link"), by_name("material"));
        let mut joints = HashMap::<_, Vec<_>>::default();
        for joint in children(robot, "joint") {
            joints.entry(attribute(joint, "parent", "link")).or_default().push(joint);
        }
        let child_of = |joint: &Node<'_, '_>| attribute(*joint, "child", "link").map(String::from);
        let moved =
            foldhash::HashSet::from_iter(children(robot, "joint").filter_map(|it| child_of(&it)));
        let names = children(robot, "link").map(|link| link.attribute("name"));
        let roots = names.filter(|name| name.is_some_and(|name| !moved.contains(name)));

        let (mut links, mut stack) = (Vec::new(), Vec::from_iter(roots.map(|name| (name, None))));
        while let Some((name, joint)) = stack.pop() {
            // Each link is placed once, even if the joints make a loop.
            let Some(link) = unplaced.remove(&name) else { continue };
            for joint in joints.get(&name).into_iter().flatten() {
                stack.push((
                    attribute(*joint, "child", "link"),
                    Some(Joint::parse(*joint, links.len())),
                ));
            }
            let visuals = children(link, "visual").filter_map(|it| Visual::parse(it, &materials));
            links.push(Link {
                name: name.unwrap_or_default().into(),
                joint,
                visuals: visuals.collect(),
            });
        }
        Some(Self(links))
    }
}

impl Joint {
    fn parse(joint: Node, parent: usize) -> Self {
        let axis = numbers(attribute(joint, "axis", "xyz")).map_or(DVec3::X, DVec3::from);
        let (axis, kind) = (axis.normalize_or_zero(), joint.attribute("type").unwrap_or_default());
        let limit = |name, none| {
            number(attribute(joint, "limit", name).filter(|_| kind != "continuous"), none)
        };
        let factor = |name, default| number(attribute(joint, "mimic", name), default);
        Self {
            name: joint.attribute("name").unwrap_or_default().into(),
            parent,
            origin: origin(joint),
            turn: if matches!(kind, "revolute" | "continuous") { axis } else { DVec3::ZERO },
            slide: if kind == "prismatic" { axis } else { DVec3::ZERO },
            limits: [limit("lower", f64::MIN), limit("upper", f64::MAX)],
            mimic: attribute(joint, "mimic", "joint")
                .map(|leader| (leader.into(), factor("multiplier", 1.0), factor("offset", 0.0))),
        }
    }

    /// What takes its child's coordinates to its parent's. A joint that has no value is at 0.
    pub(super) fn matrix(&self, values: &HashMap<String, f64>) -> DMat4 {
        let followed = self.mimic.as_ref().and_then(|(leader, multiplier, offset)| {
            Some(values.get(leader)? * multiplier + offset)
        });
        let value = followed.or_else(|| values.get(&self.name).copied());
        let value = value.map_or(0.0, |value| value.min(self.limits[1]).max(self.limits[0]));
        let turn = DQuat::from_scaled_axis(self.turn * value);
        self.origin * DMat4::from_rotation_translation(turn, self.slide * value)
    }
}

impl Visual {
    fn parse(visual: Node, materials: &HashMap<Option<&str>, Node>) -> Option<Self> {
        let shape = children(visual, "geometry").next()?.first_element_child()?;
        let three = |name| numbers(shape.attribute(name)).unwrap_or([1.0; 3]);
        let [radius, length] = ["radius", "length"].map(|name| number(shape.attribute(name), 0.0));
        let (form, size) = match shape.tag_name().name() {
            "box" => (Form::Cube, three("size")),
            "sphere" => (Form::Sphere, [2.0 * radius; 3]),
            "cylinder" => (Form::Cylinder(1.0, 1.0), [2.0 * radius, 2.0 * radius, length]),
            "mesh" => (Form::Url(shape.attribute("filename")?.into()), three("scale")),
            _ => return None,
        };
        let own = children(visual, "material").next();
        let shared = own.and_then(|own| materials.get(&own.attribute("name")).copied());
        let rgba = [own, shared]
            .into_iter()
            .flatten()
            .find_map(|it| numbers(attribute(it, "color", "rgba")));
        let color = rgba.map(|[r, g, b, a]| Color { r, g, b, a });
        Some(Self { form, matrix: origin(visual) * DMat4::from_scale(size.into()), color })
    }
}
