//! A small robot arm on a table, and its motion.

use std::f64::consts::TAU;

use scenelog::{Object, Operation, Value};

/// Frames a second.
pub const RATE: f64 = 60.0;

const STEEL: &str = "#5b6472";
const ORANGE: &str = "#f28c28";

/// Each joint with its parent and its height above it, then its link's size.
const JOINTS: [(&str, &str, f64, [f64; 3]); 4] = [
    ("waist", "pedestal", 0.06, [0.22, 0.2, 0.22]),
    ("shoulder", "waist", 0.2, [0.12, 0.6, 0.12]),
    ("elbow", "shoulder", 0.6, [0.09, 0.5, 0.09]),
    ("wrist", "elbow", 0.5, [0.16, 0.08, 0.06]),
];

fn floats(floats: &[f64]) -> Value {
    floats.iter().map(|float| Value::from(*float)).collect::<Vec<_>>().into()
}

fn part(key: &str, tag: &str, parent: &str, size: &[f64], at: [f64; 3], color: &str) -> Operation {
    let properties = Object::from([
        ("args", floats(size)),
        ("position", floats(&at)),
        ("materialType", "standard".into()),
        ("material", Object::from([("color", color)]).into()),
    ]);
    Operation::node_insert(key, tag).with_parent(parent).with_value(properties)
}

/// The operations that build the scene.
pub fn build() -> Vec<Operation> {
    let mut ops = vec![
        part("table", "Box", "scene", &[2.0, 0.04, 1.4], [0.0, 0.02, 0.0], "#d9d2c5"),
        part("crate", "Box", "scene", &[0.2, 0.2, 0.2], [0.65, 0.14, 0.2], "#3b82c4"),
        part("pedestal", "Cylinder", "scene", &[0.2, 0.24, 0.12, 32.0], [0.0, 0.1, 0.0], STEEL),
    ];
    for (joint, parent, height, size) in JOINTS {
        let position = Object::from([("position", floats(&[0.0, height, 0.0]))]);
        let (link, hub) = (format!("{joint}-link"), format!("{joint}-hub"));
        ops.extend([
            Operation::node_insert(joint, "group").with_parent(parent).with_value(position),
            part(&link, "Box", joint, &size, [0.0, size[1] / 2.0, 0.0], ORANGE),
            part(&hub, "Sphere", joint, &[0.7 * size[2], 24.0, 16.0], [0.0; 3], STEEL),
        ]);
    }
    for (finger, x) in [("left-finger", -0.06), ("right-finger", 0.06)] {
        ops.push(part(finger, "Box", "wrist", &[0.025, 0.14, 0.04], [x, 0.15, 0.0], STEEL));
    }
    ops
}

/// The joints' angles in one frame.
pub fn pose(frame: u64) -> Vec<Operation> {
    let swing = |seconds: f64| (TAU * frame as f64 / RATE / seconds).sin();
    vec![
        Operation::euler_set("waist", "rotation", [0.0, 0.9 * swing(8.0), 0.0]),
        Operation::euler_set("shoulder", "rotation", [0.0, 0.0, -0.4 + 0.3 * swing(4.0)]),
        Operation::euler_set("elbow", "rotation", [0.0, 0.0, -1.2 + 0.4 * swing(3.0)]),
        Operation::euler_set("wrist", "rotation", [0.0, 0.0, -0.8 + 0.5 * swing(2.0)]),
    ]
}
