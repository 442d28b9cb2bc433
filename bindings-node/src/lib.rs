//! The Node addon: `ferrule::embed` as functions of strings and numbers, for the TypeScript in `lib/`.
//!
//! No thread of the core ever enters JavaScript. Node's own loop watches the lane, and drains it.

mod bridge;
mod events;
mod replies;
mod text;
mod watcher;

use napi_derive::napi;

/// A failure crosses as an `Error` whose message is its JSON form, from which `lib/errors.ts` makes the right class.
fn thrown(error: ferrule::Error) -> napi::Error {
    napi::Error::from_reason(error.to_json().into_string())
}

#[napi(catch_unwind)]
pub fn command(name: String, args: String) -> napi::Result<String> {
    ferrule::embed::command(&name, &args).map(ferrule::Json::into_string).map_err(thrown)
}

#[napi(catch_unwind)]
pub fn run_cli(args: Vec<String>) -> i32 {
    ferrule_cli::run(args.into_iter().map(Into::into).collect())
}
