//! Power cuts, kills and failures while episodes are recorded, copied and exported.

use std::io::ErrorKind;
use std::path::Path;

use fastrand::Rng;

use crate::simulator::cut::{STORE, options};
use crate::simulator::machine::disk::{SimulatedDisk, Verdict};
use crate::simulator::machine::medium::Medium;
use crate::{CommitOptions, EpisodeState, Moment, Result, Session};

const OUT: &str = "/exports/new";
const TICKS: u32 = 12;

fn record(robot: &Session, number: u32) -> Result<()> {
    let id = robot.begin_episode([("task", "reach")], CommitOptions::new())?;
    for tick in 0..TICKS {
        let stamp = CommitOptions::new().timestamp(f64::from(number * 5000 + tick * 50));
        robot.log("arm", [("q", [number, tick])], stamp)?;
    }
    robot.end_episode(&id, CommitOptions::new())
}

fn recorded() -> Medium {
    let disk = SimulatedDisk::new(Medium::new(Path::new("/")), 0);
    let robot = options(&disk).open(STORE).unwrap().session("robot").unwrap();
    (0..3).for_each(|number| record(&robot, number).unwrap());
    robot.store().close().unwrap();
    disk.medium()
}

/// Each episode's state, and how many samples it has.
fn episodes(disk: &SimulatedDisk, path: &str) -> Vec<(EpisodeState, usize)> {
    let store = options(disk).read_only(true).open(path).unwrap();
    let samples = |id: &String| {
        let end = || Some(Moment::Episode(id.clone()));
        store.series_between("arm", "q", end(), end()).unwrap().map(Result::unwrap).count()
    };
    store.episodes().unwrap().iter().map(|own| (own.state, samples(&own.id))).collect()
}

#[test]
fn an_episode_that_a_cut_ends_is_interrupted_and_takes_in_nothing_later() {
    let (disk, rng) = (SimulatedDisk::new(recorded(), 0), &mut Rng::with_seed(0));
    let robot = options(&disk).open(STORE).unwrap().session("robot").unwrap();
    let ((), moments) = disk.record(|| record(&robot, 3).unwrap());
    let (whole, mut seen) = ((EpisodeState::Complete, TICKS as usize), Vec::new());
    for medium in moments.iter().map(|moment| &moment.medium) {
        let disk = SimulatedDisk::new(medium.after_power_cut(rng), 0);
        let before = episodes(&disk, STORE);
        let robot = options(&disk).open(STORE).unwrap().session("robot").unwrap();
        robot.log("arm", [("q", [9, 9])], CommitOptions::new().timestamp(19_000.0)).unwrap();
        record(&robot, 4).unwrap();
        robot.store().close().unwrap();
        assert_eq!(episodes(&disk, STORE), [&before[..], &[whole]].concat());
        assert_eq!(before[..3], [whole; 3]);
        seen.extend(before.get(3).copied());
    }
    assert!((0..=TICKS as usize).all(|count| seen.contains(&(EpisodeState::Interrupted, count))));
    assert_eq!(seen.last(), Some(&whole));
}

/// Cuts the power, kills the process and fills the disk at each step of `export`. `read` gives what
/// the result holds.
fn check_whole_or_absent<T: PartialEq + std::fmt::Debug>(
    export: impl Fn(&SimulatedDisk) -> Result<()>,
    read: impl Fn(&SimulatedDisk) -> T,
) {
    let (start, rng) = (recorded(), &mut Rng::with_seed(0));
    let disk = SimulatedDisk::new(start.clone(), 0);
    let ((), moments) = disk.record(|| export(&disk).unwrap());
    let (steps, whole) = (disk.steps(), read(&disk));
    let exists = |disk: &SimulatedDisk| disk.look(|medium| medium.list(Path::new(OUT)).is_ok());
    for _ in 0..20 {
        assert_eq!(read(&SimulatedDisk::new(disk.medium().after_power_cut(rng), 0)), whole);
    }
    let cuts = moments.iter().flat_map(|it| [0; 3].map(|_| it.medium.after_power_cut(rng)));
    for medium in Vec::from_iter(cuts).into_iter().chain(moments.iter().map(|it| it.medium.clone()))
    {
        let disk = SimulatedDisk::new(medium, 0);
        if !exists(&disk) {
            export(&disk).unwrap();
        }
        assert_eq!(read(&disk), whole);
    }
    let mut failures = 0;
    for first in moments.iter().map(|it| it.step.number).filter(|number| *number < steps) {
        let disk = SimulatedDisk::new(start.clone(), first);
        disk.set_rule(move |step| match step.number >= first && step.grows {
            true => Verdict::Fail(ErrorKind::StorageFull),
            false => Verdict::Proceed,
        });
        let outcome = export(&disk);
        assert_eq!(exists(&disk), outcome.is_ok(), "{outcome:?}");
        assert!(outcome.is_err() || read(&disk) == whole);
        failures += usize::from(outcome.is_err());
    }
    assert!(failures > 3);
}

#[test]
fn a_copy_of_episodes_is_whole_or_absent() {
    let copy = |disk: &SimulatedDisk| {
        let store = options(disk).read_only(true).open(STORE)?;
        store.copy_episodes(OUT, store.episodes()?.iter().step_by(2).map(|own| &own.id)).map(drop)
    };
    check_whole_or_absent(copy, |disk| {
        assert_eq!(episodes(disk, OUT), [(EpisodeState::Complete, TICKS as usize); 2]);
    });
}

/// The bytes of each file in a folder and below it, in the order of their names.
#[cfg(feature = "parquet")]
fn files(medium: &Medium, path: &Path) -> Vec<Vec<u8>> {
    let Ok(id) = medium.find(path) else {
        let names = medium.list(path).unwrap();
        assert!(names.iter().all(|name| !name.ends_with(".partial")));
        return names.iter().flat_map(|name| files(medium, &path.join(name))).collect();
    };
    let mut bytes = vec![0; medium.file(id).len()];
    medium.file(id).read(0, &mut bytes).unwrap();
    vec![bytes]
}

#[cfg(feature = "parquet")]
#[test]
fn a_dataset_is_whole_or_absent() {
    use crate::{Column, DatasetFormat, DatasetOptions, export_dataset};

    for (format, count) in [(DatasetFormat::Parquet, 1), (DatasetFormat::LeRobot, 5)] {
        let export = |disk: &SimulatedDisk| {
            let mut options = DatasetOptions::new(20.0).format(format);
            options.disk = std::sync::Arc::new(disk.clone());
            export_dataset([STORE], OUT, &[Column::new("q", "arm", "q")], &options).map(drop)
        };
        check_whole_or_absent(export, |disk| {
            let all = disk.look(|medium| files(medium, Path::new(OUT)));
            assert_eq!(all.len(), count);
            all
        });
    }
}

#[cfg(feature = "mcap")]
#[test]
fn a_store_from_mcap_is_whole_or_absent() {
    let (disk, mut file) = (SimulatedDisk::new(recorded(), 0), Vec::new());
    let store = options(&disk).read_only(true).open(STORE).unwrap();
    crate::export_mcap(&store, &mut file, |_| {}).unwrap();
    let import = |disk: &SimulatedDisk| {
        let file = std::io::Cursor::new(&file);
        crate::export::mcap::import::import(options(disk), Path::new(OUT), file, |_, _| {})
            .map(drop)
    };
    check_whole_or_absent(import, |disk| {
        assert_eq!(episodes(disk, OUT), [(EpisodeState::Complete, TICKS as usize); 3]);
    });
}
