//! Tensors as values: what is valid, what is equal, and what operations make of them.

use std::sync::Arc;

use scenelog::{
    DictForm, Dtype, Error, Object, OpType, Operation, OperationMeta, SceneGraph, Store, Tensor,
    Text, Value, apply_operation,
};

use crate::support::{Place, message, stored};

pub fn tensor(dtype: Dtype, shape: &[usize], data: &[u8]) -> Value {
    Tensor::new(dtype, shape, data).unwrap().into()
}

pub fn floats(numbers: &[f32]) -> Value {
    let data = Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes()));
    tensor(Dtype::Float32, &[numbers.len()], &data)
}

/// Each dtype in several shapes.
pub fn assorted() -> Vec<Value> {
    let shapes: [&[usize]; 5] = [&[], &[0], &[2, 0, 70_000], &[2, 150], &[1; 32]];
    let each = Dtype::ALL.iter().flat_map(|dtype| shapes.map(|shape| (*dtype, shape)));
    let build = |(dtype, shape): (Dtype, &[usize])| {
        let len = shape.iter().product::<usize>() * dtype.size();
        let bound = if dtype == Dtype::Bool { 2 } else { 256 };
        tensor(dtype, shape, &Vec::from_iter((0..len).map(|at| (at * 37 % bound) as u8)))
    };
    each.map(build).collect()
}

pub fn set(value: impl Into<Value>) -> Operation {
    Operation::new(OpType::StringSet, "scene", "p", value)
}

fn graph_with(property: &Value) -> SceneGraph {
    let (mut graph, mut meta) = (SceneGraph::new(), OperationMeta::new(1, "a"));
    meta.timestamp = 0.0;
    apply_operation(&mut graph, &set(property.clone()), &meta).unwrap();
    graph
}

fn applied(property: &Value, otype: OpType, operand: impl Into<Value>) -> Result<Value, Error> {
    let (mut graph, op) = (graph_with(property), Operation::new(otype, "scene", "p", operand));
    apply_operation(&mut graph, &op, &OperationMeta::new(2, "a"))?;
    Ok(graph.node("scene").unwrap().property("p").unwrap().clone())
}

#[test]
fn a_tensor_must_be_what_its_shape_says() {
    let refusal = |dtype, shape: &[usize], data: &[u8]| {
        Tensor::new(dtype, shape, data).unwrap_err().to_string()
    };
    assert_eq!(
        refusal(Dtype::Float32, &[2, 3], &[0; 23]),
        "data: a float32 tensor of shape [2, 3] takes 24 bytes, found 23"
    );
    assert!(refusal(Dtype::Uint8, &[], &[]).contains("takes 1 bytes"));
    assert!(refusal(Dtype::Bool, &[2], &[1, 2]).contains("0 or 1"));
    assert!(refusal(Dtype::Uint8, &[1; 33], &[0]).contains("33 dimensions"));
    // The first product wraps to 0.
    for shape in [&[1 << 16; 4][..], &[0, usize::MAX, 2], &[1 << 31]] {
        assert!(refusal(Dtype::Uint8, shape, &[]).contains("2 GiB"));
    }
}

#[test]
fn more_than_a_few_bytes_are_shared_and_a_value_is_no_larger() {
    let data: Arc<[u8]> = Arc::new([1; 64]);
    let tensor = Tensor::new(Dtype::Int16, &[32], data.clone()).unwrap();
    assert_eq!(Value::from(tensor).as_tensor().unwrap().data().as_ptr(), data.as_ptr());
    assert!(size_of::<Value>() <= size_of::<Text>() + size_of::<usize>());
    assert_eq!(size_of::<Tensor>(), size_of::<usize>());
}

#[test]
fn elements_are_read_by_their_dtype() {
    let cases: [(Dtype, &[u8], Value); 12] = [
        (Dtype::Bool, &[1], true.into()),
        (Dtype::Int8, &[0xfe], (-2).into()),
        (Dtype::Int16, &(-300i16).to_le_bytes(), (-300).into()),
        (Dtype::Int32, &i32::MIN.to_le_bytes(), i32::MIN.into()),
        (Dtype::Int64, &i64::MIN.to_le_bytes(), i64::MIN.into()),
        (Dtype::Uint8, &[0xfe], 254.into()),
        (Dtype::Uint16, &[0, 0xff], 0xff00.into()),
        (Dtype::Uint32, &[0xff; 4], u32::MAX.into()),
        (Dtype::Uint64, &[0xff; 8], u64::MAX.into()),
        (Dtype::Float16, &[0, 0xbe], (-1.5).into()),
        (Dtype::Float32, &0.1f32.to_le_bytes(), 0.1f32.into()),
        (Dtype::Float64, &0.1f64.to_le_bytes(), 0.1.into()),
    ];
    for (dtype, data, expected) in cases {
        assert_eq!(Vec::from_iter(Tensor::new(dtype, &[], data).unwrap().elements()), [expected]);
        assert_eq!(dtype.to_string().parse::<Dtype>().unwrap(), dtype);
    }
    assert_eq!(floats(&[1.0, 2.0]).as_floats(), Some([1.0, 2.0]));
    assert_eq!(floats(&[1.0, 2.0]).as_floats::<3>(), None);
}

#[test]
fn the_dtype_the_shape_and_each_bit_count() {
    let values = [
        tensor(Dtype::Uint8, &[2], &[0, 1]),
        tensor(Dtype::Int8, &[2], &[0, 1]),
        tensor(Dtype::Uint8, &[1, 2], &[0, 1]),
        tensor(Dtype::Uint8, &[2], &[1, 1]),
        floats(&[0.0]),
        floats(&[-0.0]),
        floats(&[f32::NAN]),
        Value::bytes([0, 1]),
        Value::from([0, 1]),
    ];
    for (i, a) in values.iter().enumerate() {
        for (j, b) in values.iter().enumerate() {
            let b = Value::from_msgpack(&b.to_msgpack()).unwrap();
            assert_eq!(*a == b, i == j);
            assert_eq!(graph_with(a).content_hash() == graph_with(&b).content_hash(), i == j);
        }
    }
    let list = Value::from(values.clone());
    let copy = Value::from_json(&list.to_json()).unwrap();
    assert_eq!(applied(&list, OpType::ArrayUnion, copy).unwrap(), list);
    let rest = applied(&list, OpType::ArrayRemove, values[0].clone()).unwrap();
    assert_eq!(rest, values[1..].to_vec().into());
}

#[test]
fn the_content_hash_has_the_bytes_of_the_format() {
    let count = |count: u64| count.to_le_bytes().to_vec();
    let text = |text: &str| [count(text.len() as u64), text.into()].concat();
    let zero = [vec![4], count(0)].concat();
    let names = ["scene", "Scene", "Root"].map(text).concat();
    let node = [names, count(0), count(0), count(1), zero.clone(), zero, vec![0]].concat();
    let value = [vec![9, 6], count(2), count(1), count(2), count(4), vec![1, 2, 3, 4]].concat();
    let bytes = [text("scene"), count(1), node, count(1), text("p"), value].concat();
    let graph = graph_with(&tensor(Dtype::Uint16, &[1, 2], &[1, 2, 3, 4]));
    assert_eq!(graph.content_hash().as_bytes(), blake3::hash(&bytes).as_bytes());
}

#[test]
fn sets_take_a_tensor_and_arithmetic_does_not() {
    let operand = floats(&[1.0, 2.0, 3.0]);
    for &otype in OpType::ALL {
        let (name, result) = (otype.as_str(), applied(&[0; 3].into(), otype, operand.clone()));
        if name.ends_with(".set") && otype != OpType::ObjectSet {
            assert_eq!(result.unwrap(), operand);
        } else if !["array.", "node.", "meta."].iter().any(|family| name.starts_with(family)) {
            assert!(result.unwrap_err().to_string().ends_with("found a tensor"), "{name}");
        }
    }
}

#[test]
fn arithmetic_reads_a_short_tensor_as_its_list() {
    let halves = tensor(Dtype::Float16, &[3], &[0, 0x3c, 0, 0xc0, 0, 0x38]);
    let properties = [
        (halves, Value::from([1.0, -2.0, 0.5])),
        (tensor(Dtype::Int8, &[3], &[1, 0xff, 3]), [1, -1, 3].into()),
        (floats(&[0.5, 0.5, -0.5, 0.5]), [0.5, 0.5, -0.5, 0.5].into()),
    ];
    let by_three = [OpType::Vector3Add, OpType::Vector3Multiply, OpType::EulerAdd];
    let by_three = by_three.into_iter().chain([OpType::Vector3ApplyEuler]).map(|otype| (otype, 3));
    let by_four = [(OpType::Vector3ApplyQuaternion, 4), (OpType::QuaternionMultiply, 4)];
    let mut results = 0;
    for (otype, len) in by_three.chain(by_four) {
        for (tensor, list) in &properties {
            let result = applied(tensor, otype, vec![2; len]).ok();
            assert_eq!(result, applied(list, otype, vec![2; len]).ok(), "{otype}");
            results += usize::from(result.is_some());
        }
    }
    assert_eq!(results, 14);
}

#[test]
fn other_operations_on_a_tensor_are_skipped() {
    let operands = [
        1.into(),
        true.into(),
        "#102030".into(),
        [1; 3].into(),
        [1; 4].into(),
        Object::new().into(),
    ];
    let properties = [
        floats(&[1.0; 2]),
        floats(&[1.0; 5]),
        tensor(Dtype::Uint8, &[], &[1]),
        tensor(Dtype::Uint8, &[1, 3], &[1; 3]),
        tensor(Dtype::Bool, &[3], &[1; 3]),
    ];
    let edits = OpType::ALL.iter().filter(|otype| {
        !(otype.as_str().ends_with(".set")
            || otype.as_str().starts_with("node.")
            || otype.is_meta())
    });
    for (&otype, property) in edits.flat_map(|otype| properties.iter().map(move |p| (otype, p))) {
        let refusals =
            operands.iter().map(|v: &Value| applied(property, otype, v.clone()).unwrap_err());
        let skips =
            Vec::from_iter(refusals.filter(|error| matches!(error, Error::CannotApply { .. })));
        assert!(skips[0].to_string().contains("holds a tensor"), "{otype}");
    }
}

#[test]
fn a_store_keeps_tensors_in_its_journal_snapshot_and_history() {
    let (place, all) = (Place::new(), Value::from(assorted()));
    let insert = Operation::node_insert("cloud", "PointCloud");
    let messages = [
        message("a", 1, 1, [insert.with_value(Object::from([("vertices", floats(&[1.0; 9]))]))]),
        message("a", 2, 2, [set(all.clone())]),
    ];
    let store = place.open();
    store.append_batch(messages.clone()).unwrap();
    let (graph, killed) = (store.graph(), place.killed());
    assert_eq!(graph.node("scene").unwrap().property("p"), Some(&all));
    store.checkpoint().unwrap();
    store.close().unwrap();
    for store in [place.open(), killed.open()] {
        assert_eq!((store.graph(), stored(&store)), (graph.clone(), messages.to_vec()));
    }
}

#[test]
fn a_message_with_another_tensor_conflicts() {
    let store = Store::in_memory().unwrap();
    let append = |number| store.append(message("a", 1, 1, [set(floats(&[number]))]));
    assert_eq!((append(1.0).unwrap().position, append(1.0).unwrap().position), (Some(1), None));
    assert!(matches!(append(2.0), Err(Error::Conflict { .. })));
}
