//! Keeps users' text from driving the terminal, or from forging a line of output.

use std::borrow::Cow;
use std::fmt::{Display, Write};
use std::io::{self, Write as _};

use crate::{DictForm, Value};

/// C0, DEL, C1, the line and paragraph separators, and whatever changes the direction of text.
fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// Spells control characters as JSON does, so that compact JSON keeps its meaning.
pub fn controls(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push_str("\\t"),
            _ if is_control(c) => _ = write!(escaped, "\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped.into()
}

/// A key, path or id as it is, or as a JSON string where that would hide or blur something.
pub fn name(text: &str) -> Cow<'_, str> {
    if text.is_empty() || text.starts_with('"') || text.contains(is_control) {
        return controls(&Value::from(text).to_json()).into_owned().into();
    }
    text.into()
}

/// Prints one line on standard error. If that is closed, there is nobody left to tell.
pub fn tell(line: impl Display) {
    let line = format!("{}\n", controls(&line.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}
