//! Five replicas on simulated disks, and a remote that fails.
//!
//! `server` is the remote, and `log` reads it by its format. `replica` is one machine with its invariants.
//! `fleet` makes up actions and judges the end. `driver` runs one sync, which may be one of a background
//! sync's `rounds`. `cases` has the fixed cases.

mod cases;
mod driver;
mod fleet;
mod log;
mod replica;
mod rounds;
mod server;

use self::fleet::Fleet;
use super::reached::{many_seeds, run_seeds};

const SITUATIONS: &[&str] = &[
    "a request fails",
    "a request times out",
    "a reply is lost",
    "412 for the client's own object",
    "409 and no object",
    "a lost race for the log",
    "a loser posts a pending upload",
    "a pending upload is deleted",
    "a sync is stopped",
    "a write during a request",
    "a write during a download",
    "a prune during a sync",
    "a kill in a sync",
    "a power cut in a sync",
    "a power cut at each step",
    "a power cut at each step of taking a base",
    "a copied folder",
    "a rounded copy",
    "an undo or a redo",
    "a move in the log",
    "a large value in the log",
    "a free-form id in the log",
    "a prune",
    "a prune waits for the remote",
    "retention",
    "a start from a snapshot",
    "a remote with a base",
    "a later round",
    "a lagging sensor behind the base",
    "the end: a conflict",
    "the end: a late message",
    "the end: an undo of a folded message",
    "the end: pruned, and in agreement",
    "the end: never pruned",
];

#[test]
fn replicas_agree_or_truly_say_why_not() {
    run_seeds(0..12, SITUATIONS, Fleet::run);
}

/// In these, late messages create nodes and attach children behind a remote's base.
#[test]
fn a_replay_agrees_with_late_changes_behind_a_remote_s_base() {
    [1094, 1110, 1729, 1957, 2261, 2433, 2825]
        .into_iter()
        .for_each(|seed| run_seeds(seed..seed + 1, &[], Fleet::run));
}

#[test]
#[ignore = "thousands of seeds"]
fn long_run() {
    run_seeds(many_seeds(2000), &[], Fleet::run);
}
