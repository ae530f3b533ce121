//! The `dimwise` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    dimwise::cli::run(std::env::args_os()).into()
}
