//! Creating the log's next object, which other replicas may want to do at the same moment.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::select;

use super::round::Round;
use crate::error::Result;
use crate::remote::format::envelope::Sealed;
use crate::remote::format::log::{log_name, tip_at};
use crate::remote::transport::permanent;

pub(super) const PROBES: &str = "probes";
const FIRST_WIN_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Race {
    /// Whether the remote has been seen to honour create-if-absent.
    is_probed: bool,
    /// How long the last create that won took.
    win_time: Option<Duration>,
}

impl Race {
    /// Fails unless the remote refuses to create an object twice. Otherwise two replicas could take the same
    /// number in the log, and one upload would be lost.
    pub(super) fn probe(&mut self, round: &mut Round) -> Result<()> {
        if !self.is_probed {
            // With one name for all, replicas that start together would queue for it.
            let name = round.own_name(PROBES);
            round.call(async move |bucket| {
                let create = || bucket.create(&name, b"scenelog\n".into());
                let cause = "it ignores create-if-absent (If-None-Match), without which replicas would overwrite each other's messages";
                if create().await? && create().await? { Err(permanent(bucket.url(), cause)) } else { Ok(()) }
            })?;
            self.is_probed = true;
        }
        Ok(())
    }

    /// Returns whether `object` is known to have taken this number. A server may keep a loser waiting (SeaweedFS
    /// for two seconds and more), so after three times as long as the last win, this also looks for a winner.
    pub(super) fn enter(&mut self, round: &mut Round, number: u64, object: Sealed) -> Result<bool> {
        let usual = self.win_time.unwrap_or(FIRST_WIN_TIME);
        let (start, mut wait) = (Instant::now(), round.thresholds().slow_create.max(3 * usual));
        let has_won = round.call(async move |bucket| {
            let lost = async {
                loop {
                    tokio::time::sleep(wait).await;
                    if let Ok(Some(found)) = tip_at(&bucket, number).await
                        && found.digest != object.digest
                    {
                        return Ok(false);
                    }
                    wait = wait.saturating_mul(2);
                }
            };
            let name = log_name(number);
            select(pin!(bucket.create(&name, object.bytes)), pin!(lost)).await.factor_first().0
        })?;
        if has_won {
            self.win_time = Some(start.elapsed());
        }
        Ok(has_won)
    }
}
