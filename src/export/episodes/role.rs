//! Whether an entry belongs to a chosen episode, to another, or to none.

use std::sync::Arc;

use foldhash::HashMap;

use crate::collections::Str;
use crate::error::Result;
use crate::message::SortKey;
use crate::scene::{OpKey, SceneNode};
use crate::store::state::State;
use crate::store::state::episodes::StoredEpisode;
use crate::time::TimeIndex;
use crate::time::episodes::EpisodeSpan;

/// An entry that lies in the span of time of several episodes takes the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Between,
    LeftOut,
    Chosen,
}

type Episode = (Arc<EpisodeSpan>, Role);

/// One session's episodes in one run.
struct Run {
    first: Arc<EpisodeSpan>,
    /// By their starts, each with the latest end so far.
    by_time: Vec<(Episode, f64)>,
}

impl Run {
    /// `episodes` must be some.
    fn new(episodes: &[Episode]) -> Self {
        let (mut sorted, mut latest) = (episodes.to_vec(), f64::NEG_INFINITY);
        sorted.sort_by(|a, b| a.0.times[0].total_cmp(&b.0.times[0]));
        let with_latest = |episode: Episode| {
            latest = latest.max(episode.0.times[1]);
            (episode, latest)
        };
        Self {
            first: episodes[0].0.clone(),
            by_time: sorted.into_iter().map(with_latest).collect(),
        }
    }

    /// Those that may have this time.
    fn at(&self, time: f64) -> impl Iterator<Item = &Episode> {
        let begun = &self.by_time[..self.by_time.partition_point(|it| it.0.0.times[0] <= time)];
        begun
            .iter()
            .rev()
            .take_while(move |(_, latest)| *latest >= time)
            .map(|(episode, _)| episode)
    }
}

pub(super) struct Roles {
    index: Arc<TimeIndex>,
    /// Each session's episodes in order, and the same by their runs.
    sessions: HashMap<Str, (Vec<Episode>, Vec<Run>)>,
}

impl Roles {
    /// It knows only the episodes that `role` gives one.
    pub(super) fn new(
        state: &State,
        index: Arc<TimeIndex>,
        role: impl Fn(&StoredEpisode) -> Option<Role>,
    ) -> Result<Self> {
        let mut sessions = HashMap::<_, (Vec<_>, _)>::default();
        for (_, episode) in state.episodes() {
            let Some(role) = role(&episode) else { continue };
            let (own, _) = sessions.entry(episode.begin.session_id.clone()).or_default();
            own.push((episode.span(&index)?, role));
        }
        for (episodes, runs) in sessions.values_mut() {
            *runs = Vec::from_iter(episodes.chunk_by(|a, b| a.0.run == b.0.run).map(Run::new));
        }
        Ok(Self { index, sessions })
    }

    /// An entry that lies in no episode still goes with one during which it was written, since its
    /// clock may be off. `stamp` is NaN if it is not known.
    pub(super) fn of(&self, key: &SortKey, stamp: f64) -> Role {
        let (session, lamport, time) =
            (&*key.session_id, key.lamport_time, self.index.clocks.time(stamp));
        let role = |(span, role): &Episode| {
            span.place(&self.index, session, lamport, time).is_eq().then_some(*role)
        };
        let during = |(all, _): &(Vec<Episode>, _)| {
            let (span, role) =
                all[..all.partition_point(|it| *it.0.lamports.start() <= lamport)].last()?;
            span.lamports.contains(&lamport).then_some(*role)
        };
        let others = self.sessions.iter().filter(|(id, _)| *id != session);
        let runs = others.flat_map(|(_, (_, runs))| {
            // No earlier run can have it, nor a later one that begins after it.
            let own = runs[0].first.run_of(&self.index, session, lamport);
            let later = &runs[runs.partition_point(|run| Some(run.first.run) < own)..];
            later.iter().take_while(move |Run { first, .. }| {
                own.is_none_or(|own| own == first.run) || *first.lamports.start() < lamport
            })
        });
        let own = self.sessions.get(session).and_then(during);
        let by_time = || runs.flat_map(|run| run.at(time)).filter_map(role).max();
        let by_order = || self.sessions.values().filter_map(during).max();
        own.or_else(by_time).or_else(by_order).unwrap_or(Role::Between)
    }

    /// Whether a left-out episode may have made the last write to this property of the base.
    pub(super) fn has_left_out(&self, node: &SceneNode, path: &str) -> bool {
        let Some(last) = node.last_writes() else { return false };
        let is =
            |own: &Option<OpKey>, key: &SortKey| own.as_ref().is_some_and(|it| it.key() == key);
        let stamp = |key| match () {
            () if is(&last.updated, key) => node.updated_at(),
            () if is(&last.born, key) => node.created_at(),
            () => f64::NAN,
        };
        // The base does not say which property an edit was of, as it does for a set.
        let set = last.overwritten.get(path);
        let is_edited =
            set.is_none() || !last.overwritten.iter().any(|(_, it)| is(&last.updated, it.key()));
        let mut keys =
            set.into_iter().chain(last.updated.iter().filter(|_| is_edited)).map(OpKey::key);
        keys.any(|key| self.of(key, stamp(key)) == Role::LeftOut)
    }
}
