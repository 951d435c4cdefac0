//! Whether an entry belongs to a chosen episode, to another, or to none.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::collections::Str;
use crate::error::Result;
use crate::message::Message;
use crate::store::state::State;
use crate::store::state::search::time_index;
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

#[derive(Default)]
struct OfSession {
    by_lamport: Vec<Episode>,
    /// By their starts, each with the latest end so far.
    by_time: Vec<(Episode, f64)>,
}

pub(super) struct Roles {
    index: Arc<TimeIndex>,
    sessions: HashMap<Str, OfSession>,
}

impl Roles {
    pub(super) fn new(state: &State, chosen: &HashSet<String>) -> Result<Self> {
        let (index, all) = (time_index(state)?, state.episodes());
        let known = HashSet::from_iter(all.iter().filter(|it| !it.is_folded()).map(|it| it.id));
        chosen
            .iter()
            .find(|id| !known.contains(id.as_str()))
            .map(|id| state.episode(id))
            .transpose()?;
        let mut sessions = HashMap::<_, OfSession>::default();
        for episode in all {
            let role = if chosen.contains(episode.id) { Role::Chosen } else { Role::LeftOut };
            let own = sessions.entry(episode.begin.session_id.clone()).or_default();
            own.by_lamport.push((episode.span(&index)?, role));
        }
        for OfSession { by_lamport, by_time } in sessions.values_mut() {
            let (mut sorted, mut latest) = (by_lamport.clone(), f64::NEG_INFINITY);
            sorted.sort_by(|a, b| a.0.times[0].total_cmp(&b.0.times[0]));
            for episode in sorted {
                latest = latest.max(episode.0.times[1]);
                by_time.push((episode, latest));
            }
        }
        Ok(Self { index, sessions })
    }

    pub(super) fn of(&self, message: &Message) -> Role {
        let (session, lamport) = (message.session_id(), message.lamport_time());
        let time = self.index.clocks.time(message.timestamp());
        let role = |(span, role): &Episode| {
            span.place(&self.index, session, lamport, time).is_eq().then_some(*role)
        };
        let own = self.sessions.get(session).and_then(|OfSession { by_lamport: all, .. }| {
            role(all[..all.partition_point(|it| *it.0.lamports.start() <= lamport)].last()?)
        });
        let others =
            self.sessions.iter().filter(|(id, _)| *id != session).flat_map(|(_, other)| {
                let begun =
                    &other.by_time[..other.by_time.partition_point(|it| it.0.0.times[0] <= time)];
                begun
                    .iter()
                    .rev()
                    .take_while(|(_, latest)| *latest >= time)
                    .filter_map(|it| role(&it.0))
            });
        own.or_else(|| others.max()).unwrap_or(Role::Between)
    }
}
