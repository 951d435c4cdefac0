//! Splitting a placement into the rigid part that a frame can have, and the rest.

use glam::{DMat3, DMat4, DQuat, DVec3};

use crate::{SceneNode, Value};

/// More than rounding a quaternion to 32 bits does to the length of an axis.
const NOISE: f64 = 1e-6;

/// Where a frame is in its parent's.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Pose {
    pub(super) translation: DVec3,
    pub(super) rotation: DQuat,
}

/// What takes a node's coordinates to those of its frame: the scale, shear and mirroring that it and
/// its ancestors add up to. Its children's poses have to make up for it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Distortion(DMat3);

impl Distortion {
    /// What stands above `root`: the shortest turn that takes its `up` to Z. Unlike a quaternion, this
    /// formula is exact for the usual axes.
    pub(super) fn upright(root: &SceneNode) -> Self {
        let up = root.property("up").and_then(|up| match up {
            Value::Tensor(up) => Value::Array(up.elements().take(4).collect()).as_floats(),
            list => list.as_floats(),
        });
        let [x, y, z] =
            up.and_then(|up| DVec3::from(up).try_normalize()).unwrap_or(DVec3::Y).into();
        if z < NOISE - 1.0 {
            return Self(DMat3::from_diagonal(DVec3::new(1.0, -1.0, -1.0)));
        }
        let k = 1.0 / (1.0 + z);
        let columns =
            [[1.0 - k * x * x, -k * x * y, x], [-k * x * y, 1.0 - k * y * y, y], [-x, -y, z]];
        Self(DMat3::from_cols_array_2d(&columns))
    }

    /// The pose and the distortion of a child with this local matrix. `None` unless they are finite.
    pub(super) fn split(&self, local: &DMat4) -> Option<(Pose, Self)> {
        let linear = self.0 * DMat3::from_mat4(*local);
        let translation = self.translation(local.w_axis.truncate())?;
        if !linear.is_finite() {
            return None;
        }
        let axes = axes(linear);
        let rotation = DQuat::from_mat3(&axes).normalize();
        let rotation = if rotation.w.is_sign_negative() { -rotation } else { rotation };
        Some((Pose { translation, rotation }, Self(axes.transpose() * linear)))
    }

    /// The translation of a child at this position, if it is finite.
    pub(super) fn translation(&self, position: DVec3) -> Option<DVec3> {
        Some(self.apply(position)).filter(|translation| translation.is_finite())
    }

    /// How much it stretches each axis. A mirror makes X negative.
    pub(super) fn scale(&self) -> DVec3 {
        self.0.diagonal()
    }

    pub(super) fn apply(&self, point: DVec3) -> DVec3 {
        self.0 * point
    }

    /// Without some tolerance, every turn of a node would seem to move all that hangs from it.
    pub(super) fn is_near(&self, other: &Self) -> bool {
        (0..3).all(|i| self.0.col(i).distance(other.0.col(i)) <= NOISE * self.0.col(i).length())
    }
}

/// Right-handed unit axes, along the first column of `linear` and in the plane of the first two. Where a
/// scale of 0 has left no such plane, another pair serves.
fn axes(linear: DMat3) -> DMat3 {
    let mut units = [0, 1, 2].map(|i| linear.col(i).normalize_or_zero());
    // As in three.js, a mirror counts as one in X.
    if units[0].cross(units[1]).dot(units[2]) < 0.0 {
        units[0] = -units[0];
    }
    let from_pair = |first: usize| {
        let normal = units[first].cross(units[(first + 1) % 3]);
        let normal = (normal.length() > NOISE).then(|| normal.normalize())?;
        let mut axes = [units[first], normal.cross(units[first]), normal];
        axes.rotate_right(first);
        Some(DMat3::from_cols(axes[0], axes[1], axes[2]))
    };
    (0..3).find_map(from_pair).unwrap_or_default()
}
