//! The work of `scenelog sync`.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::sync::Sync;
use crate::cli::prelude::{Console, Failure, Outcome, Total, access, divergence};
use crate::cli::units::{count, number, size};
use crate::{Error, Options, Remote, Store, Synced};

/// How often `--watch` looks at the totals, and how often it tells a person of them.
const POLL_EVERY: Duration = Duration::from_millis(200);
const REPORT_EVERY: Duration = Duration::from_secs(10);

/// The exit status when all was exchanged, but the scenes may differ.
const DIVERGED: u8 = 3;

fn is_transient(error: &Error) -> bool {
    matches!(error, Error::Remote { is_transient: true, .. })
}

/// Runs one round, with a progress bar.
fn once(store: &Store, remote: &Remote, console: &mut Console) -> crate::Result<Synced> {
    let mut length = 0;
    console.progress.spin("connecting");
    store.sync_with(remote, |totals| {
        let (done, left) = (totals.sent + totals.taken, totals.to_send + totals.to_take);
        if length == 0 && left > 0 {
            length = done + left;
            console.progress.start("syncing", Total::Entries(Some(length)));
        }
        console.progress.set(done);
        ControlFlow::Continue(())
    })
}

/// A folder that was mistyped, or is not mounted, would otherwise pass unnoticed.
fn tell_of_new_remote(store: &Store, had_remote: bool, console: &mut Console) -> Outcome {
    match store.info().remote {
        Some(remote) if !had_remote => {
            console.summary(format_args!("the store's remote is now {}", remote.url))
        }
        _ => Ok(()),
    }
}

impl Sync {
    fn remote(&self, url: &str) -> Outcome<Remote> {
        let remote = Remote::new(url).map_err(Failure::wrong_call)?.latest(self.latest);
        Ok(self.interval.into_iter().fold(remote, Remote::interval))
    }

    /// A mistyped path or URL must not leave an empty store behind.
    fn create(&self, remote: &Remote) -> Outcome<Store> {
        match remote.has_scene() {
            Ok(false) if !self.watch => {
                let (store, url) = (&self.store, remote.url());
                let cause = format_args!("there is no store at {store:?}, and no scene at {url:?}");
                Err(Failure::new(cause).advise("check both; --watch waits for a scene to come"))
            }
            Err(error) if !(self.watch && is_transient(&error)) => Err(error.into()),
            _ => Ok(Store::open(&self.store)?),
        }
    }

    fn open(&self, remote: Option<&Remote>) -> Outcome<Store> {
        match (Options::new().create(false).open(&self.store), remote) {
            (Err(Error::NotFound { .. }), Some(remote)) => self.create(remote),
            (opened, _) => Ok(opened?),
        }
    }

    fn report(&self, totals: &Synced, console: &mut Console) -> Outcome {
        if self.json {
            console.fields([
                ("sent", totals.sent.into()),
                ("taken", totals.taken.into()),
                ("toSend", totals.to_send.into()),
                ("toTake", totals.to_take.into()),
                ("sentBytes", totals.sent_bytes.into()),
                ("takenBytes", totals.taken_bytes.into()),
                ("requests", totals.requests.into()),
                ("divergences", divergence::json(&totals.divergences)),
            ])?;
            return console.flush();
        }
        let (sent, taken) = (count(totals.sent, "message"), number(totals.taken));
        let (up, down) = (size(totals.sent_bytes), size(totals.taken_bytes));
        console.summary(format_args!("sent {sent} and took {taken} ({up} up, {down} down)"))
    }

    fn watch(
        &self,
        store: &Store,
        remote: &Remote,
        had_remote: bool,
        console: &mut Console,
    ) -> Outcome<Synced> {
        // The first round is in the foreground, so that wrong keys end the command.
        let mut reported = Synced::default();
        let first = match once(store, remote, console) {
            Err(error) if !is_transient(&error) => return Err(error.into()),
            first => first.ok(),
        };
        console.progress.finish();
        let syncer = store.keep_synced(remote)?;
        tell_of_new_remote(store, had_remote, console)?;
        if let Some(totals) = first {
            self.report(&totals, console)?;
            reported.divergences = totals.divergences;
        }
        let (mut reported_at, mut was_failing) = (Instant::now(), false);
        loop {
            std::thread::sleep(POLL_EVERY);
            access::pass_on_warnings(store, console);
            let (mut totals, error) = (syncer.totals(), syncer.error());
            if let Some(error @ (Error::Poisoned { .. } | Error::Panicked)) = error {
                return Err(error.into());
            }
            if std::mem::replace(&mut was_failing, error.is_some()) && error.is_none() {
                console.summary("the sync works again")?;
            }
            // The count drops when a round fails, and no message must be reported twice.
            totals.sent = totals.sent.max(reported.sent);
            let has_moved = (totals.sent, totals.taken) != (reported.sent, reported.taken);
            let has_diverged = totals.divergences.len() > reported.divergences.len();
            if (has_moved || has_diverged) && (self.json || reported_at.elapsed() >= REPORT_EVERY) {
                self.report(&since(&reported, &totals), console)?;
                (reported, reported_at) = (totals, Instant::now());
            }
        }
    }

    pub(super) fn exchange(&self, console: &mut Console) -> Outcome {
        let given = self.url.as_deref().map(|url| self.remote(url)).transpose()?;
        console.progress.spin("opening");
        let store = self.open(given.as_ref())?;
        let had_remote = store.info().remote.is_some();
        let work = |console: &mut Console| {
            let remote = match (given, store.info().remote) {
                (Some(given), _) => given,
                (None, Some(last)) => self.remote(&last.url)?,
                (None, None) => {
                    return Err(Failure::wrong_call("the store has no remote yet; give a URL"));
                }
            };
            if self.watch {
                self.watch(&store, &remote, had_remote, console)
            } else {
                Ok(once(&store, &remote, console)?)
            }
        };
        let totals = access::close(&store, work(console), console)?;
        tell_of_new_remote(&store, had_remote, console)?;
        self.report(&totals, console)?;
        let Some(cause) = divergence::text(&totals.divergences) else { return Ok(()) };
        let advice = "the remote has all of the store; `scenelog sync NEW URL` makes a replica that agrees, to take its place";
        Err(Failure::Stopped { status: DIVERGED, cause, advice: Some(advice.into()) })
    }
}

/// What has been done between two polls.
fn since(earlier: &Synced, totals: &Synced) -> Synced {
    let mut done = totals.clone();
    done.sent -= earlier.sent;
    done.taken -= earlier.taken;
    done.sent_bytes -= earlier.sent_bytes;
    done.taken_bytes -= earlier.taken_bytes;
    done.requests -= earlier.requests;
    done
}
