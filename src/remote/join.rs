//! A store's first meeting with a remote, and the check that it is still the same one.

use std::sync::Arc;

use super::bookmark;
use super::foundations::{fingerprint, format_of, get_base, get_snapshot, put_base};
use super::objects::{
    EARLY_NAMES, LATEST, Origin, PROBES, SHELF, log_name, parse_log_name, shelf_name, tip_at,
};
use super::round::Round;
use super::transport::{Bucket, LOG, lasting, transient};
use super::{race, snapshot};
use crate::error::{Error, Result};
use crate::ledger::link::{Digest, Link, LogTip};
use crate::platform::wall_clock::now;
use crate::storage::io::names::{JOURNAL, is_litter};
use crate::store::maintenance::base_export::BaseExport;

/// `None` if the remote is empty, so that a log may begin there.
pub(super) async fn origin(bucket: &Bucket) -> Result<Option<Origin>> {
    if let Some(origin) = Origin::get(bucket).await? {
        return Ok(Some(origin));
    }
    let mut names = bucket.top().await?;
    names.retain(|name| !is_litter(name) && !EARLY_NAMES.contains(&name.as_str()));
    if names.iter().any(|name| name == LOG) {
        // Another replica may be beginning it just now.
        let mut is_begun = false;
        bucket.list_after(LOG, LOG, |name| is_begun |= !is_litter(name)).await?;
        let origin = Origin::get(bucket).await?;
        if origin.is_some() || is_begun {
            return origin.map(Some).ok_or_else(|| bucket.missing(&log_name(0)));
        }
        names.retain(|name| name != LOG);
    }
    let cause = match names.iter().min() {
        None => return Ok(None),
        Some(_) if names.iter().any(|name| name == JOURNAL) => {
            "it is a store, and no remote; sync both stores with a third folder".into()
        }
        Some(name) => format!(
            "it holds {name:?}, and is no scenelog remote; a new one needs an unused prefix or an empty folder"
        ),
    };
    Err(lasting(bucket.url(), cause))
}

/// The error for a remote that lacks the object which the store read last, or has another.
pub(super) fn estranged(round: &Round, is_missing: bool) -> Error {
    let (url, name) = (round.bucket().url(), log_name(round.tip().number));
    let what = match is_missing {
        _ if !round.is_valid => {
            format!("the store syncs with {:?}, and this is no copy of that", round.link.url)
        }
        true => format!("its object {name} is missing, so it has been emptied, or is not mounted"),
        false => format!(
            "its object {name} is not the one that the store has read, so it has been replaced"
        ),
    };
    lasting(url, format!("{what}; only to leave that remote for good, make the store forget it"))
}

fn check_tip(round: &mut Round) -> Result<LogTip> {
    let tip = round.tip();
    let found = round.call(async move |bucket| tip_at(&bucket, tip.number).await)?;
    if found == Some(tip) { Ok(tip) } else { Err(estranged(round, found.is_none())) }
}

/// What tells the log that the store has read from any other.
pub(super) fn origin_digest(round: &mut Round) -> Result<Digest> {
    if let Some(digest) = round.course.origin {
        return Ok(digest);
    }
    let origin = round.call(async |bucket| tip_at(&bucket, 0).await)?;
    // Second, so that the origin cannot be that of a log which has replaced this one.
    check_tip(round)?;
    let origin = origin.ok_or_else(|| round.bucket().missing(&log_name(0)))?;
    Ok(*round.course.origin.insert(origin.digest))
}

/// Checks that the remote has the log that the store has read, with no gap after that. Returns the
/// number of its last object. If there is nothing new, this takes two requests.
pub(super) fn survey(round: &mut Round) -> Result<u64> {
    let tip = check_tip(round)?;
    (round.link.url, round.is_valid) = (round.bucket().url().into(), true);
    let end = round.call(async move |bucket| {
        let mut last = tip.number;
        loop {
            let (shelf, first) = (shelf_name(last + 1), (last + 1) / SHELF * SHELF);
            let after = if first > last { shelf.clone() } else { log_name(last) };
            let visit = |name: &str| last = last.max(parse_log_name(name).map_or(0, |n| first + n));
            bucket.list_after(&shelf, &after, visit).await?;
            if last != first + SHELF - 1 {
                break;
            }
        }
        let end = if last == tip.number { Some(tip) } else { tip_at(&bucket, last).await? };
        end.ok_or_else(|| bucket.missing(&log_name(last)))
    })?;
    (round.link.remote_messages, round.link.reached_at) = (end.messages, Some(now()));
    Ok(end.number)
}

/// Fails unless the remote refuses to create an object twice. Two replicas would otherwise take one
/// number in the log, and one upload would be lost.
pub(super) fn probe(round: &mut Round) -> Result<()> {
    if !round.course.is_probed {
        // Replicas that start together would queue for one name.
        let name = round.own_name(PROBES);
        round.call(async move |bucket| {
            let create = || bucket.create(&name, b"scenelog\n".into());
            let cause = "it ignores create-if-absent (If-None-Match), without which replicas would overwrite each other's messages";
            if create().await? && create().await? { Err(lasting(bucket.url(), cause)) } else { Ok(()) }
        })?;
        round.course.is_probed = true;
    }
    Ok(())
}

/// Begins the log, on the store's base. Another replica may do so first.
fn begin(round: &mut Round, base: Option<Arc<BaseExport>>) -> Result<Origin> {
    let (head, url) = (round.head(), round.bucket().url().to_owned());
    let origin = round.call(async move |bucket| {
        let common = match &base {
            Some(base) => Some(put_base(&bucket, head.log.resolver(), base).await?),
            None => None,
        };
        let format = base.as_deref().map_or(1, format_of);
        Ok(Origin::seal(format, common, &head.ledger.base.ids, snapshot::LEAST_INTERVAL))
    })?;
    race::enter(round, 0, origin)?;
    let origin = round.call(async |bucket| Origin::get(&bucket).await)?;
    origin.ok_or_else(|| transient(&url, "another replica is beginning its log"))
}

/// Makes `export` the store's base, and `link` its link. Returns whether the store can take it.
fn adopt(round: &mut Round, export: &BaseExport, link: Link) -> Result<bool> {
    let (shared, is_common) = (round.course.store.shared(), link.common_at.is_some());
    let is_adopted = shared.maintain(|maintenance| export.adopt(maintenance, link, is_common))?;
    shared.engine().wake();
    if let Some(link) = round.head().ledger.sync.link.clone().filter(|_| is_adopted) {
        round.link = link;
        round.course.totals.taken += export.messages.len() as u64;
    }
    Ok(is_adopted)
}

fn start_from_snapshot(round: &mut Round, link: &Link) -> Result<bool> {
    let at_hand = round.head().log.resolver().values.clone();
    let latest = round.call(async move |bucket| {
        let Some((snapshot, tip)) = get_snapshot(&bucket, &at_hand).await? else { return Ok(None) };
        match tip_at(&bucket, tip.number).await? {
            Some(found) if found == tip => Ok(Some((snapshot, tip))),
            _ => Err(bucket.damaged(LATEST, "it belongs to another log")),
        }
    })?;
    let Some((snapshot, tip)) = latest else { return Ok(false) };
    adopt(round, &snapshot, Link { taken: Some(tip), common_at: None, ..link.clone() })
}

/// Returns whether the store has, or has now taken, the remote's base.
fn share_base(round: &mut Round, origin: &Origin, own: Option<&BaseExport>) -> Result<bool> {
    let head = round.head();
    let link = Link {
        taken: Some(origin.tip),
        common_ids: origin.ids.clone(),
        common_at: Some(head.ledger.base.entries),
        has_other_base: false,
        ..round.link.clone()
    };
    let is_newcomer = own.is_none() && !round.is_upload_only();
    if is_newcomer
        && round.course.remote.latest
        && head.ledger.count == 0
        && start_from_snapshot(round, &link)?
    {
        return Ok(true);
    }
    if is_newcomer && round.course.remote.latest && round.head().ledger.count > 0 {
        let text = "the store had entries before its first sync, so it takes all of history and not only the latest snapshot";
        round.course.store.shared().engine().warnings().add(text.into());
    }
    if let Some(base) = origin.base.filter(|_| is_newcomer) {
        let at_hand = head.log.resolver().values.clone();
        let base = round.call(async move |bucket| get_base(&bucket, &at_hand, base).await)?;
        return adopt(round, &base, link);
    }
    let ours = own.map(|own| fingerprint(own, head.log.resolver())).transpose()?;
    if ours == origin.base.map(|base| base.fingerprint) {
        round.link = link;
    } else if own.is_none() {
        let cause = "the store lacks its base, and cannot take that while it is read-only or another process writes to it";
        return Err(lasting(round.bucket().url(), cause));
    } else {
        return bookmark::inherit(round, &head, link);
    }
    Ok(true)
}

/// Brings the link to where the store and the remote have the same base. Returns false if both are
/// empty: the first store with anything in it is to choose the base.
pub(super) fn join(round: &mut Round) -> Result<bool> {
    let found = round.call(async |bucket| origin(&bucket).await)?;
    // A folder that was reached before and is gone may only be unmounted.
    if found.is_none() && !(round.is_valid && round.link.reached_at.is_some()) {
        round.call(async |bucket| bucket.create_folder().await)?;
    }
    let head = round.head();
    if head.ledger.count > 0 || (found.is_none() && BaseExport::of_base(&head)?.is_some()) {
        probe(round)?;
    }
    round.pin()?;
    let head = round.head();
    (round.link.folded, round.link.reached_at) = (head.ledger.base.entries, Some(now()));
    let own = BaseExport::of_base(&head)?.map(Arc::new);
    let origin = match found {
        Some(origin) => origin,
        None if own.is_none() && head.ledger.count == 0 => return Ok(false),
        None => probe(round).and_then(|()| begin(round, own.clone()))?,
    };
    if share_base(round, &origin, own.as_deref())? {
        return Ok(true);
    }
    round.link.has_other_base = true;
    let cause = "the store has another base than the remote: it was imported, clipped or pruned apart from it, or has messages under ids in the remote's base; sync a new store instead";
    Err(lasting(round.bucket().url(), cause))
}

/// Fails unless the remote still has the last object that was read. An upload to one that has been
/// emptied would otherwise succeed.
pub(super) fn confirm(round: &mut Round) -> Result<()> {
    let LogTip { number, .. } = round.tip();
    let is_there = round.call(async move |bucket| bucket.has(&log_name(number)).await)?;
    if is_there { Ok(()) } else { Err(estranged(round, true)) }
}
