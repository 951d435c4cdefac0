//! The `scenelog` command, which the binary and the Python package both call. Nothing in it ends the
//! process.

mod access;
mod choice;
mod commands;
mod console;
mod csv;
mod divergence;
mod escape;
mod failure;
mod input;
mod late;
#[cfg(feature = "parquet")]
mod parquet;
mod parser;
mod prelude;
mod preview;
mod progress;
mod range;
mod units;
mod unreadable;

use std::ffi::OsString;

use clap::Parser;

use self::commands::Cli;
use self::console::Console;
use self::failure::Failure;

/// Runs one command and returns its exit status. `args` starts with the program's name.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let args = Vec::from_iter(args);
    let outcome = match Cli::try_parse_from(&args) {
        Ok(cli) => {
            let mut console = Console::new(cli.quiet);
            let outcome = cli.command.run(&mut console);
            // What was read before a failure is still the user's.
            outcome.and(console.flush())
        }
        Err(help) if !help.use_stderr() => help.print().map_err(Failure::of_output),
        Err(wrong_call) => {
            // clap quotes arguments as they are, so have it complain about escaped ones.
            let escaped = args.iter().map(|arg| escape::controls(&arg.to_string_lossy()).into());
            let again = Cli::try_parse_from::<_, String>(escaped).err();
            let _ = again.unwrap_or(wrong_call).print();
            return failure::WRONG_CALL;
        }
    };
    outcome.map_or_else(|failure| failure.report(), |()| 0)
}
