//! A queue between two threads that knows how many bytes it holds.

use std::collections::VecDeque;
use std::time::Duration;

use crate::platform::locks::{Condvar, Mutex};

/// What an item counts for, beside what it points to.
const ITEM_BYTES: usize = 128;
/// A batch ends once it holds this much, so that room comes back a little at a time.
const BATCH_BYTES: usize = 4 << 20;

pub(super) struct Queue<T> {
    state: Mutex<State<T>>,
    filled: Condvar,
    released: Condvar,
}

struct State<T> {
    items: VecDeque<(T, usize)>,
    /// This includes the batch that is being worked on.
    bytes: usize,
    batch_bytes: usize,
    is_closed: bool,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        let state = State { items: VecDeque::new(), bytes: 0, batch_bytes: 0, is_closed: false };
        Self { state: Mutex::new(state), filled: Condvar::default(), released: Condvar::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// Never waits, so the caller must keep the bound. Returns the bytes held, or 0 once closed.
    pub(super) fn push(&self, item: T, bytes: usize) -> usize {
        let mut state = self.state.lock();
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

    pub(super) fn wait_until_within(&self, bound: usize) {
        let is_over = |state: &mut State<T>| state.bytes > bound && !state.is_closed;
        drop(self.released.wait_while(self.state.lock(), Duration::MAX, is_over));
    }

    /// Waits for the next batch, which counts until [`release`](Self::release). It is empty after the
    /// time `most`, and `None` once closed.
    pub(super) fn take(&self, most: Duration) -> Option<Vec<T>> {
        let is_idle = |state: &mut State<T>| state.items.is_empty() && !state.is_closed;
        let mut state = self.filled.wait_while(self.state.lock(), most, is_idle);
        let (mut batch, limit) = (Vec::new(), state.batch_bytes + BATCH_BYTES);
        while !state.is_closed
            && state.batch_bytes < limit
            && let Some((item, bytes)) = state.items.pop_front()
        {
            state.batch_bytes += bytes;
            batch.push(item);
        }
        (!state.is_closed).then_some(batch)
    }

    /// Ends the batch. Returns the bytes held before and after.
    pub(super) fn release(&self) -> (usize, usize) {
        let mut state = self.state.lock();
        let before = state.bytes;
        state.bytes -= std::mem::take(&mut state.batch_bytes);
        self.released.notify_all();
        (before, state.bytes)
    }

    /// Wakes all who wait, and drops what is queued and what comes later.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.items.clear();
        self.filled.notify_all();
        self.released.notify_all();
    }
}
