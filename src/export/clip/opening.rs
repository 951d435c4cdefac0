//! What a clip begins with: the base that a prune by arrival would make of the store as it was at the
//! clip's end. So the earlier entries that the clip undoes, or must apply before, stay entries.

use crate::error::Result;
use crate::ledger::{Base, Record};
use crate::message::SortKey;
use crate::scene::SceneGraph;
use crate::storage::history::Bounds;
use crate::store::maintenance::prune::choose::{self, FoldCandidates};
use crate::store::maintenance::prune::fold::Folded;
use crate::store::retention::PruneStop;
use crate::store::state::{Floor, LazyGraph, Log, Sorted, State};

/// No entry or undo after `start` changes anything that sorts before this key.
fn reach(state: &State, start: u64) -> Result<Option<SortKey>> {
    let State { log, undos, ledger, .. } = state;
    let Some(keys) = log.keys_at(&(start + 1..=ledger.count))? else { return Ok(None) };
    // An undo from before the start must stay an entry if its target does.
    let reaching = undos.all().filter_map(|flag| {
        let target = &undos.target(&flag.target)?.key;
        (flag.position > start || target >= keys.start()).then(|| target.min(&flag.order.message))
    });
    Ok(Some(reaching.fold(keys.start(), Ord::min).clone()))
}

/// The log's base, with those of the first `position` entries that sort up to `cut`. An index
/// mostly tells a block's ids, so only the last block of each session need be read.
fn base_up_to(log: &Log, position: u64, cut: Option<&SortKey>) -> Result<Base> {
    let mut base = log.base().clone();
    let add = |base: &mut Base, record: &Record| {
        if record.position <= position && Some(record.key()) <= cut {
            base.add(record);
        }
    };
    log.tail().for_each(|record| add(&mut base, record));
    let meets = |o: &Bounds| *o.positions.start() <= position && Some(o.keys.start()) <= cut;
    for block in log.blocks(meets).rev() {
        let block = block?;
        let (summary, Bounds { positions, keys, .. }) = (&block.summary, block.bounds());
        let is_within = *positions.end() <= position && Some(keys.end()) <= cut;
        let raises_no_clock = |runs: &Vec<(&str, u64, u64)>| {
            summary.sessions.iter().all(|session| base.clock.get(session) > 0)
                && runs.iter().all(|(prefix, _, last)| *last <= base.ids.highest(prefix))
        };
        match summary.id_runs().filter(|runs| is_within && raises_no_clock(runs)) {
            Some(runs) => runs.into_iter().for_each(|(p, a, b)| base.ids.insert_range(p, a, b)),
            None => log.block(&block)?.iter().for_each(|record| add(&mut base, record)),
        }
    }
    base.lamport_time = base.lamport_time.max(cut.map_or(0, |cut| cut.lamport_time));
    base.key = base.key.take().max(cut.cloned());
    Ok(base)
}

/// The scene of the entries that sort before anything that the clip changes.
pub(super) struct UnaffectedPrefix<'a> {
    /// The store, with the count of entries and the undo flags that it had at the clip's end.
    pub(super) state: &'a State,
    pub(super) graph: SceneGraph,
    pub(super) base: Base,
    /// The other entries from before the start.
    candidates: FoldCandidates,
    /// The first position of those entries, or else of the clip.
    pub(super) first: u64,
}

pub(super) struct Opening {
    /// It may have blob references.
    pub(super) graph: SceneGraph,
    pub(super) base: Base,
    /// The id of a message that calls for a lead-in.
    pub(super) cause: Option<String>,
}

impl<'a> UnaffectedPrefix<'a> {
    pub(super) fn new(state: &'a State, start: u64) -> Result<Self> {
        let (log, reach, undos) = (&state.log, reach(state, start)?, state.undos.at(start));
        let is_unaffected = |key: Option<&SortKey>| reach.is_none() || key < reach.as_ref();
        let floor = Floor::nearest(log, &undos, start, |graph| is_unaffected(graph.cut.as_ref()))?;
        let (cut, mut graph) =
            floor.raised(&undos, start, |key| is_unaffected(Some(key)))?.into_unresolved();
        graph.prepare_as_base(cut.as_ref());
        let mut candidates =
            FoldCandidates { position: start, after: cut.clone(), ..FoldCandidates::default() };
        let mut first = start + 1;
        for record in Sorted::new(log, cut.as_ref(), start) {
            (candidates.count, first) = (candidates.count + 1, first.min(record?.position));
        }
        Ok(Self { state, graph, base: base_up_to(log, start, cut.as_ref())?, candidates, first })
    }

    /// Unless it `keeps_order`, children may end up in another order than they have in the store.
    pub(super) fn opening(&self, keeps_order: bool) -> Result<Opening> {
        let Self { state, graph, base, .. } = self;
        let candidates = FoldCandidates { ignores_order: !keeps_order, ..self.candidates.clone() };
        let start = LazyGraph::new(graph.clone(), state.log.resolver());
        let start = Folded::on(state, start, base.clone());
        let (folded, held) = choose::take(state, &candidates, start)?;
        let cause = if let Some(PruneStop::HeldBack { id, .. }) = held { Some(id) } else { None };
        let base = Base { entries: 0, position: 0, timestamp: None, ..folded.base };
        Ok(Opening { graph: folded.graph.unresolved().clone(), base, cause })
    }

    /// The entries that follow it, in the message order.
    pub(super) fn rest(&self) -> Sorted {
        Sorted::new(&self.state.log, self.candidates.after.as_ref(), self.state.ledger.count)
    }
}
