//! The stored form of when entries came.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored::{Decoded, counter, ensure};
use crate::ledger::arrivals::{Age, Arrival, Arrivals, Reading};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredReading {
    boot: u64,
    uptime: u64,
    wall: u64,
    certain: u64,
    between_boots: u64,
}

impl StoredReading {
    pub(crate) fn of((Reading { boot, uptime, wall }, age): (Reading, Age)) -> Self {
        Self { boot, uptime, wall, certain: age.certain, between_boots: age.between_boots }
    }

    pub(crate) fn load(self) -> (Reading, Age) {
        let Self { boot, uptime, wall, certain, between_boots } = self;
        (Reading { boot, uptime, wall }, Age { certain, between_boots })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredArrivals {
    reading: StoredReading,
    /// Each is a position and an age. There is at least one.
    all: Vec<(u64, u64, u64)>,
}

impl StoredArrivals {
    pub(crate) fn of(Arrivals { earlier, last, reading }: &Arrivals) -> Self {
        let stored =
            |Arrival { position, age }: &Arrival| (*position, age.certain, age.between_boots);
        Self {
            reading: StoredReading::of(*reading),
            all: earlier.iter().chain([last]).map(stored).collect(),
        }
    }

    pub(crate) fn load(self) -> Decoded<Arrivals> {
        ensure(self.all.is_sorted_by(|a, b| a.0 < b.0), "its arrivals are out of order")?;
        let load = |(position, certain, between_boots)| {
            Ok(Arrival { position: counter(position)?, age: Age { certain, between_boots } })
        };
        let mut earlier = self.all.into_iter().map(load).collect::<Decoded<Vec<_>>>()?;
        let last = earlier.pop().ok_or("it lists no arrival")?;
        Ok(Arrivals { earlier: Arc::new(earlier), last, reading: self.reading.load() })
    }
}
