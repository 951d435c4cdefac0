//! Opening a closed store, or loading a snapshot, and reading the whole scene.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use scenelog::Options;

use super::race::{job, with_share};
use super::scratch;
use crate::contestants::{Automerge, Crdt, Job, Loro, SCENELOG, STORE, Yrs};
use crate::measure::{interleave, median, timed};
use crate::plain::{self, Scene};
use crate::report::{Panel, Report, Unit, grouped};
use crate::settings::Settings;
use crate::workload::{BATCH, Workload};

struct Saved {
    name: &'static str,
    path: PathBuf,
    form: usize,
    messages: usize,
    /// Gives the scene and the seconds taken, which leave out closing.
    reopen: fn(&Saved) -> Result<(Scene, f64)>,
}

/// Opening a store for writing takes several syncs. A CRDT library loads a plain file.
pub fn against_crdts(settings: &Settings, report: &mut Report) -> Result<()> {
    let (workload, scratch) = (Workload::poses(settings.size(1_000_000))?, scratch(settings)?);
    let (messages, folder) = (workload.messages.len(), scratch.path());
    let job = Job { time_box: settings.time_box(10), ..job(settings, &workload, BATCH) };
    (SCENELOG.run)(&job, folder)?;
    let path = folder.join(STORE);
    let ours = [SCENELOG.name, "scenelog, read-only"].into_iter().enumerate();
    let ours =
        ours.map(|(form, name)| Saved { name, path: path.clone(), form, messages, reopen: open });
    let mut saved = Vec::from_iter(ours);
    if !settings.alone {
        for save in [save::<Loro>, save::<Yrs>, save::<Automerge>] {
            saved.extend(save(&job, folder)?);
        }
    }
    let samples = interleave(settings.rounds(), &saved, |saved| {
        let (scene, seconds) = (saved.reopen)(saved).context(saved.name)?;
        workload.check_scene(&scene, saved.messages).context(saved.name)?;
        eprintln!("  {}: {}", saved.name, Unit::Seconds.show(seconds));
        Ok(seconds)
    })?;

    let names = saved.iter().map(|saved| with_share(saved.name, saved.messages, messages));
    let bars: Vec<_> = names.zip(samples.into_iter().map(median)).collect();
    let title = format!("Reopen and read the scene, {} poses", grouped(messages));
    for (how, (_, ours)) in [", for writing", ", read-only"].into_iter().zip(&bars) {
        let work = report.work(&format!("{title}{how}"), Unit::Seconds, *ours);
        for (name, seconds) in &bars[2..] {
            work.against(name, *seconds);
        }
        if settings.alone {
            work.against("Loro, Yrs and Automerge", None);
        }
    }
    report.panels.push(Panel { title, unit: Unit::Seconds, bars });
    Ok(())
}

fn open(saved: &Saved) -> Result<(Scene, f64)> {
    let ((store, scene), seconds) = timed(|| {
        let store = Options::new().read_only(saved.form == 1).open(&saved.path)?;
        plain::read(&store.graph()).map(|scene| (store, scene))
    })?;
    store.close()?;
    Ok((scene, seconds))
}

/// Builds a document with a transaction for each batch, which gives the leanest history, and
/// writes a file for each of its snapshot forms.
fn save<C: Crdt>(job: &Job, folder: &Path) -> Result<Vec<Saved>> {
    let mut document = C::new()?;
    let fed = job.feed_boxed(|batch| document.transact(&job.workload.messages[batch]))?;
    let files = C::FORMS.iter().enumerate().map(|(form, &name)| {
        let path = folder.join(name);
        std::fs::write(&path, document.save(form)?)?;
        // Otherwise the write could still be going on during somebody's sample.
        std::fs::File::options().write(true).open(&path)?.sync_all()?;
        Ok(Saved { name, path, form, messages: fed.messages, reopen: load::<C> })
    });
    files.collect()
}

fn load<C: Crdt>(saved: &Saved) -> Result<(Scene, f64)> {
    let ((_document, scene), seconds) = timed(|| {
        let document = C::load(saved.form, &std::fs::read(&saved.path)?)?;
        document.read().map(|scene| (document, scene))
    })?;
    Ok((scene, seconds))
}
