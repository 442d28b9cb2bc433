//! Many servers as one.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ferrule::Error;
use ferrule::embed::{self, Object};
use ferrule::wire::json;

use crate::callbacks::{Callbacks, Destructor, Done, UserData};
use crate::dispatcher::Dispatcher;
use crate::error::{ErrorOut, Status, guard, quietly, required};
use crate::lane::{Lane, Seat};
use crate::object::{self, Handle};
use crate::op::{OpOut, Pending};
use crate::text::{Str, TextOut, deliver};

/// The servers of a config file, supervised, as one set of tools. Any number of threads may use it at once.
pub struct Host {
    pub core: embed::Host,
    seat: Seat,
}

impl Handle for Host {
    const NAME: &str = "host";

    fn core(&self) -> &impl Object {
        &self.core
    }

    fn ready(&self) -> Result<&Arc<Dispatcher>, Error> {
        self.seat.staff().map(|()| self.seat.dispatcher())
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // As for a client.
        let _ = self.core.command("abort", "");
    }
}

/// Makes a host; perform `start` to bring its servers up. `options` is a JSON object with `path` or `config`, and any
/// host options. `lane` and `callbacks` ("on_approve", "/client/on_elicit", ...) may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_host_new(
    lane: Option<&Lane>,
    options: Str,
    callbacks: Option<&Callbacks>,
    host: Option<&mut MaybeUninit<Box<Host>>>,
    error: ErrorOut,
) -> Status {
    guard(error, || {
        let (host, mut seat) = (required(host, "host")?, Seat::new(lane));
        let options = seat.register(options.json_text("options")?, callbacks)?;
        let core = embed::Host::new(&options, seat.dispatcher().lanes())?;
        host.write(Box::new(Host { core, seat }));
        Ok(())
    })
}

/// Calls the tool `<server>__<tool>` and blocks for its `CallToolResult`. For options, perform `call_tool`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_host_call_tool(
    host: Option<&Host>,
    name: Str,
    arguments: Str,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    guard(error, || {
        let args =
            json::Object::new().text("name", name.text("name")?).raw("arguments", &arguments.object("arguments")?);
        object::blocking(required(host, "host")?, "call_tool", args.end().as_str(), None)
            .map(|json| deliver(json, result))
    })
}

/// Runs a command: `status` or `abort`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_host_command(
    host: Option<&Host>,
    name: Str,
    args: Str,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    object::command(host, name, args, result, error)
}

/// Blocks for an operation: `start`, `list`, `call_tool`, `request`, `listen`, `tools_for`, `run_tool_calls`,
/// `add_server`, `remove_server`, `restart_server` or `close`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_host_perform(
    host: Option<&Host>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    object::perform(host, name, args, callbacks, result, error)
}

/// `ferrule_host_perform`, without blocking.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_host_start(
    host: Option<&Host>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    done: Done,
    user_data: *mut c_void,
    destructor: Destructor,
    op: OpOut,
    error: ErrorOut,
) -> Status {
    object::start(host, name, args, callbacks, Pending::new(done, UserData::new(user_data, destructor)), op, error)
}

/// Ends every server without waiting, and frees the host. To give them time to exit, perform `close` first.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_host_free(host: Option<Box<Host>>) {
    quietly(|| drop(host));
}
