//! Operations on strings and texts. Positions count code points.
//!
//! An edit with [character ids](crate::message::char_ids) goes by those. Any other goes by its
//! position, as in vuer, and so does one that names characters which the text has never had.

use std::borrow::Cow;
use std::ops::Range;

use super::property::{refuse_tensor, wrong_type};
use crate::error::Skip;
use crate::message::char_ids::{CharId, CharIds, checksum};
use crate::message::{OpType, Operation};
use crate::scene::{NodeData, TextRuns};
use crate::value::number::push_python_float;
use crate::value::{Text, Value};

/// The operand as Python's `str` spells it, or its member `value`.
pub(crate) fn piece(operand: &Value) -> Cow<'_, str> {
    match operand.get("value").unwrap_or(operand) {
        Value::String(text) => text.to_str(),
        Value::Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Value::Int(int) => int.to_string().into(),
        Value::Float(float) => {
            let mut spelled = String::new();
            push_python_float(&mut spelled, *float);
            spelled.into()
        }
        _ => "".into(),
    }
}

/// What `op` replaces in a text of `count` code points, going by its position. A negative one counts
/// from the end, and what lies outside the text is ignored.
pub(crate) fn span(op: &Operation, count: u64) -> Range<u64> {
    let (count, position) = (i128::from(count), || op.value.get("position")?.whole());
    let (position, length) = match op.otype {
        OpType::TextInsert => (position().unwrap_or(count), 0),
        OpType::TextDelete => {
            let length = op.value.get("length").unwrap_or(&op.value).whole().unwrap_or(1);
            (position().unwrap_or(0), length.max(0))
        }
        _ => (count, 0),
    };
    let start = if position < 0 { count + position } else { position };
    let within = |at: i128| at.clamp(0, count) as u64;
    within(start)..within(start.saturating_add(length))
}

pub(crate) fn checksum_of(text: &Text, span: &Range<u64>) -> u32 {
    checksum(text.chars_from(span.start as usize).take((span.end - span.start) as usize))
}

impl NodeData {
    /// The property `path` as a text, which is empty if it is absent.
    pub(crate) fn text(&self, path: &str) -> Result<Cow<'_, Text>, Skip> {
        match self.properties.get(path) {
            Some(Value::String(text)) => Ok(Cow::Borrowed(text)),
            Some(other) => Err(wrong_type("a string", other)),
            None => Ok(Cow::Owned(Text::default())),
        }
    }

    /// The runs of that text, as an edit with ids finds them.
    pub(crate) fn runs_of(&self, path: &str, text: &Text) -> Cow<'_, TextRuns> {
        // Only a damaged or an edited snapshot has runs that do not fit.
        let runs =
            self.runs(path).filter(|runs| runs.count() > 0 && runs.len() == text.char_count());
        runs.map_or_else(|| Cow::Owned(TextRuns::of(&text.to_str())), Cow::Borrowed)
    }
}

pub(super) fn init(node: &mut NodeData, op: &Operation) -> Result<(), Skip> {
    refuse_tensor(node.properties.get(&op.path), "a string")?;
    node.overwrite(&op.path, if op.value.is_null() { "".into() } else { op.value.clone() });
    if op.starts_char_ids() {
        node.set_runs(&op.path, TextRuns::of(&op.value.as_str().unwrap_or_default()));
    }
    Ok(())
}

/// One edit of a text.
struct Edit<'a> {
    text: &'a mut Text,
    /// `None` as long as no edit of the text has had ids.
    runs: Option<&'a mut TextRuns>,
    lamport_time: u64,
    /// An insert that is undone leaves deleted characters, since others may have typed next to them.
    is_undone: bool,
}

/// Inserts, appends or deletes. Only an insert or an append may be undone.
pub(super) fn splice(
    node: &mut NodeData,
    op: &Operation,
    lamport_time: u64,
    is_undone: bool,
) -> Result<(), Skip> {
    let (ids, path) = (op.char_ids(), &op.path);
    let text = node.text(path)?;
    if (ids.is_some() || node.runs(path).is_some())
        && let Cow::Owned(runs) = node.runs_of(path, &text)
    {
        node.set_runs(path, runs);
    }
    if !is_undone && node.properties.get(path).is_none() {
        node.properties.insert(path.clone(), "".into());
    }
    let (mut absent, (value, runs)) = (Text::default(), node.property_and_runs_mut(path));
    let text = if let Some(Value::String(text)) = value { text } else { &mut absent };
    let mut edit = Edit { text, runs, lamport_time, is_undone };
    if op.otype == OpType::TextDelete {
        edit.delete(op, ids);
        return Ok(());
    }
    let separator = op.value.get("separator").filter(|_| op.otype == OpType::StringConcat);
    if let Some(separator) = separator.filter(|_| !edit.text.is_empty()) {
        edit.insert(op, &piece(separator), None);
    }
    edit.insert(op, &piece(&op.value), ids);
    Ok(())
}

impl Edit<'_> {
    fn insert(&mut self, op: &Operation, piece: &str, ids: Option<CharIds>) {
        let (bare, len) = (|| span(op, self.text.char_count()).start, piece.chars().count() as u64);
        let placed = self.runs.as_deref_mut().filter(|_| len > 0).and_then(|runs| {
            let (id, anchor) = match ids {
                Some(CharIds::Insert { first, anchor }) if runs.is_free((first, len)) => {
                    (first, anchor)
                }
                _ => (derived_id(runs, self.lamport_time, piece), None),
            };
            let placed = anchor.and_then(|anchor| runs.insert((id, len), anchor, self.is_undone));
            placed
                .or_else(|| runs.insert((id, len), runs.anchor(bare(), id.author)?, self.is_undone))
        });
        if !self.is_undone {
            let position = placed.unwrap_or_else(bare);
            self.text.splice(position..position, piece);
        }
    }

    fn delete(&mut self, op: &Operation, ids: Option<CharIds>) {
        let bare = span(op, self.text.char_count());
        let Some(runs) = &mut self.runs else { return self.text.splice(bare, "") };
        let ranges = match ids {
            Some(CharIds::Delete { ranges, checksum }) => {
                let known = ranges.iter().copied().filter(|range| runs.has(*range)).collect();
                // The position will do only if it has the text that the author deleted.
                let is_exact = known == ranges || checksum != checksum_of(self.text, &bare);
                if is_exact { known } else { runs.ranges(bare) }
            }
            _ => runs.ranges(bare),
        };
        let spans = ranges.into_iter().flat_map(|range| runs.delete(range));
        spans.for_each(|span| self.text.splice(span, ""));
    }
}

/// The id for an insert that has none. It must not depend on what sorts before the insert.
fn derived_id(runs: &TextRuns, lamport_time: u64, piece: &str) -> CharId {
    let mut hasher = crc32fast::Hasher::new();
    [&lamport_time.to_le_bytes(), piece.as_bytes()].into_iter().for_each(|it| hasher.update(it));
    let author = hasher.finalize();
    runs.next_id(author).unwrap_or(CharId { author, counter: 0 })
}
