//! Which operands each operation type takes. docs/operations.md has the table.

use super::operation::Operation;
use super::otype::OpType;
use crate::error::Malformed;
use crate::limits::{MAX_NESTING, Size, too_deep};
use crate::value::Value;
use crate::value::size::{count_items, field_size, measure, str_size};

impl Operation {
    /// Checks the operand, and returns the operation's size as MessagePack.
    pub(crate) fn validate(&self) -> Result<usize, Malformed> {
        let operand = measure(&self.value, MAX_NESTING, false).ok_or_else(|| too_deep("value"))?;
        self.check_shape()?;
        let optional = |name, text: Option<&str>| text.map_or(0, |text| field_size(name, text));
        Ok(1 + field_size("key", &self.key)
            + field_size("otype", self.otype.as_str())
            + field_size("path", &self.path)
            + if self.value.is_null() { 0 } else { str_size("value".len()) + operand }
            + optional("tag", self.tag())
            + optional("parentKey", self.parent_key())
            + optional("targetMsgId", self.target()))
    }

    /// Checks it as a session's edit, and measures it.
    pub(crate) fn edit_size(&self) -> Result<Size, Malformed> {
        let bytes = Size::of_bytes(self.validate()?).check()?.bytes;
        if self.otype.is_meta() {
            return Err(Malformed::new(
                "otype",
                "an undo or a redo is not an edit; call undo or redo",
            ));
        }
        Ok(Size { bytes, items: count_items(&self.value) })
    }

    /// vuer's successor addresses the parent, and names the child in the value.
    #[inline]
    pub(crate) fn check_dialect(&self) -> Result<(), Malformed> {
        if matches!(self.otype, OpType::NodeInsert | OpType::NodeRemove)
            && self.path == "children"
            && (is_string(&self.value) || self.value.get("key").is_some())
        {
            let sign = "a child's key in the value, under the path \"children\",";
            return Err(Malformed::successor_dialect("value", sign));
        }
        if self.otype == OpType::NodeMove
            && ["nodeKey", "newParent"].iter().any(|name| self.value.get(name).is_some())
        {
            let sign = "\"nodeKey\" or \"newParent\" in the value of a move";
            return Err(Malformed::successor_dialect("value", sign));
        }
        Ok(())
    }

    fn check_shape(&self) -> Result<(), Malformed> {
        use OpType::*;
        use Value::{Array, Bool, Float, Int, Null, Object, String, Tensor};

        let value = &self.value;
        let (fits, expected) = match self.otype {
            NumberSet | StringSet | BooleanSet | ColorSet => return Ok(()),
            ArrayPush | ArrayUnion | ArrayRemove => return Ok(()),
            NumberAdd | NumberMultiply | NumberMin | NumberMax => {
                (value.number().is_some(), "a number")
            }
            BooleanOr | BooleanAnd => (matches!(value, Bool(_)), "a boolean"),
            Vector3Set | EulerSet | QuaternionSet | ArraySet => {
                (matches!(value, Array(_) | Tensor(_)), "an array")
            }
            Vector3Add | Vector3Multiply | EulerAdd => {
                (value.leading_numbers::<3>().is_some(), "an array of 3 numbers")
            }
            Vector3ApplyEuler => {
                let angles = value.numbers::<3>().map(|all| all.map(|angle| angle.to_f64()));
                let fits = angles.is_some_and(|all| !all.into_iter().any(f64::is_infinite));
                (fits, "an array of 3 finite numbers")
            }
            Vector3ApplyQuaternion | QuaternionMultiply => {
                (value.numbers::<4>().is_some(), "an array of 4 numbers")
            }
            ColorBlend => (matches!(value, String(_) | Int(_) | Float(_) | Array(_)), "a colour"),
            ObjectSet | ObjectMerge => (matches!(value, Object(_)), "an object"),
            TextInit => (matches!(value, String(_) | Null), "a string"),
            StringConcat => {
                self.check_member("value", "a string", is_string)?;
                self.check_member("separator", "a string", is_string)?;
                let fits = matches!(value, String(_) | Int(_) | Float(_) | Bool(_) | Object(_));
                (fits, "a string, a number or {value, separator}")
            }
            TextInsert => {
                self.check_member("position", "a whole number", is_whole)?;
                self.check_member("value", "a string", is_string)?;
                (matches!(value, String(_) | Object(_)), "a string or {position, value}")
            }
            TextDelete => {
                self.check_member("position", "a whole number", is_whole)?;
                self.check_member("length", "a whole number from 0 up", is_length)?;
                let fits = matches!(value, Null | Object(_)) || is_length(value);
                (fits, "a length from 0 up or {position, length}")
            }
            NodeInsert | NodeRemove => return self.check_dialect(),
            NodeMove => {
                self.check_dialect()?;
                self.check_member("index", "a whole number", |v| v.is_null() || is_whole(v))?;
                (matches!(value, Null | Object(_)), "{index}")
            }
            NodeReplace => (matches!(value, Null | Object(_)), "an object of properties"),
            MetaUndo | MetaRedo => {
                let missing = || Malformed::new("targetMsgId", "missing: it names the message");
                return self.target().map(drop).ok_or_else(missing);
            }
        };
        if fits { Ok(()) } else { Err(self.wrong_operand("value".into(), expected, value)) }
    }

    /// Checks one optional member of an operand that is an object.
    fn check_member(
        &self,
        name: &str,
        expected: &str,
        fits: impl Fn(&Value) -> bool,
    ) -> Result<(), Malformed> {
        match self.value.get(name) {
            Some(found) if !fits(found) => {
                Err(self.wrong_operand(format!("value.{name}"), expected, found))
            }
            _ => Ok(()),
        }
    }

    fn wrong_operand(&self, field: String, expected: &str, found: &Value) -> Malformed {
        let found = match found {
            Value::Int(int) => int.to_string(),
            Value::Float(float) => format!("{float:?}"),
            Value::Array(array) if array.len() <= 4 => {
                let items = array.iter().map(|item| match item.as_f64() {
                    Some(number) => number.to_string(),
                    None => item.kind().to_owned(),
                });
                format!("[{}]", items.collect::<Vec<_>>().join(", "))
            }
            Value::Array(array) => format!("an array of {} items", array.len()),
            Value::Object(object) if object.len() == 1 && object.get("$tensor").is_some() => {
                "an object (a \"$tensor\" holds just a dtype, a shape, and its data as bytes)"
                    .into()
            }
            other => other.kind().to_owned(),
        };
        Malformed::new(field, format!("{} takes {expected}, found {found}", self.otype))
    }
}

fn is_string(value: &Value) -> bool {
    matches!(value, Value::String(_))
}

fn is_whole(value: &Value) -> bool {
    value.whole().is_some()
}

fn is_length(value: &Value) -> bool {
    value.whole().is_some_and(|length| length >= 0)
}
