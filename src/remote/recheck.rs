//! An upload from a read-only store reads past messages that the store lacks. The writer may store
//! their ids later, with any contents, so each must still be compared with the log's copy.

use super::objects::{log_name, tip_at};
use super::reader::Reader;
use super::round::Round;
use super::take::compare;
use crate::error::Result;
use crate::message::Message;
use crate::message::ids::IdSet;

/// Compares those that the store has gained since it had the ids `compared`. They are usually recent,
/// so the log is searched from its end, in stretches that double.
pub(super) fn recheck(round: &mut Round, compared: &IdSet) -> Result<()> {
    let state = round.head();
    let doubtful = round.link.ahead.without(compared).without(&state.ledger.base.ids);
    let mut doubtful = doubtful.within(&state.ledger.ids);
    let (mut end, mut stretch) = (round.tip().number, 1);
    while !doubtful.is_empty() && end > 0 {
        let start = end.saturating_sub(stretch);
        let tip = round.call(async move |bucket| {
            tip_at(&bucket, start).await?.ok_or_else(|| bucket.missing(&log_name(start)))
        })?;
        let mut reader = Reader::new(tip, Some(end));
        while let Some(mut batch) = reader.next(round)? {
            batch.messages.retain(|message| doubtful.contains(message.parsed_id()));
            batch.messages.iter().map(Message::parsed_id).for_each(|id| doubtful.remove(id));
            if !batch.messages.is_empty() {
                compare(round, &state, batch.messages)?;
            }
        }
        (end, stretch) = (start, stretch.saturating_mul(2));
    }
    Ok(())
}
