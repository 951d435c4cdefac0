//! `keep_synced`, and what a replica costs while it has nothing to do.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use scenelog::{Error, Remote, Retention, Store};

use super::mock::{Mock, error};
use super::site::{Objects, Site, cause_of, on_each_site, reading, store_of, sync};
use crate::support::{Place, count, eventually, stored, tick};

fn eager(remote: &Remote) -> Remote {
    remote.clone().interval(Duration::from_millis(5))
}

#[test]
fn replicas_follow_each_other_and_finish_sends_the_rest() {
    on_each_site(|site| {
        let (one, other) = (Store::in_memory().unwrap(), Store::in_memory().unwrap());
        let [first, second] =
            [&one, &other].map(|it| it.keep_synced(&eager(&site.remote)).unwrap());
        for n in 1..=4 {
            let (writer, reader) = if n % 2 == 0 { (&one, &other) } else { (&other, &one) };
            writer.append(tick(n)).unwrap();
            eventually(|| count(&reader.graph()) == n);
        }
        drop(second);
        one.append(tick(5)).unwrap();
        let totals = first.finish(Duration::MAX).unwrap();
        assert_eq!((totals.sent, totals.taken, totals.to_send), (3, 2, 0));
        assert_eq!((count(&site.replica().graph()), count(&other.graph())), (5, 4));
        assert_eq!(one.take_warnings(), [""; 0]);
    });
}

#[test]
fn a_remote_that_is_away_for_a_while_gets_nothing_and_then_everything() {
    on_each_site(|site| {
        let store = store_of([tick(1)]);
        site.sync(&store);
        let (syncer, objects) = (store.keep_synced(&eager(&site.remote)).unwrap(), site.objects());
        site.clear();
        store.append_batch((2..=3).map(tick)).unwrap();
        eventually(|| syncer.error().is_some());
        assert!(site.objects().keys().all(|name| !name.starts_with("log/")));
        site.put_all(&objects);
        eventually(|| syncer.error().is_none() && syncer.totals().sent == 2);
        assert_eq!(stored(&site.replica()), stored(&store));
    });
}

#[test]
fn offline_a_store_works_keeps_its_entries_backs_off_and_catches_up() {
    let (mock, place, (tried, tries)) = (Mock::new(), Place::new(), channel());
    // The client does not repeat a request after this answer, so each is a round.
    mock.fail(move |_, _| tried.send(Instant::now()).ok().map(|()| error(400, "RequestTimeout")));
    let store = place.open();
    let syncer = store.keep_synced(&eager(&mock.remote())).unwrap();
    store.append_batch((1..=5).map(tick)).unwrap();
    assert_eq!(store.prune(Retention::entries(0)).unwrap().folded, 0);

    let times = Vec::from_iter(tries.iter().take(3));
    assert!(times[1] - times[0] >= Duration::from_millis(375));
    assert!(times[2] - times[1] >= Duration::from_millis(750));
    assert!(matches!(syncer.error(), Some(Error::Remote { is_transient: true, .. })));
    let remote = store.info().remote.unwrap();
    assert_eq!((remote.to_send, remote.reached_at), (5, None));
    assert!(remote.error.unwrap().contains("RequestTimeout"));
    assert_eq!(store.take_warnings().len(), 1);

    mock.mend();
    eventually(|| syncer.error().is_none());
    let remote = store.info().remote.unwrap();
    assert_eq!((remote.to_send, remote.error), (0, None));
    assert_eq!(store.prune(Retention::entries(0)).unwrap().folded, 5);
}

#[test]
fn neither_a_write_nor_the_end_waits_for_a_server_that_never_answers() {
    let (mock, store) = (Mock::new(), Store::in_memory().unwrap());
    let ((asked, is_asked), (release, released)) = (channel(), channel::<()>());
    mock.fail(move |_, _| asked.send(()).ok().and_then(|()| released.recv().ok()).and(None));
    let syncer = store.keep_synced(&mock.remote()).unwrap();
    is_asked.recv().unwrap();
    store.append(tick(1)).unwrap();
    let (cause, is_transient) = cause_of(syncer.finish(Duration::from_millis(20)));
    assert!(cause.contains("stopped") && is_transient, "{cause}");
    drop(release);
    assert_eq!(sync(&store, &mock.remote()).unwrap().sent, 1);
}

#[test]
fn closing_the_store_ends_its_sync() {
    let (site, store) = (Site::folder(), store_of([tick(1)]));
    let syncer = store.keep_synced(&eager(&site.remote)).unwrap();
    store.close().unwrap();
    assert!(matches!(syncer.finish(Duration::MAX), Err(Error::Closed)));
}

/// A store whose every message is an object of the log.
fn long_log(mock: &Mock, objects: u64) -> Store {
    let store = Store::in_memory().unwrap();
    let syncer = store.keep_synced(&mock.remote().interval(Duration::ZERO)).unwrap();
    for n in 1..=objects {
        store.append(reading("a", n, n, n)).unwrap();
        eventually(|| syncer.totals().sent == n);
    }
    syncer.finish(Duration::MAX).unwrap();
    store
}

#[test]
fn a_log_of_many_pages_is_read_whole_and_then_costs_two_requests_a_sync() {
    let mock = Mock::new();
    let source = long_log(&mock, 1010);
    mock.requests();
    assert_eq!(sync(&source, &mock.remote()).unwrap().requests, 2);
    assert_eq!(mock.requests().len(), 2);

    let within =
        |(name, bytes): (&String, &Vec<u8>)| (name["scene/".len()..].into(), bytes.clone());
    let objects = Objects::from_iter(mock.state().objects.iter().map(within));
    on_each_site(|site| {
        site.put_all(&objects);
        let store = Store::in_memory().unwrap();
        assert_eq!(site.sync(&store).taken, 1010);
        assert_eq!(store.graph(), source.graph());
        let idle = site.sync(&store);
        assert_eq!((idle.requests, idle.sent_bytes), (2, 0));
    });
}

#[test]
fn an_idle_poll_asks_only_for_the_next_object() {
    let mock = Mock::new();
    let store = long_log(&mock, 3);
    mock.requests();
    let syncer = store.keep_synced(&mock.remote().interval(Duration::ZERO)).unwrap();
    eventually(|| mock.state().requests.len() >= 200);
    drop(syncer);
    let kind = |request: &super::mock::Request| match &*request.name {
        _ if request.method != "GET" => '?',
        "scene/log/000000000000/0003" => 't',
        "scene/log/000000000000/0004" => 'n',
        _ if request.is_list() => 'l',
        _ => '?',
    };
    // Now and then a poll checks the last object instead, and lists what follows it.
    let kinds = String::from_iter(mock.requests()[..200].iter().map(kind));
    assert_eq!(kinds, format!("tl{}", "n".repeat(63)).repeat(4)[..200]);
}

#[test]
fn a_remote_that_the_store_has_forgotten_is_left_alone() {
    on_each_site(|site| {
        let store = store_of([tick(1)]);
        let syncer = store.keep_synced(&eager(&site.remote)).unwrap();
        assert!(store.forget_remote().unwrap());
        store.append(tick(2)).unwrap();
        assert!(cause_of(syncer.finish(Duration::from_secs(60))).0.contains("forgotten"));
        assert!(store.info().remote.is_none() && site.replica().position() < 2);
    });
}
