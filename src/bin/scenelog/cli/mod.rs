//! The command line, on the library's public API alone.
//!
//! The Python package compiles this module too, so nothing in it names `crate::` or ends the
//! process.

use std::ffi::OsString;

/// Runs one command and returns its exit status. `args` starts with the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let command = clap::Command::new("scenelog").version(env!("CARGO_PKG_VERSION"));
    match command.arg_required_else_help(true).try_get_matches_from(args) {
        Ok(_) => 0,
        Err(error) => {
            let _ = error.print();
            if error.use_stderr() { 2 } else { 0 }
        }
    }
}
