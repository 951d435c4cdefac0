//! The viewer's timeline: its order, scenes and plots, against models that look at every message.

use fastrand::Rng;
use scenelog::view::{Picture, Point, Timeline, readout};
use scenelog::{
    CommitOptions, Dtype, Entry, Message, Object, Operation, Retention, Store, Tensor, Value,
    VectorClock,
};

use super::time::model::{T0, scene, store_of};
use crate::support::{Place, random, setting, unscheduled};

const YEAR: f64 = 365.0 * 86_400_000.0;

fn stamped(session: &str, n: u64, stamp: f64, ops: Vec<Operation>) -> Message {
    let (id, clock) = (format!("{session}:{n}"), VectorClock::from([(session, n)]));
    Message::new(id, session, clock, n, stamp, ops).unwrap()
}

/// Message `n` of a robot, which sets the `x` of a node of its own.
fn sample(robot: &str, n: u64, stamp: f64, x: impl Into<Value>) -> Message {
    let insert = (n == 1).then(|| Operation::node_insert(robot, "Box"));
    let set = Operation::new(scenelog::OpType::StringSet, robot, "x", x.into());
    stamped(robot, n, stamp, insert.into_iter().chain([set]).collect())
}

fn timeline_of(store: &Store) -> Timeline {
    Timeline::new(store, None).unwrap()
}

/// The points that steps reach from the start.
fn points(timeline: &Timeline) -> Vec<Point> {
    let all = std::iter::successors(Some(timeline.start), |at| timeline.next(*at).unwrap());
    all.skip(1).collect()
}

fn check_scenes(store: &Store, rng: &mut Rng, stride: u32, context: &str) {
    let (timeline, entries) = (timeline_of(store), store.entries(..).map(Result::unwrap));
    let entries: Vec<Entry> = entries.collect();
    let point = |entry: &Entry| Point { time: entry.message.timestamp(), position: entry.position };
    let mut expected = Vec::from_iter(entries.iter().map(point));
    expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
    assert_eq!(points(&timeline), expected, "{context}");
    let back = expected.windows(2).map(|pair| (timeline.step(pair[1], -1).unwrap(), pair[0]));
    back.for_each(|(found, expected)| assert_eq!(found, expected, "{context}"));

    let (mut time, length) = (T0, (timeline.end.time - T0) as u32);
    for _ in 0..60 {
        let (leap, step) = (T0 + f64::from(rng.u32(..length)), time + f64::from(rng.u32(..stride)));
        time = if rng.u8(..8) == 0 { leap } else { step };
        let found = timeline.scene(Point::at(time)).unwrap();
        assert_eq!(found, scene(&entries, time), "{context}, at {time}");
    }
}

#[test]
fn any_walk_gives_the_scene_at_each_time() {
    for seed in 0..setting("SCENELOG_SEEDS", 6) {
        let (place, rng) = (Place::new(), &mut Rng::with_seed(seed));
        let restamp = |message: &Message| {
            let keeps = |op: &&Operation| seed % 2 == 0 || !op.otype().is_meta();
            let ops = Vec::from_iter(message.ops().iter().filter(keeps).cloned());
            // Each track's time goes forwards, but lags by an amount of its own.
            let name = ops.iter().find(|op| !op.otype().is_meta());
            let name = name.map(|op| [op.key(), op.path()].concat()).unwrap_or_default();
            let lag = name.bytes().fold(7, |sum, byte| (sum * 31 + u64::from(byte)) % 150);
            let (lamport, clock) = (message.lamport_time(), message.clock().clone());
            let stamp = T0 + (10 * lamport + lag) as f64;
            Message::new(message.id(), message.session_id(), clock, lamport, stamp, ops).unwrap()
        };
        let messages = Vec::from_iter(random::messages(rng, 200).iter().map(restamp));
        let arrivals = random::arrivals(rng, &messages);
        check_scenes(&store_of(&place, rng, &arrivals), rng, 30, &format!("seed {seed}"));
    }
}

#[test]
fn merged_robots_go_side_by_side() {
    for seed in 0..setting("SCENELOG_SEEDS", 3) {
        let (place, rng, mut arrivals) = (Place::new(), &mut Rng::with_seed(seed), Vec::new());
        for (robot, period) in [("a", 10), ("b", 33), ("c", 17)] {
            for n in 1..6000 / period {
                let (stamp, part) = (T0 + (n * period) as f64, format!("{robot}{n}"));
                arrivals.push(match rng.u8(..60) {
                    0 if n > 1 => {
                        stamped(robot, n, stamp, vec![Operation::node_insert(part, "Box")])
                    }
                    1 => sample(robot, n, stamp, Value::bytes(part.repeat(9000))),
                    // With the last seed, the robots contend for a property.
                    2 if seed % 3 == 2 && n > 1 => {
                        stamped(robot, n, stamp, vec![Operation::array_push("scene", "all", part)])
                    }
                    _ => sample(robot, n, stamp, n as f64),
                });
            }
        }
        check_scenes(&store_of(&place, rng, &arrivals), rng, 300, &format!("seed {seed}"));
    }
}

/// The times of the entries since the start, by position, both in the journal and in history.
fn times(entries: &[(&str, f64)]) -> Vec<f64> {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    for (n, (session, seconds)) in (1..).zip(entries) {
        let ops = vec![Operation::number_set("scene", session, n as f64)];
        store.append(stamped(session, n, 1000.0 * seconds, ops)).unwrap();
    }
    let times = || {
        let timeline = timeline_of(&store);
        let mut all = points(&timeline);
        all.sort_by_key(|point| point.position);
        Vec::from_iter(all.iter().map(|point| (point.time - timeline.start.time) / 1000.0))
    };
    let recent = times();
    store.checkpoint().unwrap();
    assert_eq!(times(), recent);
    recent
}

#[test]
fn runs_follow_each_other_and_other_clocks_lie_where_they_arrive() {
    let (now, later) = (T0 / 1000.0, (T0 + 3.0 * YEAR) / 1000.0);
    let alone = |stamps: &[f64]| times(&Vec::from_iter(stamps.iter().map(|at| ("a", *at))));
    assert_eq!(alone(&[now, now + 1.0, now + 61.0]), [0.0, 1.0, 61.0]);
    assert_eq!(alone(&[0.0, 1.0, 2.0, 0.0, 1.0, 2.0]), [0.0, 1.0, 2.0, 2.0, 3.0, 4.0]);
    // A clock that is set after a boot, and stamps that are wild.
    assert_eq!(alone(&[5.0, 6.0, now, now + 2.0]), [0.0, 1.0, 1.0, 3.0]);
    assert_eq!(alone(&[now, now + 1.0, later, now + 3.0, 1e300]), [0.0, 1.0, 1.0, 3.0, 3.0]);
    // A simulation that is too fast, a batch from afar, and a few goals beside a simulation.
    let [a, b] = ["a", "b"].map(|session| move |stamp: f64| (session, stamp));
    let fast = [a(now), b(0.0), b(4.0), a(now + 1.0), b(8.0), b(12.0), a(now + 2.0)];
    assert_eq!(times(&fast), [3.0, 0.0, 4.0, 4.0, 4.0, 5.0, 5.0]);
    let batch = [a(now), a(now + 4.5), b(0.0), b(1.0), b(2.0), a(now + 5.0)];
    assert_eq!(times(&batch), [0.0, 4.5, 3.0, 4.0, 5.0, 5.0]);
    let mut goals = Vec::from_iter((0..60).map(|tick| a(tick.into())));
    (goals[20], goals[40]) = (b(now), b(now + 0.1));
    let found = times(&goals);
    assert_eq!([found[20], found[40], found[59]], [19.0, 39.0, 59.0]);
}

#[test]
fn an_episode_has_its_own_frames_whichever_clock_stamps_them() {
    for (frames_per_tick, camera) in [(0.04, "camera"), (0.3, "camera"), (0.3, "sim")] {
        let (place, mut wall) = (Place::new(), T0);
        let store = unscheduled().open(&place.path).unwrap();
        let [sim, other] = ["sim", "camera"].map(|id| store.session(id).unwrap());
        let camera = if camera == "sim" { &sim } else { &other };
        let at = |time: f64| CommitOptions::new().timestamp(time);
        for episode in 0..4 {
            let id = sim.begin_episode([("task", "reach")], CommitOptions::new()).unwrap();
            for tick in 0..200 {
                sim.log_deferred("robot", [("episode", episode)], at(f64::from(10 * tick)))
                    .unwrap();
                wall += 4.0;
                if tick % (1.0 / frames_per_tick) as i32 == 1 {
                    camera.log_deferred("camera", [("episode", episode)], at(wall)).unwrap();
                }
            }
            sim.end_episode(&id, CommitOptions::new()).unwrap();
            store.checkpoint().unwrap();
            wall += 3_600_000.0;
        }
        let timeline = timeline_of(&store);
        for (episode, [start, end]) in timeline.episodes().unwrap() {
            assert!(
                (700.0..=2000.0).contains(&(end - start)),
                "{frames_per_tick}: {}",
                end - start
            );
            for point in [timeline.settled(start).unwrap(), Point::at(end - 20.0)] {
                let scene = timeline.scene(point).unwrap();
                let shown = ["robot", "camera"].map(|key| scene.property(key, "episode")?.as_i64());
                assert_eq!(shown, [Some(episode.index as i64); 2], "{frames_per_tick}, {point:?}");
            }
        }
    }
}

#[test]
fn a_plot_ends_where_its_node_is_removed() {
    let store = Store::in_memory().unwrap();
    let removal = stamped("a", 2, 20.0, vec![Operation::node_remove("a")]);
    store.append_batch([sample("a", 1, 10.0, 1.0), removal]).unwrap();
    let plot = timeline_of(&store).plot("a", "x", &[vec![]], &[0.0, 15.0, 30.0]).unwrap();
    assert_eq!(bits(&plot.lines), [Some(1.0), Some(1.0), Some(1.0), None, None, None]);
}

#[test]
fn a_late_entry_reaches_the_scenes_that_were_kept() {
    let store = Store::in_memory().unwrap();
    store.append_batch((1..=9).map(|n| sample("a", n, T0 + 10.0 * n as f64, 0.0))).unwrap();
    let (earlier, point) = (timeline_of(&store), Point::at(T0 + 50.0));
    assert!(!earlier.scene(point).unwrap().has_node("b"));
    store.append(sample("b", 1, T0 + 20.0, 0.0)).unwrap();
    let timeline = Timeline::new(&store, Some(&earlier)).unwrap();
    assert!(timeline.scene(point).unwrap().has_node("b"));
}

fn bits(lines: &[Vec<[f64; 3]>]) -> Vec<Option<f64>> {
    lines.iter().flatten().flatten().map(|it| Some(*it).filter(|it| !it.is_nan())).collect()
}

#[test]
fn a_plot_keeps_each_buckets_extremes_and_last_sample() {
    for seed in 0..setting("SCENELOG_SEEDS", 4) {
        let (place, rng) = (Place::new(), &mut Rng::with_seed(seed));
        let mut samples = Vec::from_iter((1..=900).map(|n| {
            let number = if rng.u8(..40) == 0 { f64::NAN } else { f64::from(rng.i16(..)) };
            (T0 + f64::from(10 * n + rng.u32(..30) + 5000 * (n / 600)), number)
        }));
        let value = |number: f64| match seed % 2 {
            0 => Value::from([0.5, number]),
            _ => {
                let data = [0.5, number as f32].map(f32::to_le_bytes);
                Tensor::new(Dtype::Float32, &[2], data.as_flattened()).unwrap().into()
            }
        };
        let message = |(n, (stamp, number)): (u64, &(f64, f64))| {
            sample("a", n, *stamp, Object::from([("q", value(*number))]))
        };
        let store = store_of(&place, rng, &Vec::from_iter((1..).zip(&samples).map(message)));
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (timeline, lines) = (timeline_of(&store), [vec!["q".to_string(), "1".to_string()]]);
        for _ in 0..20 {
            let (from, width) = (T0 + f64::from(rng.u32(..14_000)), f64::from(rng.u32(1..400)));
            let edges = Vec::from_iter((0..=10).map(|edge| from + f64::from(edge) * width));
            let bucket = |time: f64| match edges.partition_point(|edge| *edge <= time) {
                _ if time == edges[10] => 10,
                bucket => bucket,
            };
            let (mut times, mut line) = (Vec::new(), Vec::new());
            for all in samples.chunk_by(|a, b| bucket(a.0) == bucket(b.0)) {
                let (time, last) = all[all.len() - 1];
                let extreme = |pick| all.iter().map(|it| it.1).fold(f64::NAN, pick);
                match bucket(time) {
                    0 => line.push([last; 3]),
                    11 => continue,
                    _ => line.push([extreme(f64::min as fn(_, _) -> _), extreme(f64::max), last]),
                }
                times.push(time);
            }
            let plot = timeline.plot("a", "x", &lines, &edges).unwrap();
            assert_eq!(
                (plot.times, bits(&plot.lines)),
                (times, bits(&[line])),
                "{seed}, {edges:?}"
            );
        }
    }
}

#[test]
fn a_plot_holds_a_value_from_long_before_and_from_a_prune() {
    let place = Place::new();
    let store = unscheduled().open(&place.path).unwrap();
    store.append(sample("rare", 1, T0, true)).unwrap();
    for n in 1..=50 {
        store.append(sample("a", n, T0 + 10.0 * n as f64, 0.0)).unwrap();
        store.checkpoint().unwrap();
    }
    let held = || timeline_of(&store).plot("rare", "x", &[vec![]], &[T0 + 480.0, T0 + 500.0]);
    assert_eq!(held().unwrap().lines, [[[1.0; 3]]]);
    store.prune(Retention::entries(10)).unwrap();
    assert_eq!(timeline_of(&store).start, Point { time: T0 + 410.0, position: 41 });
    assert_eq!(held().unwrap().lines, [[[1.0; 3]]]);
}

#[test]
fn episodes_and_marks_lie_in_their_own_runs() {
    let store = Store::in_memory().unwrap();
    let mut session = store.session("sim").unwrap();
    let at = |time: f64| CommitOptions::new().timestamp(time);
    for _ in 0..3 {
        let id = session.begin_episode([("task", "reach")], CommitOptions::new()).unwrap();
        for tick in 0..=20 {
            session.log("robot", [("q", 0.5)], at(100.0 * f64::from(tick))).unwrap();
            if tick == 5 {
                session.mark("grasp", CommitOptions::new()).unwrap();
            }
        }
        session.end_episode(&id, CommitOptions::new()).unwrap();
    }
    let timeline = timeline_of(&store);
    let since = |time: f64| time - timeline.start.time;
    let spans = timeline.episodes().unwrap().into_iter().map(|(_, times)| times.map(since));
    assert_eq!(Vec::from_iter(spans), [[0.0, 2000.0], [2000.0, 4000.0], [4000.0, 6000.0]]);
    let marks = timeline.marks().unwrap().into_iter().map(|(point, _)| since(point.time));
    assert_eq!(Vec::from_iter(marks), [500.0, 2500.0, 4500.0]);
}

#[test]
fn a_readout_is_short_and_keeps_what_matters() {
    let floats = [1.0, -0.123456789, 0.00123456, 1.5e-9, 1760000000123.4, f64::NAN, 0.0, 100.0];
    let expected = "[1, -0.12346, 0.001235, 1.500e-9, 1760000000123, NaN, 0, 100]";
    assert_eq!(readout(&Value::from(floats)), expected);
    assert!(readout(&Value::Array((0..10_000).map(Value::from).collect())).len() < 140);
}

#[test]
fn depth_is_stretched_over_what_the_camera_saw() {
    let depth =
        (0..396).map(|n| f64::from(500 + n % 2 * 400)).chain([0.0, 1e6, 65535.0, f64::INFINITY]);
    let data = Vec::from_iter(depth.flat_map(f64::to_le_bytes));
    let picture = Picture::of(&Tensor::new(Dtype::Float64, &[20, 20], data).unwrap().into());
    let Picture { format, range, .. } = picture.unwrap();
    assert_eq!((format, range), ("png", Some([500.0, 900.0])));
}
