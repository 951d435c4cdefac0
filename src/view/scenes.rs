//! The scene at a point.
//!
//! Where entries arrived in the order of their times, it is the graph at a position. Otherwise the
//! entries that this lacks are added in place, which also takes a scene on to a later point. Only what
//! cannot be added in place, such as an undo, needs a replay.

use std::sync::Arc;

use foldhash::HashSet;

use super::clocks::Point;
use super::index::{AFTER_ALL, BEFORE_ALL, Index, MOST_CACHED};
use crate::error::Result;
use crate::ledger::Record;
use crate::message::{Message, SortKey};
use crate::order::{Effect, UndoFlags};
use crate::query::scene_at_time::{EntryFilter, SceneEntries};
use crate::scene::SceneGraph;
use crate::store::state::Floor;

/// Building the graph at a position takes about as long as adding this many blocks.
const SEEK_BLOCKS: usize = 2;
/// A scene that is further than this many blocks from any position's is reached in stages.
const FAR_BLOCKS: usize = 6;
/// How many of those stages are kept.
const MOST_KEPT: usize = 1024;

#[derive(Clone)]
struct Scene {
    point: Point,
    cut: Option<SortKey>,
    /// It may have blob references.
    graph: SceneGraph,
    undos: UndoFlags,
    /// The positions of the later entries that it has, because they create its nodes.
    creators: HashSet<u64>,
}

struct UpTo(Arc<Index>, Point);

impl EntryFilter for UpTo {
    fn has(&self, record: &Record) -> bool {
        self.0.clocks.point(record) <= self.1
    }
}

/// The position up to which the scene at `point` has every entry.
fn prefix(index: &Index, point: Point) -> Result<u64> {
    let lacking = index.between(0, [point, AFTER_ALL]).next().transpose()?;
    Ok(lacking.map_or(index.state.ledger.count, |record| record.position - 1))
}

/// The same, as far as the summaries of blocks tell.
fn whole_blocks(index: &Index, point: Point) -> u64 {
    let lacking = index.meeting(0, [point, AFTER_ALL]).next();
    lacking.map_or(index.state.ledger.count, |it| {
        it.positions.start().saturating_sub(1).max(index.first())
    })
}

impl Scene {
    /// Starts from the graph at `prefix`, whose entries it must all have. `None` if it needs a replay.
    fn by_position(index: &Index, prefix: u64, point: Point) -> Result<Option<Self>> {
        let (undos, window) = index.state.at(prefix)?;
        let cut = window.active().next_back().map(Message::key).max(window.cut()).cloned();
        let (graph, creators) = (window.graph().clone(), HashSet::default());
        Self { point: BEFORE_ALL, cut, graph, undos, creators }.advance(index, prefix, point)
    }

    fn by_replay(index: &Arc<Index>, point: Point) -> Result<Self> {
        let (state, prefix) = (&*index.state, prefix(index, point)?);
        let last = index.between(prefix, [BEFORE_ALL, point]).next_back().transpose()?;
        let last = last.map_or(prefix, |record| record.position);
        let entries = SceneEntries::filtered(prefix, last, Arc::new(UpTo(index.clone(), point)));
        let entries = entries.completed(state)?;
        let undos = entries.undos(state)?;
        let (cut, graph) = entries.replay(state, &undos)?.into_unresolved();
        Ok(Self { point, cut, graph, undos, creators: entries.creators })
    }

    fn new(index: &Arc<Index>, point: Point) -> Result<Self> {
        // From the start of its block, that block is read only once.
        if let Some(scene) = Self::by_position(index, whole_blocks(index, point), point)? {
            return Ok(scene);
        }
        let scene = Self::by_position(index, prefix(index, point)?, point)?;
        scene.map_or_else(|| Self::by_replay(index, point), Ok)
    }

    /// Adds the entries up to `point` that arrived after the position `after`. `None` if that needs a
    /// replay.
    fn advance(self, index: &Index, after: u64, point: Point) -> Result<Option<Self>> {
        let mut messages = Vec::new();
        for record in index.between(after, [self.point, point]) {
            let Record { position, message, .. } = record?;
            if message.has_meta() {
                return Ok(None);
            }
            // Marks are often added long afterwards, and would then be late for each other.
            let is_void =
                message.is_annotation() || Effect::of(&message, &self.undos) == Effect::None;
            messages.extend((!is_void && !self.creators.contains(&position)).then_some(message));
        }
        if messages.is_empty() {
            return Ok(Some(Self { point, ..self }));
        }
        if self.may_lack_a_node(index.state.graph(), &mut messages) {
            return Ok(None);
        }
        let floor =
            Floor::new(&index.state.log, self.cut, self.graph).with(messages, &self.undos)?;
        let Self { undos, creators, .. } = self;
        Ok(floor.map(Floor::into_unresolved).map(|(cut, graph)| Self {
            point,
            cut,
            graph,
            undos,
            creators,
        }))
    }

    /// Whether a later entry may have created a node that one of `messages` names.
    fn may_lack_a_node(&self, head: &SceneGraph, messages: &mut [Message]) -> bool {
        messages.sort_by(Message::law_order);
        let mut known = HashSet::default();
        messages.iter().flat_map(Message::ops).filter(|op| !op.is_annotation()).any(|op| {
            known.extend(op.otype.may_create().then(|| op.key()));
            op.named_keys()
                .any(|key| known.insert(key) && !self.graph.has_node(key) && head.has_node(key))
        })
    }
}

/// Scenes to go on from.
#[derive(Default)]
pub(super) struct Scenes {
    last: Option<Scene>,
    stages: Vec<Scene>,
}

impl Scenes {
    /// Those before `point`.
    pub(super) fn before(&self, point: Point) -> Self {
        let is_before = |scene: &&Scene| scene.point < point;
        let stages = self.stages.iter().filter(is_before).cloned().collect();
        Self { last: self.last.as_ref().filter(is_before).cloned(), stages }
    }

    pub(super) fn at(&mut self, index: &Arc<Index>, point: Point) -> Result<SceneGraph> {
        let scene = self.find(index, point)?;
        let Scene { cut, graph, .. } = self.last.insert(scene).clone();
        Floor::new(&index.state.log, cut, graph).into_graph()
    }

    fn find(&mut self, index: &Arc<Index>, point: Point) -> Result<Scene> {
        let prefix = whole_blocks(index, point);
        let beyond = index.meeting(prefix, [BEFORE_ALL, point]).count();

        let earlier = self.stages.iter().chain(&self.last).filter(|scene| scene.point <= point);
        let nearest = earlier.max_by(|a, b| a.point.order(&b.point)).cloned();
        let start = if beyond <= FAR_BLOCKS {
            // The newest scene costs nothing.
            let reach = if prefix == index.state.ledger.count { 0 } else { beyond + SEEK_BLOCKS };
            nearest.filter(|scene| index.meeting(0, [scene.point, point]).count() <= reach)
        } else {
            // Before this, no entry lies so far out of order.
            let first = index.next(prefix, BEFORE_ALL)?.unwrap_or(point);
            let first = Point { position: first.position - 1, ..first };
            match nearest.filter(|scene| scene.point >= first) {
                None if first <= point => Some(Scene::new(index, first)?),
                nearest => nearest,
            }
        };
        match start.map(|start| self.walk(index, start, point)).transpose()?.flatten() {
            Some(scene) => Ok(scene),
            None if beyond <= FAR_BLOCKS => Scene::new(index, point),
            None => Scene::by_replay(index, point).inspect(|scene| self.keep(scene)),
        }
    }

    /// Goes on by about a block at a time. `None` if that needs a replay.
    fn walk(&mut self, index: &Index, mut scene: Scene, point: Point) -> Result<Option<Scene>> {
        for stage in 1.. {
            let from = scene.point;
            let ends = index.meeting(0, [from, point]).flat_map(|block| block.bounds());
            let ends = ends.map(|[_, last]| last).filter(|last| from < *last);
            let to = ends.chain([point]).min_by(Point::order).unwrap_or(point);
            // Where so many blocks overlap, each stage would read them all again.
            if index.meeting(0, [from, to]).nth(MOST_CACHED).is_some() {
                return Ok(None);
            }
            let Some(next) = scene.advance(index, 0, to)? else { return Ok(None) };
            scene = next;
            if to == point {
                break;
            }
            if stage % (SEEK_BLOCKS + 1) == 0 {
                self.keep(&scene);
            }
        }
        Ok(Some(scene))
    }

    fn keep(&mut self, scene: &Scene) {
        if self.stages.len() >= MOST_KEPT {
            self.stages.sort_by(|a, b| a.point.order(&b.point));
            self.stages = self.stages.drain(..).step_by(2).collect();
        }
        self.stages.push(scene.clone());
    }
}
