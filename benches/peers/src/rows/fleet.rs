//! Replicas that all write to one scene, and sync in the background.

use std::path::Path;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use scenelog::{Operation, Remote, SceneGraph, Store, Synced};

use super::python::run;
use super::scratch;
use crate::measure::quantile;
use crate::report::{Report, Unit};
use crate::s3::Server;
use crate::settings::Settings;

/// How long a replica waits for the last messages.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
struct Fleet {
    replicas: usize,
    period: Duration,
    commits: usize,
}

struct Outcome {
    committed: Vec<Instant>,
    /// For each replica: when each of its commits was first seen here.
    seen: Vec<Vec<Instant>>,
    /// When its last commit was made.
    totals: Synced,
    graph: SceneGraph,
}

/// It looks for the others' messages after each of its own commits.
fn replica(
    path: &Path,
    remote: &Remote,
    fleet: Fleet,
    own: usize,
    start: &Barrier,
) -> Result<Outcome> {
    let (store, names) =
        (Store::open(path), Vec::from_iter((0..fleet.replicas).map(|n| format!("robot{n}"))));
    start.wait();
    let (store, key) = (store?, &names[own]);
    let (syncer, mut session, began) =
        (store.keep_synced(remote)?, store.session(key)?, Instant::now());
    let (mut committed, mut seen, mut totals) =
        (Vec::new(), vec![Vec::new(); fleet.replicas], Synced::default());
    session.edit(Operation::node_insert(key, "Box"))?;
    for tick in 0.. {
        std::thread::sleep((fleet.period * tick).saturating_sub(began.elapsed()));
        if committed.len() < fleet.commits {
            let time = began.elapsed().as_secs_f64();
            committed.push(Instant::now());
            session.edit(Operation::vector3_set(
                key,
                "position",
                [time.sin(), time.cos(), time],
            ))?;
            session.commit()?;
            totals = syncer.totals();
        }
        let (have, now) = (store.have(), Instant::now());
        seen.iter_mut()
            .zip(&names)
            .for_each(|(seen, name)| seen.resize(have.get(name) as usize, now));
        if seen.iter().all(|seen| seen.len() == fleet.commits) {
            break;
        }
        ensure!(
            committed.last().is_none_or(|last| last.elapsed() < PATIENCE),
            "messages are missing"
        );
    }
    syncer.finish(PATIENCE)?;
    Ok(Outcome { committed, seen, totals, graph: store.graph() })
}

fn measure(
    settings: &Settings,
    report: &mut Report,
    server: &Server,
    replicas: usize,
    hertz: u32,
) -> Result<()> {
    let (period, time) = (Duration::from_secs(1) / hertz, settings.time_box(20));
    let fleet = Fleet { replicas, period, commits: time.div_duration_f64(period) as usize };
    let (folder, prefix, start) = (scratch(settings)?, server.prefix(), &Barrier::new(replicas));
    let (remote, folder) = (&server.remote(&prefix)?, folder.path());
    let outcomes = std::thread::scope(|scope| {
        let spawn = |own: usize| {
            scope.spawn(move || replica(&folder.join(own.to_string()), remote, fleet, own, start))
        };
        let threads = Vec::from_iter((0..replicas).map(spawn));
        threads
            .into_iter()
            .map(|thread| thread.join().ok().context("a replica panicked")?)
            .collect::<Result<Vec<_>>>()
    })?;
    ensure!(outcomes.iter().all(|outcome| outcome.graph == outcomes[0].graph), "the scenes differ");
    let delay = |own: usize, commit: usize| {
        let everywhere = outcomes.iter().map(|outcome| outcome.seen[own][commit]).max();
        everywhere.map_or(0.0, |at| (at - outcomes[own].committed[commit]).as_secs_f64())
    };
    let delays = Vec::from_iter(
        (0..replicas).flat_map(|own| (0..fleet.commits).map(move |n| delay(own, n))),
    );
    let work = if replicas == 1 {
        format!("One replica at {hertz} Hz")
    } else {
        format!("{replicas} replicas at {hertz} Hz")
    };
    for (name, share) in [("median", 0.5), ("p99", 0.99)].into_iter().filter(|_| replicas > 1) {
        let figure = quantile(delays.iter().copied(), share);
        report.work(
            &format!("{work}, from a commit until all have it: {name}"),
            Unit::Seconds,
            figure,
        );
    }
    let each = |total: f64| total / replicas as f64 / time.as_secs_f64();
    let requests = outcomes.iter().map(|outcome| outcome.totals.requests).sum::<u64>();
    report.work(&format!("{work}: requests of each"), Unit::PerSecond, each(requests as f64));
    let objects = server.list(&format!("{prefix}/log"))?.len();
    report.work(&format!("{work}: objects added by each"), Unit::PerSecond, each(objects as f64));
    let bytes = server.size(&prefix)? / (replicas * fleet.commits) as f64;
    report.work(&format!("{work}: in the remote, for each pose"), Unit::Bytes, bytes);
    server.delete(&prefix)
}

/// Each replica moves a node of its own, with a durable commit each time, and syncs in the
/// background at the default interval. Replicas are threads with a store each, or processes in
/// Python. It runs once.
pub fn delays(settings: &Settings, report: &mut Report) -> Result<()> {
    let server = Server::new()?;
    for (replicas, hertz) in [(1, 100), (16, 100), (32, 10), (64, 10)] {
        measure(settings, report, &server, replicas, hertz)?;
    }
    let (url, seconds) =
        (server.remote(&server.prefix())?, settings.time_box(20).as_secs().to_string());
    let p99 = settings
        .python
        .as_deref()
        .map(|python| run(settings, python, "sync_fleet.py", &[url.url(), "16", &seconds]));
    let work = "16 Python processes at 100 Hz, from a commit until all have it: p99";
    report.work(work, Unit::Seconds, p99.transpose()?.and_then(|printed| printed.first().copied()));
    Ok(())
}
