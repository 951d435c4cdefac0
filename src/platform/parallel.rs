//! Using further cores. Where no thread can be had, the work is done on the caller's.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::thread;

use super::locks::Mutex;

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

/// Runs `work` on each of `items`, on a few threads if `in_parallel`. Returns one of any errors.
pub(crate) fn for_each_in_parallel<T: Send, E: Send>(
    in_parallel: bool,
    items: &mut [T],
    work: impl Fn(&mut T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (threads, left) =
        (if in_parallel { cores().min(items.len()) } else { 1 }, Mutex::new(items.iter_mut()));
    run(threads, &|| std::iter::from_fn(|| left.lock().next()).try_for_each(&work))
}

/// How many threads a read may take. More would compete with the program's own.
fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(4)))
}

/// Runs `work` on each of `items` on a few threads, and gives the results to `take` in the items'
/// order. Returns one of any errors.
pub(crate) fn map_in_order<T, U: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<U, E> + Sync,
    take: impl FnMut(U) + Send,
) -> Result<(), E> {
    let (left, results) =
        (Mutex::new(Some(items.enumerate())), Mutex::new((0, BTreeMap::new(), take)));
    run(cores(), &|| {
        std::iter::from_fn(|| left.lock().as_mut()?.next()).try_for_each(|(index, item)| {
            let result = work(item).inspect_err(|_| *left.lock() = None)?;
            let (next, early, take) = &mut *results.lock();
            early.insert(index, result);
            while let Some(result) = early.remove(next) {
                take(result);
                *next += 1;
            }
            Ok(())
        })
    })
}

/// Runs `work` once on each of that many threads.
fn run<E: Send>(threads: usize, work: &(impl Fn() -> Result<(), E> + Sync)) -> Result<(), E> {
    if threads < 2 {
        return work();
    }
    let (others, own) = together(true, || run(threads - 1, work), work);
    own.and(others)
}
