//! Frees a forked child of its parent's locks.
//!
//! These are the C library's hooks, not those of `os.register_at_fork`. Other threads and hooks can
//! run Python code between Python's hooks, and that code would deadlock on the guard if it forked
//! or used a store.

use std::cell::Cell;
use std::io;

use scenelog::ForkGuard;

thread_local! {
    /// All three hooks run on the forking thread.
    static GUARD: Cell<Option<ForkGuard>> = const { Cell::new(None) };
}

/// This waits with the GIL held, which is safe because no file operation needs the GIL to finish.
extern "C" fn before() {
    // A fork from a thread-local's destructor goes unguarded.
    let _ = GUARD.try_with(|guard| guard.set(Some(ForkGuard::acquire())));
}

extern "C" fn after_in_parent() {
    drop(GUARD.try_with(Cell::take));
}

extern "C" fn after_in_child() {
    if let Ok(Some(guard)) = GUARD.try_with(Cell::take) {
        guard.close_inherited_files();
    }
}

/// A second call does nothing, since a second `before` would wait for the first.
#[allow(unsafe_code, reason = "no safe crate wraps pthread_atfork")]
pub fn register_hooks() -> io::Result<()> {
    static STATUS: std::sync::OnceLock<i32> = std::sync::OnceLock::new();
    // SAFETY: the hooks stay valid, as Python never unloads an extension. In the child they take
    // only locks that the guard has kept free, close descriptors, and free memory, which the C
    // library has made ready by then.
    let register = || unsafe {
        libc::pthread_atfork(Some(before), Some(after_in_parent), Some(after_in_child))
    };
    match *STATUS.get_or_init(register) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}
