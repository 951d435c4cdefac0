//! A queue between two threads that knows how many bytes it holds.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// What an item counts for, beside what it points to.
const ITEM_BYTES: usize = 128;
/// A batch ends once it holds this much, so that room comes back a little at a time.
const BATCH_BYTES: usize = 4 << 20;

pub struct Queue<T> {
    state: Mutex<State<T>>,
    filled: Condvar,
    released: Condvar,
}

struct State<T> {
    items: VecDeque<(T, usize)>,
    /// Includes the batch that is being worked on.
    bytes: usize,
    batch_bytes: usize,
    is_closed: bool,
}

impl<T> Queue<T> {
    pub fn new() -> Self {
        let state = State { items: VecDeque::new(), bytes: 0, batch_bytes: 0, is_closed: false };
        Self { state: Mutex::new(state), filled: Condvar::new(), released: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn bytes(&self) -> usize {
        self.lock().bytes
    }

    /// Never waits: the caller keeps the bound. Returns the bytes held, or 0 once closed.
    pub fn push(&self, item: T, bytes: usize) -> usize {
        let mut state = self.lock();
        if state.is_closed {
            return 0;
        }
        state.items.push_back((item, bytes + ITEM_BYTES));
        state.bytes += bytes + ITEM_BYTES;
        let (held, is_first) = (state.bytes, state.items.len() == 1);
        drop(state);
        if is_first {
            self.filled.notify_one();
        }
        held
    }

    pub fn wait_until_within(&self, bound: usize) {
        drop(
            self.released.wait_while(self.lock(), |state| state.bytes > bound && !state.is_closed),
        );
    }

    /// Waits for the next batch, which counts until [`release`](Self::release). `None` once closed.
    pub fn take(&self) -> Option<Vec<T>> {
        let is_idle = |state: &mut State<T>| state.items.is_empty() && !state.is_closed;
        let waited = self.filled.wait_while(self.lock(), is_idle);
        let (mut state, mut batch) = (waited.unwrap_or_else(PoisonError::into_inner), Vec::new());
        while !state.is_closed
            && state.batch_bytes < BATCH_BYTES
            && let Some((item, bytes)) = state.items.pop_front()
        {
            state.batch_bytes += bytes;
            batch.push(item);
        }
        (!state.is_closed).then_some(batch)
    }

    /// Ends the batch. Returns the bytes held before and after.
    pub fn release(&self) -> (usize, usize) {
        let mut state = self.lock();
        let before = state.bytes;
        state.bytes -= std::mem::take(&mut state.batch_bytes);
        self.released.notify_all();
        (before, state.bytes)
    }

    /// Wakes all who wait, and drops what is queued and what comes later.
    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.items.clear();
        self.filled.notify_all();
        self.released.notify_all();
    }
}
