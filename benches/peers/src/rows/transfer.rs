//! A whole store to an S3 server and back, and what a replica asks of it while nothing happens.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, ensure};
use scenelog::{Message, OpType, Operation, Remote, Store, Synced};

use super::{noise, scratch};
use crate::contestants::STORE;
use crate::generate::{Poses, Writer};
use crate::measure::{folder_size, interleave, median, timed};
use crate::report::{Report, Unit, grouped};
use crate::s3::Server;
use crate::settings::Settings;
use crate::workload::NODES;

const FRAME: usize = 1_000_000;

fn sync(store: &Store, remote: &Remote) -> scenelog::Result<Synced> {
    store.sync_with(remote, |_| ControlFlow::Continue(()))
}

/// The seconds from opening the store until it is closed.
fn with_store<T>(path: &Path, work: impl FnOnce(&Store) -> scenelog::Result<T>) -> Result<f64> {
    let whole = || Store::open(path).and_then(|store| work(&store).and_then(|_| store.close()));
    Ok(timed(whole)?.1)
}

/// The seconds up and down, and the bytes in the remote. The store is at `source`.
fn round_trip(
    settings: &Settings,
    server: &Server,
    source: &Path,
    is_plain: bool,
) -> Result<[f64; 3]> {
    let (folder, prefix) = (scratch(settings)?, server.prefix());
    let (copy, remote) = (folder.path().join(STORE), server.remote(&prefix)?);
    with_store(source, Store::forget_remote)?;
    let [up, down] = match is_plain {
        true => [
            timed(|| server.copy_up(source, &prefix))?.1,
            timed(|| server.copy_down(&prefix, &copy))?.1,
        ],
        false => [
            with_store(source, |store| sync(store, &remote))?,
            with_store(&copy, |store| sync(store, &remote))?,
        ],
    };
    let (source, copy) = (Store::open_read_only(source)?, Store::open_read_only(copy)?);
    ensure!(
        (source.position(), source.graph()) == (copy.position(), copy.graph()),
        "the copy differs"
    );
    let bytes = server.size(&prefix)?;
    eprintln!("  plain {is_plain}: {up:.2} s up, {down:.2} s down, {bytes} bytes");
    server.delete(&prefix).map(|()| [up, down, bytes])
}

fn compare(
    settings: &Settings,
    report: &mut Report,
    name: &str,
    messages: &[Message],
) -> Result<()> {
    let (server, folder) = (Server::new()?, scratch(settings)?);
    let append = |path: &Path| {
        with_store(path, |store| store.append_stream(messages.iter().cloned().map(Ok)))
    };
    let source = folder.path().join(STORE);
    append(&source)?;
    let samples =
        interleave(settings.slow_rounds(), &[Some(false), Some(true), None], |is_plain| {
            match is_plain {
                Some(is_plain) => round_trip(settings, &server, &source, *is_plain),
                None => Ok([0.0, append(&scratch(settings)?.path().join(STORE))?, 0.0]),
            }
        })?;
    let figure =
        |entrant: usize, index: usize| median(samples[entrant].iter().map(|all| all[index]));
    let plain = "A plain copy of the store's files";
    report
        .work(&format!("Upload of {name}"), Unit::Seconds, figure(0, 0))
        .against(plain, figure(1, 0));
    let download = report.work(&format!("First download of {name}"), Unit::Seconds, figure(0, 1));
    download.against(plain, figure(1, 1));
    download.against("A local `append_stream`", figure(2, 1));
    let size = report.work(&format!("In the remote, for {name}"), Unit::Bytes, figure(0, 2));
    size.against("The local store", folder_size(&source)?);
    Ok(())
}

/// Each store goes to an unused prefix, and then into a new store. Frames are noise. The plain copy
/// uses the same client, and `append_stream` starts from the same messages in memory.
pub fn whole_stores(settings: &Settings, report: &mut Report) -> Result<()> {
    for count in [100, 1000].map(|count| settings.size(count)) {
        let mut camera = Writer::new("camera");
        let frame = |n| Operation::new(OpType::StringSet, "scene", "image", noise(n as u64, FRAME));
        let frames = Vec::from_iter((0..count).map(|n| camera.message([frame(n)])));
        compare(settings, report, &format!("{} frames of 1 MB", grouped(count)), &frames)?;
    }
    for count in [1_000_000, 10_000_000].map(|count| settings.size(count)) {
        let poses = Vec::from_iter(Poses::new(NODES).take(count));
        compare(settings, report, &format!("{} poses", grouped(count)), &poses)?;
    }
    Ok(())
}

/// Each object of the log has one pose. The replica has taken them all, and then syncs once, or in
/// the background. It runs once.
pub fn idle(settings: &Settings, report: &mut Report) -> Result<()> {
    let server = Server::new()?;
    for objects in [150, 1500].map(|objects| settings.size(objects)) {
        let (remote, mut poses) = (server.remote(&server.prefix())?, Poses::new(NODES));
        let (writer, reader) = (Store::in_memory()?, Store::in_memory()?);
        for pose in poses.by_ref().take(objects) {
            writer.append(pose).and_then(|_| sync(&writer, &remote))?;
        }
        ensure!(sync(&reader, &remote)?.taken == objects as u64, "messages are missing");
        let log = format!("a log of {} objects", grouped(objects));
        let requests = sync(&reader, &remote)?.requests as f64;
        report.work(
            &format!("Requests of a sync with nothing to do, after {log}"),
            Unit::Count,
            requests,
        );
        let (syncer, time) = (reader.keep_synced(&remote)?, settings.time_box(10));
        std::thread::sleep(time);
        let rate = syncer.totals().requests as f64 / time.as_secs_f64();
        report.work(&format!("Requests of an idle replica, after {log}"), Unit::PerSecond, rate);
    }
    Ok(())
}
