//! How long a store has held its entries. Timestamps cannot tell that, and nor can the wall clock.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::platform::boot;
use crate::platform::wall_clock::now;

/// Entries that arrive within this many milliseconds count as arriving with the last of them.
const RESOLUTION: u64 = 20;
/// Older arrivals are merged too, if that takes at most one part in this many off their age.
const PRECISION: u64 = 32;
/// September 2001. A wall clock that shows less has never been set.
const EARLIEST_DATE: u64 = 1_000_000_000_000;

/// The machine's clocks at one moment, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Reading {
    /// Uptimes can be compared only if this is the same.
    pub(crate) boot: u64,
    pub(crate) uptime: u64,
    pub(crate) wall: u64,
}

impl Reading {
    fn now() -> Self {
        static PROCESS: LazyLock<u64> = LazyLock::new(|| uuid::Uuid::new_v4().as_u64_pair().0);
        #[cfg(test)]
        if let Some(reading) = crate::simulator::seeded::reading() {
            return reading;
        }
        let boot = boot::id().unwrap_or_else(|| *PROCESS);
        Self { boot, uptime: boot::uptime().as_millis() as u64, wall: now() as u64 }
    }
}

/// The store's own time, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Age {
    /// What has certainly passed, by the uptime of each boot.
    pub(crate) certain: u64,
    /// What the wall clock says has passed between those boots.
    pub(crate) between_boots: u64,
}

/// The entries up to a position were all there by this age.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Arrival {
    pub(crate) position: u64,
    pub(crate) age: Age,
}

/// When the store's entries arrived. Clones share structure.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Arrivals {
    /// The arrivals before `last`, sorted by position.
    pub(crate) earlier: Arc<Vec<Arrival>>,
    pub(crate) last: Arrival,
    /// The latest reading of the clocks, and the store's age then.
    pub(crate) reading: (Reading, Age),
}

impl Arrivals {
    pub(crate) fn now(&self) -> (Reading, Age) {
        let ((then, mut age), now) = (self.reading, Reading::now());
        if now.boot == then.boot {
            age.certain = age.certain.saturating_add(now.uptime.saturating_sub(then.uptime));
        } else if then.wall >= EARLIEST_DATE {
            age.between_boots =
                age.between_boots.saturating_add(now.wall.saturating_sub(then.wall));
        }
        (now, age)
    }

    /// Records that the entries up to `position` had arrived by `reading`.
    pub(crate) fn add(&mut self, position: u64, reading: (Reading, Age)) {
        self.reading = reading;
        if position <= self.last.position {
            return;
        }
        let (last, age) = (self.last, reading.1);
        let is_apart = last.age.between_boots != age.between_boots
            || last.age.certain / RESOLUTION != age.certain / RESOLUTION;
        if is_apart && last.position > 0 {
            let mut kept = Vec::<Arrival>::with_capacity(self.earlier.len() + 1);
            for next in self.earlier.iter().copied().chain([last]) {
                // The one between these two may go if its entries would lose little of their age.
                if let [.., before, between] = kept[..]
                    && between.age.between_boots == next.age.between_boots
                    && next.age.certain.saturating_sub(before.age.certain)
                        < age.certain.saturating_sub(next.age.certain) / PRECISION
                {
                    kept.pop();
                }
                kept.push(next);
            }
            self.earlier = Arc::new(kept);
        }
        self.last = Arrival { position, age };
    }

    /// The last position up to which every entry has been held for `time`. Only an explicit prune
    /// `trusts_wall_clock` for the time between boots, since a wrong date there would fold everything.
    pub(crate) fn held_for(&self, time: Duration, trusts_wall_clock: bool) -> u64 {
        let total = |Age { certain, between_boots }| {
            certain.saturating_add(if trusts_wall_clock { between_boots } else { 0 })
        };
        let now = total(self.now().1);
        let is_old = |arrival: &&Arrival| {
            u128::from(now.saturating_sub(total(arrival.age))) >= time.as_millis()
        };
        let old = self.earlier.iter().chain([&self.last]).take_while(is_old);
        old.last().map_or(0, |last| last.position)
    }
}
