//! The attachments: what a store has beside its entries.
//!
//! `base.json` is the base for other programs. vuer's dict form leaves out the last writes that a late
//! entry needs, so an import reads the same graph from `base.bin`, in the store's own encoding.

use std::io::{Read, Seek};

use super::clock::LogTime;
use super::file::File;
use super::file::reader::{Reader, damaged};
use super::values::location::restore;
use crate::ledger::Base;
use crate::message::{IdSet, SortKey};
use crate::order::{UndoFlag, UndoOrder};
use crate::storage::codec::{decode_graph, encode_base};
use crate::store::state::State;
use crate::value::visit::Visit;
use crate::{
    DictForm, Malformed, Message, Object, Result, SceneGraph, Snapshot, Value, VectorClock,
};

const MANIFEST: &str = "store.json";
const BASE: &str = "base.bin";
const JSON: &str = "application/json";
/// It is raised when an earlier release could no longer import the file.
const VERSION: i64 = 1;

pub(super) struct Manifest {
    pub(super) base: Snapshot,
    /// The clock that stands for the ids in the base which are not `session:sequence`.
    pub(super) imported: VectorClock,
    /// The flags of the entries that were imported as undone, with no message to say so.
    pub(super) undone: Vec<UndoFlag>,
    pub(super) entries: u64,
    /// The `content_hash` of the last scene.
    pub(super) scene: String,
    /// The locations of the large values that the base and the stored files have.
    pub(super) values: Object,
}

impl Manifest {
    /// Attaches the base, if the store has one. Its large values wait for the scene to show them.
    pub(super) fn begin(file: &mut File, at: LogTime, state: &State) -> Result<Self> {
        let (ids, clock) = (&state.ledger.base.ids, &state.ledger.base.clock);
        let lacking = IdSet::covered_by(clock).without(ids);
        let mut base = Snapshot {
            vector_clock: clock.clone(),
            lamport_time: state.ledger.base.lamport_time,
            missing: lacking
                .ranges()
                .map(|(session, first, last)| (session.into(), first..=last))
                .collect(),
            ..Snapshot::new(state.base_graph()?.visited(&mut |value| file.refer(at, value, None))?)
        };
        if base.graph != SceneGraph::new() {
            file.attach("base.json", JSON, base.to_json().as_bytes())?;
        }
        file.attach(
            BASE,
            "application/octet-stream",
            &encode_base(&std::mem::take(&mut base.graph)),
        )?;
        let undone = state.undos.all().filter(|flag| flag.order.message.id == flag.target);
        Ok(Self {
            base,
            imported: clock.clone(),
            undone: undone
                .filter(|flag| flag.position <= state.ledger.base.position)
                .cloned()
                .collect(),
            entries: 0,
            scene: state.graph().content_hash().to_string(),
            values: Object::new(),
        })
    }

    pub(super) fn count(&mut self, message: &Message) {
        self.entries += 1;
        // An import would take such an entry for a repeat of one in the base.
        if !self.imported.is_empty()
            && (Base { imported: self.imported.clone(), ..Base::default() })
                .is_claimed_by_import(message)
        {
            self.imported = VectorClock::new();
        }
    }

    pub(super) fn finish(self, file: &mut File, at: LogTime) -> Result<()> {
        let flag = |flag: &UndoFlag| {
            let SortKey { lamport_time, session_id, id } = &flag.order.message;
            Value::from([
                id.as_str().into(),
                session_id.as_str().into(),
                Value::from(*lamport_time),
                flag.undone_at.into(),
            ])
        };
        let fields = Object::from([
            ("version", VERSION.into()),
            ("entries", self.entries.into()),
            ("contentHash", self.scene.into()),
            ("clocks", self.base.to_value()),
            ("imported", self.imported.to_value()),
            ("undone", Value::Array(self.undone.iter().map(flag).collect())),
            ("values", file.finish_values(at)?.into()),
        ]);
        file.attach(MANIFEST, JSON, Value::from(fields).to_json().as_bytes())
    }

    pub(super) fn read(reader: &mut Reader<impl Read + Seek>) -> Result<Self> {
        let refused = |cause: &str| Err(Malformed::new("", cause).into());
        let (Some(json), Some(graph)) = (reader.attachment(MANIFEST)?, reader.attachment(BASE)?)
        else {
            return refused(
                "the MCAP file holds no store, since it lacks the attachments store.json and \
                 base.bin that `scenelog export` gives it",
            );
        };
        let fields = Value::from_json(&String::from_utf8_lossy(&json)).map_err(damaged)?;
        if fields.get("version").and_then(Value::as_i64).is_some_and(|version| version > VERSION) {
            return refused("the MCAP file was written by a newer version of scenelog");
        }
        let mut own =
            Self::from_fields(&fields).ok_or_else(|| damaged("store.json lacks a field"))?;
        own.base.graph = decode_graph(&graph).map_err(damaged)?.visited(&mut |value| {
            let Some(name) = value.reference().map(|it| it.name()) else { return Ok(Visit::Enter) };
            restore(reader, &name, own.values.get(&name)).map(Visit::Replace)
        })?;
        Ok(own)
    }

    fn from_fields(fields: &Value) -> Option<Self> {
        let flag = |flag: Value| {
            let item = |index| flag.as_array()?.get(index);
            let (id, session_id) = (item(0)?.as_str()?.into(), item(1)?.as_str()?.into());
            let message =
                SortKey { lamport_time: item(2)?.as_i64()?.try_into().ok()?, session_id, id };
            let (target, undone_at) =
                (message.id.clone(), item(3)?.as_f64().filter(|it| it.is_finite()));
            Some(UndoFlag {
                target,
                order: UndoOrder { message, operation: 0 },
                position: 0,
                undone_at,
            })
        };
        Some(Self {
            base: Snapshot::from_value(fields.get("clocks")?).ok()?,
            imported: VectorClock::from_value(fields.get("imported")?).ok()?,
            undone: fields.get("undone")?.as_array()?.iter().map(flag).collect::<Option<_>>()?,
            entries: fields.get("entries")?.as_i64()?.try_into().ok()?,
            scene: fields.get("contentHash")?.as_str()?.into(),
            values: fields.get("values")?.as_object()?.clone(),
        })
    }
}
