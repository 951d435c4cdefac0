//! Subscriptions, from threads and from async code.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use scenelog::{Operation, Store};

use crate::support::{Place, count, message, random, tick};

#[test]
fn each_event_names_exactly_the_nodes_that_changed() {
    let mut rng = fastrand::Rng::with_seed(3);
    let store = scenelog::Options::new().checkpoint_entries(40).in_memory().unwrap();
    let (mut before, mut events) = store.subscribe();
    let messages = random::messages(&mut rng, 300);
    for message in random::arrivals(&mut rng, &messages) {
        let (position, event) = (store.append(message).unwrap().position, events.try_recv());
        assert_eq!(event.as_ref().map(|event| event.position), position);
        let Some(event) = event else { continue };
        let changed: Vec<_> = before.diff(&store.graph()).into_iter().map(|c| c.key).collect();
        assert_eq!((event.changed_keys, event.lagged), (changed, false));
        assert!(event.graph == store.graph());
        before = event.graph;
    }
}

#[test]
fn a_slow_receiver_is_told_that_it_lagged_and_misses_no_key() {
    let store = Store::in_memory().unwrap();
    let (_, events) = store.subscribe();
    (1..=1030).for_each(|n| _ = store.append(tick(n)).unwrap());
    store.append(message("b", 1, 2000, [Operation::number_set("scene", "x", 1)])).unwrap();
    store.close().unwrap();
    let events: Vec<_> = events.collect();
    let (last, rest) = events.split_last().unwrap();
    assert!(
        rest.iter().map(|event| (event.position, event.lagged)).eq((1..=1024).map(|n| (n, false)))
    );
    assert_eq!((last.position, last.lagged, count(&last.graph)), (1031, true, 1030));
    assert_eq!(last.changed_keys, ["box", "scene"]);
}

#[test]
fn a_thread_waits_for_events_until_the_store_is_gone() {
    let place = Place::new();
    let store = place.open();
    let (_, mut events) = store.subscribe();
    assert_eq!((events.recv_timeout(Duration::from_millis(1)), events.is_closed()), (None, false));
    let listener = std::thread::spawn(move || (events.by_ref().last(), events.is_closed()));
    (1..=50).for_each(|n| store.append_deferred(tick(n)).unwrap());
    drop(store);
    let (last, closed) = listener.join().unwrap();
    assert_eq!((count(&last.unwrap().graph), closed), (50, true));
}

#[test]
fn a_future_is_woken_by_a_commit_and_its_waker_may_write() {
    struct Echo(Store, AtomicU64);
    impl Wake for Echo {
        fn wake(self: Arc<Self>) {
            self.1.fetch_add(1, Ordering::SeqCst);
            self.0.append(tick(2)).unwrap();
        }
    }
    let store = Store::in_memory().unwrap();
    let echo = Arc::new(Echo(store.clone(), AtomicU64::new(0)));
    let (waker, (_, mut events)) = (Waker::from(echo.clone()), store.subscribe());
    let mut next = std::pin::pin!(events.recv_async());
    let mut poll = || next.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending());
    store.append(tick(1)).unwrap();
    assert_eq!((echo.1.load(Ordering::SeqCst), store.position()), (1, 2));
    assert_eq!(poll().map(|event| event.unwrap().position), Poll::Ready(1));
}
