//! [`Message`], its parts, and the [`SortKey`] that gives the message order. The parts are
//! operations (`operation`, `otype`, `operand`), `ids` and a `vector_clock`. `char_ids` are what a
//! session adds to a text edit. `blobs` handles blob references, and `rounding` recognises a copy
//! with rounded floats.

pub(crate) mod blobs;
pub(crate) mod char_ids;
pub(crate) mod ids;
pub(crate) mod operand;
pub(crate) mod operation;
pub(crate) mod otype;
pub(crate) mod rounding;
pub(crate) mod vector_clock;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use self::ids::parse_id;
pub(crate) use self::ids::{Id, IdSet};
pub(crate) use self::operation::{Extras, Operation};
pub(crate) use self::otype::OpType;
pub(crate) use self::vector_clock::VectorClock;
use self::vector_clock::check_lamport_time;
use crate::collections::Str;
use crate::error::{Malformed, Result};
use crate::limits::{self, check_counter, check_timestamp};
use crate::value::Value;
use crate::value::size::{count_items, field_size, header_size, int_size, str_size};

/// Operations that are stored, sent and undone together: vuer's `CRDTMessage`.
///
/// A `Message` is always well formed and never changes. Clones are cheap.
///
/// ```
/// use scenelog::{Message, Operation, VectorClock};
///
/// let ops = [Operation::node_insert("cube", "Box")];
/// let clock = VectorClock::from([("robot", 1)]);
/// let message = Message::new("robot:1", "robot", clock, 1, 1_760_000_000_000.0, ops)?;
/// assert_eq!(message.ops().len(), 1);
/// # Ok::<(), scenelog::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Message(Arc<Body>);

pub(crate) type Ops = SmallVec<[Operation; 1]>;

#[derive(PartialEq)]
struct Body {
    key: SortKey,
    clock: VectorClock,
    timestamp: f64,
    ops: Ops,
    /// The number that ends the id; 0 if the id is free-form.
    sequence: u64,
    /// The length of what stands before that number's colon.
    prefix_len: u32,
    size: u32,
    has_meta: bool,
    /// Whether blob references stand in for large values in it.
    has_refs: bool,
}

/// An undo or a redo among a message's operations.
pub(crate) struct Meta<'a> {
    pub(crate) index: usize,
    pub(crate) is_undo: bool,
    /// The id of the message that it names.
    pub(crate) target: &'a str,
}

/// A message's place in the message order, the one total order in which replicas apply messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SortKey {
    pub(crate) lamport_time: u64,
    pub(crate) session_id: Str,
    pub(crate) id: Str,
}

impl SortKey {
    /// Sorts after every key with a lower Lamport time, and before those with a higher one.
    pub(crate) fn at_time(lamport_time: u64) -> Self {
        Self { lamport_time, session_id: Str::default(), id: Str::default() }
    }

    /// The least [Lamport bound](crate::scene::trace) that covers it.
    pub(crate) fn lamport_bound(&self) -> u64 {
        self.lamport_time.saturating_add(1)
    }
}

impl Ord for SortKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.lamport_time.cmp(&other.lamport_time))
            .then_with(|| self.session_id.cmp(&other.session_id))
            .then_with(|| (self.id.len(), &self.id).cmp(&(other.id.len(), &other.id)))
    }
}

impl PartialOrd for SortKey {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Message {
    /// Builds a message. `timestamp` is in milliseconds since the Unix epoch.
    ///
    /// # Errors
    /// [`Malformed`](crate::Error::Malformed) if an operand has the wrong shape, or anything is
    /// past a limit.
    pub fn new(
        id: impl AsRef<str>,
        session_id: impl AsRef<str>,
        clock: VectorClock,
        lamport_time: u64,
        timestamp: f64,
        ops: impl IntoIterator<Item = Operation>,
    ) -> Result<Self> {
        let (id, session_id) = (id.as_ref().into(), session_id.as_ref().into());
        let key = SortKey { lamport_time, session_id, id };
        Ok(Self::from_parts(key, clock, timestamp, ops.into_iter().collect())?)
    }

    pub(crate) fn from_parts(
        key: SortKey,
        clock: VectorClock,
        timestamp: f64,
        ops: Ops,
    ) -> Result<Self, Malformed> {
        Self::checked(key, clock, timestamp, ops, false)
    }

    /// If it `has_refs`, the shapes of the operands with blob references are checked only once resolved.
    #[inline]
    pub(crate) fn checked(
        key: SortKey,
        clock: VectorClock,
        timestamp: f64,
        ops: Ops,
        has_refs: bool,
    ) -> Result<Self, Malformed> {
        let size = validate(&key, &clock, timestamp, &ops, has_refs);
        let size = size.map_err(|fault| fault.in_message(&key.id))?;
        let (prefix_len, sequence) = match parse_id(&key.id) {
            Id::Numbered(prefix, sequence) => (prefix.len() as u32, sequence),
            Id::Free(_) => (0, 0),
        };
        let has_meta = ops.iter().any(|op| op.otype.is_meta());
        let body =
            Body { key, clock, timestamp, ops, sequence, prefix_len, size, has_meta, has_refs };
        Ok(Self(Arc::new(body)))
    }

    /// The id, usually `session:sequence`.
    pub fn id(&self) -> &str {
        &self.0.key.id
    }

    /// The session that wrote the message.
    pub fn session_id(&self) -> &str {
        &self.0.key.session_id
    }

    /// The writer's vector clock.
    pub fn clock(&self) -> &VectorClock {
        &self.0.clock
    }

    /// The writer's Lamport time, which orders messages first.
    pub fn lamport_time(&self) -> u64 {
        self.0.key.lamport_time
    }

    /// The writer's wall clock, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> f64 {
        self.0.timestamp
    }

    /// The operations, in the order that they apply.
    pub fn ops(&self) -> &[Operation] {
        &self.0.ops
    }

    /// Compares by the message order, in which a store applies messages: by Lamport time, then by
    /// session id, then by id, a shorter one first. Use it as `sort_by(Message::law_order)`.
    pub fn law_order(&self, other: &Self) -> Ordering {
        self.key().cmp(other.key())
    }

    pub(crate) fn key(&self) -> &SortKey {
        &self.0.key
    }

    pub(crate) fn parsed_id(&self) -> Id<'_> {
        match self.0.sequence {
            0 => Id::Free(self.id()),
            sequence => Id::Numbered(&self.id()[..self.0.prefix_len as usize], sequence),
        }
    }

    /// The size as MessagePack, which limits and schedules count.
    pub(crate) fn size(&self) -> u64 {
        self.0.size.into()
    }

    pub(crate) fn has_meta(&self) -> bool {
        self.0.has_meta
    }

    pub(crate) fn has_refs(&self) -> bool {
        self.0.has_refs
    }

    pub(crate) fn metas(&self) -> impl Iterator<Item = Meta<'_>> {
        let ops = if self.has_meta() { self.ops() } else { &[] };
        let metas = ops.iter().enumerate().filter(|(_, op)| op.otype.is_meta());
        metas.filter_map(|(index, op)| {
            Some(Meta { index, is_undo: op.otype == OpType::MetaUndo, target: op.target()? })
        })
    }

    pub(crate) fn into_ops(self) -> Vec<Operation> {
        Arc::try_unwrap(self.0).map_or_else(|body| body.ops.to_vec(), |body| body.ops.into_vec())
    }

    /// Whether `other` is a duplicate of this message.
    pub(crate) fn equivalent(&self, other: &Self) -> bool {
        self.matches(other, Value::equivalent)
    }

    /// Whether `same` accepts the timestamps and each pair of operands, and all else is equal.
    fn matches(&self, other: &Self, same: fn(&Value, &Value) -> bool) -> bool {
        let (a, b) = (&*self.0, &*other.0);
        (&a.key, &a.clock, a.ops.len()) == (&b.key, &b.clock, b.ops.len())
            && same(&a.timestamp.into(), &b.timestamp.into())
            && a.ops.iter().zip(&b.ops).all(|(a, b)| a.matches(b, same))
    }
}

/// Checks a message against the limits, and returns its size.
fn validate(
    key: &SortKey,
    clock: &VectorClock,
    timestamp: f64,
    ops: &[Operation],
    has_refs: bool,
) -> Result<u32, Malformed> {
    const KEYS: usize = "clock lamportTime timestamp ops ".len();
    check_lamport_time("lamportTime", key.lamport_time)?;
    check_timestamp("timestamp", timestamp)?;
    let mut size = 1 + KEYS + field_size("id", &key.id) + field_size("sessionId", &key.session_id);
    size += header_size(clock.len()) + int_size(key.lamport_time.into()) + 9;
    size += header_size(ops.len());
    for (session, count) in clock.iter() {
        check_counter("clock", count)?;
        size += str_size(session.len()) + int_size(count.into());
    }
    for (index, op) in ops.iter().enumerate() {
        size += match has_refs && op.value.has_refs() {
            true => op.key.len() + op.path.len() + op.value.size(),
            false => op.validate().map_err(|fault| fault.in_operation(index))?,
        };
        if size > limits::MAX_MESSAGE_BYTES {
            break;
        }
    }
    if size > limits::MAX_MESSAGE_BYTES {
        return Err(limits::too_large());
    }
    // No byte counts for more than five items, so small messages need no count.
    if 5 * size > limits::MAX_MESSAGE_ITEMS {
        let operands: usize = ops.iter().map(|op| count_items(&op.value)).sum();
        if limits::object_items(clock.len()) + operands > limits::MAX_MESSAGE_ITEMS {
            return Err(limits::too_many_items());
        }
    }
    Ok(size as u32)
}

impl Eq for Message {}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message")
            .field("id", &self.id())
            .field("session_id", &self.session_id())
            .field("clock", self.clock())
            .field("lamport_time", &self.lamport_time())
            .field("timestamp", &self.timestamp())
            .field("ops", &self.ops())
            .finish()
    }
}

#[doc(hidden)] // For the Python package; not part of the API.
impl Message {
    pub const MAX_ITEMS: usize = limits::MAX_MESSAGE_ITEMS;

    pub const fn items_of_object(keys: usize) -> usize {
        limits::object_items(keys)
    }
}
