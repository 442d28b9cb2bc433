//! The `ferrule` program. The Python and Node packages call the same library.

fn main() {
    std::process::exit(ferrule_cli::run(std::env::args_os().skip(1).collect()));
}
