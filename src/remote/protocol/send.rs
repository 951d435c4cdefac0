//! Adding the store's entries to the log, in a race with the other replicas.
//!
//! A replica must read the log's end before it can append, and loses if another appends first. So however
//! many replicas there are, the log gains at most one object for every two round trips.

use std::time::Instant;

use super::log_check::check_tip_exists;
use super::pending::{Candidates, PendingFolder, PendingUpload};
use super::race::Race;
use super::receive::Receiver;
use super::round::Round;
use super::snapshot::SnapshotSchedule;
use super::upload::{Upload, UploadHistory};
use crate::error::Result;
use crate::remote::format::envelope::Kind;
use crate::remote::format::log::LogObject;
use crate::remote::transport::transient;
use crate::storage::files::stored::encode;

const MOST_LOSSES: u32 = 40;

#[derive(Default)]
pub(super) struct Sender {
    pub(super) race: Race,
    pub(super) snapshots: SnapshotSchedule,
    history: UploadHistory,
    pending: PendingFolder,
    /// Whether so many replicas write to the log that this one posts each upload as pending before it races.
    is_contended: bool,
}

/// Reads the log to its end. Returns whether some of the store's unsent entries have turned up in it.
fn catch_up(round: &mut Round, receiver: &mut Receiver, is_posted: bool) -> Result<bool> {
    let acked = round.acks.len();
    receiver.receive(round, None)?;
    let found = round.acks.len() - acked;
    // If the upload was posted, another replica has carried them for this one.
    round.context.sent += if is_posted { found } else { 0 };
    Ok(found > 0)
}

/// As `catch_up`, and makes sure that the remote still holds this log, so that it may be written to.
fn catch_up_to_write(round: &mut Round, receiver: &mut Receiver, is_posted: bool) -> Result<bool> {
    let before = round.tip();
    let has_turned_up = catch_up(round, receiver, is_posted)?;
    if round.tip() == before {
        check_tip_exists(round)?;
    }
    Ok(has_turned_up)
}

impl Sender {
    /// Sends every entry that the store has now.
    pub(super) fn send(&mut self, round: &mut Round, receiver: &mut Receiver) -> Result<()> {
        let last = round.head().ledger.count;
        while round.link.sent < last && round.link.to_send(&round.head().ledger) > 0 {
            self.race.probe(round)?;
            // A failed upload may have left out any of its blobs, so the history only survives a success.
            let mut upload = Upload::new(round, std::mem::take(&mut self.history));
            upload.extend_to(round, last)?;
            match upload.count {
                0 => upload.count_as_sent(round),
                _ => self.append(round, receiver, &mut upload)?,
            }
            self.history = upload.history;
            receiver.flush(round)?;
            round.update_totals();
            if round.link.sent < last {
                receiver.commit(round)?;
            }
        }
        Ok(())
    }

    /// Races until the upload is in the log, or some of the store's entries turn up there by another way.
    fn append(
        &mut self,
        round: &mut Round,
        receiver: &mut Receiver,
        upload: &mut Upload,
    ) -> Result<()> {
        let (thresholds, mut is_posted) = (round.thresholds(), false);
        for losses in 0..MOST_LOSSES {
            if self.is_contended {
                if catch_up_to_write(round, receiver, is_posted)? {
                    return Ok(());
                }
                is_posted = true;
                if self.wait_to_be_carried(round, receiver, upload, losses)? {
                    return Ok(());
                }
            }
            let every = thresholds.list_pending_every;
            let must_list = is_posted || round.tip().number % every == every - 1;
            let mut others =
                if must_list { self.pending.read(round)? } else { Candidates::default() };
            if catch_up_to_write(round, receiver, is_posted)? {
                return Ok(());
            }
            let carried = others.choose(round);
            let carries = !carried.ids.is_empty();
            if self.try_append(round, upload, carried)? {
                upload.count_as_sent(round);
                let deletion = others.delete_spent(round);
                if carries {
                    self.is_contended = true;
                    receiver.receive(round, None)?;
                }
                return round.wait(deletion);
            }
            self.is_contended |= losses + 1 >= thresholds.contended_losses;
        }
        Err(transient(round.bucket().url(), "other replicas keep taking the next place in its log"))
    }

    /// Posts the upload as pending, and gives the others time. Returns whether one of them has carried it.
    fn wait_to_be_carried(
        &mut self,
        round: &mut Round,
        receiver: &mut Receiver,
        upload: &mut Upload,
        losses: u32,
    ) -> Result<bool> {
        // Adding what has come meanwhile gives a busy log fewer and larger objects.
        upload.extend_to(round, round.head().ledger.count)?;
        let (pending, start, before) = (upload.make_pending(round)?, Instant::now(), round.tip());
        self.pending.post(round, pending)?;
        // The wait is one to four times as long as the post took, so the slower the server, the fewer race.
        let (least, most) = round.thresholds().pending_wait;
        let wait = start.elapsed().clamp(least, most);
        // What has been read must not wait for a win.
        receiver.flush(round)?;
        if losses > round.thresholds().contended_losses {
            receiver.commit(round)?;
        }
        round.pause(wait.mul_f64(1.0 + 3.0 * fastrand::f64()))?;
        let is_carried = catch_up(round, receiver, true)?;
        self.is_contended = round.tip() != before;
        Ok(is_carried)
    }

    /// Returns whether the upload, with the messages `carried` for others, has become the log's next object.
    fn try_append(
        &mut self,
        round: &mut Round,
        upload: &Upload,
        carried: PendingUpload,
    ) -> Result<bool> {
        let (tip, carried_count, mut all) =
            (round.tip(), carried.ids.len(), upload.contents(round)?);
        all.add(carried);
        let (until_snapshot, is_due) = SnapshotSchedule::count_down(round, all.bytes);
        let object = LogObject {
            number: tip.number + 1,
            previous: tip.digest,
            messages: tip.messages.saturating_add(upload.count).saturating_add(carried_count),
            until_snapshot,
            batches: all.batches,
            inline: encode(&all.inline),
        };
        let format = round.head().ledger.remote_format();
        let sealed = Kind::LogObject.seal(format, &encode(&object));
        let next = object.tip(sealed.digest);
        let has_won = self.race.enter(round, next.number, sealed)?;
        // An object with carried messages has yet to be read, like any other replica's.
        if has_won && carried_count == 0 {
            round.advance_to(next);
        }
        self.snapshots.is_due |= has_won && is_due;
        Ok(has_won)
    }
}
