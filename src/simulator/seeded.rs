//! Stands in for the clock and for random tokens, so that a seed fixes every byte of a run.

use std::cell::{Cell, RefCell};

use fastrand::Rng;

use crate::ledger::Reading;

/// The time of every session's commit.
pub(super) const NOW: f64 = 1_760_000_000_000.0;

thread_local! {
    static TOKENS: RefCell<Option<Rng>> = const { RefCell::new(None) };
    pub(super) static CLOCKS: Cell<Reading> = const { Cell::new(Reading { boot: 1, uptime: 0, wall: NOW as u64 }) };
}

/// Takes effect on this thread.
pub(super) fn start(seed: u64) {
    TOKENS.set(Some(Rng::with_seed(seed)));
}

pub(crate) fn token() -> Option<u64> {
    TOKENS.with_borrow_mut(|tokens| Some(tokens.as_mut()?.u64(..)))
}

pub(crate) fn now() -> Option<f64> {
    TOKENS.with_borrow(|tokens| tokens.is_some().then_some(CLOCKS.get().wall as f64))
}

pub(crate) fn reading() -> Option<Reading> {
    now().map(|_| CLOCKS.get())
}
