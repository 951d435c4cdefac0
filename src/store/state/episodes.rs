//! The episodes of a state. They are read from its scene; only one without an end needs history.

use std::sync::Arc;

use super::State;
use super::search;
use crate::error::{Error, Malformed, Result};
use crate::ledger::Record;
use crate::message::SortKey;
use crate::scene::SceneNode;
use crate::time::episodes::{self, END, EpisodeSpan, START};
use crate::time::stamps::Stamps;
use crate::time::unit::likely_time;
use crate::time::{TimeIndex, is_one_clock};

pub(crate) struct StoredEpisode<'a> {
    state: &'a State,
    pub(crate) id: &'a str,
    pub(crate) node: &'a SceneNode,
    pub(crate) begin: &'a SortKey,
}

fn born(node: &SceneNode) -> Option<&SortKey> {
    Some(node.trace().born.as_ref()?.key())
}

impl State {
    /// In the order in which they began, folded ones included. Each comes with its index.
    pub(crate) fn episodes(&self) -> impl Iterator<Item = (u64, StoredEpisode<'_>)> {
        let all = (0..).zip(self.graph().children(episodes::NODE));
        all.filter_map(|(index, node)| Some((index, StoredEpisode::of(self, node)?)))
    }

    /// The episode with this id, which must not be folded.
    pub(crate) fn episode(&self, id: &str) -> Result<StoredEpisode<'_>> {
        match self.graph().node(&episodes::key(id)).and_then(|node| StoredEpisode::of(self, node)) {
            Some(found) if found.is_folded() => {
                Err(Error::Pruned { needed: format!("the start of episode {}", found.index()) })
            }
            Some(found) => Ok(found),
            None => Err(Malformed::new("episodes", format!("none has the id {id:?}")).into()),
        }
    }
}

impl<'a> StoredEpisode<'a> {
    fn of(state: &'a State, node: &'a SceneNode) -> Option<Self> {
        Some(Self { state, id: episodes::id_of(node.key())?, node, begin: born(node)? })
    }

    pub(crate) fn index(&self) -> u64 {
        let all = self.state.graph().node(episodes::NODE).into_iter().flat_map(SceneNode::children);
        all.take_while(|key| *key != self.node.key()).count() as u64
    }

    /// The Lamport time at which the next episode begins: that of `session`, or else of any.
    fn next_begin(&self, session: Option<&str>) -> Option<u64> {
        let mut begins = self.state.episodes().map(|(_, episode)| episode.begin);
        let is_next =
            |it: &&SortKey| *it > self.begin && session.is_none_or(|own| it.session_id == own);
        begins.find(is_next).map(|begin| begin.lamport_time)
    }

    pub(crate) fn is_folded(&self) -> bool {
        self.state.log.base().holds(&self.begin.id)
    }

    pub(crate) fn has_flag(&self, path: &str) -> bool {
        self.node.property(path).is_some_and(|flag| flag.as_bool() == Some(true))
    }

    fn stamp(&self, path: &str) -> Option<f64> {
        self.node.property(path)?.as_f64().filter(|stamp| stamp.is_finite())
    }

    pub(crate) fn start(&self) -> f64 {
        self.stamp(START).unwrap_or(self.node.created_at())
    }

    /// The Lamport time and the stamp of its end, if a message has ended it.
    pub(crate) fn stored_end(&self) -> Option<(u64, f64)> {
        let message = born(self.state.graph().node(&episodes::end_key(self.id))?)?;
        Some((message.lamport_time, self.stamp(END)?))
    }

    /// As `stored_end`. An episode that has none ends with its session's last entry. If that session
    /// wrote nothing, it ends with the last entry of any, before the next episode.
    pub(crate) fn end(&self) -> Result<(u64, f64)> {
        if let Some(end) = self.stored_end() {
            return Ok(end);
        }
        let own = self.last_entry(Some(&self.begin.session_id))?;
        let last = own.map_or_else(|| self.last_entry(None), |own| Ok(Some(own)))?;
        Ok(last.unwrap_or((self.begin.lamport_time, self.start())))
    }

    /// The last sample before the next begin: both of `session`, or else of any.
    fn last_entry(&self, session: Option<&str>) -> Result<Option<(u64, f64)>> {
        let lamports = self.begin.lamport_time + 1..self.next_begin(session).unwrap_or(u64::MAX);
        let is_writer = |id: &str| session.is_none_or(|wanted| wanted == id);
        let may_hold = |stamps: &Stamps| {
            stamps.writers.iter().any(|(id, own)| is_writer(id) && own.meets(&lamports))
        };
        let has_its_clock = |stamp| is_one_clock(likely_time(stamp), likely_time(self.start()));
        let is_wanted = |Record { message, .. }: &Record| {
            lamports.contains(&message.lamport_time())
                && is_writer(message.session_id())
                && !message.is_annotation()
                && (session.is_none() || has_its_clock(message.timestamp()))
        };
        let found = search::last(&self.state.log, &search::ALL, may_hold, is_wanted)?;
        Ok(found.map(|Record { message, .. }| {
            let stamp = Some(message.timestamp()).filter(|stamp| has_its_clock(*stamp));
            (message.lamport_time(), stamp.unwrap_or(self.start()))
        }))
    }

    pub(crate) fn span(&self, index: &TimeIndex) -> Result<Arc<EpisodeSpan>> {
        let (SortKey { lamport_time, session_id, .. }, (last, end)) = (self.begin, self.end()?);
        let lamports = *lamport_time..=last;
        Ok(EpisodeSpan::new(index, session_id.clone(), lamports, [self.start(), end]).into())
    }
}
