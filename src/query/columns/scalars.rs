//! A column of values as columns of scalars, for CSV.

use super::types::Type;
use crate::collections::Str;
use crate::value::Value;

/// A spreadsheet takes 16,384 columns, and a longer list is no trajectory.
const MOST_COLUMNS: usize = 1024;
const SPATIAL: [&str; 4] = ["position", "rotation", "quaternion", "scale"];

/// The columns of scalars that hold values of one type. A null leaves them all empty.
pub(crate) enum Layout {
    /// Lists of up to this many scalars, or tensors of up to this many elements.
    List(usize),
    /// Objects of scalars, with these names.
    Object(Vec<Str>),
    /// One column, for anything.
    Whole,
}

/// How many scalars a flat list or a tensor has at most.
fn width(of: &Type) -> Option<usize> {
    match of {
        Type::List(list) if list.item.is_scalar() => Some(list.longest),
        Type::List(list) if list.is_tensor => Some(list.longest.saturating_mul(width(&list.item)?)),
        _ => None,
    }
}

impl Layout {
    pub(crate) fn of(of: &Type) -> Self {
        match (of, width(of)) {
            (_, Some(width @ ..=MOST_COLUMNS)) => Self::List(width),
            (Type::Object(members), _) if members.iter().all(|(_, own)| own.is_scalar()) => {
                Self::Object(members.iter().map(|(name, _)| name.clone()).collect())
            }
            _ => Self::Whole,
        }
    }

    /// What tells its columns apart, for the property `path`. `None` for a single one.
    pub(crate) fn parts(&self, path: &str) -> Option<Vec<String>> {
        let name = path.rsplit('.').next().unwrap_or(path);
        let fourth = if name == "rotation" { "order" } else { "w" };
        Some(match self {
            Self::List(len @ (3 | 4)) if SPATIAL.contains(&name) => {
                ["x", "y", "z", fourth].into_iter().take(*len).map(Into::into).collect()
            }
            Self::List(len) => (0..*len).map(|index| index.to_string()).collect(),
            Self::Object(names) => names.iter().map(|name| name.as_str().into()).collect(),
            Self::Whole => return None,
        })
    }

    /// Gives `put` the cell of each column.
    pub(crate) fn split(&self, value: &Value, mut put: impl FnMut(&Value)) {
        let nulls = std::iter::repeat(Value::Null);
        match (self, value) {
            (Self::Whole, _) => put(value),
            (Self::Object(names), _) => {
                names.iter().for_each(|name| put(value.get(name).unwrap_or(&Value::Null)));
            }
            (Self::List(len), Value::Array(items)) => {
                items.iter().chain(nulls).take(*len).for_each(|item| put(&item));
            }
            (Self::List(len), Value::Tensor(tensor)) => {
                tensor.elements().chain(nulls).take(*len).for_each(|item| put(&item));
            }
            (Self::List(len), _) => nulls.take(*len).for_each(|null| put(&null)),
        }
    }
}
