//! Strings that stay cheap to edit when they grow.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use ropey::{Rope, RopeSlice};

use crate::collections::Str;

/// An edit turns a string longer than this many bytes into a rope.
const ROPE_FROM: usize = 256;

/// The string inside a [`Value`](crate::Value).
#[derive(Clone)]
pub struct Text(Repr);

#[derive(Clone)]
enum Repr {
    Flat(Str),
    Rope {
        rope: Rope,
        /// The code point at which it was last edited.
        edited: usize,
    },
}

impl Text {
    /// The whole string. It is copied only if text operations have left it in pieces.
    pub fn to_str(&self) -> Cow<'_, str> {
        match &self.0 {
            Repr::Flat(flat) => Cow::Borrowed(flat),
            Repr::Rope { rope, .. } => rope.into(),
        }
    }

    pub(crate) fn from_flat(text: Str) -> Self {
        Self(Repr::Flat(text))
    }

    /// The string, unless it has become a rope.
    #[inline]
    pub(super) fn flat(&self) -> Option<&Str> {
        if let Repr::Flat(flat) = &self.0 { Some(flat) } else { None }
    }

    #[inline]
    pub(crate) fn to_flat(&self) -> Str {
        match &self.0 {
            Repr::Flat(flat) => flat.clone(),
            Repr::Rope { rope, .. } => rope.chunks().collect(),
        }
    }

    /// Unlike [`to_str`](Self::to_str), this never copies the string.
    pub(crate) fn chars(&self) -> impl Iterator<Item = char> {
        self.chars_from(0)
    }

    /// `start` must not be past the end.
    pub(crate) fn chars_from(&self, start: usize) -> impl Iterator<Item = char> {
        let (flat, rope) = match &self.0 {
            Repr::Flat(flat) => (flat.as_str(), None),
            Repr::Rope { rope, .. } => ("", Some(rope)),
        };
        flat.chars().skip(start).chain(rope.into_iter().flat_map(move |rope| rope.chars_at(start)))
    }

    /// The length in bytes.
    pub fn len(&self) -> usize {
        match &self.0 {
            Repr::Flat(flat) => flat.len(),
            Repr::Rope { rope, .. } => rope.len_bytes(),
        }
    }

    /// Whether the string is empty.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The length in code points.
    pub(crate) fn char_count(&self) -> u64 {
        match &self.0 {
            Repr::Flat(flat) => flat.chars().count() as u64,
            Repr::Rope { rope, .. } => rope.len_chars() as u64,
        }
    }

    /// Replaces the code points of `span`, which must lie within the string, with `text`.
    pub(crate) fn splice(&mut self, span: Range<u64>, text: &str) {
        let (start, end) = (span.start as usize, span.end as usize);
        if let Repr::Flat(flat) = &self.0
            && flat.len() > ROPE_FROM
        {
            self.0 = Repr::Rope { rope: Rope::from_str(flat), edited: 0 };
        }
        match &mut self.0 {
            Repr::Flat(flat) => {
                let byte = |at| flat.char_indices().nth(at).map_or(flat.len(), |(byte, _)| byte);
                *flat = [&flat[..byte(start)], text, &flat[byte(end)..]].concat().into();
            }
            Repr::Rope { rope, edited } => {
                *edited = start;
                if start < end {
                    rope.remove(start..end);
                }
                if !text.is_empty() {
                    rope.insert(start, text);
                }
            }
        }
    }
}

impl Default for Text {
    fn default() -> Self {
        Self(Repr::Flat(Str::default()))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(Repr::Flat(text.into()))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Repr::Flat(text.into()))
    }
}

/// A few dozen code points on either side of `at`.
fn around(rope: &Rope, at: usize) -> RopeSlice<'_> {
    let end = rope.len_chars().min(at + 64);
    rope.slice(end.saturating_sub(128)..end)
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Repr::Flat(a), Repr::Flat(b)) => std::ptr::eq(a.as_str(), b.as_str()) || a == b,
            (Repr::Rope { rope: a, edited: i }, Repr::Rope { rope: b, edited: j }) => {
                // Two versions of one text mostly differ at the last edit, if they do at all.
                let match_near = |at| around(a, at) == around(b, at);
                a.is_instance(b)
                    || (a.len_bytes() == b.len_bytes()
                        && match_near(*i)
                        && match_near(*j)
                        && a == b)
            }
            (Repr::Flat(flat), Repr::Rope { rope, .. })
            | (Repr::Rope { rope, .. }, Repr::Flat(flat)) => rope == flat.as_str(),
        }
    }
}

impl Eq for Text {}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.to_str(), f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_str(), f)
    }
}
