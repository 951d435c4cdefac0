//! Adding the store's entries to the log, in a race with the other replicas.

use std::time::Duration;

use super::failure::transient;
use super::objects::{Step, log_name};
use super::parcel::Parcel;
use super::round::Round;
use super::{join, snapshot, take};
use crate::error::Result;

/// After a lost race, a replica waits up to this long. It doubles with each further loss.
const FIRST_WAIT: Duration = Duration::from_millis(if cfg!(test) { 0 } else { 10 });
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const MOST_TRIES: u32 = 40;

/// Returns whether the parcel has become the log's next object.
fn try_append(round: &mut Round, parcel: &Parcel) -> Result<bool> {
    let tip = round.tip();
    let (until_snapshot, is_due) = snapshot::count_down(round, parcel.bytes);
    let step = Step {
        number: tip.number + 1,
        previous: tip.digest,
        messages: tip.messages.saturating_add(parcel.count),
        until_snapshot,
        batches: parcel.batches.clone(),
        own: parcel.own.encode()?,
    };
    let (bytes, next) = step.seal();
    let has_won =
        round.call(async move |bucket| bucket.create(&log_name(next.number), bytes).await)?;
    if has_won {
        round.advance_to(next);
        round.course.owes_snapshot |= is_due;
    }
    Ok(has_won)
}

/// Sends one parcel of the entries up to `last`, unless some of them turn up in the log first.
fn send_parcel(round: &mut Round, last: u64) -> Result<()> {
    let (mut parcel, found) = (Parcel::after(round.link.sent), round.found);
    parcel.fill(round, last)?;
    let mut tries = 0;
    while parcel.count > 0 {
        let before = round.tip();
        take::take(round, None)?;
        if round.found != found {
            return Ok(());
        }
        if round.tip() == before {
            join::confirm(round)?;
        }
        if try_append(round, &parcel)? {
            break;
        }
        tries += 1;
        if tries == MOST_TRIES {
            let cause = "other replicas keep taking the next place in its log";
            return Err(transient(round.bucket().url(), cause));
        }
        let longest = FIRST_WAIT.saturating_mul(1 << tries.min(16)).min(LONGEST_WAIT);
        round.pause(longest.mul_f64(fastrand::f64()))?;
        // A loser sends its whole backlog, so that a busy log gets fewer and larger objects.
        parcel.fill(round, round.head().ledger.count)?;
    }
    let link = &mut round.link;
    (link.sent, link.folded) = (parcel.through, link.folded - parcel.folded);
    (link.ahead, round.acks) = (link.ahead.without(&parcel.ids), round.acks.union(&parcel.ids));
    round.course.sent += parcel.count;
    Ok(())
}

/// Sends every entry that the store has now.
pub(super) fn send(round: &mut Round) -> Result<()> {
    let last = round.head().ledger.count;
    while round.link.sent < last && round.link.to_send(&round.head().ledger) > 0 {
        join::probe(round)?;
        // An upload that has failed may have left out any of them.
        send_parcel(round, last).inspect_err(|_| round.course.uploaded.clear())?;
        take::flush(round)?;
        round.take_stock();
        if round.link.sent < last {
            round.record(false)?;
        }
    }
    Ok(())
}
