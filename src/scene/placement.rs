//! Where a node is, by the conventions of three.js, which draws vuer's scenes.

use super::graph::SceneGraph;
use super::node::SceneNode;
use crate::error::{Malformed, Result};
use crate::value::Value;
use crate::value::object::Object;

type Matrix = [[f64; 4]; 4];
/// What is wrong with a value, if it cannot be read.
type Read<T> = std::result::Result<T, String>;

const IDENTITY: Matrix =
    [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]];
const EULER_ORDERS: [&str; 6] = ["XYZ", "XZY", "YXZ", "YZX", "ZXY", "ZYX"];
const PARTS: [&str; 5] = ["matrix", "position", "quaternion", "rotation", "scale"];
/// Every property that may place a node.
pub(crate) const SPELLINGS: [&str; 11] = [
    "position",
    "quaternion",
    "rotation",
    "matrix",
    "scale",
    "transform",
    "transform.position",
    "transform.quaternion",
    "transform.rotation",
    "transform.matrix",
    "transform.scale",
];
/// More than inverting a matrix in 32 bits leaves in its last row.
const NOISE: f64 = 1e-4;

/// The properties that count for a node's placement.
#[derive(Default)]
struct Parts {
    columns: Option<[f64; 16]>,
    position: Option<[f64; 3]>,
    quaternion: Option<[f64; 4]>,
    rotation: Option<([f64; 3], Option<&'static str>)>,
    scale: Option<[f64; 3]>,
}

impl SceneNode {
    /// The 4 x 4 matrix, by rows, that takes this node's coordinates to its parent's: `scale` first,
    /// then `quaternion` or else `rotation`, and then `position`.
    ///
    /// | Property | Is |
    /// |---|---|
    /// | `position` | `[x, y, z]` |
    /// | `quaternion` | `[x, y, z, w]`. As in three.js, it is not normalised. |
    /// | `rotation` | Euler angles in radians, and maybe their order; `"XYZ"` by default |
    /// | `scale` | `[x, y, z]`, or one number for all |
    /// | `matrix` | In place of all the others: 4 x 4 or 3 x 4 by rows, or 16 numbers by columns |
    ///
    /// Each may be nested lists or a tensor. Dimensions of length 1 are ignored, so a vector may be a
    /// column. Each may also be named `transform.position` and so on, or lie in an object
    /// `transform`; those come first. An array `transform` is a matrix. Null counts as absent.
    ///
    /// If one cannot be read, the whole matrix is NaN, and [`placement`](Self::placement) says why.
    pub fn local_matrix(&self) -> [[f64; 4]; 4] {
        let Ok(parts) = self.parts() else { return [[f64::NAN; 4]; 4] };
        if let Some(columns) = parts.columns {
            return matrix(|row, column| columns[4 * column + row]);
        }
        let turn = parts.quaternion.map(quaternion_turn).or(parts.rotation.map(euler_turn));
        let (turn, scale) = (turn.unwrap_or(IDENTITY), parts.scale.unwrap_or([1.0; 3]));
        let position = parts.position.unwrap_or([0.0; 3]);
        matrix(|row, column| match (row, column) {
            (3, _) => IDENTITY[row][column],
            (_, 3) => position[row],
            _ => turn[row][column] * scale[column],
        })
    }

    /// The properties that count for [`local_matrix`](Self::local_matrix), as vuer's viewer takes
    /// them: flat lists under their plain names, and `matrix` by columns.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if one of them cannot be read.
    pub fn placement(&self) -> Result<Object> {
        let Parts { columns, position, quaternion, rotation, scale } = self.parts()?;
        let list = |numbers: &[f64], order: Option<&str>| {
            let numbers = numbers.iter().map(|number| Value::from(*number));
            Value::Array(numbers.chain(order.map(Value::from)).collect())
        };
        let all = [
            ("matrix", columns.map(|numbers| list(&numbers, None))),
            ("position", position.map(|numbers| list(&numbers, None))),
            ("quaternion", quaternion.map(|numbers| list(&numbers, None))),
            ("rotation", rotation.map(|(angles, order)| list(&angles, order))),
            ("scale", scale.map(|numbers| list(&numbers, None))),
        ];
        Ok(all.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    fn parts(&self) -> Result<Parts> {
        let mut found = [None; PARTS.len()];
        let mut offer = |rank: usize, name: &str, value| {
            let Some(part) = PARTS.iter().position(|part| *part == name) else { return };
            if !Value::is_null(value) && found[part].is_none_or(|(best, _)| rank < best) {
                found[part] = Some((rank, value));
            }
        };
        // A scan of a node's few properties is quicker than a look-up for each spelling.
        if self.0.properties.len() <= SPELLINGS.len() {
            self.properties().for_each(|(path, value)| spelled(path, value, &mut offer));
        } else {
            let held = SPELLINGS.iter().filter_map(|path| Some((path, self.property(path)?)));
            held.for_each(|(path, value)| spelled(path, value, &mut offer));
        }
        let [matrix, position, quaternion, rotation, scale] =
            std::array::from_fn(|part| found[part].map(|(_, value)| (PARTS[part], value)));

        if let columns @ Some(_) = self.read(matrix, columns)? {
            return Ok(Parts { columns, ..Parts::default() });
        }
        let quaternion = self.read(quaternion, vector)?;
        let rotation = self.read(rotation.filter(|_| quaternion.is_none()), euler)?;
        let scale = self.read(scale, |scale| match scalar(scale) {
            Some(factor) => Ok([factor; 3]),
            None => vector(scale),
        })?;
        let position = self.read(position, vector)?;
        Ok(Parts { columns: None, position, quaternion, rotation, scale })
    }

    #[inline]
    fn read<T>(
        &self,
        part: Option<(&str, &Value)>,
        by: fn(&Value) -> Read<T>,
    ) -> Result<Option<T>> {
        let Some((name, value)) = part else { return Ok(None) };
        by(value).map(Some).map_err(|cause| {
            let key = String::from_iter(self.key().chars().take(200));
            Malformed::new("", format!("the {name} of node {key:?} cannot be read: {cause}")).into()
        })
    }
}

/// Offers each part that a property may hold, with a rank. The lowest rank counts.
#[inline]
fn spelled<'a>(path: &str, value: &'a Value, offer: &mut impl FnMut(usize, &str, &'a Value)) {
    match (path.strip_prefix("transform."), value) {
        (Some(name), _) => offer(0, name, value),
        _ if path != "transform" => offer(2, path, value),
        (_, Value::Array(_) | Value::Tensor(_)) => offer(1, "matrix", value),
        (_, Value::Object(parts)) => parts.iter().for_each(|(name, part)| offer(1, name, part)),
        _ => {}
    }
}

impl SceneGraph {
    /// The node that lists `key` as a child. The root has none, and neither has a tombstone.
    pub fn parent(&self, key: &str) -> Option<&SceneNode> {
        self.parents(key).filter(|_| key != self.root_key()).find_map(|parent| self.node(parent))
    }

    /// The 4 x 4 matrix, by rows, that takes the coordinates of the node `key` to the world's: the
    /// product of its ancestors' [local matrices](SceneNode::local_matrix) and its own. `None` if
    /// there is no such node. If it does not hang from the root, its topmost ancestor stands in the
    /// world. It is NaN if one of their placements cannot be read.
    ///
    /// ```
    /// use scenelog::{SceneGraph, SceneNode};
    ///
    /// let (mut arm, mut hand) = (SceneNode::new("arm", "Group"), SceneNode::new("hand", "Box"));
    /// arm.set_property("scale", 2.0);
    /// arm.set_children(["hand"]);
    /// hand.set_property("position", [0.0, 1.5, 0.0]);
    ///
    /// let rows = SceneGraph::from_nodes("arm", [arm, hand]).world_matrix("hand").unwrap();
    /// assert_eq!(rows.map(|row| row[3]), [0.0, 3.0, 0.0, 1.0]); // where the hand is
    /// ```
    pub fn world_matrix(&self, key: &str) -> Option<[[f64; 4]; 4]> {
        // Inserts can make a cycle.
        let mut seen = foldhash::HashSet::default();
        std::iter::successors(self.node(key), |node| self.parent(node.key()))
            .take_while(|node| seen.insert(node.key()))
            .map(SceneNode::local_matrix)
            .reduce(|below, above| product(&above, &below))
    }
}

fn matrix(cell: impl Fn(usize, usize) -> f64) -> Matrix {
    std::array::from_fn(|row| std::array::from_fn(|column| cell(row, column)))
}

fn product(a: &Matrix, b: &Matrix) -> Matrix {
    matrix(|row, column| (0..4).map(|k| a[row][k] * b[k][column]).sum())
}

/// The dimensions of a tensor or of nested lists, without those of length 1.
fn shape(value: &Value) -> Vec<usize> {
    let mut shape = value.shape();
    shape.retain(|len| *len != 1);
    shape
}

/// Adds the elements of `value` by rows, until there are `most`. `None` if its rows are uneven.
fn gather(value: &Value, most: usize, all: &mut Vec<Value>) -> Option<()> {
    match value {
        Value::Tensor(tensor) => all.extend(tensor.elements().take(most - all.len())),
        Value::Array(items) => {
            let row = items.get(0).as_ref().map(shape);
            for item in items.iter().take(most) {
                if all.len() < most {
                    (Some(shape(&item)) == row).then(|| gather(&item, most, all))??;
                }
            }
        }
        element => all.push(element.clone()),
    }
    Some(())
}

/// The first `N` elements, if they are numbers.
fn leading<const N: usize>(value: &Value) -> Option<[f64; N]> {
    let mut all = Vec::with_capacity(N);
    gather(value, N, &mut all)?;
    let mut numbers = [0.0; N];
    for (index, number) in numbers.iter_mut().enumerate() {
        *number = all.get(index)?.as_f64()?;
    }
    Some(numbers)
}

fn mismatch(expected: &str, found: &Value) -> String {
    let lengths = Vec::from_iter(shape(found).iter().map(usize::to_string));
    let found = match lengths.is_empty() {
        true => found.kind().into(),
        false => format!("{} items that are not that", lengths.join(" x ")),
    };
    format!("expected {expected}, found {found}")
}

fn scalar(value: &Value) -> Option<f64> {
    leading(value).filter(|_| shape(value).is_empty()).map(|[number]| number)
}

/// As in three.js, further items are ignored.
fn vector<const N: usize>(value: &Value) -> Read<[f64; N]> {
    if let Some(floats) = value.as_array().and_then(|array| array.packed()?.first_chunk()) {
        return Ok(*floats);
    }
    let numbers = leading(value).filter(|_| shape(value).len() == 1);
    numbers.ok_or_else(|| mismatch(&format!("{N} numbers"), value))
}

fn euler(value: &Value) -> Read<([f64; 3], Option<&'static str>)> {
    let (angles, mut all) = (vector(value)?, Vec::new());
    let Some(named) = gather(value, 4, &mut all).and(all.get(3)) else { return Ok((angles, None)) };
    match EULER_ORDERS.into_iter().find(|order| *named == Value::from(*order)) {
        None => Err("its fourth item is no order such as \"XYZ\"; is it a quaternion?".into()),
        order => Ok((angles, order)),
    }
}

fn columns(value: &Value) -> Read<[f64; 16]> {
    let of_rows = |rows: &[f64]| {
        std::array::from_fn(|index| {
            let (row, column) = (index % 4, index / 4);
            rows.get(4 * row + column).copied().unwrap_or(IDENTITY[row][column])
        })
    };
    let columns = match shape(value)[..] {
        [16] => leading(value),
        [4, 4] => leading::<16>(value).map(|rows| of_rows(&rows)),
        [3, 4] => leading::<12>(value).map(|rows| of_rows(&rows)),
        _ => None,
    };
    let columns = columns.ok_or_else(|| mismatch("4 x 4, 3 x 4 or 16 numbers", value))?;
    // A transposed matrix has its translation there, and would put the node at the origin.
    if [3, 7, 11].iter().any(|index| columns[*index].abs() > NOISE) {
        return Err(
            "its last row does not begin 0, 0, 0, as if it were transposed; a 4 x 4 array \
                    goes by rows, and 16 numbers by columns"
                .into(),
        );
    }
    Ok(columns)
}

/// The two axes that follow `axis`, in turn.
fn others(axis: usize) -> (usize, usize) {
    ((axis + 1) % 3, (axis + 2) % 3)
}

fn quaternion_turn(q: [f64; 4]) -> Matrix {
    let mut turn = IDENTITY;
    for i in 0..3 {
        let (j, k) = others(i);
        turn[i][i] = 1.0 - 2.0 * (q[j] * q[j] + q[k] * q[k]);
        turn[j][k] = 2.0 * (q[j] * q[k] - q[i] * q[3]);
        turn[k][j] = 2.0 * (q[j] * q[k] + q[i] * q[3]);
    }
    turn
}

fn euler_turn((angles, order): ([f64; 3], Option<&str>)) -> Matrix {
    let about = |axis: usize| {
        let (mut turn, (j, k), (sin, cos)) = (IDENTITY, others(axis), libm::sincos(angles[axis]));
        (turn[j][j], turn[j][k], turn[k][j], turn[k][k]) = (cos, -sin, sin, cos);
        turn
    };
    let turns =
        order.unwrap_or(EULER_ORDERS[0]).bytes().map(|axis| about(usize::from(axis - b'X')));
    turns.reduce(|a, b| product(&a, &b)).unwrap_or(IDENTITY)
}
