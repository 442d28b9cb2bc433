//! Many servers as one, and gateways.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ferrule::Error;
use ferrule::embed::{self, Fuse, Object};
use ferrule::wire::json;

use crate::callbacks::{Callbacks, Destructor, Done, UserData};
use crate::client::Client;
use crate::dispatcher::Dispatcher;
use crate::error::{ErrorOut, Status, guard, quietly, required};
use crate::lane::{Lane, Seat};
use crate::object::{self, Handle, using};
use crate::op::{self, OpOut, Pending};
use crate::server::Server;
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

    fn fuse(&self) -> &Fuse {
        &self.seat.fuse
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.core.abort();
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
    using(host, error, |host| {
        let args =
            json::Object::new().text("name", name.text("name")?).raw("arguments", &arguments.object("arguments")?);
        object::blocking(host, "call_tool", args.end().as_str(), None).map(|json| deliver(json, result))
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

fn mount(
    server: &Server,
    options: Str,
    begin: impl FnOnce(&str, &embed::Lane, u64) -> embed::Operation,
) -> Result<(), Error> {
    let dispatcher = server.ready()?;
    dispatcher.may_block()?;
    op::perform(dispatcher, options.json_text("options")?, None, begin).map(drop)
}

/// Offers everything of the server behind `client` as part of this one, and blocks until that is in place. `options`
/// may have a `prefix`. The client must stay unfreed for as long as that is wanted.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_mount_client(
    server: Option<&Server>,
    client: Option<&Client>,
    options: Str,
    error: ErrorOut,
) -> Status {
    using(server, error, |server| {
        let client = required(client, "client")?;
        client.ready()?;
        mount(server, options, |options, lane, op| server.core.mount_client(&client.core, options, lane, op))
    })
}

/// The same for all the servers of a host.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_mount_host(
    server: Option<&Server>,
    host: Option<&Host>,
    options: Str,
    error: ErrorOut,
) -> Status {
    using(server, error, |server| {
        let host = required(host, "host")?;
        host.ready()?;
        mount(server, options, |options, lane, op| server.core.mount_host(&host.core, options, lane, op))
    })
}
