//! A client of one server.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ferrule::Error;
use ferrule::embed::{self, Fuse, Object};

use crate::callbacks::{Callbacks, Destructor, Done, UserData};
use crate::dispatcher::Dispatcher;
use crate::error::{ErrorOut, Status, guard, quietly, required};
use crate::lane::{Lane, Seat};
use crate::object::{self, Handle, using};
use crate::op::{self, OpOut, Pending};
use crate::server::Server;
use crate::text::{Str, TextOut, deliver};

/// A client of one MCP server. Any number of threads may use it at once.
pub struct Client {
    pub core: embed::Client,
    seat: Seat,
}

type ClientOut<'a> = Option<&'a mut MaybeUninit<Box<Client>>>;

impl Handle for Client {
    const NAME: &str = "client";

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

impl Drop for Client {
    fn drop(&mut self) {
        // A gateway may hold another handle in the core.
        self.core.abort();
    }
}

/// Makes a client, which connects on first use. `options` is a JSON object with the target, `{"command": ["prog",
/// "arg"]}` or `{"url": "https://..."}`, and any client options beside it. `lane` and `callbacks` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_new(
    lane: Option<&Lane>,
    options: Str,
    callbacks: Option<&Callbacks>,
    client: ClientOut,
    error: ErrorOut,
) -> Status {
    guard(error, || {
        let (client, mut seat, options) = (required(client, "client")?, Seat::new(lane), options.object("options")?);
        let options = seat.register(&options, callbacks)?;
        let core = embed::Client::new(&options, seat.dispatcher().lanes())?;
        client.write(Box::new(Client { core, seat }));
        Ok(())
    })
}

/// Makes a client of a server in this process. If the server is freed first, calls fail.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_new_in_memory(
    lane: Option<&Lane>,
    server: Option<&Server>,
    options: Str,
    callbacks: Option<&Callbacks>,
    client: ClientOut,
    error: ErrorOut,
) -> Status {
    using(server, error, |server| {
        let (client, mut seat) = (required(client, "client")?, Seat::new(lane));
        let options = seat.register(options.json_text("options")?, callbacks)?;
        server.ready()?;
        let core = embed::Client::in_memory(&server.core, &options, seat.dispatcher().lanes())?;
        client.write(Box::new(Client { core, seat }));
        Ok(())
    })
}

/// Calls a tool and blocks for its `CallToolResult`. One with `isError` is a result, so the status is FERRULE_OK.
/// `arguments` and `options` (`timeout`, `meta`, ...) may be empty. `callbacks` may have "on_progress", or be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_call_tool(
    client: Option<&Client>,
    name: Str,
    arguments: Str,
    options: Str,
    callbacks: Option<&Callbacks>,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    using(client, error, |client| {
        let (name, arguments) = (name.text("name")?, arguments.json_text("arguments")?);
        let dispatcher = client.ready()?;
        dispatcher.may_block()?;
        let begin = |options: &str, lane: &_, op| client.core.call_tool(name, arguments, options, lane, op);
        op::perform(dispatcher, options.json_text("options")?, callbacks, begin).map(|json| deliver(json, result))
    })
}

/// `ferrule_client_call_tool`, without blocking.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_start_call_tool(
    client: Option<&Client>,
    name: Str,
    arguments: Str,
    options: Str,
    callbacks: Option<&Callbacks>,
    done: Done,
    user_data: *mut c_void,
    destructor: Destructor,
    op: OpOut,
    error: ErrorOut,
) -> Status {
    let pending = Pending::new(done, UserData::new(user_data, destructor));
    using(client, error, |client| {
        let (name, arguments) = (name.text("name")?, arguments.json_text("arguments")?);
        let begin = |options: &str, lane: &_, op| client.core.call_tool(name, arguments, options, lane, op);
        op::start(client.ready()?, options.json_text("options")?, callbacks, pending, op, begin)
    })
}

/// Runs a command: `info` or `abort`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_command(
    client: Option<&Client>,
    name: Str,
    args: Str,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    object::command(client, name, args, result, error)
}

/// Blocks for an operation: `connect`, `list` (`kind`), `request` (`method`, `params`), `call_tool`, `wait_task`,
/// `listen`, `notify`, `set_log_level`, `set_roots` or `close`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_perform(
    client: Option<&Client>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    object::perform(client, name, args, callbacks, result, error)
}

/// `ferrule_client_perform`, without blocking.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_start(
    client: Option<&Client>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    done: Done,
    user_data: *mut c_void,
    destructor: Destructor,
    op: OpOut,
    error: ErrorOut,
) -> Status {
    object::start(client, name, args, callbacks, Pending::new(done, UserData::new(user_data, destructor)), op, error)
}

/// Ends the connection without waiting, which fails the calls in flight, and frees the client. To give a child process
/// time to exit, perform `close` first.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_client_free(client: Option<Box<Client>>) {
    quietly(|| drop(client));
}
