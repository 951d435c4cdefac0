//! Where nodes are.

use scenelog::{Dtype, Object, SceneGraph, SceneNode, Tensor, Value};

/// Each node hangs from the one before. The last has the key `0`.
fn chain<const N: usize>(nodes: [Object; N]) -> SceneGraph {
    let node = |(height, properties): (usize, &Object)| {
        let mut node = SceneNode::new(height.to_string(), "Group");
        node.set_children(height.checked_sub(1).map(|below| below.to_string()));
        properties.iter().for_each(|(path, value)| node.set_property(path, value.clone()));
        node
    };
    SceneGraph::from_nodes((N - 1).to_string(), nodes.iter().rev().enumerate().map(node))
}

fn list(numbers: &[f64]) -> Value {
    Value::Array(numbers.iter().map(|number| Value::from(*number)).collect())
}

#[test]
fn a_world_matrix_is_that_of_three_js() {
    let ordered = [0.4.into(), (-0.5).into(), 0.6.into(), Value::from("ZXY")];
    let columns = [0., 1., 0., 0., -1., 0., 0., 0., 0., 0., 1., 0., 4., 5., 6., 1.];
    let graph = chain([
        Object::from([
            ("position", list(&[1.0, 2.0, 3.0])),
            ("rotation", list(&[0.1, 0.2, 0.3])),
            ("scale", Tensor::new(Dtype::Uint8, &[], vec![2]).unwrap().into()),
        ]),
        Object::from([
            ("quaternion", list(&[0.5, -0.5, 0.5, 0.5])),
            ("scale", list(&[1.0, 2.0, 3.0])),
            ("transform.position", list(&[0.0, 1.0, 0.0])),
        ]),
        Object::from([
            ("rotation", Value::Array(ordered.into_iter().collect())),
            ("position", list(&[-1.0, 0.0, 0.5])),
        ]),
        Object::from([("matrix", list(&columns))]),
    ]);
    // The last object's `matrixWorld` in three.js 0.188.
    let expected = [
        [-2.3769443861039337, 0.18167786353955329, 3.39428920239254, 8.646592645712753],
        [-3.057262062222671, 3.0927984546787677, -3.849950932566637, -49.50622542120863],
        [-0.8891239207014161, -1.4283847544262254, -1.4935625916610475, -6.797588788161059],
        [0.0, 0.0, 0.0, 1.0],
    ];
    let found = graph.world_matrix("0").unwrap();
    let mut cells = found.as_flattened().iter().zip(expected.as_flattened());
    assert!(cells.all(|(found, expected)| (found - expected).abs() < 1e-12), "{found:?}");
    assert_eq!(graph.world_matrix("absent"), None);
}

#[test]
fn a_cycle_is_climbed_once() {
    let step = || Object::from([("position", list(&[1.0, 0.0, 0.0]))]);
    let mut nodes = Vec::from_iter(chain([step(), step(), step()]).nodes().cloned());
    nodes.iter_mut().filter(|node| node.key() == "0").for_each(|node| node.set_children(["2"]));
    let graph = SceneGraph::from_nodes("elsewhere", nodes);
    assert_eq!(graph.world_matrix("1").unwrap()[0], [1.0, 0.0, 0.0, 3.0]);
}

fn tensor(shape: &[usize], numbers: &[f64]) -> Value {
    let bytes = Vec::from_iter(numbers.iter().flat_map(|number| (*number as f32).to_le_bytes()));
    Tensor::new(Dtype::Float32, shape, bytes).unwrap().into()
}

fn nested(shape: &[usize], numbers: &[f64]) -> Value {
    let [len, rest @ ..] = shape else { return numbers[0].into() };
    Value::Array(numbers.chunks(numbers.len() / len).map(|row| nested(rest, row)).collect())
}

/// A quarter turn about Z, at 1, 2, 3.
const ROWS: [f64; 16] = [0., -1., 0., 1., 1., 0., 0., 2., 0., 0., 1., 3., 0., 0., 0., 1.];
const COLUMNS: [f64; 16] = [0., 1., 0., 0., -1., 0., 0., 0., 0., 0., 1., 0., 1., 2., 3., 1.];

#[test]
fn a_matrix_may_be_an_array_by_rows_and_a_vector_a_column() {
    for array in [tensor, nested] {
        let matrices = [
            array(&[4, 4], &ROWS),
            array(&[1, 4, 4], &ROWS),
            array(&[3, 4], &ROWS[..12]),
            array(&[16, 1], &COLUMNS),
        ];
        for (matrix, path) in matrices.iter().flat_map(|it| [(it, "matrix"), (it, "transform")]) {
            let graph = chain([Object::from([(path, matrix.clone()), ("scale", "unread".into())])]);
            assert_eq!(graph.world_matrix("0").unwrap().as_flattened(), ROWS);
            let placement = graph.node("0").unwrap().placement().unwrap();
            assert_eq!(placement, Object::from([("matrix", list(&COLUMNS))]));
        }
        let graph = chain([Object::from([
            ("position", array(&[3, 1], &[1., 2., 3.])),
            ("quaternion", array(&[1, 4], &[0., 0., 1., 0.])),
            ("scale", array(&[1], &[2.])),
            ("matrix", Value::Null),
        ])]);
        let rows = [[-2., 0., 0., 1.], [0., -2., 0., 2.], [0., 0., 2., 3.], [0., 0., 0., 1.]];
        assert_eq!(graph.world_matrix("0"), Some(rows));
    }
}

#[test]
fn a_placement_that_cannot_be_read_is_nowhere_and_says_why() {
    let uneven = [&ROWS[..4], &ROWS[4..7], &ROWS[7..12], &ROWS[12..]].map(list);
    let cases = [
        ("matrix", nested(&[4, 4], &COLUMNS), "transposed"),
        ("matrix", list(&ROWS), "transposed"),
        ("matrix", tensor(&[3, 3], &ROWS[..9]), "3 x 3"),
        ("matrix", Value::Array(uneven.into_iter().collect()), "4 x 4"),
        ("position", list(&[1., 2.]), "3 numbers"),
        ("position", list(&[]), "3 numbers"),
        ("position", tensor(&[4, 4], &ROWS), "4 x 4"),
        ("position", Object::from([("x", Value::from(1))]).into(), "an object"),
        ("rotation", list(&[0., 0., 0., 1.]), "quaternion"),
        ("quaternion", list(&[0., 0., 1.]), "4 numbers"),
        ("scale", "big".into(), "a string"),
    ];
    for (path, value, words) in cases {
        let graph = chain([Object::from([(path, value)]), Object::new()]);
        assert!(graph.world_matrix("0").unwrap().as_flattened().iter().all(|cell| cell.is_nan()));
        let error = graph.node("1").unwrap().placement().unwrap_err().to_string();
        assert!(
            error.contains(&format!("{path} of node \"1\"")) && error.contains(words),
            "{error}"
        );
    }
}
