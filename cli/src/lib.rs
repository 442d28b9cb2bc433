//! The `ferrule` command: its subcommands, and the signals and exit status that they share.

mod arguments;
mod doctor;
mod entry;
mod gateway;
mod interpreter;
mod login;
mod output;
mod question;
mod request;
mod target;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use ferrule::{Error, ErrorKind, Result};

const EXIT_HELP: &str = "\
A target is --config FILE, a URL, or -- followed by a command.

Exit status: 0 done; 1 the tool or server reported a failure; 2 wrong usage or config;
3 the server could not be reached; 4 timed out; 5 authorization needed; 130 interrupted.";

/// Lists, calls, checks and serves MCP servers.
#[derive(Parser)]
#[command(name = "ferrule", bin_name = "ferrule", version, no_binary_name = true, after_help = EXIT_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, errors included
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List tools, resources, templates or prompts
    #[command(override_usage = "ferrule list [tools|resources|templates|prompts] [OPTIONS] TARGET")]
    List(request::Args),
    /// Call a tool
    #[command(override_usage = "ferrule call TOOL [KEY=VALUE... | KEY:=JSON... | JSON | -] [OPTIONS] TARGET")]
    Call(request::Args),
    /// Read a resource
    #[command(override_usage = "ferrule read URI [OPTIONS] TARGET")]
    Read(request::Args),
    /// Get a prompt
    #[command(override_usage = "ferrule prompt NAME [KEY=VALUE...] [OPTIONS] TARGET")]
    Prompt(request::Args),
    /// Serve the target to clients of any protocol revision, on stdio or HTTP
    Gateway(Box<gateway::Args>),
    /// Say why each server does not work, and what to do
    Doctor(doctor::Args),
    /// Print the entry that runs a server in Claude Desktop, Cursor or VS Code
    Config(entry::Args),
    /// Sign in to a server that uses OAuth, for later commands and hosts
    Login(Box<login::Args>),
}

/// The exit status of a command that ran, but has a failure to report.
const FAILED: i32 = 1;

/// Runs the command and gives its exit status. `args` leaves out the program's name.
///
/// It handles SIGINT and SIGTERM from here on, so the process should exit when it returns.
pub fn run(args: Vec<OsString>) -> i32 {
    let Arguments { command, json } = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return error.exit_code();
        }
    };
    // A gateway's stdout is its wire.
    let errors_as_json = json && !matches!(command, Command::Gateway(_));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command, json));
        runtime.block_on(ferrule::runtime::stderr::flush());
        // A read of stdin may still be waiting.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        output::error(&error, errors_as_json);
        exit_status(&error)
    })
}

async fn dispatch(command: Command, json: bool) -> Result<i32> {
    let mut signals = Signals::new()?;
    match command {
        Command::List(args) => request::run(request::Verb::List, args, json, &mut signals).await,
        Command::Call(args) => request::run(request::Verb::Call, args, json, &mut signals).await,
        Command::Read(args) => request::run(request::Verb::Read, args, json, &mut signals).await,
        Command::Prompt(args) => request::run(request::Verb::Prompt, args, json, &mut signals).await,
        Command::Gateway(args) => gateway::run(*args, json, &mut signals).await,
        Command::Doctor(args) => doctor::run(args, json, &mut signals).await,
        Command::Config(args) => entry::run(args),
        Command::Login(args) => signals.guard(login::run(*args)).await.map(|()| 0),
    }
}

fn exit_status(error: &Error) -> i32 {
    match error.kind() {
        _ if needs_auth(error) => 5,
        ErrorKind::Invalid => 2,
        ErrorKind::Connection | ErrorKind::Http | ErrorKind::Closed => 3,
        ErrorKind::Timeout => 4,
        ErrorKind::Cancelled => 130,
        _ => FAILED,
    }
}

fn needs_auth(error: &Error) -> bool {
    error.kind() == ErrorKind::Auth || error.http().is_some_and(|http| matches!(http.status, 401 | 403))
}

/// The requests to stop. Catching them lets a command cancel its call and end its children first.
struct Signals {
    #[cfg(unix)]
    streams: [tokio::signal::unix::Signal; 2],
}

impl Signals {
    #[cfg(unix)]
    fn new() -> Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { streams: [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?] })
    }

    #[cfg(unix)]
    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.streams;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }

    #[cfg(not(unix))]
    fn new() -> Result<Self> {
        Ok(Self {})
    }

    #[cfg(not(unix))]
    async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }

    async fn guard<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            outcome = work => outcome,
            () = self.next() => Err(Error::new(ErrorKind::Cancelled, "interrupted")),
        }
    }
}
