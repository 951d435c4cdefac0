//! A series as columns of scalars, for CSV.

use std::collections::HashMap;

use crate::value::Value;

/// A spreadsheet takes 16,384 columns, and a longer list is no trajectory.
const MOST_COLUMNS: usize = 1024;
/// The columns that come before those of the value.
pub(crate) const FIXED: [&str; 2] = ["position", "time"];
const SPATIAL: [&str; 4] = ["position", "rotation", "quaternion", "scale"];

/// The columns of scalars that hold all the values so far. A null fits any, and leaves them empty.
#[derive(Default)]
pub(crate) enum Layout {
    #[default]
    Open,
    /// Lists of up to this many scalars.
    List(usize),
    /// Dicts of scalars, with each name's column.
    Dict(HashMap<String, usize>),
    /// One column, for anything.
    Whole,
}

fn is_scalar(value: &Value) -> bool {
    matches!(
        value,
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::String(_)
    )
}

/// The items of a list or of a tensor, by rows, if it is not too long.
fn items(value: &Value) -> Option<Vec<Value>> {
    match value {
        Value::Array(list) if list.len() <= MOST_COLUMNS => Some(list.iter().collect()),
        Value::Tensor(tensor) if tensor.elements().len() <= MOST_COLUMNS => {
            Some(tensor.elements().collect())
        }
        _ => None,
    }
}

impl Layout {
    /// Widens it to hold `value` too.
    pub(crate) fn fit(&mut self, value: &Value) {
        let list = items(value).filter(|items| items.iter().all(is_scalar));
        let dict = value.as_object().filter(|dict| dict.iter().all(|(_, item)| is_scalar(item)));
        match (&mut *self, list, dict) {
            _ if value.is_null() => {}
            (Self::Open, Some(list), _) => *self = Self::List(list.len()),
            (Self::List(len), Some(list), _) => *len = list.len().max(*len),
            (Self::Open, _, Some(_)) => {
                *self = Self::Dict(HashMap::new());
                self.fit(value);
            }
            (Self::Dict(columns), _, Some(dict)) => {
                for (name, _) in dict.iter() {
                    if !columns.contains_key(name) {
                        columns.insert(name.into(), columns.len());
                    }
                }
                if columns.len() > MOST_COLUMNS {
                    *self = Self::Whole;
                }
            }
            _ => *self = Self::Whole,
        }
    }

    /// The names of the columns of the property `path`.
    pub(crate) fn names(&self, path: &str) -> Vec<String> {
        let name = path.rsplit('.').next().unwrap_or(path);
        let (is_spatial, fourth) =
            (SPATIAL.contains(&name), if name == "rotation" { "order" } else { "w" });
        match self {
            Self::List(len @ (3 | 4)) if is_spatial => {
                ["x", "y", "z", fourth].into_iter().take(*len).map(Into::into).collect()
            }
            Self::List(len) => (0..*len).map(|index| format!("value_{index}")).collect(),
            Self::Dict(columns) => {
                let clashes = FIXED.iter().any(|fixed| columns.contains_key(*fixed));
                let prefix = if clashes { "value_" } else { "" };
                let mut names = Vec::from_iter(columns.keys());
                names.sort_by_key(|name| columns[*name]);
                names.into_iter().map(|name| format!("{prefix}{name}")).collect()
            }
            Self::Open | Self::Whole => vec!["value".into()],
        }
    }

    /// Gives `put` each scalar of `value`, with the index of its column.
    pub(crate) fn split(&self, value: &Value, mut put: impl FnMut(usize, &Value)) {
        match self {
            Self::Open | Self::Whole => put(0, value),
            Self::List(_) => {
                items(value).iter().flatten().zip(0..).for_each(|(item, at)| put(at, item))
            }
            Self::Dict(columns) => {
                for (name, item) in value.as_object().into_iter().flat_map(|dict| dict.iter()) {
                    columns.get(name).inspect(|at| put(**at, item));
                }
            }
        }
    }
}
