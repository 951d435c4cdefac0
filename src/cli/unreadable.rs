//! Counts what vuer 0.1.6 would refuse or misread in an export.

use std::collections::BTreeMap;

use super::console::Console;
use super::failure::Outcome;
use super::units;
use crate::wire::escape::{escape, is_node_field};
use crate::{OpType, Operation, SceneGraph, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Move,
    Replace,
    NestedUnion,
    FloatInTextEdit,
    Tensor,
    Bytes,
    EscapedObject,
    ClashingProperty,
}

impl Kind {
    /// What is counted, and what vuer makes of it.
    fn words(self) -> (&'static str, &'static str) {
        const UNKNOWN: &str =
            "that vuer cannot apply; --format snapshot gives it the resulting scene";
        match self {
            Self::Move => ("node.move operation", UNKNOWN),
            Self::Replace => ("node.replace operation", UNKNOWN),
            Self::NestedUnion => {
                ("array.union operation", "with arrays or objects as items, on which vuer fails")
            }
            Self::FloatInTextEdit => (
                "text operation",
                "with a float as a position or a length, which vuer refuses or misreads",
            ),
            Self::Tensor => ("tensor", r#"that vuer cannot read: it sees {"$tensor": …}"#),
            Self::Bytes => (
                "byte string",
                r#"that vuer cannot read from JSON: it sees {"$bytes": …}; --format msgpack keeps bytes"#,
            ),
            Self::EscapedObject => (
                "object",
                r#"whose key, such as "$bytes" or "$tensor", vuer sees with one more "$""#,
            ),
            Self::ClashingProperty => (
                "property",
                r#"named like a field of a node, which vuer sees only inside "$properties""#,
            ),
        }
    }
}

pub struct Unreadable {
    is_json: bool,
    counts: BTreeMap<Kind, u64>,
}

impl Unreadable {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, counts: BTreeMap::new() }
    }

    pub fn count_operations(&mut self, ops: &[Operation]) {
        for op in ops {
            self.add(kind_of(op));
            self.count_value(op.value());
        }
    }

    pub fn count_graph(&mut self, graph: &SceneGraph) {
        for (path, value) in graph.nodes().flat_map(|node| node.properties()) {
            // vuer gets that as the node's name, as it does from a snapshot of its own.
            let is_name = path == "name" && matches!(value, Value::String(_));
            self.add((is_node_field(path) && !is_name).then_some(Kind::ClashingProperty));
            self.count_value(value);
        }
    }

    fn count_value(&mut self, value: &Value) {
        match value {
            Value::Tensor(_) => self.add(Some(Kind::Tensor)),
            Value::Bytes(_) => self.add(self.is_json.then_some(Kind::Bytes)),
            Value::Array(array) => array.iter().for_each(|item| self.count_value(&item)),
            Value::Object(object) => {
                self.add(escape(value, self.is_json).map(|_| Kind::EscapedObject));
                object.iter().for_each(|(_, item)| self.count_value(item));
            }
            _ => {}
        }
    }

    fn add(&mut self, kind: Option<Kind>) {
        if let Some(kind) = kind {
            *self.counts.entry(kind).or_default() += 1;
        }
    }

    /// A line for each kind, after the data, where it does not scroll away.
    pub fn warn(self, console: &mut Console) -> Outcome {
        console.flush()?;
        for (kind, count) in self.counts {
            let (noun, effect) = kind.words();
            console.warn(format_args!("wrote {} {effect}", units::count(count, noun)));
        }
        Ok(())
    }
}

fn kind_of(op: &Operation) -> Option<Kind> {
    let is_nested = |item: &Value| matches!(item, Value::Array(_) | Value::Object(_));
    let is_float = |number: Option<&Value>| matches!(number, Some(Value::Float(_)));
    let operand = op.value();
    match op.otype() {
        OpType::NodeMove => Some(Kind::Move),
        OpType::NodeReplace => Some(Kind::Replace),
        OpType::ArrayUnion => match operand.as_array() {
            Some(items) => items.iter().any(|item| is_nested(&item)),
            None => is_nested(operand),
        }
        .then_some(Kind::NestedUnion),
        OpType::TextInsert => is_float(operand.get("position")).then_some(Kind::FloatInTextEdit),
        OpType::TextDelete => [Some(operand), operand.get("position"), operand.get("length")]
            .into_iter()
            .any(is_float)
            .then_some(Kind::FloatInTextEdit),
        _ => None,
    }
}
