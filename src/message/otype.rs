//! The operation types.

use crate::error::Malformed;
use crate::value::named_enum::named_enum;

named_enum! {
    /// What an [`Operation`](crate::Operation) does. It prints and parses as vuer spells it, such as
    /// `vector3.set`.
    pub enum OpType {
        /// Sets a number (or any value).
        NumberSet = "number.set",
        /// Adds to a number.
        NumberAdd = "number.add",
        /// Multiplies a number.
        NumberMultiply = "number.multiply",
        /// Keeps the lesser of the property and the operand.
        NumberMin = "number.min",
        /// Keeps the greater of the property and the operand.
        NumberMax = "number.max",
        /// Sets a string (or any value).
        StringSet = "string.set",
        /// Appends to a string, with an optional separator.
        StringConcat = "string.concat",
        /// Replaces a text.
        TextInit = "text.init",
        /// Inserts into a text, at a code point.
        TextInsert = "text.insert",
        /// Deletes code points from a text.
        TextDelete = "text.delete",
        /// Sets a boolean (or any value).
        BooleanSet = "boolean.set",
        /// Logical or.
        BooleanOr = "boolean.or",
        /// Logical and.
        BooleanAnd = "boolean.and",
        /// Sets a vector.
        Vector3Set = "vector3.set",
        /// Adds to a vector.
        Vector3Add = "vector3.add",
        /// Scales a vector, component by component.
        Vector3Multiply = "vector3.multiply",
        /// Rotates a vector about X, then Y, then Z, in radians.
        Vector3ApplyEuler = "vector3.applyEuler",
        /// Rotates a vector by a quaternion `[x, y, z, w]`.
        Vector3ApplyQuaternion = "vector3.applyQuaternion",
        /// Sets Euler angles.
        EulerSet = "euler.set",
        /// Adds to Euler angles.
        EulerAdd = "euler.add",
        /// Sets a quaternion `[x, y, z, w]`.
        QuaternionSet = "quaternion.set",
        /// Multiplies a quaternion by the operand, on the right.
        QuaternionMultiply = "quaternion.multiply",
        /// Sets a colour (or any value).
        ColorSet = "color.set",
        /// Averages two `#rrggbb` colours, rounding down.
        ColorBlend = "color.blend",
        /// Sets an array.
        ArraySet = "array.set",
        /// Appends one item to an array.
        ArrayPush = "array.push",
        /// Adds the items that an array lacks, and drops its repeats.
        ArrayUnion = "array.union",
        /// Removes the first equal item from an array.
        ArrayRemove = "array.remove",
        /// Sets an object.
        ObjectSet = "object.set",
        /// Overwrites the top-level keys of an object.
        ObjectMerge = "object.merge",
        /// Creates a node, or merges properties into one that exists.
        NodeInsert = "node.insert",
        /// Makes a node a tombstone, and detaches it.
        NodeRemove = "node.remove",
        /// Undoes a message.
        MetaUndo = "meta.undo",
        /// Redoes a message.
        MetaRedo = "meta.redo",
        /// Attaches a node to another parent, or at another index. vuer lacks it.
        NodeMove = "node.move",
        /// Creates a node, or gives one a new tag, properties and parent, even if it was removed.
        /// vuer lacks it.
        NodeReplace = "node.replace",
    }
}

impl OpType {
    /// The 34 types that vuer has: all but [`NodeMove`](Self::NodeMove) and
    /// [`NodeReplace`](Self::NodeReplace).
    pub const ALL: &'static [Self] = Self::CODES.split_at(Self::NodeMove as usize).0;

    /// Whether this is one of the `node.*` types, which have no path.
    pub fn is_structural(self) -> bool {
        matches!(self, Self::NodeInsert | Self::NodeRemove | Self::NodeMove | Self::NodeReplace)
    }

    /// Whether it creates a node that is missing, and takes an object of properties.
    pub(crate) fn may_create(self) -> bool {
        matches!(self, Self::NodeInsert | Self::NodeReplace)
    }

    /// Whether this is `meta.undo` or `meta.redo`.
    pub fn is_meta(self) -> bool {
        matches!(self, Self::MetaUndo | Self::MetaRedo)
    }

    /// Whether it overwrites the property with its operand, whatever either holds.
    pub(crate) fn is_set(self) -> bool {
        self.as_str().ends_with(".set")
    }

    fn unknown(name: String) -> Malformed {
        Malformed::new("otype", format!("unknown operation type {name:?}"))
    }
}
