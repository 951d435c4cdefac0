//! A store's first meeting with a remote, in which the two agree on a base.

use std::sync::Arc;

use super::bookmark;
use super::race::{PROBES, Race};
use super::round::Round;
use crate::error::Result;
use crate::ledger::Link;
use crate::platform::wall_clock::now;
use crate::remote::format::base_export::{self, BASES, fingerprint, get_base, get_snapshot};
use crate::remote::format::log::{CommonBase, Origin, log_name};
use crate::remote::format::values::VALUES;
use crate::remote::transport::{Bucket, LOG, permanent, transient};
use crate::storage::io::names::{JOURNAL, is_junk_file};
use crate::store::maintenance::base_export::BaseExport;

/// `None` if the remote is unused, so that a log may begin there. Fails if it holds anything else.
pub(crate) async fn find_origin(bucket: &Bucket) -> Result<Option<Origin>> {
    if let Some(origin) = Origin::get(bucket).await? {
        return Ok(Some(origin));
    }
    let mut names = bucket.list_root().await?;
    if names.iter().any(|name| name == LOG) {
        // Another replica may be beginning the log just now.
        let mut is_begun = false;
        bucket.list_after(LOG, LOG, |name| is_begun |= !is_junk_file(name)).await?;
        let origin = Origin::get(bucket).await?;
        if origin.is_some() || is_begun {
            return origin.map(Some).ok_or_else(|| bucket.missing(&log_name(0)));
        }
    }
    // These folders may be written before the origin.
    names.retain(|name| !is_junk_file(name) && ![LOG, PROBES, BASES, VALUES].contains(&&**name));
    let cause = match names.iter().min() {
        None => return Ok(None),
        Some(_) if names.iter().any(|name| name == JOURNAL) => {
            "it is a store, and no remote; sync both stores with a third folder".into()
        }
        Some(name) => format!(
            "it holds {name:?}, and is no scenelog remote; a new one needs an unused prefix or an empty folder"
        ),
    };
    Err(permanent(bucket.url(), cause))
}

/// Begins the log on the store's base, unless another replica does so first. Returns the origin that won.
fn begin_log(round: &mut Round, race: &mut Race, base: Option<Arc<BaseExport>>) -> Result<Origin> {
    race.probe(round)?;
    let (head, interval) = (round.head(), round.thresholds().snapshot_interval);
    let origin = round.call(async move |bucket| {
        let (packs, ids) = (head.log.resolver(), &head.ledger.base.ids);
        let Some(base) = base else { return Ok(Origin::seal(1, None, ids, interval)) };
        let digest = base_export::put(&bucket, packs, &base, None).await?;
        let common = CommonBase { digest, fingerprint: fingerprint(&base, packs)? };
        Ok(Origin::seal(base_export::format_of(&base), Some(common), ids, interval))
    })?;
    race.enter(round, 0, origin)?;
    let origin = round.call(async |bucket| Origin::get(&bucket).await)?;
    origin.ok_or_else(|| transient(round.bucket().url(), "another replica is beginning its log"))
}

/// Makes `export` the store's base, and `link` its link. Returns whether the store could take it.
fn adopt(round: &mut Round, export: &BaseExport, link: Link) -> Result<bool> {
    let (shared, is_common) = (&round.context.store.0, link.common_at.is_some());
    let is_adopted = shared.maintain(|maintenance| export.adopt(maintenance, link, is_common))?;
    shared.engine.wake();
    if let Some(link) = round.head().ledger.sync.link.clone().filter(|_| is_adopted) {
        round.link = link;
        round.context.totals.taken += export.messages.len() as u64;
    }
    Ok(is_adopted)
}

fn start_from_snapshot(round: &mut Round, link: &Link) -> Result<bool> {
    let local = round.head().log.resolver().values.clone();
    let latest = round.call(async move |bucket| get_snapshot(&bucket, &local).await)?;
    let Some((snapshot, tip)) = latest else { return Ok(false) };
    adopt(round, &snapshot, Link { taken: Some(tip), common_at: None, ..link.clone() })
}

/// Returns whether the store has, or has now taken, the remote's base.
fn share_base(round: &mut Round, origin: Origin, own: Option<&BaseExport>) -> Result<bool> {
    let head = round.head();
    let link = Link {
        taken: Some(origin.tip),
        common_ids: origin.ids,
        common_at: Some(head.ledger.base.entries),
        has_other_base: false,
        ..round.link.clone()
    };
    let can_adopt = own.is_none();
    if can_adopt && round.context.remote.latest {
        if head.ledger.count == 0 && start_from_snapshot(round, &link)? {
            return Ok(true);
        }
        if round.head().ledger.count > 0 {
            let text = "the store had entries before its first sync, so it takes all of history and not only the latest snapshot";
            round.context.store.0.engine.warnings.add(text.into());
        }
    }
    if let Some(base) = origin.base.filter(|_| can_adopt) {
        let local = head.log.resolver().values.clone();
        let base = round.call(async move |bucket| get_base(&bucket, &local, base).await)?;
        return adopt(round, &base, link);
    }
    let ours = own.map(|own| fingerprint(own, head.log.resolver())).transpose()?;
    if ours == origin.base.map(|base| base.fingerprint) {
        round.link = link;
        return Ok(true);
    }
    bookmark::inherit(round, &head, link)
}

/// Brings the link to a point where the store and the remote have the same base. Returns false if both are
/// empty, because the first store with anything in it is to choose the base.
pub(super) fn join(round: &mut Round, race: &mut Race) -> Result<bool> {
    let found = round.call(async |bucket| find_origin(&bucket).await)?;
    // A folder that was reached before and is gone may only be unmounted.
    if found.is_none() && !(round.is_valid && round.link.reached_at.is_some()) {
        round.call(async |bucket| bucket.create_folder().await)?;
    }
    let head = round.head();
    if head.ledger.count > 0 || (found.is_none() && BaseExport::of_base(&head)?.is_some()) {
        race.probe(round)?;
    }
    round.link_store()?;
    let head = round.head();
    (round.link.folded, round.link.reached_at) = (head.ledger.base.entries, Some(now()));
    let own = BaseExport::of_base(&head)?.map(Arc::new);
    let origin = match found {
        Some(origin) => origin,
        None if own.is_none() && head.ledger.count == 0 => return Ok(false),
        None => begin_log(round, race, own.clone())?,
    };
    if share_base(round, origin, own.as_deref())? {
        return Ok(true);
    }
    round.link.has_other_base = true;
    let cause = "the store has another base than the remote: it was imported, clipped or pruned apart from it, or has messages under ids in the remote's base; sync a new store instead";
    Err(permanent(round.bucket().url(), cause))
}
