//! Blob references in messages.

use super::operation::Operation;
use super::{Message, Ops};
use crate::error::Result;
use crate::value::BlobRef;
use crate::value::visit::Visitor;

impl Message {
    /// This message with the parts of its operands that `visit` replaces.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Self> {
        let op = |op: &Operation| {
            // Undo flags are read from unresolved messages too, so meta operations stay whole.
            let value = if op.otype.is_meta() { None } else { op.value.visited(visit)? };
            Ok(value.map_or_else(|| op.clone(), |value| op.clone().with_value(value)))
        };
        self.with_ops(self.ops().iter().map(op).collect::<Result<Ops>>()?)
    }

    /// This message with only the operations that are `wanted`, if it has any.
    pub(crate) fn only(&self, wanted: impl Fn(&Operation) -> bool) -> Option<Self> {
        let ops = Ops::from_iter(self.ops().iter().filter(|op| wanted(op)).cloned());
        // Fewer operations pass every check that all of them did.
        (!ops.is_empty()).then(|| self.with_ops(ops).ok())?
    }

    pub(crate) fn with_ops(&self, ops: Ops) -> Result<Self> {
        let (key, clock) = (self.key().clone(), self.clock().clone());
        let has_refs = ops.iter().any(|op| op.value.has_refs());
        Ok(Self::checked(key, clock, self.timestamp(), ops, has_refs)?)
    }

    pub(crate) fn for_each_ref(&self, visit: &mut dyn FnMut(&BlobRef)) {
        if self.has_refs() {
            self.ops().iter().for_each(|op| op.value.for_each_ref(visit));
        }
    }

    /// Roughly its size once its blob references are resolved.
    pub(crate) fn full_size(&self) -> u64 {
        let mut size = self.size();
        self.for_each_ref(&mut |reference| size = size.saturating_add(reference.size));
        size
    }
}
