//! Subscriptions: a bounded inbox for each, which commits fill and never wait for.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::platform::locks::{Condvar, Mutex, MutexGuard};
use crate::scene::SceneGraph;
use crate::store::state::State;

/// How many events wait for a receiver before it lags.
const MAX_EVENTS: usize = 1024;
/// How many bytes of changes wait. An event's graph keeps alive whatever later commits replace.
const MAX_BYTES: u64 = 64 << 20;

/// A durable change to a store. One commit gives one event, however many messages it holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The store's position after the change.
    pub position: u64,
    /// The keys of the nodes that differ from the previous event's graph, sorted. They include
    /// nodes that changed indirectly, through a late message or an undo.
    pub changed_keys: Vec<String>,
    /// The graph after the change.
    pub graph: SceneGraph,
    /// Whether the receiver fell behind, so that this event stands for several. No key is missed.
    pub lagged: bool,
}

/// The changes that did not fit in an inbox, merged into one.
struct Overflow {
    before: SceneGraph,
    position: u64,
    graph: SceneGraph,
}

#[derive(Default)]
struct InboxState {
    /// Each with about how many bytes its graph does not share with the one before.
    events: VecDeque<(Event, u64)>,
    /// The sum of those.
    bytes: u64,
    overflow: Option<Overflow>,
    waker: Option<Waker>,
    closed: bool,
}

impl InboxState {
    fn has_room_for(&self, bytes: u64) -> bool {
        let fits = self.events.len() < MAX_EVENTS && self.bytes + bytes <= MAX_BYTES;
        self.overflow.is_none() && (fits || self.events.is_empty())
    }

    fn is_quiet(&self) -> bool {
        self.events.is_empty() && self.overflow.is_none() && !self.closed
    }
}

#[derive(Default)]
struct Inbox {
    state: Mutex<InboxState>,
    arrived: Condvar,
}

/// The events of one subscription, from [`Store::subscribe`](crate::Store::subscribe).
///
/// As an iterator it blocks for the next event, and ends when the store is closed. Up to 1,024
/// events, with up to 64 MiB of changes, wait for it; later ones are merged into one that is
/// [`lagged`](Event::lagged).
pub struct Events(Arc<Inbox>);

impl Events {
    /// The next event, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Event> {
        take(self.0.state.lock())
    }

    /// The next event; `None` if the time runs out, or the store is closed.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Option<Event> {
        take(self.0.arrived.wait_while(self.0.state.lock(), timeout, |state| state.is_quiet()))
    }

    /// The next event, under any async runtime; `None` once the store is closed. Dropping the
    /// future loses no event.
    pub async fn recv_async(&mut self) -> Option<Event> {
        std::future::poll_fn(|context| self.poll_recv(context)).await
    }

    /// As [`recv_async`](Self::recv_async), in the form that a `Stream` needs.
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let waker = context.waker().clone();
        let mut state = self.0.state.lock();
        if !state.is_quiet() {
            return Poll::Ready(take(state));
        }
        let replaced = state.waker.replace(waker);
        drop((state, replaced));
        Poll::Pending
    }

    /// Whether the store is closed and every event has been received.
    pub fn is_closed(&self) -> bool {
        let state = self.0.state.lock();
        state.closed && state.events.is_empty() && state.overflow.is_none()
    }
}

fn take(mut state: MutexGuard<InboxState>) -> Option<Event> {
    if let Some((event, bytes)) = state.events.pop_front() {
        state.bytes -= bytes;
        return Some(event);
    }
    let Overflow { before, position, graph } = state.overflow.take()?;
    drop(state);
    Some(Event { position, changed_keys: before.changed_keys(&graph), graph, lagged: true })
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.recv_timeout(Duration::MAX)
    }
}

opaque_debug!(Events);

#[derive(Default)]
pub(super) struct Subscribers {
    inboxes: Vec<Weak<Inbox>>,
    /// A waker is the user's code, so it waits here until the store holds no lock.
    pub(super) wakers: Vec<Waker>,
    closed: bool,
}

impl Subscribers {
    pub(super) fn add(&mut self) -> Events {
        let inbox = Arc::new(Inbox::default());
        inbox.state.lock().closed = self.closed;
        self.inboxes.retain(|inbox| inbox.strong_count() > 0);
        self.inboxes.push(Arc::downgrade(&inbox));
        Events(inbox)
    }

    pub(super) fn is_empty(&mut self) -> bool {
        self.inboxes.retain(|inbox| inbox.strong_count() > 0);
        self.inboxes.is_empty()
    }

    /// Announces the change from `before` to `next`. `new_bytes` is as for `Writer::publish`.
    pub(super) fn send(&mut self, before: &SceneGraph, next: &State, new_bytes: Option<u64>) {
        if self.is_empty() {
            return;
        }
        let (position, graph) = (next.ledger.count, next.graph());
        let changed_keys = before.changed_keys(graph);
        let event = Event { position, changed_keys, graph: graph.clone(), lagged: false };
        let bytes = new_bytes.unwrap_or_else(|| graph.weight());
        self.deliver(|state| {
            if state.has_room_for(bytes) {
                state.events.push_back((event.clone(), bytes));
                state.bytes += bytes;
            } else {
                let before = state.overflow.take().map_or(before.clone(), |first| first.before);
                state.overflow = Some(Overflow { before, position, graph: graph.clone() });
            }
        });
    }

    pub(super) fn close(&mut self) {
        self.closed = true;
        self.deliver(|state| state.closed = true);
    }

    fn deliver(&mut self, put: impl Fn(&mut InboxState)) {
        for inbox in self.inboxes.iter().filter_map(Weak::upgrade) {
            let mut state = inbox.state.lock();
            put(&mut state);
            self.wakers.extend(state.waker.take());
            inbox.arrived.notify_one();
        }
    }
}
