//! The episodes of a state. They are read from its scene; only one without an end needs history.

use std::sync::Arc;

use foldhash::HashMap;

use super::State;
use super::search;
use crate::error::{Error, Malformed, Result};
use crate::ledger::Record;
use crate::message::SortKey;
use crate::scene::SceneNode;
use crate::time::episodes::{self, END, EpisodeSpan, START};
use crate::time::stamps::Stamps;
use crate::time::unit::likely_time;
use crate::time::{TimeIndex, YEAR};

#[derive(Clone)]
pub(crate) struct StoredEpisode<'a> {
    state: &'a State,
    /// Its place among the scene's episodes, folded ones included.
    pub(crate) index: u64,
    pub(crate) id: &'a str,
    pub(crate) node: &'a SceneNode,
    pub(crate) begin: &'a SortKey,
    /// The Lamport time at which the next episode begins, and the same for its own session's next.
    next: Option<u64>,
    pub(crate) own_next: Option<u64>,
}

fn born(node: &SceneNode) -> Option<&SortKey> {
    Some(node.trace().born.as_ref()?.key())
}

impl State {
    /// In the order in which they began.
    pub(crate) fn episodes(&self) -> Vec<StoredEpisode<'_>> {
        let all = (0..).zip(self.graph().children(episodes::NODE)).filter_map(|(index, node)| {
            let (id, begin) = (episodes::id_of(node.key())?, born(node)?);
            Some(StoredEpisode { state: self, index, id, node, begin, next: None, own_next: None })
        });
        let (mut all, mut next, mut own_next) = (Vec::from_iter(all), None, HashMap::default());
        for episode in all.iter_mut().rev() {
            let SortKey { lamport_time, session_id, .. } = episode.begin;
            episode.next = next.replace(*lamport_time);
            episode.own_next = own_next.insert(session_id, *lamport_time);
        }
        all
    }

    /// The episode with this id, which must not be folded.
    pub(crate) fn episode(&self, id: &str) -> Result<StoredEpisode<'_>> {
        match self.episodes().into_iter().rfind(|episode| episode.id == id) {
            Some(found) if found.is_folded() => {
                Err(Error::Pruned { needed: format!("the start of episode {}", found.index) })
            }
            Some(found) => Ok(found),
            None => Err(Malformed::new("episodes", format!("none has the id {id:?}")).into()),
        }
    }
}

impl StoredEpisode<'_> {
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
        let own = self.last_entry(Some(&self.begin.session_id), self.own_next)?;
        let last = own.map_or_else(|| self.last_entry(None, self.next), |own| Ok(Some(own)))?;
        Ok(last.unwrap_or((self.begin.lamport_time, self.start())))
    }

    /// The last sample on the episode's clock between its begin and the Lamport time `before`.
    fn last_entry(&self, session: Option<&str>, before: Option<u64>) -> Result<Option<(u64, f64)>> {
        let lamports = self.begin.lamport_time + 1..before.unwrap_or(u64::MAX);
        let is_writer = |id: &str| session.is_none_or(|wanted| wanted == id);
        let may_hold = |stamps: &Stamps| {
            stamps.writers.iter().any(|(id, own)| is_writer(id) && own.meets(&lamports))
        };
        let start = likely_time(self.start());
        let is_wanted = |Record { message, .. }: &Record| {
            lamports.contains(&message.lamport_time())
                && is_writer(message.session_id())
                && !message.is_annotation()
                && (likely_time(message.timestamp()) - start).abs() < YEAR
        };
        let found = search::last(&self.state.log, &search::ALL, may_hold, is_wanted)?;
        Ok(found.map(|record| (record.message.lamport_time(), record.message.timestamp())))
    }

    pub(crate) fn span(&self, index: &TimeIndex) -> Result<Arc<EpisodeSpan>> {
        let (SortKey { lamport_time, session_id, .. }, (last, end)) = (self.begin, self.end()?);
        // An end that another process wrote may come after the session's next begin.
        let lamports = *lamport_time..=last.min(self.own_next.map_or(last, |next| next - 1));
        Ok(EpisodeSpan::new(index, session_id.clone(), lamports, [self.start(), end]).into())
    }
}
