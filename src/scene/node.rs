//! [`SceneNode`], and how its data is shared between versions of a graph.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::last_writes::LastWrites;
use super::text_runs::TextRuns;
use super::trace::{OpKey, Trace};
use crate::collections::Str;
use crate::collections::ordered_map::OrderedMap;
use crate::error::Malformed;
use crate::limits::{MAX_PROPERTY_NESTING, check_counter, check_timestamp, too_deep};
use crate::message::VectorClock;
use crate::message::vector_clock::check_lamport_time;
use crate::value::Value;
use crate::value::size::measure;

/// One node of a [`SceneGraph`](crate::SceneGraph). Clones are cheap and independent.
///
/// Times are in milliseconds since the Unix epoch. A tombstone loses its properties once its removal is
/// pruned, so `==` ignores them, with its name and the time of its last write.
#[derive(Clone)]
pub struct SceneNode(pub(crate) Arc<NodeData>);

/// What a property edit changes. The rest is shared, so that such an edit copies little.
#[derive(Clone)]
pub(crate) struct NodeData {
    pub(crate) structure: Arc<Structure>,
    pub(crate) lamport_time: u64,
    pub(crate) updated_at: f64,
    pub(crate) properties: OrderedMap<Value>,
    /// The [Lamport bound](super::trace) of operations on the properties.
    pub(crate) written: u64,
    /// The runs of the properties that sessions edit as text. Like traces, they are no part of the
    /// scene. It is never an empty map.
    pub(crate) texts: Option<Arc<OrderedMap<TextRuns>>>,
}

impl NodeData {
    /// Overwrites a property, so that no edit of its former text finds its characters.
    #[inline]
    pub(crate) fn overwrite(&mut self, path: &Str, value: Value) {
        match self.properties.get_mut(path) {
            Some(current) => *current = value,
            None => self.properties.insert(path.clone(), value),
        }
        self.forget_runs(path);
    }

    /// Drops the properties that are not `kept`.
    pub(crate) fn retain(&mut self, kept: impl Fn(&str) -> bool) {
        let rest = self.properties.iter().filter(|(path, _)| kept(path));
        self.properties = rest.map(|(path, value)| (path.clone(), value.clone())).collect();
        let gone =
            Vec::from_iter(self.texts().map(|(path, _)| path.clone()).filter(|it| !kept(it)));
        gone.iter().for_each(|path| self.forget_runs(path));
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = (&Str, &TextRuns)> {
        self.texts.iter().flat_map(|texts| texts.iter())
    }

    #[inline]
    pub(crate) fn runs(&self, path: &str) -> Option<&TextRuns> {
        self.texts.as_ref()?.get(path)
    }

    pub(crate) fn property_and_runs_mut(
        &mut self,
        path: &str,
    ) -> (Option<&mut Value>, Option<&mut TextRuns>) {
        let texts = self.texts.as_mut().filter(|texts| texts.get(path).is_some());
        (self.properties.get_mut(path), texts.and_then(|texts| Arc::make_mut(texts).get_mut(path)))
    }

    pub(crate) fn set_runs(&mut self, path: &Str, runs: TextRuns) {
        Arc::make_mut(self.texts.get_or_insert_default()).insert(path.clone(), runs);
    }

    #[inline]
    pub(crate) fn forget_runs(&mut self, path: &str) {
        if self.runs(path).is_some() {
            self.texts.as_mut().map(|texts| Arc::make_mut(texts).remove(path));
            self.texts.take_if(|texts| texts.len() == 0);
        }
    }
}

/// The part of a node that no property edit changes.
#[derive(Clone, Default)]
pub(crate) struct Structure {
    pub(crate) key: Str,
    pub(crate) tag: Str,
    pub(crate) name: Str,
    /// The children's keys, each with the operation that attached it.
    pub(crate) children: OrderedMap<Option<OpKey>>,
    pub(crate) clock: VectorClock,
    pub(crate) created_at: f64,
    pub(crate) deleted_at: Option<f64>,
    pub(crate) trace: Trace,
    pub(crate) last_writes: Option<Arc<LastWrites>>,
}

impl SceneNode {
    /// A node with no name, children or properties, and every time 0.
    pub fn new(key: impl AsRef<str>, tag: impl AsRef<str>) -> Self {
        let (key, tag) = (key.as_ref().into(), tag.as_ref().into());
        let structure = Arc::new(Structure { key, tag, ..Structure::default() });
        let (lamport_time, updated_at, properties, written, texts) = Default::default();
        Self(Arc::new(NodeData { structure, lamport_time, updated_at, properties, written, texts }))
    }

    /// The key, unique in its graph.
    pub fn key(&self) -> &str {
        &self.0.structure.key
    }

    /// The kind of node, such as `Mesh` or `Group`.
    pub fn tag(&self) -> &str {
        &self.0.structure.tag
    }

    /// The display name: the property `name` if that is a string, as in vuer's dict form.
    pub fn name(&self) -> Cow<'_, str> {
        self.property("name")
            .and_then(Value::as_str)
            .unwrap_or(Cow::Borrowed(&self.0.structure.name))
    }

    /// The children's keys, in order.
    pub fn children(&self) -> impl Iterator<Item = &str> {
        self.0.structure.children.iter().map(|(key, _)| key.as_str())
    }

    /// The clock of the message that created the node.
    pub fn clock(&self) -> &VectorClock {
        &self.0.structure.clock
    }

    /// The Lamport time of the node's creation, or of the last `*.set` or `node.replace` on it.
    pub fn lamport_time(&self) -> u64 {
        self.0.lamport_time
    }

    /// The timestamp of the message that created the node.
    pub fn created_at(&self) -> f64 {
        self.0.structure.created_at
    }

    /// The timestamp of the last message that wrote a property.
    pub fn updated_at(&self) -> f64 {
        self.0.updated_at
    }

    /// The timestamp of the message that removed the node, if one did.
    pub fn deleted_at(&self) -> Option<f64> {
        self.0.structure.deleted_at
    }

    /// Whether the node is a tombstone.
    pub fn is_deleted(&self) -> bool {
        self.deleted_at().is_some()
    }

    /// The property `path`. Paths are flat keys: `a.b` is not inside `a`.
    pub fn property(&self, path: &str) -> Option<&Value> {
        self.0.properties.get(path)
    }

    /// Every property, in the order that they were first written.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.properties.iter().map(|(path, value)| (path.as_str(), value))
    }

    /// Sets a property of this copy of the node. No time changes.
    pub fn set_property(&mut self, path: impl AsRef<str>, value: impl Into<Value>) {
        self.data_mut().overwrite(&path.as_ref().into(), value.into());
    }

    /// Sets the display name.
    pub fn set_name(&mut self, name: impl AsRef<str>) {
        self.structure_mut().name = name.as_ref().into();
    }

    /// Replaces the children's keys. A repeated key counts once.
    pub fn set_children(&mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) {
        self.structure_mut().children =
            keys.into_iter().map(|key| (key.as_ref().into(), None)).collect();
    }

    pub(crate) fn data_mut(&mut self) -> &mut NodeData {
        Arc::make_mut(&mut self.0)
    }

    pub(crate) fn structure_mut(&mut self) -> &mut Structure {
        Arc::make_mut(&mut self.data_mut().structure)
    }

    pub(crate) fn same_children(&self, other: &Self) -> bool {
        let (a, b) = (&self.0.structure, &other.0.structure);
        Arc::ptr_eq(a, b)
            || (a.children.len() == b.children.len()
                && a.children.changes_from(&b.children, |_, _| true).is_empty())
    }

    pub(crate) fn trace(&self) -> &Trace {
        &self.0.structure.trace
    }

    /// Checks a node that operations did not build against the limits of the format.
    pub(crate) fn validate(&self) -> Result<(), Malformed> {
        for (_, count) in self.clock().iter() {
            check_counter(format_args!("nodes[{:?}].clock", self.key()), count)?;
        }
        self.validate_without_clock()
    }

    /// Many nodes can share one long clock, so a decoder checks each count as it reads it.
    pub(crate) fn validate_without_clock(&self) -> Result<(), Malformed> {
        // This runs on every node when a store opens, so a field is spelled only if it is at fault.
        let key = self.key();
        let node = format_args!("nodes[{key:?}]");
        check_lamport_time(format_args!("{node}.lamportTime"), self.lamport_time())?;
        check_timestamp(format_args!("{node}.createdAt"), self.created_at())?;
        check_timestamp(format_args!("{node}.updatedAt"), self.updated_at())?;
        check_timestamp(format_args!("{node}.deletedAt"), self.deleted_at().unwrap_or_default())?;
        for (path, value) in self.properties() {
            measure(value, MAX_PROPERTY_NESTING, true)
                .ok_or_else(|| too_deep(format_args!("{node}.{}", path.escape_debug())))?;
        }
        Ok(())
    }

    fn same_content(&self, other: &Self) -> bool {
        self.updated_at().to_bits() == other.updated_at().to_bits()
            && self.name() == other.name()
            && self.0.properties == other.0.properties
    }

    /// As `==`, but what a tombstone holds counts too.
    pub(crate) fn is_unchanged(&self, other: &Self) -> bool {
        self == other
            && (!self.is_deleted() || Arc::ptr_eq(&self.0, &other.0) || self.same_content(other))
    }
}

impl PartialEq for SceneNode {
    fn eq(&self, other: &Self) -> bool {
        let stamps = |node: &Self| {
            (node.lamport_time(), node.created_at().to_bits(), node.deleted_at().map(f64::to_bits))
        };
        Arc::ptr_eq(&self.0, &other.0)
            || (stamps(self) == stamps(other)
                && (self.key(), self.tag(), self.clock())
                    == (other.key(), other.tag(), other.clock())
                && (self.is_deleted() || self.same_content(other))
                && self.same_children(other))
    }
}

impl Eq for SceneNode {}

impl fmt::Debug for SceneNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SceneNode")
            .field("key", &self.key())
            .field("tag", &self.tag())
            .field("name", &self.name())
            .field("children", &self.children().collect::<Vec<_>>())
            .field("clock", self.clock())
            .field("lamport_time", &self.lamport_time())
            .field("created_at", &self.created_at())
            .field("updated_at", &self.updated_at())
            .field("deleted_at", &self.deleted_at())
            .field("properties", &self.0.properties)
            .finish()
    }
}
