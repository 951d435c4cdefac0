//! Rows of values as CSV.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Write};

use super::console::Console;
use super::escape;
use super::failure::{Failure, Outcome};
use crate::{DictForm, Value};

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

/// Holds the row that the CSV writer has just written. That gives only shared access to its output.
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

pub struct Csv {
    writer: csv::Writer<Row>,
    record: csv::ByteRecord,
    cell: Vec<u8>,
}

impl Csv {
    /// Prints the header.
    pub fn begin(
        names: impl IntoIterator<Item: AsRef<str>>,
        console: &mut Console,
    ) -> Outcome<Self> {
        let record = names.into_iter().map(|name| text(name.as_ref())).collect();
        let mut csv =
            Self { writer: csv::Writer::from_writer(Row::default()), record, cell: Vec::new() };
        csv.end_row(console).map(|()| csv)
    }

    pub fn cell(&mut self, value: &Value) {
        let cell = &mut self.cell;
        cell.clear();
        match value {
            Value::Null => {}
            Value::String(string) => cell.extend(text(&string.to_str()).as_bytes()),
            Value::Float(float) if !float.is_finite() => cell.extend(float.to_string().as_bytes()),
            Value::Int(_) | Value::Float(_) => value.write_json(cell),
            other => cell.extend(escape::controls(&other.to_json()).as_bytes()),
        }
        self.record.push_field(cell);
    }

    pub fn end_row(&mut self, console: &mut Console) -> Outcome {
        self.writer.write_byte_record(&self.record).map_err(Failure::new)?;
        self.writer.flush().map_err(Failure::new)?;
        self.record.clear();
        console.escaped(&mut self.writer.get_ref().0.borrow_mut())
    }
}
