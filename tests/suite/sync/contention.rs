//! Replicas that lose the race for the log, and leave word for a winner.

use std::ops::ControlFlow;

use scenelog::{Message, Remote, Store, Synced};

use super::mock::{Mock, Request, error};
use super::site::{Objects, Site, on_each_site, reading, store_of, sync};
use crate::files::volumes::large;
use crate::support::{stored, tick};

fn words(objects: &Objects) -> usize {
    objects.keys().filter(|name| name.contains("waiting/")).count()
}

/// From a mock.
pub fn copy(objects: &Objects, site: &Site) {
    for (name, bytes) in objects {
        site.put(name.strip_prefix("scene/").unwrap(), bytes);
    }
}

/// A store of `messages` that has lost every race, and was stopped once it had left word.
pub fn loser(mock: &Mock, messages: impl IntoIterator<Item = Message>) -> Store {
    let (store, before) = (store_of(messages), words(&mock.state().objects));
    mock.fail(|request, _| {
        (request.is_create() && request.name.contains("log/"))
            .then(|| error(412, "PreconditionFailed"))
    });
    let until_word = |_: &Synced| match words(&mock.state().objects) > before {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    store.sync_with(&mock.remote(), until_word).unwrap_err();
    mock.mend();
    store
}

/// A log, and words of a light parcel, the same again, and a heavy one.
fn crowd() -> (Mock, [Store; 3]) {
    let mock = Mock::new();
    sync(&store_of([tick(1)]), &mock.remote()).unwrap();
    let light = || (1..=2).map(|n| reading("light", n, n, n));
    let heavy = [reading("heavy", 1, 1, large(1, 300_000))];
    let losers = [loser(&mock, light()), loser(&mock, light()), loser(&mock, heavy)];
    (mock, losers)
}

/// A newcomer writes as many objects as it takes to look for words once.
pub fn host(remote: &Remote, time: u64) -> Store {
    let (host, name) = (Store::in_memory().unwrap(), format!("host{time}"));
    for n in 1..=8 {
        host.append(reading(&name, n, time + n, n)).unwrap();
        assert_eq!(sync(&host, remote).unwrap().sent, 1);
    }
    host
}

fn assert_taken_along(remote: &Remote, losers: &[Store], time: u64) {
    let host = host(remote, time);
    assert_eq!((host.have().get("light"), host.have().get("heavy")), (2, 1));
    for loser in losers {
        let synced = sync(loser, remote).unwrap();
        assert_eq!((synced.sent, synced.to_send, synced.divergences), (0, 0, vec![]));
        assert_eq!(loser.graph(), host.graph());
    }
    let (fresh, mut in_the_log) = (Store::in_memory().unwrap(), 0);
    let count = |totals: &Synced| {
        in_the_log = in_the_log.max(totals.to_take);
        ControlFlow::Continue(())
    };
    fresh.sync_with(remote, count).unwrap();
    assert_eq!(in_the_log, stored(&host).len() as u64, "an id is in the log twice");
}

#[test]
fn a_winner_takes_each_waiting_message_along_once_and_clears_the_words_away() {
    on_each_site(|site| {
        let (mock, losers) = crowd();
        copy(&mock.state().objects, site);
        assert_taken_along(&site.remote, &losers, 10);
        assert_eq!(words(&site.objects()), 0);
    });
}

#[test]
fn a_word_for_another_log_or_without_its_batch_is_cleared_away_and_not_carried() {
    let ((mock, _), (other, _)) = (crowd(), crowd());
    let mut objects = mock.state().objects.clone();
    objects.retain(|name, _| !name.contains("batches/"));
    let origin = "scene/log/000000000000/0000";
    let mut foreign = other.state().objects.clone();
    foreign.retain(|name, _| !name.contains("waiting/"));
    foreign.extend(objects.clone().into_iter().filter(|(name, _)| name.contains("waiting/")));
    assert_ne!(objects[origin], foreign[origin]);

    for (objects, light) in [(objects, 2), (foreign, 0)] {
        on_each_site(|site| {
            copy(&objects, site);
            let host = host(&site.remote, 10);
            assert_eq!((host.have().get("light"), host.have().get("heavy")), (light, 0));
            assert_eq!(words(&site.objects()), 0);
        });
    }
}

#[test]
fn a_replica_with_no_rights_to_the_words_still_sends() {
    let (mock, [light, ..]) = crowd();
    let is_about_words =
        |it: &Request| it.query.get("prefix").unwrap_or(&it.name).contains("waiting/");
    let mut losses = 0;
    mock.fail(move |request, _| {
        if request.is_create() && request.name.contains("log/") {
            losses += 1;
            return (losses <= 3).then(|| error(412, "PreconditionFailed"));
        }
        is_about_words(request).then(|| error(403, "AccessDenied"))
    });
    mock.requests();
    assert_eq!(sync(&light, &mock.remote()).unwrap().sent, 2);
    let refused = Vec::from_iter(mock.requests().into_iter().filter(is_about_words));
    assert!(refused.iter().any(Request::is_list) && refused.iter().any(|it| it.method == "PUT"));
}

#[test]
fn words_that_are_damaged_or_may_not_be_deleted_do_no_harm() {
    let (mock, losers) = crowd();
    mock.state().objects.insert("scene/waiting/0000000000000000".into(), b"scenelog rem".into());
    mock.fail(|request, _| (request.method == "POST").then(|| error(403, "AccessDenied")));
    assert_taken_along(&mock.remote(), &losers, 10);
    assert_taken_along(&mock.remote(), &losers, 20);
    assert!(mock.requests().iter().any(|request| request.method == "POST"));
    assert_eq!(words(&mock.state().objects), 4);
}
