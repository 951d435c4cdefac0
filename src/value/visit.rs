//! Finding and replacing the blob references and the large parts inside a value.

use super::Value;
use super::blob_ref::{BlobRef, LARGE};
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
            Self::Array(array) if array.packed().is_none() => array.iter().for_each(|v| visit(&v)),
            Self::Object(object) => object.iter().for_each(|(_, member)| visit(member)),
            _ => {}
        }
    }

    /// Whether a value directly inside it is large, or has blob references.
    pub(crate) fn has_large_part(&self) -> bool {
        let mut found = false;
        self.for_each_part(|part| found = found || part.size() >= LARGE || part.has_refs());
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
