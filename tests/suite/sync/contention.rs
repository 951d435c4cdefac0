//! Replicas that lose the race for the log, and post pending uploads for a winner to carry.

use std::ops::ControlFlow;

use scenelog::{Message, Remote, Store, Synced};

use super::mock::{Mock, Request, error};
use super::site::{Objects, Site, on_each_site, reading, store_of, sync};
use crate::files::volumes::large;
use crate::support::{stored, tick};

fn pending_count(objects: &Objects) -> usize {
    objects.keys().filter(|name| name.contains("waiting/")).count()
}

/// Copies a mock's objects to `site`.
pub fn copy(objects: &Objects, site: &Site) {
    for (name, bytes) in objects {
        site.put(name.strip_prefix("scene/").unwrap(), bytes);
    }
}

/// A store of `messages` that has lost every race, and was stopped once it had posted a pending upload.
pub fn loser(mock: &Mock, messages: impl IntoIterator<Item = Message>) -> Store {
    let (store, before) = (store_of(messages), pending_count(&mock.state().objects));
    mock.fail(|request, _| {
        (request.is_create() && request.name.contains("log/"))
            .then(|| error(412, "PreconditionFailed"))
    });
    let until_posted = |_: &Synced| match pending_count(&mock.state().objects) > before {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    store.sync_with(&mock.remote(), until_posted).unwrap_err();
    mock.mend();
    store
}

/// A log, and three pending uploads: a light one, the same again, and a heavy one.
fn contended_log() -> (Mock, [Store; 3]) {
    let mock = Mock::new();
    sync(&store_of([tick(1)]), &mock.remote()).unwrap();
    let light = || (1..=2).map(|n| reading("light", n, n, n));
    let heavy = [reading("heavy", 1, 1, large(1, 300_000))];
    let losers = [loser(&mock, light()), loser(&mock, light()), loser(&mock, heavy)];
    (mock, losers)
}

/// A newcomer writes as many objects as it takes to list the pending uploads once.
pub fn winner(remote: &Remote, time: u64) -> Store {
    let (winner, name) = (Store::in_memory().unwrap(), format!("host{time}"));
    for n in 1..=8 {
        winner.append(reading(&name, n, time + n, n)).unwrap();
        assert_eq!(sync(&winner, remote).unwrap().sent, 1);
    }
    winner
}

fn assert_carried(remote: &Remote, losers: &[Store], time: u64) {
    let winner = winner(remote, time);
    assert_eq!((winner.have().get("light"), winner.have().get("heavy")), (2, 1));
    for loser in losers {
        let synced = sync(loser, remote).unwrap();
        assert_eq!((synced.sent, synced.to_send, synced.divergences), (0, 0, vec![]));
        assert_eq!(loser.graph(), winner.graph());
    }
    let (fresh, mut in_the_log) = (Store::in_memory().unwrap(), 0);
    let count = |totals: &Synced| {
        in_the_log = in_the_log.max(totals.to_take);
        ControlFlow::Continue(())
    };
    fresh.sync_with(remote, count).unwrap();
    assert_eq!(in_the_log, stored(&winner).len() as u64, "an id is in the log twice");
}

#[test]
fn a_winner_carries_each_pending_message_once_and_deletes_the_pending_uploads() {
    on_each_site(|site| {
        let (mock, losers) = contended_log();
        copy(&mock.state().objects, site);
        assert_carried(&site.remote, &losers, 10);
        assert_eq!(pending_count(&site.objects()), 0);
    });
}

#[test]
fn a_pending_upload_for_another_log_or_without_its_batch_is_deleted_and_not_carried() {
    let ((mock, _), (other, _)) = (contended_log(), contended_log());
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
            let winner = winner(&site.remote, 10);
            assert_eq!((winner.have().get("light"), winner.have().get("heavy")), (light, 0));
            assert_eq!(pending_count(&site.objects()), 0);
        });
    }
}

#[test]
fn a_replica_with_no_rights_to_pending_uploads_still_sends() {
    let (mock, [light, ..]) = contended_log();
    let is_about_pending =
        |it: &Request| it.query.get("prefix").unwrap_or(&it.name).contains("waiting/");
    let mut losses = 0;
    mock.fail(move |request, _| {
        if request.is_create() && request.name.contains("log/") {
            losses += 1;
            return (losses <= 3).then(|| error(412, "PreconditionFailed"));
        }
        is_about_pending(request).then(|| error(403, "AccessDenied"))
    });
    mock.requests();
    assert_eq!(sync(&light, &mock.remote()).unwrap().sent, 2);
    let refused = Vec::from_iter(mock.requests().into_iter().filter(is_about_pending));
    assert!(refused.iter().any(Request::is_list) && refused.iter().any(|it| it.method == "PUT"));
}

#[test]
fn pending_uploads_that_are_damaged_or_may_not_be_deleted_do_no_harm() {
    let (mock, losers) = contended_log();
    mock.state().objects.insert("scene/waiting/0000000000000000".into(), b"scenelog rem".into());
    mock.fail(|request, _| (request.method == "POST").then(|| error(403, "AccessDenied")));
    assert_carried(&mock.remote(), &losers, 10);
    assert_carried(&mock.remote(), &losers, 20);
    assert!(mock.requests().iter().any(|request| request.method == "POST"));
    assert_eq!(pending_count(&mock.state().objects), 4);
}
