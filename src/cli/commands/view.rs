//! `scenelog view`, which hands over to the Python package.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use crate::cli::prelude::{Failure, Outcome};

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const HAS_PACKAGE: &str =
    "import sys, importlib.util as u; sys.exit(not getattr(u.find_spec('scenelog'), 'origin', 0))";

#[derive(clap::Args)]
#[command(
    disable_help_flag = true,
    after_help = "\
Examples:
  scenelog view run.scenelog
  scenelog view --help          # the viewer's own options

The viewer is part of the Python package. This runs it with the interpreter that the variable
SCENELOG_PYTHON names; or else with the one that installed this command, or with python3."
)]
pub struct View {
    /// The store's folder, and the viewer's options
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl View {
    pub fn run(self) -> Outcome {
        let interpreter = std::env::var_os("SCENELOG_PYTHON").unwrap_or(PYTHON.into());
        let python = || {
            let mut python = Command::new(&interpreter);
            // Modules in the current folder are not to be run.
            python.env("PYTHONSAFEPATH", "1").env("SCENELOG_VIEW_COMMAND", "scenelog view");
            python
        };
        let cannot_run = |error| Failure::new(format_args!("cannot run {interpreter:?}: {error}"));
        let advice = "install the Python package with its extra `view`, as the README says, or \
                      set SCENELOG_PYTHON to an interpreter that has it";
        let found = python().args(["-c", HAS_PACKAGE]).stdin(Stdio::null()).status();
        if !found.map_err(|error| cannot_run(error).advise(advice))?.success() {
            let cause =
                format!("the viewer needs the package scenelog, which {interpreter:?} lacks");
            return Err(Failure::new(cause).advise(advice));
        }
        let mut viewer = python();
        viewer.args(["-m", "scenelog.view"]).args(&self.arguments);
        // The viewer takes this process's place, so that signals reach it.
        #[cfg(unix)]
        return Err(cannot_run(std::os::unix::process::CommandExt::exec(&mut viewer)));
        #[cfg(not(unix))]
        match viewer.status().map_err(cannot_run)? {
            status if status.success() => Ok(()),
            status => Err(Failure::new(format_args!("the viewer ended with {status}"))),
        }
    }
}
