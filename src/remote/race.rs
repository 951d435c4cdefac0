//! Taking a place in the log, which other replicas may want at the same moment.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::select;

use super::objects::{Sealed, log_name, tip_at};
use super::round::Round;
use crate::error::Result;

/// A create is in doubt once it has taken three times as long as the last that won, and at least this.
const SHORTEST_DOUBT: Duration = Duration::from_millis(if cfg!(test) { 60_000 } else { 40 });
const FIRST_WIN_TIME: Duration = Duration::from_millis(100);

/// Returns whether `object` is known to have become the one with this number. A server may keep a
/// loser waiting (SeaweedFS for two seconds and more), so in doubt this also looks for the winner.
pub(super) fn enter(round: &mut Round, number: u64, object: Sealed) -> Result<bool> {
    let mut wait = (3 * round.course.win_time.unwrap_or(FIRST_WIN_TIME)).max(SHORTEST_DOUBT);
    let (start, Sealed { bytes, digest }) = (Instant::now(), object);
    let has_won = round.call(async move |bucket| {
        let lost = async {
            loop {
                tokio::time::sleep(wait).await;
                if let Ok(Some(found)) = tip_at(&bucket, number).await
                    && found.digest != digest
                {
                    return Ok(false);
                }
                wait = wait.saturating_mul(2);
            }
        };
        let name = log_name(number);
        select(pin!(bucket.create(&name, bytes)), pin!(lost)).await.factor_first().0
    })?;
    if has_won {
        round.course.win_time = Some(start.elapsed());
    }
    Ok(has_won)
}
