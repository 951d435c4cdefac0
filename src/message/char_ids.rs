//! The character ids that a session adds to a text edit, so that the edit keeps its meaning beside
//! concurrent ones. vuer ignores them, and passes them on. docs/encoding.md specifies them.

use smallvec::SmallVec;

use super::{Message, OpType, Operation};
use crate::limits::MAX_COUNTER;
use crate::value::Value;
use crate::value::array::Array;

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

/// The author of a session's characters from this Lamport time on, or of those of one message
/// whose inserts have no ids, so that they are `derived`.
pub(crate) fn author_of(lamport_time: u64, session: &str, is_derived: bool) -> u32 {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&lamport_time.to_le_bytes()).update(session.as_bytes());
    let hash = hasher.finalize();
    u32::from_le_bytes(hash.as_bytes().as_chunks().0[usize::from(is_derived)])
}

fn number(value: &Value) -> Option<i64> {
    value.whole().filter(|whole| whole.unsigned_abs() <= MAX_COUNTER.into())?.try_into().ok()
}

impl CharIds {
    /// `None` if `ids` is not well formed.
    fn read(otype: OpType, ids: &Array) -> Option<Self> {
        let all = ids.borrowed().map(|it| number(&it)).collect::<Option<SmallVec<[i64; 5]>>>()?;
        let id = |author: i64, counter: i64| {
            Some(CharId { author: author.try_into().ok()?, counter: counter.try_into().ok()? })
        };
        match (otype, &all[..]) {
            (OpType::StringConcat, &[author, counter]) => {
                Some(Self::Insert { first: id(author, counter)?, anchor: None })
            }
            (OpType::TextInsert, &[author, counter, anchor, back, depth]) => {
                let anchor =
                    Anchor { id: id(anchor, counter - back)?, depth: depth.try_into().ok()? };
                Some(Self::Insert { first: id(author, counter)?, anchor: Some(anchor) })
            }
            (OpType::TextDelete, &[checksum, ref rest @ ..]) if rest.len() % 3 == 0 => {
                let range = |&[author, counter, count]: &[i64; 3]| {
                    Some((id(author, counter)?, (count > 0).then_some(count.unsigned_abs())?))
                };
                let mut ranges =
                    rest.as_chunks().0.iter().map(range).collect::<Option<CharRanges>>()?;
                // With overlaps, a small message could visit each run many times.
                ranges.sort_unstable();
                ranges.is_sorted_by(|(a, count), (b, _)| a.plus(*count) <= *b).then_some(())?;
                Some(Self::Delete { ranges, checksum: checksum.try_into().ok()? })
            }
            _ => None,
        }
    }

    fn to_array(&self) -> Array {
        let numbers =
            |all: &[i64]| Array::from_items(all.iter().copied().map(Value::from).collect());
        let parts = |CharId { author, counter }| [author.into(), counter.cast_signed()];
        match *self {
            Self::Insert { first, anchor: None } => numbers(&parts(first)),
            Self::Insert { first, anchor: Some(Anchor { id, depth }) } => {
                // While its author types on, the last two stay 1, and so take no room.
                let ([author, counter], [anchor, before]) = (parts(first), parts(id));
                numbers(&[author, counter, anchor, counter - before, depth.cast_signed()])
            }
            Self::Delete { ref ranges, checksum } => {
                let mut all = SmallVec::<[i64; 4]>::from_slice(&[checksum.into()]);
                all.extend(
                    ranges.iter().flat_map(|(id, count)| {
                        parts(*id).into_iter().chain([count.cast_signed()])
                    }),
                );
                numbers(&all)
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
        CharIds::read(
            self.otype,
            self.value.get(KEY).filter(|_| self.otype.splices_text())?.as_array()?,
        )
    }

    /// The operand must be an object.
    pub(crate) fn set_char_ids(&mut self, ids: &CharIds) {
        if let Value::Object(operand) = &mut self.value {
            operand.insert(KEY, ids.to_array());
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

    /// Whether a release that knows no ids may apply it, or later edits, otherwise. A blob may hide ids.
    pub(crate) fn may_have_char_ids(&self) -> bool {
        let may_have =
            |operand: &Value| operand.get(KEY).is_some() || operand.reference().is_some();
        self.ops()
            .iter()
            .any(|op| op.starts_char_ids() || (op.otype.splices_text() && may_have(&op.value)))
    }
}
