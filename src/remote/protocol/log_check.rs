//! Checks that the remote still holds the log that the store has read, and was not emptied or replaced.

use super::round::Round;
use crate::error::{Error, Result};
use crate::platform::wall_clock::now;
use crate::remote::format::log::{last_tip, log_name, tip_at};
use crate::remote::transport::permanent;

/// The error for a remote that lacks the object which the store read last, or has another in its place.
fn mismatch(round: &Round, is_missing: bool) -> Error {
    let name = log_name(round.tip().number);
    let what = if !round.is_valid {
        format!("the store syncs with {:?}, and this is no copy of that", round.link.url)
    } else if is_missing {
        format!("its object {name} is missing, so it has been emptied, or is not mounted")
    } else {
        format!("its object {name} is not the one that the store has read, so it has been replaced")
    };
    let advice = "only to leave that remote for good, make the store forget it";
    permanent(round.bucket().url(), format!("{what}; {advice}"))
}

/// Fails unless the last object that was read is still there. A write to an emptied remote would succeed.
pub(super) fn check_tip_exists(round: &mut Round) -> Result<()> {
    let name = log_name(round.tip().number);
    let is_there = round.call(async move |bucket| bucket.has(&name).await)?;
    if is_there { Ok(()) } else { Err(mismatch(round, true)) }
}

/// Fails unless that object also has the same contents.
pub(super) fn check_tip(round: &mut Round) -> Result<()> {
    let tip = round.tip();
    let found = round.call(async move |bucket| tip_at(&bucket, tip.number).await)?;
    if found == Some(tip) { Ok(()) } else { Err(mismatch(round, found.is_none())) }
}

/// Checks the tip, and returns the number of the log's last object. With nothing new, this takes two requests.
pub(super) fn find_end(round: &mut Round) -> Result<u64> {
    check_tip(round)?;
    (round.link.url, round.is_valid) = (round.bucket().url().into(), true);
    let tip = round.tip();
    let end = round.call(async move |bucket| last_tip(&bucket, tip).await)?;
    (round.link.remote_messages, round.link.reached_at) = (end.messages, Some(now()));
    Ok(end.number)
}
