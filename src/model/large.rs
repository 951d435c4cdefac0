//! Large values, which a store keeps once and apart, and the references that stand in for them.
//!
//! A message or a graph is *thin* if it holds references. Thin ones never leave the store.

use std::ops::Range;
use std::sync::Arc;

use super::Str;
use super::array::Array;
use super::dtype::Dtype;
use super::graph::SceneGraph;
use super::limits::{MAX_PROPERTY_NESTING, measure};
use super::message::{Message, Ops};
use super::node::SceneNode;
use super::object::Object;
use super::operation::Operation;
use super::tensor::Tensor;
use super::text::Text;
use super::value::Value;
use crate::error::Result;

/// A value is large from this size as MessagePack.
pub(crate) const LARGE: usize = 64 << 10;

/// Where a large value is stored, and what it must be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub(crate) hash: [u8; 32],
    /// The value's size as MessagePack.
    pub(crate) size: u64,
    pub(crate) pack: u64,
    /// Its bytes, in the pack as that was first written.
    pub(crate) span: Range<u64>,
}

/// What to do with one part of a value.
pub(crate) enum Visit {
    Keep,
    /// Visit its items or members, if it has any.
    Enter,
    Replace(Value),
}

pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&Value) -> Result<Visit>;

/// Tells a value in memory from all others, for as long as its [`Shadow`] lives.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    address: usize,
    /// Tensors can share their bytes with each other, and with plain bytes.
    layout: Option<(Dtype, Box<[usize]>)>,
}

/// Gives a value back, unless all its other holders have dropped it.
pub(crate) type Shadow = Box<dyn Fn() -> Option<Value> + Send + Sync>;

pub(super) fn shadow_of<T: ?Sized + Send + Sync + 'static>(
    shared: &Arc<T>,
    wrap: impl Fn(Arc<T>) -> Option<Value> + Send + Sync + 'static,
) -> Shadow {
    let weak = Arc::downgrade(shared);
    Box::new(move || wrap(weak.upgrade()?))
}

impl Value {
    /// It passes for an empty array, which no code outside the store can tell it from.
    pub(crate) fn standing_for(reference: Reference) -> Self {
        Self::Array(Array::standing_for(reference))
    }

    #[inline]
    pub(crate) fn reference(&self) -> Option<&Reference> {
        self.as_array()?.reference()
    }

    /// Its size as MessagePack, in which a reference counts for next to nothing.
    pub(crate) fn size(&self) -> usize {
        measure(self, MAX_PROPERTY_NESTING, true).unwrap_or(usize::MAX)
    }

    /// Shows `visit` the values directly inside this one, leaving out packed floats.
    pub(crate) fn for_each_part(&self, mut visit: impl FnMut(&Value)) {
        match self {
            Self::Array(array) if array.packed().is_none() => array.iter().for_each(|v| visit(&v)),
            Self::Object(object) => object.iter().for_each(|(_, member)| visit(member)),
            _ => {}
        }
    }

    /// Whether a value directly inside it is large, or thin.
    pub(crate) fn has_large_part(&self) -> bool {
        let mut found = false;
        self.for_each_part(|part| found = found || part.size() >= LARGE || part.is_thin());
        found
    }

    pub(crate) fn for_each_reference(&self, visit: &mut dyn FnMut(&Reference)) {
        match self.reference() {
            Some(reference) => visit(reference),
            None => self.for_each_part(|part| part.for_each_reference(visit)),
        }
    }

    pub(crate) fn is_thin(&self) -> bool {
        let mut is_thin = false;
        self.for_each_reference(&mut |_| is_thin = true);
        is_thin
    }

    /// `None` if it is plainly not large, or is a text in pieces.
    #[inline]
    pub(crate) fn identity(&self) -> Option<Identity> {
        let of_bytes = |bytes: &[u8]| (bytes.len() >= LARGE / 2).then(|| bytes.as_ptr().addr());
        let (address, layout) = match self {
            Self::Bytes(bytes) => (of_bytes(bytes)?, None),
            Self::String(text) => (of_bytes(text.flat()?.as_bytes())?, None),
            Self::Tensor(t) => (of_bytes(t.data())?, Some((t.dtype(), t.shape().into()))),
            Self::Array(array) => (array.address()?, None),
            Self::Object(object) => (Arc::as_ptr(&object.0).addr(), None),
            _ => return None,
        };
        Some(Identity { address, layout })
    }

    /// Every value that has an identity has one.
    pub(crate) fn shadow(&self) -> Option<Shadow> {
        Some(match self {
            Self::Bytes(bytes) => shadow_of(bytes, |bytes| Some(Self::Bytes(bytes))),
            Self::String(text) => shadow_of(&Arc::<str>::from(text.flat()?.clone()), |text| {
                Some(Text::from_flat(Str::from(text)).into())
            }),
            Self::Tensor(tensor) => {
                let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
                shadow_of(tensor.shared_data(), move |data| {
                    Tensor::from_shared(dtype, &shape, data).ok().map(Self::Tensor)
                })
            }
            Self::Array(array) => array.shadow()?,
            Self::Object(object) => shadow_of(&object.0, |map| Some(Object(map).into())),
            _ => return None,
        })
    }

    /// This value with the parts that `visit` replaces; `None` if there are none.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Option<Self>> {
        match (visit(self)?, self) {
            (Visit::Replace(value), _) => Ok(Some(value)),
            (Visit::Enter, Self::Array(array)) if array.packed().is_none() => {
                let mut items: Option<Vec<Value>> = None;
                for (index, item) in array.iter().enumerate() {
                    if let Some(new) = item.visited(visit)? {
                        items.get_or_insert_with(|| array.iter().collect())[index] = new;
                    }
                }
                Ok(items.map(Self::from))
            }
            (Visit::Enter, Self::Object(object)) => {
                let mut changed: Option<Object> = None;
                for (name, member) in object.iter() {
                    if let Some(new) = member.visited(visit)? {
                        changed.get_or_insert_with(|| object.clone()).insert(name, new);
                    }
                }
                Ok(changed.map(Self::Object))
            }
            _ => Ok(None),
        }
    }
}

impl Message {
    /// This message with the parts of its operands that `visit` replaces.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Self> {
        let op = |op: &Operation| {
            // Marks are worked out from thin messages too.
            let value = if op.otype.is_meta() { None } else { op.value.visited(visit)? };
            Ok(value.map_or_else(|| op.clone(), |value| op.clone().with_value(value)))
        };
        let ops = self.ops().iter().map(op).collect::<Result<Ops>>()?;
        let (key, clock) = (self.key().clone(), self.clock().clone());
        Ok(match ops.iter().any(|op| op.value.is_thin()) {
            true => Self::thin(key, clock, self.timestamp(), ops)?,
            false => Self::from_parts(key, clock, self.timestamp(), ops)?,
        })
    }

    pub(crate) fn for_each_reference(&self, visit: &mut dyn FnMut(&Reference)) {
        if self.is_thin() {
            self.ops().iter().for_each(|op| op.value.for_each_reference(visit));
        }
    }

    /// About its size once its references are replaced by their values.
    pub(crate) fn full_size(&self) -> u64 {
        let mut size = self.size();
        self.for_each_reference(&mut |reference| size = size.saturating_add(reference.size));
        size
    }
}

impl SceneNode {
    /// This node with the parts of its properties that `visit` replaces; `None` if there are none.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Option<Self>> {
        let mut changed: Option<Self> = None;
        for (path, value) in self.properties() {
            if let Some(new) = value.visited(visit)? {
                changed.get_or_insert_with(|| self.clone()).set_property(path, new);
            }
        }
        Ok(changed)
    }
}

impl SceneGraph {
    /// About how many bytes it holds.
    pub(crate) fn weight(&self) -> u64 {
        /// About what a node takes without its values.
        const NODE_BYTES: usize = 256;
        let values = self.nodes().flat_map(SceneNode::properties);
        let values = values.filter_map(|(_, value)| measure(value, MAX_PROPERTY_NESTING, true));
        (values.sum::<usize>() + NODE_BYTES * self.node_count()) as u64
    }

    /// This graph with the parts of its properties that `visit` replaces.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Self> {
        let mut graph = self.clone();
        for node in self.nodes() {
            if let Some(new) = node.visited(visit)?
                && let Some(node) = graph.node_mut(node.key())
            {
                *node = new;
            }
        }
        Ok(graph)
    }

    pub(crate) fn for_each_reference(&self, visit: &mut dyn FnMut(&Reference)) {
        let values = self.nodes().flat_map(SceneNode::properties);
        values.for_each(|(_, value)| value.for_each_reference(visit));
    }
}
