//! Values on one line. A long one is cut, at a cost that does not depend on its length.

use super::{escape, units};
use crate::{DictForm, Value};

/// About how many characters a value gets. A quaternion fits.
const WIDTH: usize = 90;

/// How much of the common start of two strings is shown before they part.
const CONTEXT: usize = 20;

/// `full` gives the value's JSON, however long.
pub fn value(value: &Value, full: bool) -> String {
    if full {
        return value.to_json();
    }
    let mut text = String::new();
    write(value, &mut text);
    text
}

/// A change of value. Long strings are shown from where they differ.
pub fn change(before: &Value, after: &Value, full: bool) -> String {
    if let (Some(old), Some(new), false) = (before.as_str(), after.as_str(), full) {
        let common = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
        if common > WIDTH - CONTEXT {
            let [old, new] = [old, new].map(|text| string(&text, common - CONTEXT, WIDTH));
            return format!("{old} → {new}");
        }
    }
    format!("{} → {}", value(before, full), value(after, full))
}

fn write(value: &Value, out: &mut String) {
    match value {
        Value::String(text) => {
            let room = WIDTH.saturating_sub(out.len()).max(CONTEXT);
            out.push_str(&string(&text.to_str(), 0, room));
        }
        Value::Bytes(bytes) => {
            out.push_str(&format!("<{}>", units::count(bytes.len() as u64, "byte")))
        }
        Value::Tensor(tensor) => {
            out.push_str(&format!("<{} tensor {:?}>", tensor.dtype(), tensor.shape()));
            // Enough for a position or a quaternion, whose numbers are what one looks for.
            if let [] | [1..=4] = tensor.shape() {
                out.push(' ');
                list(['[', ']'], tensor.elements().len(), tensor.elements(), out, |item, out| {
                    write(&item, out);
                });
            }
        }
        Value::Array(array) => {
            list(['[', ']'], array.len(), array.iter(), out, |item, out| write(&item, out));
        }
        Value::Object(object) => {
            list(['{', '}'], object.len(), object.iter(), out, |(key, item), out| {
                out.push_str(&string(key, 0, WIDTH));
                out.push_str(": ");
                write(item, out);
            });
        }
        _ => out.push_str(&value.to_json()),
    }
}

fn list<T>(
    [open, close]: [char; 2],
    len: usize,
    items: impl Iterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push_str(", ");
        }
        if out.len() > WIDTH {
            out.push_str(&format!("… {} more", units::number((len - index) as u64)));
            break;
        }
        write(item, out);
    }
    out.push(close);
}

/// At most `room` characters of `text`, from character `start`.
fn string(text: &str, start: usize, room: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown = String::from_iter(rest.by_ref().take(room));
    let [before, after] = [start > 0, rest.next().is_some()].map(|cut| if cut { "…" } else { "" });
    let quoted = Value::from(format!("{before}{shown}{after}")).to_json();
    if shown.len() == text.len() {
        return quoted;
    }
    format!("{quoted} ({})", units::count(text.chars().count() as u64, "character"))
}

/// The first few of some keys or ids.
pub fn names<'a>(names: impl IntoIterator<Item = &'a str>, full: bool) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(if full { usize::MAX } else { 5 });
    let shown = Vec::from_iter(shown.map(escape::name)).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {} more", units::number(more as u64)),
    }
}
