//! Splitting a placement into the rigid part that a frame can have, and the rest.

use std::array::from_fn;

use crate::{SceneNode, Value};

type Vector = [f64; 3];

/// More than rounding a quaternion to 32 bits does to the length of an axis.
const NOISE: f64 = 1e-6;

/// Where a frame is in its parent's.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pose {
    pub(super) translation: Vector,
    /// `[x, y, z, w]`, of length 1.
    pub(super) rotation: [f64; 4],
}

/// What takes a node's coordinates to those of its frame, as three columns: the scale, shear and
/// mirroring that it and its ancestors add up to. Its children's poses have to make up for it.
#[derive(Clone, Copy)]
pub(super) struct Distortion([Vector; 3]);

impl Pose {
    pub(super) const NONE: Self = Self { translation: [0.0; 3], rotation: [0.0, 0.0, 0.0, 1.0] };
}

impl Distortion {
    pub(super) const NONE: Self = Self([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]);

    /// The distortion above `root`: the shortest rotation that takes its `up` to Z.
    pub(super) fn upright(root: &SceneNode) -> Self {
        let up = root.property("up").and_then(|up| match up {
            Value::Tensor(up) => Value::Array(up.elements().take(4).collect()).as_floats(),
            list => list.as_floats(),
        });
        let [x, y, z] = up.and_then(unit).unwrap_or([0.0, 1.0, 0.0]);
        if z < NOISE - 1.0 {
            return Self([[1.0, 0.0, 0.0], [0.0, -1.0, 0.0], [0.0, 0.0, -1.0]]);
        }
        let k = 1.0 / (1.0 + z);
        Self([[1.0 - k * x * x, -k * x * y, x], [-k * x * y, 1.0 - k * y * y, y], [-x, -y, z]])
    }

    /// The pose and the distortion of a child with this local matrix. `None` unless they are finite.
    pub(super) fn split(&self, local: &[[f64; 4]; 4]) -> Option<(Pose, Self)> {
        let column = |j: usize| from_fn(|i| (0..3).map(|k| self.0[k][i] * local[k][j]).sum());
        let (columns, translation): ([Vector; 3], Vector) = (from_fn(column), column(3));
        if !columns.as_flattened().iter().chain(&translation).all(|number| number.is_finite()) {
            return None;
        }
        let axes = axes(columns);
        let distortion = Self(columns.map(|column| axes.map(|axis| dot(axis, column))));
        Some((Pose { translation, rotation: quaternion(axes) }, distortion))
    }

    /// Without some tolerance, every turn of a node would seem to move all that hangs from it.
    pub(super) fn is_near(&self, other: &Self) -> bool {
        let is_near =
            |(a, b): (Vector, Vector)| length(from_fn(|i| a[i] - b[i])) <= NOISE * length(a);
        self.0.into_iter().zip(other.0).all(is_near)
    }
}

/// Right-handed unit axes, along the first of `columns` and in the plane of the first two. Where a
/// scale of 0 has left no such plane, another pair serves.
fn axes(columns: [Vector; 3]) -> [Vector; 3] {
    let mut units = columns.map(|column| unit(column).unwrap_or_default());
    // As in three.js, a mirror counts as one in X.
    if dot(cross(units[0], units[1]), units[2]) < 0.0 {
        units[0] = units[0].map(|number| -number);
    }
    let from_pair = |first: usize| {
        let normal = Some(cross(units[first], units[(first + 1) % 3]));
        let normal = unit(normal.filter(|normal| length(*normal) > NOISE)?)?;
        let mut axes = [units[first], cross(normal, units[first]), normal];
        axes.rotate_right(first);
        Some(axes)
    };
    (0..3).find_map(from_pair).unwrap_or(Distortion::NONE.0)
}

fn quaternion([x, y, z]: [Vector; 3]) -> [f64; 4] {
    // Each row is the quaternion, times four times one of its parts. The largest part loses the least.
    let multiples = [
        [1.0 + x[0] - y[1] - z[2], x[1] + y[0], z[0] + x[2], y[2] - z[1]],
        [x[1] + y[0], 1.0 - x[0] + y[1] - z[2], y[2] + z[1], z[0] - x[2]],
        [z[0] + x[2], y[2] + z[1], 1.0 - x[0] - y[1] + z[2], x[1] - y[0]],
        [y[2] - z[1], z[0] - x[2], x[1] - y[0], 1.0 + x[0] + y[1] + z[2]],
    ];
    let best =
        (0..3).fold(3, |best, i| if multiples[i][i] > multiples[best][best] { i } else { best });
    let multiple = multiples[best];
    let length = multiple.iter().map(|part| part * part).sum::<f64>().sqrt();
    multiple.map(|part| part / length.copysign(multiple[3]))
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

fn length(vector: Vector) -> f64 {
    dot(vector, vector).sqrt()
}

fn unit(vector: Vector) -> Option<Vector> {
    let length = length(vector);
    length.is_normal().then(|| vector.map(|number| number / length))
}
