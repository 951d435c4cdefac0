//! Operations on strings and texts. Positions count code points.
//!
//! An edit with [character ids](crate::message::char_ids) goes by those. Any other goes by its
//! position, as in vuer, and so does one that names characters which the text has never had.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;

use super::property::{OpContext, refuse_tensor, wrong_type};
use crate::error::Skip;
use crate::message::char_ids::{CharId, CharIds, CharRange, CharRanges, author_of};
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

/// What an insert or an append adds: a separator, unless the text is empty, and then its piece.
pub(crate) fn pieces(op: &Operation) -> [Cow<'_, str>; 2] {
    let separator = (op.otype == OpType::StringConcat).then(|| op.value.get("separator")).flatten();
    [separator.map(piece).unwrap_or_default(), piece(&op.value)]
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

/// For a single character this is its code point, which takes little room.
pub(crate) fn checksum_of(text: &Text, span: &Range<u64>) -> u32 {
    let chars = text.chars_from(span.start as usize).take((span.end - span.start) as usize);
    chars.fold(0, |sum: u32, char| sum.wrapping_mul(65_599).wrapping_add(char.into()))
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

/// Is told of each change to a text: what it replaces, and with what.
type OnSplice<'a> = &'a mut dyn FnMut(&Range<u64>, &str);

/// One edit of a text.
struct Edit<'a> {
    op: &'a Operation,
    context: OpContext<'a>,
    text: &'a mut Text,
    /// `None` as long as no edit of the text has had ids.
    runs: Option<&'a mut TextRuns>,
    on_splice: OnSplice<'a>,
}

/// Inserts, appends or deletes. An insert that `is_undone` leaves deleted characters, since others may
/// have typed next to them.
pub(super) fn splice(
    node: &mut NodeData,
    op: &Operation,
    context: OpContext,
    is_undone: bool,
    on_splice: OnSplice,
) -> Result<(), Skip> {
    let (mut ids, path) = (op.char_ids(), &op.path);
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
    let mut edit = Edit { op, context, text, runs, on_splice };
    if op.otype == OpType::TextDelete {
        edit.delete(ids);
        return Ok(());
    }
    let [separator, piece] = pieces(op);
    if !separator.is_empty() {
        edit.insert(&separator, ids.clone(), is_undone || edit.text.is_empty());
        if let Some(CharIds::Insert { first, .. }) = &mut ids {
            *first = first.plus(separator.chars().count() as u64);
        }
    }
    edit.insert(&piece, ids, is_undone);
    Ok(())
}

/// The edits without ids that do to `node` what this insert or delete does.
pub(crate) fn by_position(node: &NodeData, op: &Operation, context: OpContext) -> Vec<Operation> {
    let mut edits = Vec::new();
    let add = &mut |&Range { start, end }: &Range<u64>, piece: &str| {
        edits.push(match op.otype {
            OpType::TextDelete => {
                Operation::text_delete(&op.key, &op.path, start as i64, end - start)
            }
            _ => Operation::text_insert(&op.key, &op.path, start as i64, piece),
        });
    };
    // One that is skipped does nothing.
    let _ = splice(&mut node.clone(), op, context, false, add);
    edits
}

impl Edit<'_> {
    fn insert(&mut self, piece: &str, ids: Option<CharIds>, is_deleted: bool) {
        let (bare, len) =
            (|| span(self.op, self.text.char_count()).start, piece.chars().count() as u64);
        let placed = self.runs.as_deref_mut().filter(|_| len > 0).and_then(|runs| {
            let (id, anchor) = match ids {
                Some(CharIds::Insert { first, anchor }) if runs.is_free((first, len)) => {
                    (first, anchor)
                }
                _ => (derived_id(runs, self.context), None),
            };
            let placed = anchor.and_then(|anchor| {
                runs.insert((id, len), anchor, is_deleted).or_else(|| {
                    restart(runs, self.text, &[(anchor.id, 1)]);
                    runs.insert((id, len), anchor, is_deleted)
                })
            });
            placed.or_else(|| runs.insert((id, len), runs.anchor(bare(), None)?, is_deleted))
        });
        if !is_deleted {
            let position = placed.unwrap_or_else(bare);
            (self.on_splice)(&(position..position), piece);
            self.text.splice(position..position, piece);
        }
    }

    fn delete(&mut self, ids: Option<CharIds>) {
        let bare = span(self.op, self.text.char_count());
        let Some(runs) = &mut self.runs else { return self.text.splice(bare, "") };
        let ranges = match ids {
            Some(CharIds::Delete { ranges, checksum }) => {
                let known_to = |runs: &TextRuns| -> CharRanges {
                    ranges.iter().copied().filter(|range| runs.has(*range)).collect()
                };
                let mut known = known_to(runs);
                if known != ranges {
                    restart(runs, self.text, &ranges);
                    known = known_to(runs);
                }
                // The position will do only if it has the text that the author deleted.
                let is_exact = known == ranges || checksum != checksum_of(self.text, &bare);
                if is_exact { known } else { runs.ranges(bare) }
            }
            _ => runs.ranges(bare),
        };
        for span in ranges.into_iter().flat_map(|range| runs.delete(range)) {
            (self.on_splice)(&span, "");
            self.text.splice(span, "");
        }
    }
}

/// An author who has imported `text` without its ids derives new ones from it. If `named` has any of
/// those, they replace `runs`, so that every replica goes on with the same.
fn restart(runs: &mut TextRuns, text: &Text, named: &[CharRange]) {
    // This reads the whole text, which an edit among the characters of known authors does not need.
    let start = LazyCell::new(|| TextRuns::start_of(&text.to_str()));
    if named.iter().any(|(id, _)| runs.next_id(id.author).is_none() && id.author == start.author) {
        *runs = TextRuns::of(&text.to_str());
    }
}

/// The id for an insert that has none. It is the same whatever other messages sort before its own.
fn derived_id(runs: &TextRuns, context: OpContext) -> CharId {
    let author = author_of(context.lamport_time, context.session_id, true);
    runs.next_id(author).unwrap_or(CharId { author, counter: 0 })
}
