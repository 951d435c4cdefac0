//! The columns of `scenelog series`, as CSV.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Write};

use crate::cli::prelude::{Console, Failure, Outcome, escape};
use crate::query::columns::scalars::{FIXED, Layout};
use crate::{DictForm, Sample, Value};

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
        self.layout.split(&sample.value, |at, value| {
            cells.get_mut(at).into_iter().for_each(|text| *text = cell(value));
        });
        let fixed = [sample.position.to_string(), cell(&sample.timestamp.into())];
        self.write(fixed.into_iter().chain(cells), console)
    }

    fn write(&mut self, cells: impl Iterator<Item = String>, console: &mut Console) -> Outcome {
        self.writer.write_record(cells).map_err(Failure::new)?;
        self.writer.flush().map_err(Failure::new)?;
        console.escaped(&mut self.writer.get_ref().0.borrow_mut())
    }
}
