//! Fixed cases, for orders of events that few seeds reach.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::throttle::{ThrottleConfig, ThrottledStore};

use super::log::Log;
use super::replica::{Profile, Replica};
use super::server::remote_over;
use crate::simulator::small::in_memory;
use crate::{Message, Operation, Remote, Retention, Store, Synced, VectorClock};

fn message(id: &str, time: u64, value: i64) -> Message {
    let op = Operation::number_set("scene", "n", value);
    Message::new(id, "a", VectorClock::from([("a", time)]), time, 0.0, [op]).unwrap()
}

fn remote(log: &Log) -> Remote {
    remote_over(log.objects.clone())
}

fn sync(store: &Store, log: &Log) -> Synced {
    store.sync_with(&remote(log), |_| ControlFlow::Continue(())).unwrap()
}

/// A log with an object for each of `messages`, and a writer that knows nothing of it.
fn start(messages: impl IntoIterator<Item = Message>) -> (Log, Replica) {
    let (log, peer) = (Log::default(), in_memory());
    for message in messages {
        peer.append(message).unwrap();
        sync(&peer, &log);
    }
    (log, Replica::new(Profile::default()).unwrap())
}

fn fold_all(writer: &Replica) {
    assert!(writer.store.prune(Retention::entries(0)).unwrap().folded > 0);
}

#[test]
fn nothing_is_late_for_the_shared_base_even_in_its_founder() {
    let ((log, founder), peer) = (start([]), in_memory());
    founder.store.append(message("free", 9, 1)).unwrap();
    fold_all(&founder);
    // As after a kill, the founder has no record of having begun the log.
    sync(&founder.restarted(founder.disk.medium()).unwrap().store, &log);
    let undo = Message::new("b:1", "b", VectorClock::new(), 2, 0.0, [Operation::meta_undo("free")]);
    sync(&peer, &log);
    peer.append_batch([message("a:10", 1, 2), undo.unwrap()]).unwrap();
    assert_eq!(sync(&peer, &log).divergences, []);
    assert_eq!(sync(&founder.store, &log).divergences, []);
    assert_eq!(founder.store.graph(), peer.graph());
}

#[test]
fn a_replica_that_loses_every_race_is_carried_by_a_winner() {
    let (mut log, slow) = start([message("a:1", 1, 1)]);
    let wait_put_per_call = Duration::from_millis(150);
    let config = ThrottleConfig { wait_put_per_call, ..ThrottleConfig::default() };
    let far = remote_over(Arc::new(ThrottledStore::new(log.objects.clone(), config)));
    let (quick, mut time) = (in_memory(), 1);
    let is_shared = |ids: &Vec<String>| ids.len() > 1;
    // On a machine that stalls, the slow one may win by itself.
    for number in 1..=10 {
        slow.store.append(message(&format!("slow:{number}"), number, 0)).unwrap();
        let mut last = Instant::now();
        let overtake = |_: &Synced| {
            // Only during a write is there such a gap. A log that never rests could not be read to its end.
            if last.elapsed() > wait_put_per_call / 5 {
                time += 1;
                quick.append(message(&format!("a:{time}"), time, 0)).unwrap();
                sync(&quick, &log);
            }
            last = Instant::now();
            ControlFlow::Continue(())
        };
        let synced = slow.store.sync_with(&far, overtake).unwrap();
        assert_eq!((synced.sent, synced.to_send), (1, 0));
        log.catch_up().unwrap();
        if log.ids_by_object.iter().any(is_shared) {
            break;
        }
    }
    assert!(log.ids_by_object.iter().any(is_shared));
    sync(&slow.store, &log);
    assert_eq!((slow.store.have(), slow.store.graph()), (quick.have(), quick.graph()));
}
