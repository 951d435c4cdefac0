//! The columns of `scenelog series`, as CSV.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Write};

use crate::{DictForm, Sample, Value};

use super::{Console, Failure, Outcome, escape};

/// A spreadsheet takes 16,384 columns, and a longer list is no trajectory.
const MOST_COLUMNS: usize = 1024;
const FIXED: [&str; 2] = ["position", "time"];
const SPATIAL: [&str; 4] = ["position", "rotation", "quaternion", "scale"];

/// The columns that hold all values so far. A null fits any, and leaves them empty.
#[derive(Default)]
pub enum Layout {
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
    pub fn fit(&mut self, value: &Value) {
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

    /// Whether no further value can change it.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Whole)
    }

    fn names(&self, path: &str) -> Vec<String> {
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
}

/// Text that a spreadsheet would take for a formula gets an apostrophe before it. Control characters
/// other than line breaks and tabs are spelled out.
fn text(text: &str) -> String {
    let mut cell = String::with_capacity(text.len() + 1);
    if text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']) {
        cell.push('\'');
    }
    for piece in text.split_inclusive(['\n', '\t']) {
        let body = piece.strip_suffix("\r\n").or(piece.strip_suffix(['\n', '\t'])).unwrap_or(piece);
        cell.extend([escape::controls(body), Cow::Borrowed(&piece[body.len()..])]);
    }
    cell
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(string) => text(&string.to_str()),
        Value::Float(float) if !float.is_finite() => float.to_string(),
        Value::Int(_) | Value::Float(_) => value.to_json(),
        other => escape::controls(&other.to_json()).into(),
    }
}

/// The row that the CSV writer has just written. That only lends what it writes to.
#[derive(Default)]
struct Row(RefCell<Vec<u8>>);

impl Write for Row {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Table {
    layout: Layout,
    width: usize,
    writer: csv::Writer<Row>,
}

impl Table {
    /// Prints the header.
    pub fn begin(layout: Layout, path: &str, console: &mut Console) -> Outcome<Self> {
        let (names, writer) = (layout.names(path), csv::Writer::from_writer(Row::default()));
        let mut table = Self { layout, width: names.len(), writer };
        table
            .write(FIXED.into_iter().chain(names.iter().map(String::as_str)).map(text), console)?;
        Ok(table)
    }

    pub fn row(&mut self, sample: &Sample, console: &mut Console) -> Outcome {
        let mut cells = vec![String::new(); self.width];
        let mut put = |index: Option<usize>, value: &Value| {
            index.and_then(|index| cells.get_mut(index)).into_iter().for_each(|c| *c = cell(value));
        };
        match &self.layout {
            Layout::Open | Layout::Whole => put(Some(0), &sample.value),
            Layout::List(_) => {
                let items = items(&sample.value).unwrap_or_default();
                items.iter().enumerate().for_each(|(index, item)| put(Some(index), item));
            }
            Layout::Dict(columns) => {
                let members = sample.value.as_object().into_iter().flat_map(|dict| dict.iter());
                members.for_each(|(name, item)| put(columns.get(name).copied(), item));
            }
        }
        let fixed = [sample.position.to_string(), cell(&sample.timestamp.into())];
        self.write(fixed.into_iter().chain(cells), console)
    }

    fn write(&mut self, cells: impl Iterator<Item = String>, console: &mut Console) -> Outcome {
        self.writer.write_record(cells).map_err(Failure::new)?;
        self.writer.flush().map_err(Failure::new)?;
        console.escaped(&mut self.writer.get_ref().0.borrow_mut())
    }
}
