//! Reads nodes, graphs, and the containers around them.

use std::ops::RangeInclusive;

use super::field::{absent, counter, lamport, missing, optional, string, timestamp, unexpected};
use super::{Decode, Decoder};
use crate::collections::Str;
use crate::message::VectorClock;
use crate::scene::{ClientState, EditBuffer, JournalEntry, SceneGraph, SceneNode, Snapshot};
use crate::value::Value;
use crate::wire::escape::{PROPERTIES, is_node_field};
use crate::wire::source::{Parsed, Source};
use crate::wire::tree::TreeSource;

impl<S: Source> Decoder<S> {
    /// Reads a map, and returns `false` if null stands in its place. `read` is given each key, and
    /// must read or skip its value.
    fn fields(
        &mut self,
        expected: &str,
        mut read: impl FnMut(&mut Self, &str) -> Parsed<()>,
    ) -> Parsed<bool> {
        let mut cursor = match self.enter_map()? {
            Ok(cursor) => cursor,
            Err(other) => return absent::<()>("", expected, &other).map(|_| false),
        };
        while let Some(key) = self.source.key(&mut cursor)?.map(Str::new) {
            read(self, &key)?;
        }
        Ok(true)
    }

    fn skip_unknown(&mut self, key: &str) -> Parsed<()> {
        if matches!(key, "client" | "lt") { self.refuse_dialect(key) } else { self.source.skip() }
    }

    /// Reads the field `name`, and says so in an error.
    fn inside<T>(&mut self, name: &str, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        read(self).map_err(|fault| fault.within(name))
    }

    fn count(&mut self, name: &str) -> Parsed<u64> {
        Ok(optional(name, &self.field(name)?, counter)?.unwrap_or_default())
    }

    fn lamport_time(&mut self, name: &str) -> Parsed<u64> {
        Ok(optional(name, &self.field(name)?, lamport)?.unwrap_or_default())
    }

    fn clock_field(&mut self, name: &str) -> Parsed<VectorClock> {
        Ok(self.inside(name, |decoder| decoder.clock()?)?.unwrap_or_default())
    }

    fn graph(&mut self) -> Parsed<Option<SceneGraph>> {
        let (mut root_key, mut nodes, mut has_nodes) = (None, Vec::new(), false);
        let present = self.fields("a graph", |decoder, key| {
            match key {
                "rootKey" | "root_key" => root_key = optional(key, &decoder.field(key)?, string)?,
                "nodes" => {
                    has_nodes = decoder.fields("an object of nodes", |decoder, key| {
                        let node = Value::decode(decoder).and_then(|dict| node(&dict, Some(key)));
                        let node =
                            node.map_err(|fault| fault.within(&format!("nodes[{key:?}]")))?;
                        node.validate().map(|()| nodes.push(node))
                    })?;
                }
                _ => decoder.skip_unknown(key)?,
            }
            Ok(())
        })?;
        if present && !has_nodes {
            return Err(missing("nodes"));
        }
        Ok(present.then(|| SceneGraph::from_nodes(root_key.as_deref().unwrap_or("scene"), nodes)))
    }

    fn edits(&mut self) -> Parsed<Option<EditBuffer>> {
        let mut edits = EditBuffer::default();
        let present = self.fields("an edit buffer", |decoder, key| {
            match key {
                "ops" => edits.ops = decoder.ops()??.unwrap_or_default().into_vec(),
                "startGraph" | "start_graph" => {
                    edits.start_graph = decoder.inside(key, Self::graph)?
                }
                _ => decoder.skip_unknown(key)?,
            }
            Ok(())
        })?;
        for (index, op) in edits.ops.iter().enumerate() {
            op.validate().map_err(|fault| fault.in_operation(index))?;
        }
        Ok(present.then_some(edits))
    }

    fn snapshot(&mut self) -> Parsed<Option<Snapshot>> {
        let (mut snapshot, mut graph, mut texts) = (Snapshot::default(), None, Value::Null);
        let present = self.fields("a snapshot", |decoder, key| {
            match key {
                "graph" => graph = decoder.inside(key, Self::graph)?,
                "vectorClock" | "vector_clock" => {
                    snapshot.vector_clock = decoder.clock_field(key)?
                }
                "lamportTime" | "lamport_time" => {
                    snapshot.lamport_time = decoder.lamport_time(key)?
                }
                "journalIndex" | "journal_index" => snapshot.journal_index = decoder.count(key)?,
                "texts" => texts = Value::decode(decoder)?,
                "missing" => {
                    let found = optional(key, &Value::decode(decoder)?, missing_ranges)?;
                    snapshot.missing = found.unwrap_or_default();
                }
                _ => decoder.skip_unknown(key)?,
            }
            Ok(())
        })?;
        let mut graph = present.then(|| graph.ok_or_else(|| missing("graph"))).transpose()?;
        if let Some(graph) = graph.as_mut().filter(|_| !texts.is_null()) {
            let wrong = || unexpected("texts", "an array of [key, path, runs]", &texts);
            graph.add_texts(&texts).ok_or_else(wrong)?;
        }
        Ok(graph.map(|graph| Snapshot { graph, ..snapshot }))
    }

    fn journal(&mut self) -> Parsed<Vec<JournalEntry>> {
        let mut cursor = match self.enter_array()? {
            Ok(cursor) => cursor,
            Err(other) => {
                return absent("journal", "an array", &other).map(Option::unwrap_or_default);
            }
        };
        let mut journal = Vec::new();
        while self.source.item(&mut cursor)? {
            let index = journal.len();
            journal.push(self.entry().map_err(|fault| fault.within(&format!("journal[{index}]")))?);
        }
        Ok(journal)
    }

    fn client_state(&mut self) -> Parsed<Option<ClientState>> {
        let mut state = ClientState::new("", Snapshot::default());
        let (mut session_id, mut graph, mut snapshot) = (Value::Null, None, None);
        let present = self.fields("a client's state", |decoder, key| {
            match key {
                "sessionId" | "session_id" => session_id = decoder.field(key)?,
                "graph" => graph = decoder.inside(key, Self::graph)?,
                "journal" => state.journal = decoder.journal()?,
                "edits" => state.edits = decoder.inside(key, Self::edits)?.unwrap_or_default(),
                "snapshot" => snapshot = decoder.inside(key, Self::snapshot)?,
                "lamportTime" | "lamport_time" => state.lamport_time = decoder.lamport_time(key)?,
                "vectorClock" | "vector_clock" => state.vector_clock = decoder.clock_field(key)?,
                _ => decoder.skip_unknown(key)?,
            }
            Ok(())
        })?;
        if !present {
            return Ok(None);
        }
        state.session_id = string("sessionId", &session_id)?.into();
        state.graph = graph.ok_or_else(|| missing("graph"))?;
        state.snapshot = snapshot.ok_or_else(|| missing("snapshot"))?;
        Ok(Some(state))
    }
}

/// The node that `dict` describes, which a graph lists under the key `listed`.
fn node(dict: &Value, listed: Option<&str>) -> Parsed<SceneNode> {
    let object = dict.as_object().ok_or_else(|| unexpected("", "a node", dict))?;
    let get = |name| object.get(name).unwrap_or(&Value::Null);
    // `dataclasses.asdict` has snake_case fields, and nests the properties under `properties`.
    // Beside a `lamportTime`, those names are ordinary properties.
    let asdict = get("lamportTime").is_null()
        && ["lamport_time", "properties"].iter().all(|name| object.get(name).is_some());
    let [lamport_time, created_at, updated_at, deleted_at, nested] = if asdict {
        ["lamport_time", "created_at", "updated_at", "deleted_at", "properties"]
    } else {
        ["lamportTime", "createdAt", "updatedAt", "deletedAt", PROPERTIES]
    };
    let time = |name| optional(name, get(name), timestamp);

    let key = listed.map_or_else(|| string("key", get("key")), |key| Ok(key.into()))?;
    let mut node = SceneNode::new(&key, string("tag", get("tag"))?);
    let structure = node.structure_mut();
    structure.clock = Decoder::new(TreeSource::new(get("clock"))).clock_field("clock")?;
    (structure.created_at, structure.deleted_at) =
        (time(created_at)?.unwrap_or(0.0), time(deleted_at)?);
    node.set_children(optional("children", get("children"), keys)?.unwrap_or_default());
    let data = node.data_mut();
    data.lamport_time = optional(lamport_time, get(lamport_time), lamport)?.unwrap_or(0);
    data.updated_at = time(updated_at)?.unwrap_or(0.0);

    // vuer writes a property over the field of the same name. So a `name` that is no string, or a
    // `key` other than the one that the graph lists, must have been a property.
    match get("name") {
        Value::Null => {}
        Value::String(name) => node.set_name(name.to_str()),
        other => node.set_property("name", other.clone()),
    }
    if !get("key").is_null() && get("key").as_str().as_deref() != Some(&key) {
        node.set_property("key", get("key").clone());
    }
    let nested = match get(nested) {
        Value::Object(properties) => Some(properties),
        other => absent(nested, "an object", other)?,
    };
    let inline = object.iter().filter(|(path, _)| !asdict && !is_node_field(path));
    for (path, value) in inline.chain(nested.into_iter().flat_map(|nested| nested.iter())) {
        node.set_property(path, value.clone());
    }
    Ok(node)
}

fn keys(field: &str, value: &Value) -> Parsed<Vec<Str>> {
    let array = value.as_array().ok_or_else(|| unexpected(field, "an array of keys", value))?;
    array.iter().map(|key| string("", &key).map_err(|fault| fault.within(field))).collect()
}

fn missing_ranges(field: &str, value: &Value) -> Parsed<Vec<(String, RangeInclusive<u64>)>> {
    let wrong = |found: &Value| unexpected(field, "an array of [session, first, last]", found);
    let run = |run: Value| {
        let items = run.as_array().filter(|items| items.len() == 3).ok_or_else(|| wrong(&run))?;
        let [session, first, last] = [0, 1, 2].map(|index| items.get(index).unwrap_or_default());
        Ok((string(field, &session)?.into(), counter(field, &first)?..=counter(field, &last)?))
    };
    value.as_array().ok_or_else(|| wrong(value))?.iter().map(run).collect()
}

impl Decode for SceneNode {
    fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self> {
        let node = node(&Value::decode(decoder)?, None)?;
        node.validate().map(|()| node)
    }
}

macro_rules! never_null {
    ($($name:ident, $read:ident;)*) => {$(
        impl Decode for $name {
            fn decode(decoder: &mut Decoder<impl Source>) -> Parsed<Self> {
                decoder.$read()?.ok_or_else(|| unexpected("", "an object", &Value::Null))
            }
        }
    )*};
}
never_null! {
    SceneGraph, graph;
    EditBuffer, edits;
    Snapshot, snapshot;
    ClientState, client_state;
}
