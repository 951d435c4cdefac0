//! Finding and replacing the blob references and the large parts inside a value.

use super::Value;
use super::blob_ref::{BlobRef, LARGE, LARGE_BULK};
use super::object::Object;
use crate::collections::ordered_map::OrderedMap;
use crate::error::Result;

/// What to do with one part of a value.
pub(crate) enum Visit {
    Keep,
    /// Visit its items or members, if it has any.
    Enter,
    Replace(Value),
}

pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&Value) -> Result<Visit>;

impl Value {
    #[inline]
    pub(crate) fn reference(&self) -> Option<&BlobRef> {
        if let Self::Blob(reference) = self { Some(reference) } else { None }
    }

    /// Shows `visit` the values directly inside this one, leaving out packed floats.
    pub(crate) fn for_each_part(&self, mut visit: impl FnMut(&Value)) {
        match self {
            Self::Array(array) if array.packed().is_none() => {
                array.borrowed().for_each(|v| visit(&v))
            }
            Self::Object(object) => object.iter().for_each(|(_, member)| visit(member)),
            _ => {}
        }
    }

    /// Whether a store takes it for large, given its size.
    pub(crate) fn is_large(&self, size: usize) -> bool {
        let is_bulk = matches!(self, Self::Bytes(_) | Self::String(_) | Self::Tensor(_));
        size >= if is_bulk { LARGE_BULK } else { LARGE }
    }

    /// Whether a value inside it `is_large`, or is a blob reference.
    pub(crate) fn has_large_part(&self, is_large: fn(&Self, usize) -> bool) -> bool {
        let mut found = false;
        self.for_each_part(|part| {
            let size = if found { return } else { part.size() };
            found = is_large(part, size)
                || if size < LARGE_BULK { part.has_refs() } else { part.has_large_part(is_large) };
        });
        found
    }

    pub(crate) fn for_each_ref(&self, visit: &mut dyn FnMut(&BlobRef)) {
        match self.reference() {
            Some(reference) => visit(reference),
            None => self.for_each_part(|part| part.for_each_ref(visit)),
        }
    }

    pub(crate) fn has_refs(&self) -> bool {
        let mut has_refs = false;
        self.for_each_ref(&mut |_| has_refs = true);
        has_refs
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
                Ok(object.0.visited(visit)?.map(|members| Object(members.into()).into()))
            }
            _ => Ok(None),
        }
    }
}

impl OrderedMap<Value> {
    /// As [`Value::visited`], for each of its values.
    pub(crate) fn visited(&self, visit: Visitor) -> Result<Option<Self>> {
        let mut changed: Option<Self> = None;
        for (key, value) in self.iter() {
            if let Some(new) = value.visited(visit)? {
                changed.get_or_insert_with(|| self.clone()).insert(key.clone(), new);
            }
        }
        Ok(changed)
    }
}
