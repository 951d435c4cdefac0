//! [`PropertyHistory`]: one property over time, by a replay of its node.
//!
//! Once a set has simply taken effect, so does every set that sorts after it: the node exists, and
//! neither an imported Lamport time nor a folded write is later. From then on, the sets that history
//! has as columns are the samples as they stand, and skip the replay.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;
use smallvec::smallvec;

use super::columns::samples::{Effect, Head, Part, Samples, Values, descend};
use crate::apply::Note;
use crate::collections::Str;
use crate::error::Result;
use crate::ledger::Record;
use crate::message::ids::parse_id;
use crate::message::{IdSet, Message, OpType, Operation, SortKey};
use crate::scene::SceneNode;
use crate::storage::codec::tracks::TrackSummary;
use crate::storage::history::{Block, TrackPlace};
use crate::store::state::node_past::NodeReplay;
use crate::store::state::sorted::PropertyFilter;
use crate::store::state::track_rows::{BlockTrack, TrackRows};
use crate::store::state::{LazyGraph, Sorted, State};
use crate::value::Value;

/// A node's key, one of its properties, and any keys into that.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub(crate) node: Str,
    pub(crate) path: Str,
    pub(crate) keys: Arc<[Str]>,
}

impl Source {
    pub(crate) fn new(node: &str, path: &str) -> Self {
        Self { node: node.into(), path: path.into(), keys: Arc::default() }
    }

    pub(crate) fn push(&mut self, key: impl ToString) {
        self.keys = self.keys.iter().cloned().chain([key.to_string().into()]).collect();
    }

    /// The first of `sets` that have one form, which must be some.
    fn take_alike(&self, state: &State, sets: &mut TrackRows, is_removed: bool) -> Result<Samples> {
        let source = sets.source.clone();
        let (track, keys) = (&source.track, &self.keys);
        let (form, form_row) = track.form_rows[sets.rows()[0]];
        let found = Part::find(&source, form, keys);
        let count = match found {
            Some((part, _)) if part.is_opaque() => 1,
            _ => sets.rows().iter().take_while(|row| track.form_rows[**row].0 == form).count(),
        };
        let taken = sets.split_off(count);
        let values = match found {
            None => Values::Absent,
            Some((part, keys)) if part.is_opaque() => {
                values_of(state, Some(part.value(form_row)?), keys)?
            }
            Some(_) => {
                let rows = taken.rows().iter().map(|row| track.form_rows[*row].1).collect();
                Values::Columns { source: source.clone(), form, keys: keys.clone(), rows }
            }
        };
        let head = |row: &usize| Head {
            position: source.position(*row),
            lamport_time: track.heads.lamport_times[track.head_rows[*row]],
            timestamp: track.heads.timestamps[track.head_rows[*row]],
        };
        let heads = Vec::from_iter(taken.rows().iter().map(head)).into();
        let session = track.heads.session.clone();
        Ok(Samples { session, heads, values, effect: Effect::Plain, is_removed })
    }
}

/// What the keys lead to in `value`.
fn values_of(state: &State, value: Option<Value>, keys: &[Str]) -> Result<Values> {
    let value = value.map(|value| descend(value, keys, state.log.resolver())).transpose()?;
    Ok(value.flatten().map_or(Values::Absent, Values::One))
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "({:?}, {:?}", self.node, self.path)?;
        self.keys.iter().try_for_each(|key| write!(f, ", {key:?}"))?;
        f.write_str(")")
    }
}

enum Skipped {
    Row(Arc<BlockTrack>, usize),
    /// The last row of this.
    Track(UnreadTrack),
}

/// A whole track of sets in one form, which are samples as they stand.
#[derive(Clone)]
pub(crate) struct UnreadTrack {
    block: Arc<Block>,
    place: Arc<TrackPlace>,
    pub(crate) summary: TrackSummary,
    is_removed: bool,
}

impl UnreadTrack {
    /// Two samples that stand for no values. The first has its least position, Lamport time and
    /// timestamp, and the second has the greatest.
    pub(crate) fn ends(&self) -> Samples {
        let (TrackSummary { last_lamport, stamps, .. }, positions) =
            (self.summary, &self.block.bounds().positions);
        let first_lamport = self.place.first_lamport;
        let heads = smallvec![
            Head {
                position: *positions.start(),
                lamport_time: first_lamport,
                timestamp: stamps[0]
            },
            Head { position: *positions.end(), lamport_time: last_lamport, timestamp: stamps[1] },
        ];
        let (session, values) = (self.place.session.clone(), Values::One(Value::Null));
        Samples { session, heads, values, effect: Effect::Plain, is_removed: self.is_removed }
    }

    /// The bytes that it has in its file.
    pub(crate) fn stored_bytes(&self) -> usize {
        self.place.len() as usize
    }

    fn rows(&self, source: &Source) -> Result<TrackRows> {
        TrackRows::read(self.block.clone(), (&source.node, &source.path), &self.place)
    }

    pub(crate) fn read(&self, state: &State, source: &Source) -> Result<Samples> {
        source.take_alike(state, &mut self.rows(source)?, self.is_removed)
    }
}

pub(crate) struct PropertyHistory {
    state: Arc<State>,
    pub(crate) source: Source,
    positions: RangeInclusive<u64>,
    /// A graph of only the node, in which only this property is kept up to date.
    scratch: LazyGraph<'static>,
    rest: Sorted,
    /// Whether a set has simply taken effect.
    takes_sets: bool,
    /// The last set that skipped the replay, if `scratch` lacks it.
    skipped: Option<Skipped>,
    /// What is to be given before the rest.
    sets: Option<TrackRows>,
    next: Option<Samples>,
}

impl PropertyHistory {
    /// `None` if no entry at `positions` can bear on it.
    pub(crate) fn new(
        state: &Arc<State>,
        source: &Source,
        positions: RangeInclusive<u64>,
    ) -> Result<Option<Self>> {
        let (State { log, undos, ledger, .. }, head, key) = (&**state, state.graph(), &source.node);
        let Some(node) = head.node(key) else { return Ok(None) };
        let Some((first, last)) = log.keys_at(&positions)?.map(RangeInclusive::into_inner) else {
            return Ok(None);
        };
        let lamport_bound = head.written(key).max(node.trace().placed).max(head.missing().untraced);
        let (keys, up_to) =
            (&HashSet::from_iter([key.clone()]), Some(last.min(SortKey::at_time(lamport_bound))));
        let mut undone = IdSet::default();
        let targets = undos.all().map(|flag| &flag.target);
        undone.extend(targets.filter(|id| undos.undone_at(id).is_some()).map(|id| parse_id(id)));
        let property = Some(PropertyFilter { key: key.clone(), path: source.path.clone(), undone });
        let replay = NodeReplay { log, undos, head, keys, position: ledger.count, up_to, property };
        let reach = replay.origin().into_iter().fold(first, Ord::max);
        let (scratch, rest) = replay.start(reach, *positions.start())?;
        let (state, source, scratch) = (state.clone(), source.clone(), scratch.into_owned());
        let (takes_sets, skipped, sets, next) = Default::default();
        Ok(Some(Self { state, source, positions, scratch, rest, takes_sets, skipped, sets, next }))
    }

    fn node(&self) -> Option<&SceneNode> {
        self.scratch.unresolved().node(&self.source.node)
    }

    fn is_removed(&self) -> bool {
        self.node().is_some_and(SceneNode::is_deleted)
    }

    /// Applies `message`. If that wrote the property, returns its value, which may have blob
    /// references. If it took the property away, the value is `None`.
    fn apply(&mut self, message: &Message) -> Result<Option<(Option<Value>, Effect)>> {
        let Self { state, source: Source { node: key, path, .. }, scratch, .. } = self;
        let had = scratch.unresolved().node(key).map(|node| node.property(path).is_some());
        let bears = |op: &Operation| op.otype.may_create() || op.otype == OpType::NodeRemove;
        let wanted = |op: &Operation| op.key == *key && (bears(op) || op.names_path(path));
        let is_hidden = |op: &Operation| op.key == *key && op.has_paths_in_blob();
        let (message, mut last) = (&state.log.resolver().message_if(message, is_hidden)?, None);
        let notes = &mut |message: &Message, index: usize, note| {
            if !matches!(note, Some(Note::Skipped(_))) && message.ops()[index].names_path(path) {
                last = Some((index, note));
            }
        };
        scratch.fold_where(message, &state.undos, wanted, notes)?;
        let Some(node) = scratch.unresolved().node(key) else { return Ok(None) };
        if had == Some(true) && node.property(path).is_none() {
            return Ok(Some((None, Effect::Plain)));
        }
        let Some((index, note)) = last else { return Ok(None) };
        let op = &message.ops()[index];
        self.takes_sets |= note.is_none() && op.otype.is_set();
        let effect = if had.is_none() { Effect::Created } else { Effect::Plain };
        let (value, effect) = match node.is_overwritten_after(path, (message.key(), index)) {
            false => (node.property(path).filter(|_| note != Some(Note::Superseded)), effect),
            // The base has only a later value, so the result of an edit cannot be known.
            true if op.otype.may_create() => (op.value.get(path), Effect::Superseded),
            true => (Some(&op.value).filter(|_| op.otype.is_set()), Effect::Superseded),
        };
        Ok(value.map(|value| (Some(value.clone()), effect)))
    }

    fn replay(&mut self, Record { position, message, .. }: &Record) -> Result<Option<Samples>> {
        let skipped = match self.skipped.take() {
            Some(Skipped::Row(source, row)) => Some(source.record(row)?),
            Some(Skipped::Track(track)) => {
                let all = track.rows(&self.source)?;
                all.rows().last().map(|last| all.source.record(*last)).transpose()?
            }
            None => None,
        };
        skipped.map(|set| self.apply(&set.message)).transpose()?;
        let was_removed = self.is_removed();
        let (written, is_removed) = (self.apply(message)?, self.is_removed());
        if !self.positions.contains(position) {
            return Ok(None);
        }
        let (lamport_time, timestamp) = (message.lamport_time(), message.timestamp());
        let samples = |values, effect| Samples {
            session: message.key().session_id.clone(),
            heads: smallvec![Head { position: *position, lamport_time, timestamp }],
            values,
            effect,
            is_removed,
        };
        if let Some((value, effect)) = written {
            self.next = Some(samples(values_of(&self.state, value, &self.source.keys)?, effect));
        }
        let removal = (is_removed != was_removed).then(|| samples(Values::Absent, Effect::Removal));
        Ok(removal.or_else(|| self.next.take()))
    }

    /// Passes over the next samples, if they are a whole track that `may_skip` accepts.
    pub(crate) fn skip_track(
        &mut self,
        may_skip: impl Fn(&UnreadTrack) -> bool,
    ) -> Result<Option<UnreadTrack>> {
        let positions = self.positions.clone();
        self.skip_if(|track| {
            let (first, last) = track.block.bounds().positions.clone().into_inner();
            positions.contains(&first) && positions.contains(&last) && may_skip(track)
        })
    }

    /// The same, wherever the track's positions are.
    fn skip_if(&mut self, may_skip: impl Fn(&UnreadTrack) -> bool) -> Result<Option<UnreadTrack>> {
        let has_sets = self.sets.as_ref().is_some_and(|sets| !sets.rows().is_empty());
        if !self.takes_sets || has_sets || self.next.is_some() {
            return Ok(None);
        }
        let is_removed = self.is_removed();
        let skipped = self.rest.skip_track(|block, place| {
            let (block, summary, place) = (block.clone(), place.summary?, place.clone());
            Some(UnreadTrack { block, place, summary, is_removed }).filter(&may_skip)
        })?;
        Ok(skipped.inspect(|track| self.skipped = Some(Skipped::Track(track.clone()))))
    }

    /// The next entries at its positions that bear on the property.
    pub(crate) fn next(&mut self) -> Result<Option<Samples>> {
        loop {
            if let Some(samples) = self.next.take() {
                return Ok(Some(samples));
            }
            if let Some(mut sets) = self.sets.take().filter(|sets| !sets.rows().is_empty()) {
                let samples = self.source.take_alike(&self.state, &mut sets, self.is_removed())?;
                self.sets = Some(sets);
                return Ok(Some(samples));
            }
            let start = *self.positions.start();
            if start > 1 && self.skip_if(|it| *it.block.bounds().positions.end() < start)?.is_some()
            {
                continue;
            }
            if self.takes_sets
                && let Some(mut sets) = self.rest.next_sets()?
            {
                self.skipped =
                    sets.rows().last().map(|last| Skipped::Row(sets.source.clone(), *last));
                sets.retain_positions(&self.positions);
                self.sets = Some(sets);
                continue;
            }
            let Some(record) = self.rest.next().transpose()? else { return Ok(None) };
            if let Some(samples) = self.replay(&record)? {
                return Ok(Some(samples));
            }
        }
    }
}
