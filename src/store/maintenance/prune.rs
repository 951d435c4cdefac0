//! Folding a prefix of the law's order into the base.

use std::fmt;
use std::sync::Arc;

use super::new_history::{self, BaseGraph};
use crate::error::Result;
use crate::model::graph::SceneGraph;
use crate::model::ids::parse_id;
use crate::model::message::SortKey;
use crate::model::now;
use crate::model::record::{Base, Commit, Record, own_count};
use crate::storage::codec::encode_graph;
use crate::storage::files::header::Header;
use crate::store::engine::Engine;
use crate::store::engine::guards::{Covered, Maintenance};
use crate::store::retention::{Keep, Retention};
use crate::store::state::State;
use crate::store::state::log::Log;
use crate::store::state::sorted::Sorted;
use crate::timeline::window::{Window, fold};

/// What a prune did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PruneReport {
    /// How many entries this prune folded into the base.
    pub folded: u64,
    /// How many entries it left.
    pub kept: u64,
    /// Why it folded fewer than it was asked to, if it did.
    pub stopped_by: Option<PruneStop>,
}

/// The message at which a prune had to stop.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PruneStop {
    /// It waits in an outbox.
    #[non_exhaustive]
    Unacknowledged {
        /// The message's id.
        id: String,
    },
    /// It is an undo or a redo that sorts before its target, and the target stays.
    #[non_exhaustive]
    MetaBeforeTarget {
        /// The message's id.
        id: String,
    },
    /// Its timestamp lies in the future, so it and all that follows it count as young.
    #[non_exhaustive]
    StampedInFuture {
        /// The message's id.
        id: String,
    },
}

impl fmt::Display for PruneStop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unacknowledged { id } => write!(f, "message {id:?} is not acknowledged yet"),
            Self::StampedInFuture { id } => write!(f, "message {id:?} is stamped in the future"),
            Self::MetaBeforeTarget { id } => {
                write!(f, "message {id:?} undoes or redoes one that stays")
            }
        }
    }
}

/// The base as a prune extends it.
#[derive(Clone)]
struct Folded {
    graph: SceneGraph,
    base: Base,
    /// The last key that this prune folded.
    last: Option<SortKey>,
}

impl Folded {
    fn take(&mut self, Record { position, message, .. }: &Record, state: &State) {
        fold(&mut self.graph, message, &state.marks, &mut |_, _, _| {});
        let base = &mut self.base;
        base.ids.insert(message.parsed_id());
        base.entries += 1;
        base.position = base.position.max(*position);
        base.timestamp = Some(message.timestamp().max(base.timestamp.unwrap_or(f64::MIN)));
        base.clock.raise(&message.key().session_id, own_count(message));
        base.lamport_time = base.lamport_time.max(message.lamport_time());
        self.last = Some(message.key().clone());
    }
}

/// How many entries may go at most, and the timestamp from which they stay.
fn bounds(state: &State, retention: Retention) -> (u64, f64) {
    match retention.keep {
        Keep::Entries(count) => (state.ledger.live().saturating_sub(count), f64::INFINITY),
        Keep::Age(age) => (state.ledger.live(), now() - age.as_secs_f64() * 1000.0),
    }
}

/// Folds as much as `retention` allows.
fn fold_prefix(state: &State, retention: Retention) -> Result<(Folded, Option<PruneStop>)> {
    let (most, horizon) = bounds(state, retention);
    let base = Base::clone(&state.ledger.base);
    let mut folded = Folded { graph: state.base_graph()?, base, last: None };
    // While a folded meta message's target is still ahead: that target's key, and the way back.
    let mut owed: Option<(SortKey, Folded, PruneStop)> = None;
    let mut stop = None;
    for record in Sorted::new(&state.log, None, state.ledger.count)?.take(most as usize) {
        let record = record?;
        let (message, id) = (&record.message, || record.message.id().to_owned());
        if message.timestamp() >= horizon {
            stop = (message.timestamp() > now()).then(|| PruneStop::StampedInFuture { id: id() });
            break;
        }
        if !retention.fold_unacknowledged && state.ledger.unacked.contains(message.parsed_id()) {
            stop = Some(PruneStop::Unacknowledged { id: id() });
            break;
        }
        let targets = message.metas().filter_map(|(_, _, target)| state.marks.target(target));
        for key in targets.map(|target| &target.key).filter(|key| *key > record.key()) {
            let stop = || PruneStop::MetaBeforeTarget { id: id() };
            let (owed, ..) = owed.get_or_insert_with(|| (key.clone(), folded.clone(), stop()));
            *owed = key.max(owed).clone();
        }
        folded.take(&record, state);
        owed.take_if(|(key, ..)| *key <= *record.key());
    }
    Ok(owed.map_or((folded, stop), |(_, folded, stop)| (folded, Some(stop))))
}

/// The state that follows from `state` once `folded`, which ends at `last`, is its base.
fn pruned(engine: &Engine, state: &State, folded: Folded, last: &SortKey) -> Result<State> {
    let Folded { graph, mut base, .. } = folded;
    let is_folded = |id: &str| base.ids.contains(parse_id(id));
    let marks = state.marks.without(is_folded);
    // The base shows the effect of the marks on folded messages, so a graph from before the last of
    // those arrived can no longer be built.
    let spent = state.marks.all().filter(|mark| is_folded(&mark.target));
    base.position = spent.map(|mark| mark.position).fold(base.position, u64::max);
    base.key = base.key.max(Some(last.clone()));

    let archive = new_history::copy(
        &state.log,
        state.log.successor(engine.folder())?,
        &BaseGraph { position: base.position, encoded: encode_graph(&graph) },
        |record| record.key() > last,
        |graph| graph.position >= base.position && graph.cut.as_ref() > Some(last),
    )?;
    let mut window = state.window.clone();
    if window.cut() <= Some(last) {
        window = Window::new(None, graph);
        let kept = state.window.messages().filter(|message| message.key() > last);
        window.extend(kept.cloned().collect(), &marks, &mut |_, _, _| {});
    }
    window.trim();
    let mut ledger = state.ledger.clone();
    ledger.unacked = ledger.unacked.without(&base.ids);
    ledger.base = Arc::new(base);
    Ok(State { log: Log::new(archive, &ledger), ledger, marks, window })
}

struct Prepared {
    state: State,
    header: Header,
    last: SortKey,
}

impl Prepared {
    /// Whether `commit` changed the folded prefix.
    fn is_reached_by(&self, commit: &Commit) -> bool {
        commit.records.iter().any(|Record { message, .. }| {
            *message.key() <= self.last || message.metas().any(|meta| self.state.is_folded(meta.2))
        })
    }
}

/// Writes the new files, unless fewer than `least` entries can go.
fn prepare(
    engine: &Engine,
    covered: Covered,
    state: &State,
    retention: Retention,
    least: u64,
) -> Result<(PruneReport, Option<Prepared>)> {
    let (folded, stopped_by) = fold_prefix(state, retention)?;
    let (count, live) = (folded.base.entries - state.ledger.base.entries, state.ledger.live());
    let Some(last) = folded.last.clone().filter(|_| count >= least) else {
        return Ok((PruneReport { folded: 0, kept: live, stopped_by }, None));
    };
    let state = pruned(engine, state, folded, &last)?;
    let header =
        new_history::prepare(engine, covered, &state, &encode_graph(state.window.floor()))?;
    let report = PruneReport { folded: count, kept: live - count, stopped_by };
    Ok((report, Some(Prepared { state, header, last })))
}

/// Folds nothing unless at least `least` entries can go. Writers go on meanwhile; but if one of them reaches into
/// what was being folded, the prune starts again and makes them wait.
pub(crate) fn run(
    maintenance: &mut Maintenance,
    retention: Retention,
    least: u64,
) -> Result<PruneReport> {
    let engine = maintenance.engine();
    let mut writer = maintenance.writer();
    let mut writers_wait = false;
    loop {
        let (state, covered) = writer.begin_snapshot()?;
        let attempt = || prepare(engine, covered, &state, retention, least);
        let attempt = if writers_wait { attempt() } else { writer.unlocked(attempt) };
        let (report, prepared) = new_history::or_clean_up(engine, attempt)?;
        let Some(mut prepared) = prepared else { return Ok(report) };
        let meanwhile = engine.head().log.since(&state.log);
        if meanwhile.iter().any(|commit| prepared.is_reached_by(commit)) {
            engine.folder().remove_temporaries()?;
            writers_wait = true;
            continue;
        }
        let mut catch_up = || {
            writer.check()?;
            let commit =
                Arc::new(Commit::joined(meanwhile.iter().map(|commit| Commit::clone(commit))));
            prepared.state.advance(commit, &mut |_, _, _| {})
        };
        new_history::or_clean_up(engine, catch_up())?;
        new_history::install(&mut writer, covered, &prepared.header)?;
        let unpruned = writer.replace_head(Arc::new(prepared.state));
        drop((writer, unpruned));
        return Ok(report);
    }
}

/// Prunes if a quarter of the entries can go, so that copying the rest costs little for each.
pub(super) fn retain(maintenance: &mut Maintenance, retention: Retention) -> Result<()> {
    let state = maintenance.engine().head();
    let (least, (most, horizon)) =
        (state.ledger.live().div_ceil(4).max(1), bounds(&state, retention));
    if most < least {
        return Ok(());
    }
    let blocks = state.log.blocks(&(1..=u64::MAX))?;
    let young = blocks.iter().filter(|block| block.summary.latest_timestamp >= horizon);
    // The first young block may be old in part.
    let young: u64 = young.skip(1).map(|block| block.summary.entries).sum();
    if state.ledger.live().saturating_sub(young) >= least {
        run(maintenance, retention, least)?;
    }
    Ok(())
}
