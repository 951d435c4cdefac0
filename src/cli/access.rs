//! Opening a store for a command, and closing it whatever the command's outcome.

use std::path::Path;

use super::console::Console;
use super::failure::{Failure, Outcome};
use crate::{Error, Options, Store};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Changes no byte.
    Read,
    Write,
    Create,
}

/// Runs `work` on the store at `path`.
pub fn with_store<T>(
    path: &Path,
    access: Access,
    console: &mut Console,
    work: impl FnOnce(&Store, &mut Console) -> Outcome<T>,
) -> Outcome<T> {
    console.progress.spin("opening");
    let options = Options::new().read_only(access == Access::Read).create(access == Access::Create);
    let store = options.open(path)?;
    pass_on_warnings(&store, console);
    let outcome = work(&store, console);
    close(&store, outcome, console)
}

pub fn pass_on_warnings(store: &Store, console: &Console) {
    store.take_warnings().into_iter().for_each(|warning| console.warn(warning));
}

pub fn close<T>(store: &Store, outcome: Outcome<T>, console: &mut Console) -> Outcome<T> {
    console.progress.spin("closing");
    let closed = store.close();
    console.progress.finish();
    pass_on_warnings(store, console);
    match (outcome, closed) {
        (outcome, Ok(())) => outcome,
        (Ok(_) | Err(Failure::ClosedPipe), Err(error)) => Err(error.into()),
        // The command has already reported this fault.
        (Err(failure), Err(Error::Poisoned { .. })) => Err(failure),
        (Err(failure), Err(error)) => {
            console.warn(format_args!("closing the store failed too: {error}"));
            Err(failure)
        }
    }
}
