//! Replicas that cannot agree, and say so for good.

use scenelog::{Message, Operation, Retention, Store};

use super::site::{assert_refused, on_each_site, reading, store_of};
use crate::files::volumes::large;
use crate::support::{Place, message, tick};

/// What `info` and `verify` say: now, after a kill, and after a prune and a clean close.
#[track_caller]
fn assert_remembered(place: &Place, store: Store, kinds: &[&str]) {
    let expected = store.info().divergences;
    assert_eq!(Vec::from_iter(expected.iter().map(|it| it.kind())), kinds);
    assert_eq!(Store::verify(&place.path).unwrap().divergences, expected);
    let killed = place.killed();
    assert_eq!(killed.open().info().divergences, expected);
    store.prune(Retention::entries(0)).unwrap();
    store.close().unwrap();
    assert_eq!(Store::verify(&place.path).unwrap().divergences, expected);
    assert_eq!(place.open().info().divergences, expected);
}

fn on_disk(messages: impl IntoIterator<Item = Message>) -> (Place, Store) {
    let place = Place::new();
    let store = place.open();
    store.append_batch(messages).unwrap();
    (place, store)
}

#[test]
fn stores_with_different_bases_exchange_nothing() {
    on_each_site(|site| {
        let founder = store_of((1..=3).map(tick));
        founder.prune(Retention::entries(1)).unwrap();
        site.sync(&founder);
        let (place, store) = on_disk((1..=3).map(|n| reading("b", n, n, n)));
        store.prune(Retention::entries(1)).unwrap();
        let objects = site.objects();
        assert_refused(&store, &site.remote, "another base");
        assert!(site.objects() == objects);
        assert_remembered(&place, store, &["base"]);
    });
}

#[test]
fn one_id_with_two_contents_is_a_conflict_even_by_rounding() {
    let pairs = [
        ("one".into(), "other".into()),
        (0.1.into(), f64::from(0.1_f32).into()),
        (large(1, 100), large(2, 100)),
    ];
    on_each_site(|site| {
        for (first, second) in pairs.clone() {
            let (site, first) = (site.another(), store_of([reading("a", 1, 1, first)]));
            site.sync(&first);
            let rival = reading("a", 1, 1, second);
            let (place, store) = on_disk([rival.clone(), reading("b", 1, 2, 1)]);
            let synced = site.sync(&store);
            assert_eq!((synced.sent, synced.to_send), (1, 0));
            assert_eq!(synced.divergences, store.info().divergences);
            assert!(synced.divergences[0].to_string().contains("\"a:1\""));
            assert_eq!(site.sync(&store).divergences, synced.divergences);
            assert_remembered(&place, store, &["conflict"]);

            // The remote's copy stands, and the other is kept aside.
            assert_eq!(site.sync(&first).divergences, []);
            assert_eq!(site.replica().graph(), first.graph());
            let objects = site.objects();
            let aside = objects.iter().find(|(name, _)| name.starts_with("conflicts/")).unwrap();
            assert!(*aside.1 == scenelog::DictForm::to_msgpack(&rival));
        }
    });
}

/// A store that has sent and folded five ticks takes `late`.
fn assert_after_a_prune(late: Message, kinds: &[&str]) {
    on_each_site(|site| {
        let (place, store) = on_disk((1..=5).map(tick));
        site.sync(&store);
        store.prune(Retention::entries(0)).unwrap();
        let peer = site.replica();
        peer.append(late.clone()).unwrap();
        assert_eq!(site.sync(&peer).divergences, []);

        let synced = site.sync(&store);
        assert_eq!((synced.taken, synced.divergences), (1, store.info().divergences));
        assert_eq!(store.have(), peer.have());
        assert_ne!(store.graph(), peer.graph());
        assert_remembered(&place, store, kinds);
        // A new store is the way back to agreement.
        let fresh = site.replica();
        assert_eq!((fresh.graph(), fresh.info().divergences), (peer.graph(), vec![]));
    });
}

#[test]
fn a_message_that_sorts_before_a_folded_one_on_its_node_is_late() {
    assert_after_a_prune(
        message("b", 1, 2, [Operation::number_set("box", "count", 50)]),
        &["late"],
    );
}

#[test]
fn an_undo_of_a_folded_message_is_a_divergence() {
    assert_after_a_prune(message("b", 1, 9, [Operation::meta_undo("a:3")]), &["undo"]);
}

#[test]
fn a_sensor_that_lags_on_its_own_node_is_no_divergence() {
    on_each_site(|site| {
        let (sensor, (place, store)) =
            (store_of([reading("sensor", 1, 1, 1)]), on_disk((1..=9).map(tick)));
        site.sync(&sensor);
        for n in 2..=3 {
            site.sync(&store);
            assert_eq!(store.prune(Retention::entries(0)).unwrap().kept, 0);
            sensor.append(reading("sensor", n, n, n)).unwrap();
            site.sync(&sensor);
        }
        assert_eq!(site.sync(&store).divergences, []);
        assert_eq!(store.graph(), sensor.graph());
        assert_remembered(&place, store, &[]);
    });
}

#[test]
fn a_store_with_another_base_keeps_what_it_cannot_send() {
    on_each_site(|site| {
        site.sync(&store_of([tick(1)]));
        let apart = store_of([reading("a", 1, 1, 1)]);
        apart.prune(Retention::entries(0)).unwrap();
        apart.append(reading("a", 2, 2, 2)).unwrap();
        assert_refused(&apart, &site.remote, "another base");
        assert_eq!(apart.prune(Retention::entries(0)).unwrap().folded, 0);
    });
}

#[test]
fn a_sound_reader_publishes_the_snapshot_that_a_diverged_writer_cannot() {
    on_each_site(|site| {
        let robot = store_of([reading("a", 1, 5, 1)]);
        site.sync(&robot);
        robot.prune(Retention::entries(0)).unwrap();
        robot.append(message("b", 1, 1, [Operation::node_replace("a", "Box")])).unwrap();
        robot.append(super::site::bulk(9)[0].clone()).unwrap();
        assert_eq!(site.sync(&robot).divergences.len(), 1);
        assert!(!site.objects().contains_key("latest"));

        let (whole, new) = (site.replica(), Store::in_memory().unwrap());
        assert!(site.objects().contains_key("latest"));
        let synced = super::site::sync(&new, &site.remote.clone().latest(true)).unwrap();
        assert_eq!((synced.divergences, new.graph()), (vec![], whole.graph()));

        let place = Place::new();
        robot.clip(&place.path, 2..).unwrap();
        assert_eq!(place.open().info().divergences, robot.info().divergences);
    });
}
