//! Checks that each archived graph has the values that the entries before it give.
//!
//! Each graph is worked out from the one before, if a [`WriteIndex`] can place the late entries.
//! Otherwise it needs a replay from before them. Late sums of floats can need that at every graph,
//! so the replays have a budget. Past it, only a graph's checksum and references are checked.

use std::iter::Peekable;

use crate::error::Result;
use crate::message::{Message, SortKey};
use crate::order::{UndoFlag, UndoFlags};
use crate::scene::SceneGraph;
use crate::storage::audit::Audit;
use crate::storage::history::Graph;
use crate::store::state::{Floor, LateEntries, Log, Sorted, SortedFilter, State, WriteIndex};

/// The budget: how many entries the replays may read, for each entry checked so far.
const REPLAYS_PER_ENTRY: u64 = 2;

/// The graph that the next one is worked out from. It may have blob references.
struct Previous {
    position: u64,
    cut: Option<SortKey>,
    graph: SceneGraph,
}

struct GraphCheck<'a> {
    log: &'a Log,
    /// The undo flags as of the graph that is being checked, and the later ones.
    undos: UndoFlags,
    later_undos: Peekable<std::vec::IntoIter<&'a UndoFlag>>,
    /// Whether an undo or a redo since the previous graph changes that graph.
    is_reached: bool,
    previous: Previous,
    /// An index of the previous graph's writes. It is built at the first late entry.
    index: Option<WriteIndex>,
    replayed: u64,
}

pub(super) fn check(State { log, undos, .. }: &State, audit: &mut Audit) -> Result<()> {
    let mut later_undos = Vec::from_iter(undos.all());
    later_undos.sort_by_key(|flag| flag.position);
    let base = log.archive().base_graph()?.with_refs();
    let mut check = GraphCheck {
        log,
        undos: UndoFlags::new([], undos.targets()),
        later_undos: later_undos.into_iter().peekable(),
        is_reached: false,
        previous: Previous { position: 0, cut: None, graph: base },
        index: None,
        replayed: 0,
    };
    for part in &log.archive().parts {
        for graph in part.index()?.graphs {
            let stored = audit.graph(&graph)?;
            if log.is_valid_graph(&graph) {
                check.graph(&graph, stored)?;
            }
        }
    }
    Ok(())
}

impl GraphCheck<'_> {
    fn graph(&mut self, graph: &Graph, stored: SceneGraph) -> Result<()> {
        while let Some(flag) = self.later_undos.next_if(|flag| flag.position <= graph.position) {
            let target = self.undos.target(&flag.target).map(|target| &target.key);
            self.is_reached |= target.is_some_and(|key| Some(key) <= self.previous.cut.as_ref());
            self.undos.add(flag.clone());
        }
        let follows = graph.cut >= self.previous.cut;
        let expected = match follows.then(|| self.step(graph)).transpose()?.flatten() {
            None => self.replay(graph)?,
            expected => expected,
        };
        if let Some(expected) = expected
            && expected != self.log.resolver().graph(&stored)?
        {
            let place = format_args!("the graph at entry {}", graph.position);
            return Err(graph.volume().damaged(place, "it disagrees with the entries before it"));
        }
        if follows {
            let (position, cut) = (graph.position, graph.cut.clone());
            (self.previous, self.is_reached) = (Previous { position, cut, graph: stored }, false);
        }
        Ok(())
    }

    /// Works `next` out from the previous graph, and updates the index. `None` if it cannot.
    fn step(&mut self, next: &Graph) -> Result<Option<SceneGraph>> {
        let Self { log, undos, previous: Previous { position, cut, graph }, index, .. } = self;
        let (after, or_later_than, up_to) = (cut.clone(), Some(*position), next.cut.clone());
        let new = SortedFilter {
            position: next.position,
            after,
            or_later_than,
            up_to,
            ..SortedFilter::default()
        };
        let mut entries =
            Sorted::of(log, new).map(|record| Ok(record?.with_refs().message)).peekable();
        let mut graph = (!self.is_reached).then(|| graph.clone());
        graph.iter_mut().for_each(|graph| graph.bound_untraced(cut.as_ref()));
        while let Some(cut) = cut
            && let Some(late) =
                entries.next_if(|m: &Result<Message>| m.as_ref().is_ok_and(|m| m.key() <= cut))
        {
            let index = match index {
                Some(index) => index,
                None => {
                    // What is undone now may be redone before a later graph.
                    let (base, all) =
                        (Floor::of_base(log)?.into_unresolved(), &UndoFlags::default());
                    index.insert(WriteIndex::new(log, base, (*position, Some(cut.clone())), all)?)
                }
            };
            graph = match graph {
                Some(graph) => index.add_late((cut, &graph), &late?, undos)?,
                None => index.add(&late?).map(|()| None)?,
            };
        }
        let mut floor = graph.map(|graph| Floor::new(log, cut.clone(), graph));
        for message in entries {
            let message = message?;
            index.iter_mut().try_for_each(|index| index.add(&message))?;
            if let Some(floor) = &mut floor {
                floor.take(&message, undos, &mut |_, _, _| {})?;
            }
        }
        floor.map(Floor::into_graph).transpose()
    }

    /// Works `graph` out by a replay. Returns `None` if the budget is used up.
    fn replay(&mut self, graph: &Graph) -> Result<Option<SceneGraph>> {
        let (Self { log, undos, replayed, .. }, position, cut) = (self, graph.position, &graph.cut);
        if *replayed > REPLAYS_PER_ENTRY.saturating_mul(position) {
            return Ok(None);
        }
        let is_earlier = |other: &Graph| other.position < position && other.cut <= *cut;
        let start = log.newest_graph(undos, position, LateEntries::Refuse, is_earlier)?;
        *replayed += position - start.as_ref().map_or(0, |start| start.position);
        let floor = Floor::of_archived(log, start.as_deref())?;
        floor.raised(undos, position, |key| Some(key) <= cut.as_ref())?.into_graph().map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::Ledger;
    use crate::ledger::record::Commit;
    use crate::order::window::Window;
    use crate::simulator::small::SMALL;
    use crate::storage::archive::Archive;
    use crate::{Operation, VectorClock};

    /// Six graphs, each made stale by the entries after it. The `wrong` one has a wrong value.
    fn checked(shared: fn(u64) -> Operation, wrong: u64) -> Result<()> {
        let (ledger, window) = (Ledger::default(), Window::new(None, SceneGraph::new()));
        let log = Log::new(Archive::scratch(Default::default()), &ledger, SMALL);
        let mut state = State { ledger, undos: UndoFlags::default(), window, log };
        let sent = |session: &str, n: u64| {
            let (id, time) = (format!("{session}:{n}"), fastrand::Rng::with_seed(n).f64());
            Message::new(id, session, VectorClock::new(), n, time, [shared(n)]).unwrap()
        };
        for round in 1..=6 {
            let fast = (300 * round..300 * round + 300).map(|n| sent("fast", n));
            let commit = Commit::of(state.ledger.count, fast.chain([sent("slow", 300 + round)]));
            state.apply(commit)?;
            let (mut graph, cut) = (state.graph().clone(), sent("fast", 300 * round + 299));
            if round == wrong {
                graph.node_mut("scene").unwrap().set_property("y", 0);
            }
            let floor = Some((state.ledger.count, cut.key(), &graph));
            let archive = state.log.archive().with_entries(state.log.tail(), floor)?;
            assert_eq!(archive.parts[0].index()?.graphs.len() as u64, round);
            state.log = state.log.over(archive, &state.ledger);
        }
        check(&state, &mut Audit::begin(state.log.archive())?)
    }

    #[test]
    fn a_wrong_graph_is_found_among_late_entries() {
        let set = |n| Operation::number_set("scene", "x", n);
        let add = |_| Operation::number_add("scene", "x", 0.1);
        for (shared, most) in [(set as fn(u64) -> Operation, 6), (add, 4)] {
            checked(shared, 0).unwrap();
            for wrong in 1..=most {
                let error = checked(shared, wrong).unwrap_err().to_string();
                assert!(error.contains(&format!("the graph at entry {}", 301 * wrong)), "{error}");
            }
        }
    }
}
