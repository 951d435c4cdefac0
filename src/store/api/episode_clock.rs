//! Finding the clock of an episode's ends. A begin comes before any sample, so it is the samples that
//! tell whether they have the wall clock or one of their own. Most of them decide, and no outlier.

use super::logger::is_wall_clock;
use crate::platform::wall_clock::now;
use crate::time::JITTER;
use crate::time::unit::likely_time;

#[derive(Clone, Copy, Default)]
pub(super) struct EpisodeClock {
    /// `None` while the begin has only the session's last stamp, which may be from before a reset.
    is_own: Option<bool>,
    /// The time of the begin by the wall clock.
    wall_start: f64,
    /// By the session's own clock: the first stamp, the latest that is no outlier, and the last.
    own: Option<[f64; 3]>,
    /// For the wall clock, and for the other.
    votes: [u64; 2],
}

impl EpisodeClock {
    pub(super) fn new(stamp: f64, is_given: bool) -> Self {
        let unknown = Self { wall_start: now(), ..Self::default() };
        match is_given {
            _ if is_wall_clock(stamp) => Self { is_own: Some(false), ..unknown },
            true => {
                Self { is_own: Some(true), own: Some([stamp; 3]), votes: [0, u64::MAX], ..unknown }
            }
            false => unknown,
        }
    }

    /// Takes a sample's stamp. Returns the episode's start, if that must change.
    pub(super) fn observe(&mut self, given: Option<f64>) -> Option<f64> {
        // A sample that is merely late has the wall clock too.
        let by_wall_clock = || self.wall_start - JITTER..=now() + JITTER;
        let own = given.filter(|stamp| !by_wall_clock().contains(&likely_time(*stamp)));
        if let Some(stamp) = own {
            let [first, latest, last] = self.own.unwrap_or([stamp; 3]);
            let is_leap = likely_time(stamp) - likely_time(last) > JITTER;
            self.own = Some([first, if is_leap { latest } else { latest.max(stamp) }, stamp]);
        }
        let (is_own, [ours, theirs]) =
            (own.is_some(), [own.is_some(), own.is_none()].map(usize::from));
        self.votes[ours] = self.votes[ours].saturating_add(1);
        if self.is_own == Some(is_own) || self.votes[ours] <= self.votes[theirs] {
            return None;
        }
        // Doubling keeps two clocks that take turns from changing it again and again.
        (self.is_own, self.votes[ours]) = (Some(is_own), self.votes[ours].saturating_mul(2));
        Some(self.own.filter(|_| is_own).map_or(self.wall_start, |[first, ..]| first))
    }

    /// The stamp for the episode's end, unless that is the wall clock's. `last` is the session's last.
    pub(super) fn end(&self, last: Option<f64>) -> Option<f64> {
        let own = self.own.map(|[_, latest, last]| latest.max(last));
        self.is_own.map_or(last, |is_own| own.filter(|_| is_own))
    }
}
