//! Operations, and a typed constructor for each type.

use std::sync::Arc;

use super::otype::OpType;
use crate::collections::Str;
use crate::value::Value;
use crate::value::array::Array;
use crate::value::object::Object;

/// The parent to name for a node that is to stay unattached, and so is never drawn. Unlike any
/// other missing parent, it gives an insert no note.
pub const NOWHERE: &str = "$nowhere";

/// One change to one node.
///
/// The operand is checked when the operation goes into a message, a session or a graph.
///
/// ```
/// use scenelog::{Object, Operation};
///
/// let insert = Operation::node_insert("gripper", "Box")
///     .with_parent("arm")
///     .with_value(Object::from([("color", "#ff8800")]));
/// let nudge = Operation::vector3_add("gripper", "position", [0.0, 0.1, 0.0]);
/// assert_eq!(insert.key(), nudge.key());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    pub(crate) otype: OpType,
    pub(crate) key: Str,
    pub(crate) path: Str,
    pub(crate) value: Value,
    /// `None` unless one of its fields is set.
    pub(crate) extras: Option<Arc<Extras>>,
}

/// The fields that most operations lack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Extras {
    pub(crate) tag: Option<Str>,
    pub(crate) parent_key: Option<Str>,
    pub(crate) target: Option<Str>,
}

macro_rules! constructors {
    ($($name:ident, $otype:ident, $operand:ty, $convert:expr;)*) => {$(
        #[doc = concat!("An [`OpType::", stringify!($otype), "`] on the property `path` of node `key`.")]
        pub fn $name(key: impl AsRef<str>, path: impl AsRef<str>, operand: $operand) -> Self {
            Self::new(OpType::$otype, key, path, $convert(operand))
        }
    )*};
}

fn floats<const N: usize>(floats: [f64; N]) -> Array {
    Array::from_floats(&floats)
}

fn string(text: impl AsRef<str>) -> Value {
    text.as_ref().into()
}

impl Operation {
    /// An operation of any type, with any operand.
    pub fn new(
        otype: OpType,
        key: impl AsRef<str>,
        path: impl AsRef<str>,
        value: impl Into<Value>,
    ) -> Self {
        let (key, path) = (key.as_ref().into(), path.as_ref().into());
        Self { otype, key, path, value: value.into(), extras: None }
    }

    constructors! {
        number_set, NumberSet, impl Into<Value>, std::convert::identity;
        number_add, NumberAdd, impl Into<Value>, std::convert::identity;
        number_multiply, NumberMultiply, impl Into<Value>, std::convert::identity;
        number_min, NumberMin, impl Into<Value>, std::convert::identity;
        number_max, NumberMax, impl Into<Value>, std::convert::identity;
        string_set, StringSet, impl AsRef<str>, string;
        string_concat, StringConcat, impl AsRef<str>, string;
        text_init, TextInit, impl AsRef<str>, string;
        boolean_set, BooleanSet, bool, Value::Bool;
        boolean_or, BooleanOr, bool, Value::Bool;
        boolean_and, BooleanAnd, bool, Value::Bool;
        vector3_set, Vector3Set, [f64; 3], floats;
        vector3_add, Vector3Add, [f64; 3], floats;
        vector3_multiply, Vector3Multiply, [f64; 3], floats;
        vector3_apply_euler, Vector3ApplyEuler, [f64; 3], floats;
        vector3_apply_quaternion, Vector3ApplyQuaternion, [f64; 4], floats;
        euler_set, EulerSet, [f64; 3], floats;
        euler_add, EulerAdd, [f64; 3], floats;
        quaternion_set, QuaternionSet, [f64; 4], floats;
        quaternion_multiply, QuaternionMultiply, [f64; 4], floats;
        color_set, ColorSet, impl AsRef<str>, string;
        color_blend, ColorBlend, impl AsRef<str>, string;
        array_set, ArraySet, impl IntoIterator<Item = impl Into<Value>>, Array::from_iter;
        array_push, ArrayPush, impl Into<Value>, std::convert::identity;
        array_union, ArrayUnion, impl IntoIterator<Item = impl Into<Value>>, Array::from_iter;
        array_remove, ArrayRemove, impl Into<Value>, std::convert::identity;
        object_set, ObjectSet, impl Into<Object>, Into::<Object>::into;
        object_merge, ObjectMerge, impl Into<Object>, Into::<Object>::into;
    }

    /// Inserts `text` before the code point at `position`, which counts from the end if negative.
    pub fn text_insert(
        key: impl AsRef<str>,
        path: impl AsRef<str>,
        position: i64,
        text: impl AsRef<str>,
    ) -> Self {
        let operand = Object::from([("position", position.into()), ("value", string(text))]);
        Self::new(OpType::TextInsert, key, path, operand)
    }

    /// Deletes `length` code points from `position`, which counts from the end if negative.
    pub fn text_delete(
        key: impl AsRef<str>,
        path: impl AsRef<str>,
        position: i64,
        length: u64,
    ) -> Self {
        let operand = [("position", Value::from(position)), ("length", length.into())];
        Self::new(OpType::TextDelete, key, path, Object::from(operand))
    }

    /// Creates a node under the root. [`with_parent`](Self::with_parent) puts it elsewhere, and
    /// [`with_value`](Self::with_value) gives it an object of properties.
    pub fn node_insert(key: impl AsRef<str>, tag: impl AsRef<str>) -> Self {
        Self::new(OpType::NodeInsert, key, "", Value::Null).with_tag(tag)
    }

    /// Makes a node a tombstone, and detaches it from its parent.
    pub fn node_remove(key: impl AsRef<str>) -> Self {
        Self::new(OpType::NodeRemove, key, "", Value::Null)
    }

    /// Moves a node, with its properties and children, to be the root's last child.
    /// [`with_parent`](Self::with_parent) and [`with_index`](Self::with_index) name another place.
    /// A node that an imported graph lists under several parents leaves them all.
    ///
    /// ```
    /// use scenelog::{Operation, Store};
    ///
    /// let store = Store::in_memory()?;
    /// let mut robot = store.session("robot")?;
    /// robot.edit(Operation::node_insert("gripper", "Group"))?;
    /// robot.edit(Operation::node_insert("cup", "Mesh"))?;
    /// robot.edit(Operation::node_move("cup").with_parent("gripper"))?;
    /// assert!(robot.graph().children("gripper").map(|node| node.key()).eq(["cup"]));
    /// # Ok::<(), scenelog::Error>(())
    /// ```
    pub fn node_move(key: impl AsRef<str>) -> Self {
        Self::new(OpType::NodeMove, key, "", Value::Null)
    }

    /// As [`node_insert`](Self::node_insert), but a node that exists gets exactly this tag, these
    /// properties and this parent, and comes back if it was removed. It keeps its children, its
    /// clock and its time of creation, and its Lamport time rises to the message's.
    pub fn node_replace(key: impl AsRef<str>, tag: impl AsRef<str>) -> Self {
        Self::new(OpType::NodeReplace, key, "", Value::Null).with_tag(tag)
    }

    /// Undoes the message with the id `target`.
    pub fn meta_undo(target: impl AsRef<str>) -> Self {
        Self::new(OpType::MetaUndo, "_meta", "_meta", Value::Null).with_target(target)
    }

    /// Redoes the message with the id `target`.
    pub fn meta_redo(target: impl AsRef<str>) -> Self {
        Self::new(OpType::MetaRedo, "_meta", "_meta", Value::Null).with_target(target)
    }

    /// Replaces the operand.
    #[must_use]
    pub fn with_value(mut self, value: impl Into<Value>) -> Self {
        self.value = value.into();
        self
    }

    /// Sets the tag of the node to insert or replace.
    #[must_use]
    pub fn with_tag(mut self, tag: impl AsRef<str>) -> Self {
        self.extras_mut().tag = Some(tag.as_ref().into());
        self
    }

    /// Sets the parent of the node to insert, move or replace.
    #[must_use]
    pub fn with_parent(mut self, key: impl AsRef<str>) -> Self {
        self.extras_mut().parent_key = Some(key.as_ref().into());
        self
    }

    /// Sets a moved node's index, counted among its other new siblings. Past their end means last.
    /// Only a move has one: an insert or a replace that is given one is refused as malformed.
    #[must_use]
    pub fn with_index(self, index: u64) -> Self {
        match self.otype.may_create() {
            true => self.with_value(index),
            false => self.with_value(Object::from([("index", index)])),
        }
    }

    /// Sets the id of the message to undo or redo.
    #[must_use]
    pub fn with_target(mut self, id: impl AsRef<str>) -> Self {
        self.extras_mut().target = Some(id.as_ref().into());
        self
    }

    fn extras_mut(&mut self) -> &mut Extras {
        Arc::make_mut(self.extras.get_or_insert_default())
    }

    /// What the operation does.
    pub fn otype(&self) -> OpType {
        self.otype
    }

    /// The node's key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The property's name. Dots in it mean nothing special.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether it is on the property `path`, or inserts or replaces a node with that property.
    #[doc(hidden)] // For the integration tests; not part of the API.
    pub fn names_path(&self, path: &str) -> bool {
        match self.otype {
            otype if otype.may_create() => self.value.get(path).is_some(),
            otype => !otype.is_structural() && !otype.is_meta() && self.path == path,
        }
    }

    /// Whether its properties are all in one unresolved blob, so that their paths are unknown.
    pub(crate) fn has_paths_in_blob(&self) -> bool {
        self.otype.may_create() && self.value.reference().is_some()
    }

    /// The operand; null if there is none.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The tag of the node to insert or replace.
    pub fn tag(&self) -> Option<&str> {
        self.extras.as_ref()?.tag.as_deref()
    }

    /// The parent of the node to insert, move or replace.
    pub fn parent_key(&self) -> Option<&str> {
        self.extras.as_ref()?.parent_key.as_deref()
    }

    /// The id of the message to undo or redo.
    pub fn target(&self) -> Option<&str> {
        self.extras.as_ref()?.target.as_deref()
    }

    pub(crate) fn named_parent(&self) -> Option<&str> {
        self.parent_key().filter(|key| !key.is_empty())
    }

    /// The index that a move gives its node among its new siblings.
    pub(crate) fn index(&self) -> Option<usize> {
        let index = self.value.get("index").filter(|_| self.otype == OpType::NodeMove)?;
        Some(index.whole()?.max(0).try_into().unwrap_or(usize::MAX))
    }

    pub(crate) fn equivalent(&self, other: &Self) -> bool {
        self.matches(other, Value::equivalent)
    }

    /// Whether `same` accepts the operands, and all else is equal.
    pub(crate) fn matches(&self, other: &Self, same: fn(&Value, &Value) -> bool) -> bool {
        (self.otype, &self.key, &self.path, &self.extras)
            == (other.otype, &other.key, &other.path, &other.extras)
            && same(&self.value, &other.value)
    }
}
