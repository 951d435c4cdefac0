//! Sync through the public API. This file has replicas that meet in a sound remote.
//!
//! `site` gives the remotes that tests run on, and `mock` a server that can misbehave. The other files have a
//! subject each.

mod background;
mod contention;
mod damage;
mod divergence;
mod golden;
mod http;
mod mock;
mod release;
mod retention;
mod settings;
pub mod site;

use crate::sync::site::Site;
use std::ops::ControlFlow;

use scenelog::{CommitOptions, Operation, Retention, Store};

use self::site::{assert_refused, cause_of, on_each_site, reading, store_of, sync};
use crate::files::volumes::{large, noise};
use crate::support::{Place, count, stored, tick};

#[test]
fn messages_large_values_and_marks_go_both_ways_and_leave_the_outbox() {
    on_each_site(|site| {
        let (here, there) = (Place::new(), Place::new());
        let (robot, laptop) = (here.open(), there.open());
        // Two frames are the same, and the first ones are in a pack by the time they are sent.
        let frame = |n: u64| reading("camera", n, n, large(n.min(3), 1000));
        robot.append_batch((1..=2).map(frame)).unwrap();
        robot.checkpoint().unwrap();
        robot.append_batch((3..=4).map(frame)).unwrap();
        robot.session("robot").unwrap().mark("grasp", CommitOptions::new()).unwrap();
        let mut editor = laptop.session("editor").unwrap();
        editor.edit(Operation::node_insert("table", "Box")).unwrap();
        editor.commit().unwrap();
        assert_eq!(editor.outbox_len().unwrap(), 1);

        let moved = [&robot, &laptop, &robot].map(|store| site.sync(store));
        assert_eq!(moved.each_ref().map(|it| (it.sent, it.taken)), [(5, 0), (1, 5), (0, 1)]);
        assert!(moved.iter().all(|it| it.to_send + it.to_take == 0 && it.divergences.is_empty()));
        assert_eq!(editor.outbox_len().unwrap(), 0);
        assert_eq!(site.objects().keys().filter(|name| name.starts_with("values/")).count(), 3);

        robot.close().unwrap();
        laptop.close().unwrap();
        let (robot, laptop) = (here.open(), there.open());
        assert_eq!((robot.graph(), robot.have()), (laptop.graph(), laptop.have()));
        assert!(stored(&laptop)[1..] == stored(&robot)[..5]);
        assert_eq!(laptop.marks().unwrap()[0].label, "grasp");
        for (place, store) in [(here, robot), (there, laptop)] {
            let (info, remote) = (store.info(), store.info().remote.unwrap());
            assert_eq!((info.unacknowledged, remote.to_send, remote.to_take), (0, 0, 0));
            assert_eq!((remote.url.as_str(), remote.error), (site.remote.url(), None));
            assert!(remote.reached_at.is_some());
            assert_eq!(Store::verify(&place.path).unwrap().divergences, []);
        }
    });
}

#[test]
fn an_undo_reaches_the_other_replicas() {
    on_each_site(|site| {
        let author = store_of((1..=3).map(tick));
        site.sync(&author);
        let peer = site.replica();
        peer.undo_for("a").unwrap().unwrap();
        site.sync(&peer);
        site.sync(&author);
        assert_eq!([&author, &site.replica()].map(|store| count(&store.graph())), [2, 2]);
    });
}

#[test]
fn racing_replicas_lose_nothing_and_send_nothing_twice() {
    on_each_site(|site| {
        let stores = [(); 4].map(|()| Store::in_memory().unwrap());
        std::thread::scope(|scope| {
            // Two threads share each store.
            for (index, store) in stores.iter().chain(&stores).enumerate() {
                let remote = &site.remote;
                scope.spawn(move || {
                    for n in 1..=3 {
                        store.append(reading(&format!("s{index}"), n, n, n)).unwrap();
                        sync(store, remote).unwrap();
                    }
                });
            }
        });
        let fresh = site.replica();
        assert_eq!(fresh.position(), 24);
        for store in &stores {
            assert_eq!(site.sync(store).sent, 0);
            assert_eq!((store.graph(), store.have()), (fresh.graph(), fresh.have()));
        }
    });
}

#[test]
fn messages_that_came_by_another_way_are_not_sent_again() {
    on_each_site(|site| {
        let (first, second) = (store_of((1..=3).map(tick)), store_of((1..=5).map(tick)));
        site.sync(&first);
        let synced = site.sync(&second);
        assert_eq!((synced.sent, synced.taken, synced.divergences), (2, 0, vec![]));
        assert_eq!(stored(&site.replica()), stored(&second));
    });
}

#[test]
fn a_sync_that_is_stopped_at_any_request_can_be_repeated() {
    on_each_site(|site| {
        let long = |n| reading("lidar", n, n, scenelog::Value::bytes(noise(n, 50_000)));
        let (source, target) = (store_of((1..=6).map(long)), Store::in_memory().unwrap());
        for store in [&source, &target] {
            let is_done = |most: &u64| {
                let outcome =
                    store.sync_with(&site.remote, |so_far| match so_far.requests < *most {
                        true => ControlFlow::Continue(()),
                        false => ControlFlow::Break(()),
                    });
                outcome.is_ok() || {
                    assert!(cause_of(outcome).0.contains("stopped"));
                    false
                }
            };
            assert!((0..100).find(is_done).unwrap() > 0);
        }
        assert!(stored(&target) == stored(&source));
        assert!(site.objects().keys().any(|name| name.starts_with("batches/")));
    });
}

#[test]
fn a_remote_may_move_but_not_be_swapped_for_another() {
    on_each_site(|site| {
        let (store, moved, other) = (store_of((1..=2).map(tick)), site.another(), site.another());
        site.sync(&store);
        store.append(tick(3)).unwrap();
        assert_refused(&store, &other.remote, "this is no copy of that");
        other.sync(&store_of([reading("b", 1, 1, 1)]));
        assert_refused(&store, &other.remote, "this is no copy of that");
        let remote = store.info().remote.unwrap();
        assert_eq!((remote.url.as_str(), remote.error), (site.remote.url(), None));

        moved.put_all(&site.objects());
        assert_eq!(moved.sync(&store).sent, 1);
        assert_eq!(store.info().remote.unwrap().url, moved.remote.url());
        assert_eq!(stored(&moved.replica()), stored(&store));
        // The old one has fallen behind.
        assert_refused(&store, &site.remote, "this is no copy of that");
    });
}

#[test]
fn an_emptied_or_replaced_remote_is_refused_until_the_store_forgets_it() {
    on_each_site(|site| {
        let store = store_of((1..=2).map(tick));
        site.sync(&store);
        store.append(tick(3)).unwrap();
        site.clear();
        assert_refused(&store, &site.remote, "it has been emptied");
        assert!(site.objects().is_empty());
        site.sync(&store_of([reading("b", 1, 1, 1)]));
        assert_refused(&store, &site.remote, "it has been replaced");
        assert!(store.info().remote.unwrap().error.unwrap().contains("replaced"));

        assert!(store.forget_remote().unwrap() && !store.forget_remote().unwrap());
        assert!(store.info().remote.is_none());
        let synced = site.sync(&store);
        assert_eq!((synced.sent, synced.taken), (3, 1));
        assert_eq!(site.replica().graph(), store.graph());
    });
}

#[test]
fn a_sync_beside_a_writer_goes_both_ways_and_holds_its_prunes_back() {
    on_each_site(|site| {
        let place = Place::new();
        let writer = place.open();
        site.sync(&store_of([reading("peer", 1, 1, 1)]));
        for first in [1, 5] {
            writer.append_batch((first..first + 4).map(tick)).unwrap();
            let synced = site.sync(&place.open());
            assert_eq!((synced.sent, synced.taken), (4, u64::from(first == 1)));
            writer.append(reading("late", first / 4 + 1, 20, 1)).unwrap();
            let report = writer.prune(Retention::entries(0)).unwrap();
            assert!(matches!(report.stopped_by, Some(scenelog::PruneStop::NotSent { .. })));
            assert_eq!(site.sync(&writer).sent, 1);
        }
        assert_eq!(site.replica().graph().content_hash(), writer.graph().content_hash());
        let reader = Store::open_read_only(&place.path).unwrap();
        assert!(matches!(sync(&reader, &site.remote), Err(scenelog::Error::ReadOnly)));
    });
}

#[test]
fn a_writers_remote_holds_while_it_syncs() {
    let (site, place) = (Site::folder(), Place::new());
    let (owner, client) = (place.open(), place.open());
    let syncer = client.keep_synced(&site.remote).unwrap();
    assert!(matches!(sync(&owner, &site.another().remote), Err(scenelog::Error::Locked { .. })));
    assert!(matches!(owner.forget_remote(), Err(scenelog::Error::Locked { .. })));
    let same = owner.keep_synced(&site.remote).unwrap();
    (1..=20).for_each(|n| drop([&owner, &client][n as usize % 2].append(tick(n)).unwrap()));
    drop((same, owner));
    client.append(tick(21)).unwrap();
    syncer.finish(std::time::Duration::MAX).unwrap();
    assert_eq!(stored(&site.replica()), stored(&client));
    assert!(place.open().forget_remote().unwrap());
}

#[test]
fn a_sync_may_be_called_inside_another_runtime() {
    on_each_site(|site| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let store = store_of([tick(1)]);
        runtime.block_on(async {
            assert_eq!(site.sync(&store).sent, 1);
            assert!(site.remote.has_scene().unwrap());
            let syncer = store.keep_synced(&site.remote).unwrap();
            store.append(tick(2)).unwrap();
            assert_eq!(syncer.finish(std::time::Duration::MAX).unwrap().sent, 1);
        });
    });
}

#[test]
fn a_backlog_gets_through_a_link_that_always_fails_early() {
    on_each_site(|site| {
        let store = store_of((1..=24).map(|n| reading("camera", n, n, large(n, 200))));
        for _ in 0..24 {
            let cut_off = |totals: &scenelog::Synced| match totals.sent_bytes > 2_000_000 {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            };
            let before = store.info().remote.map_or(24, |remote| remote.to_send);
            let outcome = store.sync_with(&site.remote, cut_off);
            assert!(store.info().remote.unwrap().to_send < before);
            if outcome.is_ok() {
                break;
            }
        }
        assert_eq!(stored(&site.replica()), stored(&store));
    });
}

#[test]
fn a_log_goes_on_from_one_of_its_folders_to_the_next() {
    let site = site::Site::folder();
    let store = store_of([tick(1)]);
    site.sync(&store);
    // Real objects would take minutes. A listing reads none but the last.
    site.put("log/000000000000/9999", b"");
    site.put("log/000000000001/0000", b"");
    assert_refused(&store, &site.remote, "log/000000000001/0000 is damaged");
}

#[test]
fn a_remote_in_the_store_or_on_another_host_is_refused() {
    let place = Place::new();
    let store = place.open();
    let inside = place.path.join("remote");
    assert!(cause_of(store.sync(inside.to_str().unwrap())).0.contains("outside the store"));
    assert!(cause_of(store.sync("me@nas:/data/run")).0.contains("HOST:PATH"));
    assert!(store.info().remote.is_none());
}
