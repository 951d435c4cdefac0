//! Stores that keep less than their remote, and remotes that begin with a base.

use std::time::Duration;

use scenelog::{ClientState, PruneStop, Retention, Store};

use super::site::{bulk, on_each_site, reading, store_of, sync};
use crate::files::volumes::large;
use crate::support::{Place, count, eventually, stored, tick, unscheduled};

#[test]
fn no_prune_passes_what_was_sent_even_after_a_kill() {
    on_each_site(|site| {
        let first = Place::new();
        let store = first.open();
        store.append_batch((1..=3).map(tick)).unwrap();
        site.sync(&store);
        store.append_batch((4..=6).map(tick)).unwrap();

        let place = first.killed();
        let store = place.open();
        let report = store.prune(Retention::entries(0).fold_unacknowledged()).unwrap();
        assert_eq!((report.folded, report.kept), (3, 3));
        assert!(matches!(report.stopped_by, Some(PruneStop::NotSent { id, .. }) if id == "a:4"));
        assert_eq!(store.info().remote.unwrap().to_send, 3);
        assert_eq!(site.sync(&store).sent, 3);
        assert_eq!(store.prune(Retention::entries(0)).unwrap().kept, 0);
        assert_eq!(stored(&site.replica()), Vec::from_iter((1..=6).map(tick)));

        store.append(tick(7)).unwrap();
        store.forget_remote().unwrap();
        assert_eq!(store.prune(Retention::entries(0)).unwrap().kept, 0);
    });
}

#[test]
fn a_robot_keeps_little_while_its_remote_keeps_all() {
    assert_remote_keeps_all(Retention::entries(5));
    assert_remote_keeps_all(Retention::age(Duration::from_millis(20)));
}

fn assert_remote_keeps_all(retention: Retention) {
    on_each_site(|site| {
        let place = Place::new();
        let options = unscheduled().checkpoint_entries(10).retention(retention);
        let robot = options.open(&place.path).unwrap();
        let remote = site.remote.clone().interval(Duration::from_millis(5));
        let syncer = robot.keep_synced(&remote).unwrap();
        let frame = |n| reading("camera", n, n, large(n % 7, 100));
        let mut last = 0;
        eventually(|| {
            last += 1;
            robot.append(frame(last)).unwrap();
            robot.info().folded >= 30
        });
        assert_eq!(syncer.finish(Duration::MAX).unwrap().sent, last);
        let replica = site.replica();
        assert!(stored(&replica) == Vec::from_iter((1..=last).map(frame)));
        assert_eq!(replica.graph(), robot.graph());
    });
}

#[test]
fn a_newcomer_takes_everything_or_the_latest_snapshot_and_what_follows() {
    on_each_site(|site| {
        let (source, latest) = (store_of((1..=20).map(tick)), site.remote.clone().latest(true));
        source.append(reading("camera", 1, 21, large(1, 100))).unwrap();
        site.sync(&source);
        let before_any_snapshot = Store::in_memory().unwrap();
        assert_eq!(sync(&before_any_snapshot, &latest).unwrap().taken, 21);

        source.append_batch(bulk(22)).unwrap();
        site.sync(&source);
        source.append(reading("camera", 2, 30, 2)).unwrap();
        site.sync(&source);
        let place = Place::new();
        let brief = place.open();
        assert_eq!(sync(&brief, &latest).unwrap().divergences, []);
        assert!(stored(&brief).len() < 4, "{}", stored(&brief).len());
        assert_eq!((brief.graph(), brief.have()), (source.graph(), source.have()));
        brief.close().unwrap();
        Store::verify(&place.path).unwrap();

        // It is a replica like any other from then on.
        let brief = place.open();
        brief.append(reading("brief", 1, 31, 1)).unwrap();
        assert_eq!(site.sync(&brief).sent, 1);
        let full = site.replica();
        assert_eq!((stored(&full).len(), full.graph()), (25, brief.graph()));
    });
}

#[test]
fn a_remote_is_founded_on_its_first_store_s_base() {
    on_each_site(|site| {
        let scene = store_of([tick(1), tick(2), reading("camera", 1, 3, large(1, 100))]).snapshot();
        let places = [Place::new(), Place::new()];
        let import =
            |place: &Place| Store::import(&place.path, ClientState::new("", scene.clone()));
        let [founder, twin] = places.each_ref().map(|place| import(place).unwrap().store);
        founder.append(reading("founder", 1, 4, 1)).unwrap();
        twin.append(reading("twin", 1, 4, 1)).unwrap();
        // It has no base, but messages of its own, which sort before those in the base.
        let early = store_of([reading("early", 1, 1, 1)]);
        for store in [&founder, &twin, &early, &founder, &twin] {
            assert_eq!(site.sync(store).divergences, []);
        }
        let fresh = site.replica();
        assert_eq!((count(&fresh.graph()), stored(&fresh).len()), (2, 3));
        assert_eq!(fresh.graph().property("camera", "value"), Some(&large(1, 100)));
        assert!([founder, twin, early].iter().all(|store| store.graph() == fresh.graph()));
    });
}
