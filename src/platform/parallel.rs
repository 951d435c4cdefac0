//! Using a second core. Where no thread can be had, the work is done on the caller's.

use std::panic::resume_unwind;
use std::thread;

/// Runs `aside` on another thread while `here` runs if `in_parallel`, and otherwise afterwards.
pub(crate) fn together<A: Send, B>(
    in_parallel: bool,
    mut aside: impl FnMut() -> A + Send,
    here: impl FnOnce() -> B,
) -> (A, B) {
    let (joined, here) = thread::scope(|scope| {
        let thread =
            in_parallel.then(|| thread::Builder::new().spawn_scoped(scope, &mut aside).ok());
        let here = here();
        (thread.flatten().map(|thread| thread.join()), here)
    });
    (joined.map_or_else(aside, |done| done.unwrap_or_else(|panic| resume_unwind(panic))), here)
}
