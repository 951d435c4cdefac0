//! Bounds how long `SIGTERM` waits for its Python handler.
//!
//! Python runs a handler only between two bytecodes of the main thread, which may be in a C call
//! for ever, and may hold the GIL there. So the signal also wakes a thread that needs neither.

use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::time::Duration;
use std::{process, thread};

use libc::{SIG_DFL, SIGTERM, c_int, sighandler_t};

/// The process that has the thread. A forked child inherits the pipe, but not the thread.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// The end of the pipe that wakes it, until it is used.
static WAKER: AtomicI32 = AtomicI32::new(-1);

#[allow(unsafe_code, reason = "no safe crate restores a signal's default")]
fn die() {
    // SAFETY: none of these takes a pointer, and a signal handler may call each.
    unsafe {
        libc::signal(SIGTERM, SIG_DFL);
        libc::kill(libc::getpid(), SIGTERM);
    }
}

#[allow(unsafe_code, reason = "a signal handler may make only raw calls")]
extern "C" fn on_signal(number: c_int) {
    if PROCESS.load(SeqCst) != process::id() {
        return die();
    }
    let waker = WAKER.swap(-1, SeqCst);
    // SAFETY: a signal handler may call both. The pipe is never closed, and has room for one byte.
    unsafe {
        if waker >= 0 {
            libc::write(waker, [0_u8].as_ptr().cast(), 1);
        }
        pyo3::ffi::PyErr_SetInterruptEx(number);
    }
}

/// Python's handler still runs if it can. The next `signal.signal` for `SIGTERM` undoes this.
#[allow(unsafe_code, reason = "safe crates keep their handlers for good")]
pub fn limit_handler(most: Duration) -> io::Result<()> {
    if PROCESS.load(SeqCst) != process::id() {
        let (mut woken, waker) = io::pipe()?;
        thread::Builder::new().name("scenelog-term".into()).spawn(move || {
            if woken.read_exact(&mut [0]).is_ok() {
                thread::sleep(most);
                die();
            }
        })?;
        WAKER.store(waker.into_raw_fd(), SeqCst);
        PROCESS.store(process::id(), SeqCst);
    }
    // SAFETY: both pointers are valid, and so is the handler, as Python never unloads an extension.
    // Python's flags are kept, so that the signal still interrupts a system call.
    let has_failed = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGTERM, std::ptr::null(), &mut action);
        action.sa_sigaction = on_signal as extern "C" fn(c_int) as sighandler_t;
        libc::sigaction(SIGTERM, &action, std::ptr::null_mut()) != 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
