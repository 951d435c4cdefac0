//! Operations on vectors, Euler angles and quaternions.
//!
//! Terms are summed in vuer's order, because that decides the last bit and the sign of a zero.

use super::property::{EditResult, read, read_both};
use super::scalar::Arithmetic;
use crate::message::Operation;
use crate::value::{Number, Value};

const VECTOR: &str = "an array of 3 numbers";
const QUATERNION: &str = "an array of 4 numbers";
const ORIGIN: [Number; 3] = [Number::Int(0); 3];
const IDENTITY: [Number; 4] = [Number::Int(0), Number::Int(0), Number::Int(0), Number::Int(1)];

fn result<const N: usize>(numbers: [Number; N]) -> EditResult {
    Ok(Some(numbers.map(Number::to_value).into()))
}

/// The first `N` numbers of a list, or of a tensor that stands for one. Only a property can be a
/// tensor: as an operand it is refused before this.
fn leading<const N: usize>(value: &Value) -> Option<[Number; N]> {
    match value {
        Value::Tensor(tensor) if matches!(tensor.shape(), [3 | 4]) => {
            Value::Array(tensor.elements().collect()).leading_numbers()
        }
        list => list.leading_numbers(),
    }
}

/// Combines the first three components; any others are dropped.
pub(super) fn each(
    op: &Operation,
    current: Option<&mut Value>,
    arithmetic: Arithmetic,
) -> EditResult {
    let (a, b) = read_both(op, current, [arithmetic.0; 3], VECTOR, leading)?;
    result([0, 1, 2].map(|axis| arithmetic.1(a[axis], b[axis])))
}

pub(super) fn apply_euler(op: &Operation, current: Option<&mut Value>) -> EditResult {
    let (mut v, angles) = read_both(op, current, ORIGIN, VECTOR, Value::components)?;
    // A turn about one axis mixes the other two.
    for (angle, (i, j)) in angles.into_iter().zip([(1, 2), (2, 0), (0, 1)]) {
        let [sin, cos] = [libm::sin, libm::cos].map(|f| Number::Float(f(angle.to_f64())));
        let lead = if i == 2 { -v[j] * sin + v[i] * cos } else { v[i] * cos - v[j] * sin };
        (v[i], v[j]) = (lead, v[i] * sin + v[j] * cos);
    }
    result(v)
}

pub(super) fn apply_quaternion(op: &Operation, current: Option<&mut Value>) -> EditResult {
    let v = read(current.as_deref(), ORIGIN, VECTOR, Value::components)?;
    let q = read(Some(&op.value), IDENTITY, QUATERNION, Value::components)?;
    let (w, axes) = (q[3], [(0, 1, 2), (1, 2, 0), (2, 0, 1)]);
    // The product q * v has the vector part t and the scalar part s; times q's conjugate.
    let t = axes.map(|(i, j, k)| w * v[i] + q[j] * v[k] - q[k] * v[j]);
    let s = -q[0] * v[0] - q[1] * v[1] - q[2] * v[2];
    result(axes.map(|(i, j, k)| t[i] * w + s * -q[i] + t[j] * -q[k] - t[k] * -q[j]))
}

/// The Hamilton product, with the scalar part last.
pub(super) fn multiply_quaternion(op: &Operation, current: Option<&mut Value>) -> EditResult {
    let (p, q) = read_both(op, current, IDENTITY, QUATERNION, Value::components)?;
    result([
        p[3] * q[0] + p[0] * q[3] + p[1] * q[2] - p[2] * q[1],
        p[3] * q[1] - p[0] * q[2] + p[1] * q[3] + p[2] * q[0],
        p[3] * q[2] + p[0] * q[1] - p[1] * q[0] + p[2] * q[3],
        p[3] * q[3] - p[0] * q[0] - p[1] * q[1] - p[2] * q[2],
    ])
}
