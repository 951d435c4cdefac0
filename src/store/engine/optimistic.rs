//! Slow work that other writers need not wait for: a deep replay, a merge or a prune. It is done on a
//! copy of the state, which then catches up with what they have stored. If their commits have spoilt
//! it, it starts again.

use super::Engine;
use crate::error::Result;
use crate::store::state::State;

/// After this many spoilt attempts, writers wait, so that the work is sure to end.
const ATTEMPTS: u32 = 2;
/// Writers wait while the copy takes the last of their entries: this many, or those that are left
/// after so many rounds.
const FEW_ENTRIES: usize = 16;
const ROUNDS: u32 = 8;

/// Calls `attempt` until it gives a result. Its argument says whether writers must wait for it.
pub(crate) fn retry<T>(mut attempt: impl FnMut(bool) -> Result<Option<T>>) -> Result<T> {
    let mut spoilt = 0;
    loop {
        match attempt(spoilt >= ATTEMPTS)? {
            Some(done) => return Ok(done),
            None => spoilt += 1,
        }
    }
}

impl Engine {
    /// Catches up until little is left for the writer's lock. Returns false if that fails.
    pub(crate) fn close_in(
        &self,
        mut catch_up: impl FnMut(&State) -> Result<Option<usize>>,
    ) -> Result<bool> {
        for _ in 0..ROUNDS {
            match catch_up(&self.head())? {
                None => return Ok(false),
                Some(count) if count <= FEW_ENTRIES => break,
                Some(_) => {}
            }
        }
        Ok(true)
    }
}
