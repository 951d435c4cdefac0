//! What is left of the journal.

use std::collections::BTreeMap;

use super::copies::Files;
use super::survivors::Faults;
use crate::error::Result;
use crate::ledger::record::Commit;
use crate::storage::files::commit::decode_commit;
use crate::storage::files::header::Header;
use crate::storage::files::journal;
use crate::storage::io::db::Db;
use crate::storage::io::row::Kind;

/// The commits that follow the snapshot with `header`, as one. Only the tree tells committed rows
/// from others, so loose rows are the second choice.
pub(super) fn tail(
    files: &Files,
    db: Result<Db>,
    header: Option<Header>,
    faults: &mut Faults,
) -> Commit {
    let mut commits = BTreeMap::new();
    let read = db.and_then(|db| {
        let start = journal::start(&db)?;
        let end = db.scan(Kind::Commit, start.commit..=u64::MAX, |item, bytes| {
            commits.insert(item.number, decode_commit(&bytes).map_err(|e| db.damaged(item, e))?);
            Ok(())
        })?;
        match header {
            Some(header) if start.commit > header.journal.commit => {
                faults.snapshot = Some(files.snapshot.outdated());
                Ok(())
            }
            Some(header) => {
                journal::check_start(&db, start, &header).and(journal::check_end(&db, end, &header))
            }
            None => Ok(()),
        }
    });
    if let Err(fault) = read {
        faults.journal = Some(fault);
        for (number, bytes) in files.journal.rows.whole(Kind::Commit).into_iter().rev() {
            if let Ok(commit) = decode_commit(&bytes) {
                commits.entry(number).or_insert(commit);
            }
        }
    }
    let first = header.map_or(0, |header| header.journal.commit);
    Commit::joined(commits.split_off(&first).into_values())
}
