//! The `ferrule` command.

use std::ffi::OsString;

use clap::Parser;

#[derive(Parser)]
#[command(name = "ferrule", version, no_binary_name = true, arg_required_else_help = true)]
struct Arguments {}

/// Runs the command and gives its exit status. `args` leaves out the program's name.
pub fn run(args: Vec<OsString>) -> i32 {
    match Arguments::try_parse_from(args) {
        Ok(Arguments {}) => 0,
        Err(error) => {
            let _ = error.print();
            error.exit_code()
        }
    }
}
