//! What each operation type does to a property.
//!
//! A row is `type | current value | operand | result`, in JSON; `-` is an absent property.

use std::collections::HashSet;

use scenelog::{
    DictForm, Error, Object, OpType, Operation, OperationMeta, SceneGraph, SceneNode, Value,
    apply_operation,
};

use crate::wire::json;

/// The results are those of vuer 0.1.6.
const AS_IN_VUER: &str = r###"
    number.set | - | 1 | 1
    number.set | 1 | "any" | "any"
    number.set | 1 | null | null
    number.add | - | 2 | 2
    number.add | 1 | 2 | 3
    number.add | 1 | 0.5 | 1.5
    number.add | 1.0 | 2 | 3.0
    number.add | 0.1 | 0.2 | 0.30000000000000004
    number.add | 9223372036854775807 | 1 | 9223372036854775808
    number.add | - | -0.0 | 0.0
    number.multiply | - | 3 | 3
    number.multiply | 2 | 3 | 6
    number.multiply | 2 | 1.5 | 3.0
    number.multiply | 0 | -1.0 | -0.0
    number.multiply | 1e+308 | 10 | Infinity
    number.multiply | Infinity | 0 | NaN
    number.min | - | 5 | 5
    number.min | 3 | 2.5 | 2.5
    number.min | 3 | 3.0 | 3
    number.min | 1 | NaN | 1
    number.min | 9007199254740993 | 9007199254740992.0 | 9007199254740992.0
    number.max | - | -5 | -5
    number.max | 3.0 | 3 | 3.0
    number.max | NaN | 1 | NaN
    number.max | 9007199254740992.0 | 9007199254740993 | 9007199254740993
    string.set | "a" | "b" | "b"
    string.set | "a" | [1] | [1]
    string.concat | - | "a" | "a"
    string.concat | "a" | 5 | "a5"
    string.concat | "a" | 1.0 | "a1.0"
    string.concat | "a" | 1e+16 | "a1e+16"
    string.concat | "a" | 1e-05 | "a1e-05"
    string.concat | "a" | NaN | "anan"
    string.concat | "a" | true | "aTrue"
    string.concat | "a" | {"value": "b", "separator": ", "} | "a, b"
    string.concat | "" | {"value": "b", "separator": ", "} | "b"
    string.concat | "a" | {"separator": "-"} | "a-"
    text.init | "old" | "new" | "new"
    text.init | 5 | null | ""
    text.insert | - | "a" | "a"
    text.insert | "ab" | "c" | "abc"
    text.insert | "a🙂b" | {"position": 2, "value": "é"} | "a🙂éb"
    text.insert | "ab" | {"position": 9, "value": "c"} | "abc"
    text.insert | "ab" | {"position": -1, "value": "c"} | "acb"
    text.insert | "ab" | {"position": -9, "value": "c"} | "cab"
    text.insert | "ab" | {"value": "c"} | "abc"
    text.delete | - | null | ""
    text.delete | "abc" | null | "bc"
    text.delete | "abc" | 2 | "c"
    text.delete | "a🙂b" | {"position": 1} | "ab"
    text.delete | "abc" | {"position": 1, "length": 9} | "a"
    text.delete | "abc" | {"position": 9, "length": 1} | "abc"
    text.delete | "abc" | {"position": -2, "length": 1} | "ac"
    text.delete | "abc" | {"position": -9, "length": 1} | "abc"
    text.delete | "abc" | {"position": -4, "length": 2} | "bc"
    text.delete | "abc" | {"length": 0} | "abc"
    boolean.set | true | false | false
    boolean.set | true | 0 | 0
    boolean.or | - | false | false
    boolean.or | false | true | true
    boolean.or | true | false | true
    boolean.and | - | true | true
    boolean.and | true | false | false
    boolean.and | false | true | false
    vector3.set | - | [1, 2.5, 3] | [1, 2.5, 3]
    vector3.set | 1 | [1, 2] | [1, 2]
    vector3.add | - | [1, 2.0, 3] | [1, 2.0, 3]
    vector3.add | [1, 2, 3, 4] | [1, 1, 0.5, "x"] | [2, 3, 3.5]
    vector3.multiply | - | [2, 3, 4] | [2, 3, 4]
    vector3.multiply | [1, 2, 3] | [2, 0.5, -1] | [2, 1.0, -3]
    vector3.applyEuler | - | [1, 2, 3] | [-0.0, 0.0, 0.0]
    vector3.applyEuler | [1, 2, 3] | [0, 0, 0] | [1.0, 2.0, 3.0]
    vector3.applyEuler | [1, 2, 3] | [0.5, -1, 2] | [0.7446988505826354, -2.38867911338877, 2.7820200781448614]
    vector3.applyQuaternion | - | [0, 0, 0, 1] | [0, 0, 0]
    vector3.applyQuaternion | [1, 2, 3] | [0, 0, 1, 0] | [-1, -2, 3]
    vector3.applyQuaternion | [1, 2, 3] | [0.1, 0.2, 0.3, 0.9] | [0.9500000000000001, 1.9000000000000001, 2.85]
    vector3.applyQuaternion | [1, 0, 0] | [0, 0, 0, 2] | [4, 0, 0]
    euler.set | - | [1, 2, 3, "XYZ"] | [1, 2, 3, "XYZ"]
    euler.add | - | [1, 2, 3] | [1, 2, 3]
    euler.add | [1, 2, 3, "XYZ"] | [0.5, 0, 0] | [1.5, 2, 3]
    quaternion.set | - | [0, 0, 0, 2] | [0, 0, 0, 2]
    quaternion.multiply | - | [1, 2, 3, 4] | [1, 2, 3, 4]
    quaternion.multiply | [1, 0, 0, 0] | [0, 1, 0, 0] | [0, 0, 1, 0]
    quaternion.multiply | [0.1, 0.2, 0.3, 0.9] | [0.5, -0.5, 0.5, 0.5] | [0.75, -0.25, 0.45000000000000007, 0.35]
    color.set | "red" | 16711680 | 16711680
    color.blend | - | "red" | "red"
    color.blend | null | "#FF0000" | "#FF0000"
    color.blend | "#000000" | "#FF0103" | "#7f0001"
    color.blend | "102030" | "##304050ff" | "#203040"
    array.set | "x" | [1, [2]] | [1, [2]]
    array.push | - | 1 | [1]
    array.push | [1] | [2] | [1, [2]]
    array.push | [1] | null | [1, null]
    array.union | - | [1, 1] | [1]
    array.union | [1, 1, 2] | 3 | [1, 2, 3]
    array.union | [1] | [1.0, 2] | [1, 2]
    array.remove | - | 1 | []
    array.remove | [1, 2, 1] | 1 | [2, 1]
    array.remove | [1, 2] | 3 | [1, 2]
    array.remove | [1.0, 2] | 1 | [2]
    array.remove | [{"a": 1, "b": 2}] | {"b": 2, "a": 1} | []
    object.set | {"a": 1} | {"b": 2} | {"b": 2}
    object.merge | - | {"a": 1} | {"a": 1}
    object.merge | {"a": {"x": 1}, "b": 2} | {"a": {"y": 2}, "c": null} | {"a": {"y": 2}, "b": 2, "c": null}
    object.merge | 5 | {"a": 1} | {"a": 1}
"###;

/// vuer gives other results here, or fails.
const DEPARTURES: &str = r###"
    number.add | 18446744073709551615 | 1 | 1.8446744073709552e19
    number.add | -9223372036854775808 | -1 | -9.223372036854776e18
    number.multiply | 18446744073709551615 | 18446744073709551615 | 3.402823669209385e38
    array.union | [3, "a", 3] | [2, "a", 1] | [3, "a", 2, 1]
    array.union | [[1], {"a": 1, "b": 2}] | [[1.0], {"b": 2, "a": 1}, [2]] | [[1], {"a": 1, "b": 2}, [2]]
    array.union | [1, 0, NaN] | [true, -0.0, NaN] | [1, 0, NaN, true]
    array.remove | [1, true] | true | [1]
    array.remove | [NaN, 1] | NaN | [1]
    text.delete | "abc" | {"position": -1, "length": 1} | "ab"
    text.delete | "abc" | {"position": -2, "length": 3} | "a"
    text.delete | "abc" | 2.0 | "c"
    text.delete | "abc" | {"position": 1.0, "length": 1e300} | "a"
    text.insert | "abc" | {"position": -1e300, "value": "x"} | "xabc"
"###;

/// The result is the field at fault.
const MALFORMED: &str = r###"
    number.add | 1 | true | value
    number.multiply | 2 | "ab" | value
    number.min | "b" | "a" | value
    number.max | 1 | null | value
    string.concat | "a" | [1] | value
    string.concat | "a" | {"value": 1} | value.value
    string.concat | "a" | {"separator": 1} | value.separator
    text.init | - | 5 | value
    text.insert | "a" | 5 | value
    text.insert | "a" | {"position": 0.5} | value.position
    text.delete | "a" | -1 | value
    text.delete | "a" | {"length": -1} | value.length
    boolean.or | false | "x" | value
    boolean.and | true | 1 | value
    vector3.set | - | "abc" | value
    vector3.add | - | [1, 2] | value
    vector3.multiply | - | [1, 2, "x"] | value
    vector3.applyEuler | - | [0, 0, Infinity] | value
    vector3.applyQuaternion | - | [0, 0, 1] | value
    euler.set | - | 1 | value
    euler.add | - | null | value
    quaternion.set | - | {} | value
    quaternion.multiply | - | [0, 0, 0, 1, 0] | value
    color.blend | - | null | value
    array.set | - | "abc" | value
    object.set | - | [["a", 1]] | value
    object.merge | - | null | value
    meta.undo | - | null | targetMsgId
    meta.redo | - | null | targetMsgId
"###;

/// The result is part of the reason.
const SKIPPED: &str = r###"
    number.add | null | 1 | holds null, not a number
    number.multiply | "ab" | 2 | holds a string, not a number
    number.max | true | 2 | holds a boolean
    string.concat | 1 | "a" | not a string
    text.delete | [1] | 1 | not a string
    boolean.or | 0 | true | not a boolean
    vector3.add | [1, 2] | [1, 2, 3] | not an array of 3 numbers
    vector3.applyEuler | [1, 2, 3, 4] | [0, 0, 0] | not an array of 3 numbers
    quaternion.multiply | [1, 2, 3] | [0, 0, 0, 1] | not an array of 4 numbers
    color.blend | "red" | "#000000" | #rrggbb
    color.blend | "#000000" | "#fff" | #rrggbb
    array.push | "abc" | 1 | not an array
    array.union | {} | [1] | not an array
    array.remove | "abc" | "a" | not an array
"###;

struct Row {
    text: &'static str,
    op: Operation,
    expected: &'static str,
    outcome: scenelog::Result<Value>,
}

/// Runs each row, and checks that one that fails changes nothing.
fn rows(table: &'static str) -> impl Iterator<Item = Row> {
    table.trim().lines().map(|text| {
        let cells = Vec::from_iter(text.split('|').map(str::trim));
        let mut node = SceneNode::new("n", "Box");
        if cells[1] != "-" {
            node.set_property("a.b", json(cells[1]));
        }
        let before = SceneGraph::from_nodes("n", [node]);
        let mut graph = before.clone();
        let op = Operation::new(cells[0].parse().unwrap(), "n", "a.b", json(cells[2]));
        let outcome = apply_operation(&mut graph, &op, &OperationMeta::new(1, "a"));
        assert!(outcome.is_ok() || graph == before, "{text}");
        let outcome = outcome.map(|()| graph.property("n", "a.b").unwrap().clone());
        Row { text, op, expected: cells[3], outcome }
    })
}

#[test]
fn results_are_vuers_but_for_the_departures() {
    for row in rows(AS_IN_VUER).chain(rows(DEPARTURES)) {
        // As text, so that the order of keys counts.
        assert_eq!(row.outcome.unwrap().to_json(), json(row.expected).to_json(), "{}", row.text);
    }
}

#[test]
fn the_table_has_every_type_that_writes_a_property() {
    let covered: HashSet<_> = rows(AS_IN_VUER).map(|row| row.op.otype()).collect();
    let others = OpType::ALL.iter().filter(|otype| !covered.contains(otype));
    let others = Vec::from_iter(others.map(OpType::to_string));
    assert_eq!(others, ["node.insert", "node.remove", "meta.undo", "meta.redo"]);
    assert_eq!(OpType::ALL.len(), 34);
}

#[test]
fn an_operand_of_the_wrong_shape_is_malformed() {
    for row in rows(MALFORMED) {
        let Err(Error::Malformed(fault)) = row.outcome else { panic!("{}", row.text) };
        assert_eq!(fault.field(), Some(row.expected), "{}", row.text);
    }
}

#[test]
fn a_property_of_another_type_is_left_alone() {
    for row in rows(SKIPPED) {
        let Err(Error::CannotApply { reason, .. }) = row.outcome else { panic!("{}", row.text) };
        assert!(reason.to_string().contains(row.expected), "{}: {reason}", row.text);
    }
}

#[test]
fn each_constructor_makes_its_own_type() {
    macro_rules! built {
        ($($($name:ident)+: $operand:expr;)*) => {
            [$($((stringify!($name), Operation::$name("n", "p", $operand), Value::from($operand)),)+)*]
        };
    }
    let built = built! {
        number_set number_add number_multiply number_min number_max array_push array_remove: 2;
        string_set string_concat text_init color_set color_blend: "a";
        boolean_set boolean_or boolean_and: true;
        vector3_set vector3_add vector3_multiply vector3_apply_euler: [1.0, 2.0, 3.0];
        euler_set euler_add array_set array_union: [1.0, 2.0, 3.0];
        vector3_apply_quaternion quaternion_set quaternion_multiply: [1.0, 2.0, 3.0, 4.0];
        object_set object_merge: Object::from([("a", 1)]);
    };
    for (name, op, operand) in built {
        assert_eq!(op.otype().as_str().replace('.', "").to_lowercase(), name.replace('_', ""));
        assert_eq!((op.key(), op.path(), op.value()), ("n", "p", &operand));
    }
}

#[test]
fn long_texts_and_arrays_behave_like_short_ones() {
    let (mut rng, mut graph) = (fastrand::Rng::with_seed(1), SceneGraph::new());
    let (mut text, mut items) = (Vec::new(), Vec::new());
    for _ in 0..1000 {
        let (at, item) = (rng.usize(..=text.len()), rng.u8(..50));
        let ops = if rng.u8(..3) > 0 {
            text.splice(at..at, "a🙂\r\n".chars());
            items.push(item);
            let insert = Operation::text_insert("scene", "t", at as i64, "a🙂\r\n");
            [insert, Operation::array_push("scene", "a", item)]
        } else {
            text.drain(at..text.len().min(at + 3));
            if let Some(first) = items.iter().position(|other| *other == item) {
                items.remove(first);
            }
            let delete = Operation::text_delete("scene", "t", at as i64, 3);
            [delete, Operation::array_remove("scene", "a", item)]
        };
        for op in ops {
            apply_operation(&mut graph, &op, &OperationMeta::new(1, "a")).unwrap();
        }
    }
    assert_eq!(graph.property("scene", "t"), Some(&String::from_iter(text).into()));
    assert_eq!(graph.property("scene", "a"), Some(&items.into()));
}
