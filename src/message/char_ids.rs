//! The character ids that a session adds to a text edit, so that the edit keeps its meaning beside
//! concurrent ones. vuer ignores them, and passes them on. docs/encoding.md specifies them.

use smallvec::SmallVec;

use super::{Message, OpType, Operation};
use crate::limits::MAX_COUNTER;
use crate::value::Value;
use crate::value::object::Object;

/// The operand's member that has the ids, and the tag of a session's `text.init`.
const KEY: &str = "$ids";

/// One character that was ever in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CharId {
    /// It has 32 bits, since a greater number becomes a float in JavaScript's MessagePack.
    pub(crate) author: u32,
    pub(crate) counter: u64,
}

impl CharId {
    pub(crate) fn plus(self, count: u64) -> Self {
        Self { counter: self.counter + count, ..self }
    }
}

/// A first id, and a count of characters.
pub(crate) type CharRange = (CharId, u64);
pub(crate) type CharRanges = SmallVec<[CharRange; 1]>;

/// Where inserted characters go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Anchor {
    pub(crate) id: CharId,
    /// How much deeper the first of them is. They go after the anchor, or before it if this is 0.
    pub(crate) depth: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CharIds {
    /// A `string.concat` has no anchor.
    Insert { first: CharId, anchor: Option<Anchor> },
    /// `checksum` is that of the deleted text.
    Delete { ranges: CharRanges, checksum: u32 },
}

/// For a single character this is its code point, which takes little room.
pub(crate) fn checksum(text: impl Iterator<Item = char>) -> u32 {
    text.fold(0, |sum: u32, char| sum.wrapping_mul(65_599).wrapping_add(char.into()))
}

/// A whole number that is small enough for sums not to overflow.
pub(crate) fn number<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    value.whole().filter(|whole| whole.unsigned_abs() <= MAX_COUNTER.into())?.try_into().ok()
}

pub(crate) fn char_id(author: &Value, counter: &Value) -> Option<CharId> {
    Some(CharId { author: number(author)?, counter: number(counter)? })
}

impl CharIds {
    /// `None` if `ids` is not well formed.
    fn read(otype: OpType, ids: &Value) -> Option<Self> {
        let first = char_id(ids.get("author")?, ids.get("counter")?)?;
        match otype {
            OpType::StringConcat => Some(Self::Insert { first, anchor: None }),
            OpType::TextInsert => {
                let counter =
                    first.counter.checked_add_signed(-number::<i64>(ids.get("back")?)?)?;
                let id = CharId { author: number(ids.get("anchor")?)?, counter };
                let anchor = Some(Anchor { id, depth: number(ids.get("depth")?)? });
                Some(Self::Insert { first, anchor })
            }
            _ => {
                let mut ranges = CharRanges::from([(first, number(ids.get("count")?)?)]);
                if let Some(more) = ids.get("more") {
                    let more = Vec::from_iter(more.as_array()?.iter());
                    for [author, counter, count] in more.as_chunks().0 {
                        ranges.push((char_id(author, counter)?, number(count)?));
                    }
                }
                ranges.retain(|(_, count)| *count > 0);
                // With overlaps, a small message could visit each run many times.
                ranges.sort_unstable();
                ranges.is_sorted_by(|(a, count), (b, _)| a.plus(*count) <= *b).then_some(())?;
                Some(Self::Delete { ranges, checksum: number(ids.get("checksum")?)? })
            }
        }
    }

    fn to_object(&self) -> Object {
        let object = |CharId { author, counter }, rest: &[(&str, Value)]| {
            let first = [("author", author.into()), ("counter", counter.into())];
            Object::from_iter(first.into_iter().chain(rest.iter().cloned()))
        };
        match self {
            Self::Insert { first, anchor: None } => object(*first, &[]),
            Self::Insert { first, anchor: Some(Anchor { id, depth }) } => {
                // While its author types on, this stays 1, and so takes no room.
                let back = first.counter.wrapping_sub(id.counter).cast_signed();
                let rest = [
                    ("anchor", id.author.into()),
                    ("back", back.into()),
                    ("depth", (*depth).into()),
                ];
                object(*first, &rest)
            }
            Self::Delete { ranges, checksum } => {
                let none = (CharId { author: 0, counter: 0 }, 0);
                let ((first, count), more) = ranges.split_first().unwrap_or((&none, &[]));
                let rest = [("count", (*count).into()), ("checksum", (*checksum).into())];
                let mut ids = object(*first, &rest);
                if !more.is_empty() {
                    let more = more.iter().flat_map(|(id, n)| [id.author.into(), id.counter, *n]);
                    ids.insert("more", Vec::from_iter(more));
                }
                ids
            }
        }
    }

    /// The characters that must be in the text for the edit to find its place.
    pub(crate) fn named(&self) -> CharRanges {
        match self {
            Self::Insert { anchor, .. } => anchor.iter().map(|anchor| (anchor.id, 1)).collect(),
            Self::Delete { ranges, .. } => ranges.clone(),
        }
    }
}

impl OpType {
    pub(crate) fn inserts_text(self) -> bool {
        matches!(self, Self::TextInsert | Self::StringConcat)
    }

    /// Whether it inserts or deletes characters.
    pub(crate) fn splices_text(self) -> bool {
        self.inserts_text() || self == Self::TextDelete
    }
}

impl Operation {
    /// Ids that are not well formed count as none, since an earlier release took any member.
    pub(crate) fn char_ids(&self) -> Option<CharIds> {
        CharIds::read(self.otype, self.value.get(KEY).filter(|_| self.otype.splices_text())?)
    }

    /// The operand must be an object.
    pub(crate) fn set_char_ids(&mut self, ids: &CharIds) {
        if let Value::Object(operand) = &mut self.value {
            operand.insert(KEY, ids.to_object());
        }
    }

    /// Whether it is a session's `text.init`, from which on the text's characters have ids.
    pub(crate) fn starts_char_ids(&self) -> bool {
        self.otype == OpType::TextInit && self.tag() == Some(KEY)
    }

    pub(crate) fn starting_char_ids(self) -> Self {
        self.with_tag(KEY)
    }
}

impl Message {
    pub(crate) fn inserts_text(&self) -> bool {
        self.ops().iter().any(|op| op.otype.inserts_text())
    }

    /// Whether a release that knows no ids may apply it otherwise. A blob may hide ids.
    pub(crate) fn may_have_char_ids(&self) -> bool {
        let may_have =
            |operand: &Value| operand.get(KEY).is_some() || operand.reference().is_some();
        self.ops().iter().any(|op| op.otype.splices_text() && may_have(&op.value))
    }
}
