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
    let threads = if in_parallel { cores().min(items.len()) } else { 1 };
    for_each_on(threads, items.iter_mut(), work)
}

/// Runs `work` on each of `items`, on that many threads. After an error, no more are begun.
pub(crate) fn for_each_on<T, E: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let left = Mutex::new(Some(items));
    run(threads, &|| {
        let done = std::iter::from_fn(|| left.lock().as_mut()?.next()).try_for_each(&work);
        done.inspect_err(|_| *left.lock() = None)
    })
}

/// The result of `work` for each of `items`, on up to that many threads. Returns one of any errors.
#[cfg(any(feature = "cli", feature = "parquet"))]
pub(crate) fn map_on<T: Sync, U: Send, E: Send>(
    threads: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    let each = |(result, item): (&mut _, _)| work(item).map(|own| *result = Some(own));
    for_each_on(threads.min(items.len()), results.iter_mut().zip(items), each)?;
    Ok(results.into_iter().flatten().collect())
}

pub(crate) fn all_cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, |cores| cores.get()))
}

/// How many threads a read may take. More would compete with the program's own.
pub(crate) fn cores() -> usize {
    all_cores().min(4)
}

/// Runs `work` on each of `items` on a few threads, and gives the results to `take` in the items'
/// order. Returns one of any errors.
pub(crate) fn map_in_order<T, U: Send, E: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<U, E> + Sync,
    take: impl FnMut(U) + Send,
) -> Result<(), E> {
    let results = Mutex::new((0, BTreeMap::new(), take));
    for_each_on(cores(), items.enumerate(), |(index, item)| {
        let result = work(item)?;
        let (next, early, take) = &mut *results.lock();
        early.insert(index, result);
        while let Some(result) = early.remove(next) {
            take(result);
            *next += 1;
        }
        Ok(())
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
