//! Adding the store's entries to the log, in a race with the other replicas.

use std::time::Duration;

use super::failure::transient;
use super::objects::Step;
use super::parcel::Parcel;
use super::race;
use super::round::Round;
use super::waiting::Waiting;
use super::{join, snapshot, take};
use crate::error::Result;

/// After a lost race, a replica waits up to this long. It doubles with each further loss.
const FIRST_WAIT: Duration = Duration::from_millis(if cfg!(test) { 0 } else { 10 });
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// From this loss on, a replica asks the winners to take its parcel along.
const PATIENT_TRIES: u32 = if cfg!(test) { 1 } else { 3 };
const MOST_TRIES: u32 = 40;

/// Returns whether the parcel, with the batches of a `guest`, has become the log's next object.
fn try_append(round: &mut Round, parcel: &Parcel, guest: Option<&Waiting>) -> Result<bool> {
    let (tip, mut batches) = (round.tip(), parcel.batches.clone());
    batches.extend(guest.iter().flat_map(|guest| &guest.batches));
    let (count, bytes) = guest.map_or((0, 0), |guest| (guest.ids.len(), guest.bytes));
    let (until_snapshot, is_due) = snapshot::count_down(round, bytes.saturating_add(parcel.bytes));
    let step = Step {
        number: tip.number + 1,
        previous: tip.digest,
        messages: tip.messages.saturating_add(parcel.count).saturating_add(count),
        until_snapshot,
        batches,
        own: parcel.own.encode()?,
    };
    let (next, object) = step.seal();
    let has_won = race::enter(round, next.number, object)?;
    // A guest's messages are yet to be read.
    if has_won && guest.is_none() {
        round.advance_to(next);
    }
    round.course.owes_snapshot |= has_won && is_due;
    Ok(has_won)
}

/// Gets ready for another try, after this many have been lost.
fn regroup(round: &mut Round, parcel: &mut Parcel, tries: u32) -> Result<()> {
    if tries == MOST_TRIES {
        let cause = "other replicas keep taking the next place in its log";
        return Err(transient(round.bucket().url(), cause));
    }
    // A loser sends its whole backlog, so that a busy log gets fewer and larger objects.
    parcel.fill(round, round.head().ledger.count)?;
    if tries >= PATIENT_TRIES {
        parcel.hand_over(round)?;
        // What has been read must not wait for a win.
        take::flush(round)?;
        round.record(false)?;
    }
    let longest = FIRST_WAIT.saturating_mul(1 << tries.min(16)).min(LONGEST_WAIT);
    round.pause(longest.mul_f64(fastrand::f64()))
}

/// Sends one parcel of the entries up to `last`, unless some of them turn up in the log first.
fn send_parcel(round: &mut Round, last: u64) -> Result<()> {
    let (mut parcel, found, mut tries) = (Parcel::after(round), round.found, 0);
    parcel.fill(round, last)?;
    let mut guest = if parcel.count > 0 { Waiting::look(round)? } else { None };
    while parcel.count > 0 {
        let before = round.tip();
        take::take(round, None)?;
        if round.found != found {
            round.course.sent += if tries >= PATIENT_TRIES { round.found - found } else { 0 };
            return Ok(());
        }
        if round.tip() == before {
            join::confirm(round)?;
        }
        guest.take_if(|guest| !guest.is_new(round));
        if try_append(round, &parcel, guest.as_ref())? {
            break;
        }
        tries += 1;
        regroup(round, &mut parcel, tries)?;
    }
    let link = &mut round.link;
    (link.sent, link.folded) = (parcel.through, link.folded - parcel.folded);
    (link.ahead, round.acks) = (link.ahead.without(&parcel.ids), round.acks.union(&parcel.ids));
    round.course.sent += parcel.count;
    if guest.is_some() { take::take(round, None) } else { Ok(()) }
}

/// Sends every entry that the store has now.
pub(super) fn send(round: &mut Round) -> Result<()> {
    let last = round.head().ledger.count;
    while round.link.sent < last && round.link.to_send(&round.head().ledger) > 0 {
        join::probe(round)?;
        send_parcel(round, last).inspect_err(|_| {
            // An upload that has failed may have left out any of them.
            round.course.uploaded.clear();
            round.course.parcel_bytes = None;
        })?;
        take::flush(round)?;
        round.take_stock();
        if round.link.sent < last {
            round.record(false)?;
        }
    }
    Ok(())
}
