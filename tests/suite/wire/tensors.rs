//! Tensors in the dict form, and the objects that look like them.

use scenelog::{
    DictForm, Dtype, MAX_MESSAGE_BYTES, MAX_NESTING, Message, MessageReader, Object, Operation,
    Store, Tensor, Value, VectorClock,
};

use crate::scene::tensors::{assorted, floats, set, tensor};
use crate::support::message;

fn under(key: &str, value: impl Into<Value>) -> Value {
    Object::from([(key, value.into())]).into()
}

fn fields(dtype: &str, shape: impl Into<Value>, data: Value) -> Object {
    Object::from([("dtype", dtype.into()), ("shape", shape.into()), ("data", data)])
}

fn try_message(value: Value) -> scenelog::Result<Message> {
    Message::new("a:1", "a", VectorClock::new(), 1, 0.0, [set(value)])
}

fn assert_round_trips(value: Value) {
    let sent = try_message(value).unwrap();
    assert_eq!(Message::from_value(&sent.to_value()).unwrap(), sent);
    assert_eq!(Message::from_json(&sent.to_json()).unwrap(), sent);
    for bytes in [sent.to_json().into_bytes(), sent.to_msgpack()] {
        assert_eq!(MessageReader::new(&bytes[..]).next().unwrap().unwrap(), sent);
    }
    assert_eq!(serde_json::to_string(&sent).unwrap(), sent.to_json());
    assert_eq!(serde_json::from_str::<Message>(&sent.to_json()).unwrap(), sent);
    assert_eq!(rmp_serde::to_vec(&sent).unwrap(), sent.to_msgpack());
    assert_eq!(rmp_serde::from_slice::<Message>(&sent.to_msgpack()).unwrap(), sent);
}

#[test]
fn a_tensor_is_spelled_alike_in_both_forms() {
    let value = tensor(Dtype::Uint8, &[1, 3], &[1, 2, 3]);
    let json = r#"{"$tensor":{"dtype":"uint8","shape":[1,3],"data":{"$bytes":"AQID"}}}"#;
    assert_eq!(value.to_json(), json);
    let packed =
        b"\x81\xa7$tensor\x83\xa5dtype\xa5uint8\xa5shape\x92\x01\x03\xa4data\xc4\x03\x01\x02\x03";
    assert_eq!(value.to_msgpack(), packed);
    let reordered = r#"{"$tensor":{"data":{"$bytes":"AQID"},"shape":[1.0,3],"dtype":"uint8"}}"#;
    assert_eq!(Value::from_json(reordered).unwrap(), value);
    assert_eq!(Tensor::unescape(Tensor::escape(&value).unwrap()).unwrap(), value);
    assorted().into_iter().for_each(assert_round_trips);
}

#[test]
fn an_object_that_looks_like_a_tensor_stays_an_object() {
    for dtype in ["uint8", "mine"] {
        for key in ["$tensor", "$$tensor"] {
            let object = under(key, fields(dtype, [1], Value::bytes([7])));
            assert!(object.to_json().starts_with(&format!("{{\"${key}\"")));
            assert_round_trips(object);
        }
    }
}

#[test]
fn other_uses_of_the_key_are_spelled_as_they_are() {
    let mut more = fields("uint8", [1], Value::bytes([7]));
    more.insert("unit", "m");
    let others = [
        Value::from("text"),
        floats(&[1.0]),
        more.into(),
        fields("float32", [2], [1.0, 2.0].into()).into(),
        fields("uint8", [1], under("$bytes", "Bw==")).into(),
    ];
    for (key, other) in others.iter().flat_map(|other| [("$tensor", other), ("$$tensor", other)]) {
        let object = under(key, other.clone());
        assert_eq!(object.to_json(), format!("{{\"{key}\":{}}}", other.to_json()));
        assert_round_trips(object);
    }
}

#[test]
fn a_bad_tensor_is_explained() {
    let ones = format!("{:?}", [1; 33]);
    for (dtype, shape, complaint) in [
        ("complex64", "[1]", "value.$tensor.dtype: expected one of bool, int8,"),
        ("uint8", "[-1]", "value.$tensor.shape: expected an array of whole numbers"),
        ("uint8", "[0.5]", "value.$tensor.shape: expected an array of whole numbers"),
        ("uint8", "[[1]]", "value.$tensor.shape: expected an array of whole numbers"),
        ("uint8", "[4294967296, 4294967296]", "past the limit of 2 GiB"),
        ("uint8", &ones, "33 dimensions"),
        ("int16", "[1]", "takes 2 bytes, found 1"),
        ("bool", "[1]", "must be 0 or 1"),
    ] {
        let bad = format!(
            r#"{{"$tensor":{{"dtype":"{dtype}","shape":{shape},"data":{{"$bytes":"Bw=="}}}}}}"#
        );
        let json = message("a", 1, 1, [set("?")]).to_json().replace("\"?\"", &bad);
        let error = MessageReader::new(json.as_bytes()).next().unwrap().unwrap_err().to_string();
        assert!(error.contains(complaint) && error.contains("\"$$tensor\""), "{error}");
        assert!(serde_json::from_str::<Value>(&bad).is_err());
    }
    let listed = r#"{"key":"k","otype":"array.set","path":"p","value":{"$tensor":{"data":[1]}}}"#;
    assert!(Operation::from_json(listed).unwrap_err().to_string().contains("its data as bytes"));
}

#[test]
fn a_tensor_is_measured_as_messagepack() {
    let of_len = |len| try_message(tensor(Dtype::Uint8, &[1, len], &vec![0; len]));
    let overhead = of_len(1 << 16).unwrap().to_msgpack().len() - (1 << 16);
    let largest = of_len(MAX_MESSAGE_BYTES - overhead).unwrap();
    assert_eq!(Message::from_msgpack(&largest.to_msgpack()).unwrap(), largest);
    assert!(of_len(MAX_MESSAGE_BYTES - overhead + 1).unwrap_err().to_string().contains("64 MiB"));
}

#[test]
fn a_tensor_is_one_item() {
    let with_nulls = |count| {
        let nulls = Value::Array((0..count).map(|_| Value::Null).collect());
        try_message([nulls, tensor(Dtype::Uint8, &[1; 32], &[0])].into())
    };
    // The empty clock counts 4, and the array of nulls 1.
    let fullest = with_nulls((1 << 23) - 6).unwrap();
    assert!(Message::from_json(&fullest.to_json()).is_ok());
    assert!(with_nulls((1 << 23) - 5).unwrap_err().to_string().contains("items"));
}

#[test]
fn a_tensor_is_no_level_of_nesting() {
    let deepest = (0..MAX_NESTING).fold(floats(&[1.0]), |inner, _| [inner].into());
    let store = Store::in_memory().unwrap();
    let mut session = store.session("a").unwrap();
    session.edit(Operation::array_push("scene", "clock", deepest)).unwrap();
    session.commit().unwrap();
    let state = session.state().unwrap();
    assert_eq!(scenelog::ClientState::from_json(&state.to_json()).unwrap(), state);
}

#[test]
fn the_fuzz_seeds_hold_tensors() {
    let [json, packed] = [
        &include_bytes!("../../fuzz/seeds/tensors.jsonl")[..],
        &include_bytes!("../../fuzz/seeds/tensors.msgpack")[..],
    ]
    .map(|bytes| MessageReader::new(bytes).collect::<Result<Vec<_>, _>>().unwrap());
    assert_eq!(json, packed);
    assert!(json[0].ops()[0].value().as_tensor().is_some());
}
