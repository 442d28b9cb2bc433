//! A server: its catalog of C handlers, and running it.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ferrule::Error;
use ferrule::embed::{self, Fuse, Object};
use ferrule::wire::json;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::callbacks::{Callback, Callbacks, Destructor, Done, Function, Handler, UserData};
use crate::dispatcher::{Dispatcher, Side};
use crate::error::{ErrorOut, Status, guard, quietly, required};
use crate::lane::{Lane, Seat};
use crate::object::{self, Handle, using};
use crate::op::{self, OpOut, Pending, Slot};
use crate::text::{Str, TextOut};

/// The arguments of a `shutdown` that waits for no call.
const AT_ONCE: &str = r#"{"timeout":0}"#;

/// An MCP server. Any thread may use it, and its catalog can change while it runs.
pub struct Server {
    pub core: embed::Server,
    seat: Seat,
    /// The key of each handler, by kind and name.
    handlers: Mutex<HashMap<(String, String), u64>>,
    life: Mutex<Life>,
}

#[derive(Default)]
struct Life {
    /// It may have callers, whom freeing it must let go.
    used: bool,
    listening: bool,
    running: bool,
    /// A stop came while it was not running, so the next run returns at once.
    stop_early: bool,
}

impl Handle for Server {
    const NAME: &str = "server";

    fn core(&self) -> &impl Object {
        &self.core
    }

    fn ready(&self) -> Result<&Arc<Dispatcher>, Error> {
        self.life.lock().used = true;
        self.seat.staff()?;
        self.seat.dispatcher().staff(Side::Workers)?;
        Ok(self.seat.dispatcher())
    }

    fn fuse(&self) -> &Fuse {
        &self.seat.fuse
    }
}

impl Server {
    fn add(&self, kind: &str, definition: Option<&str>, options: &str, callback: Callback) -> Result<(), Error> {
        let dispatcher = self.seat.dispatcher();
        let key = dispatcher.insert(Arc::new(callback))?;
        let args = json::Object::from(options, &[]).text("kind", kind).maybe_raw("definition", definition);
        let args = args.raw("handler", &format!(r#"{{"key":{key}}}"#)).end();
        let identity: &[&str] = if kind == "resource" { &["uri", "uriTemplate"] } else { &["name", "path"] };
        let name = identity.iter().find_map(|member| json::text_of(definition?, member)).unwrap_or_default();
        // Held across the command, so that the table and the catalog change in the same order.
        let mut handlers = self.handlers.lock();
        let added = self.core.command("add", args.as_str());
        let unused = if added.is_ok() { handlers.insert((kind.into(), name.into()), key) } else { Some(key) };
        drop(handlers);
        dispatcher.release(unused);
        added.map(drop)
    }

    /// Begins an operation that a thread of the pool ends, so that the thread which waits never holds the wire.
    fn begin(&self, name: &str, slot: &Arc<Slot>) -> Result<(), Error> {
        let dispatcher = self.seat.dispatcher();
        let side = if name == "serve_stdio" { Side::Workers } else { Side::Ordered };
        self.core.start(name, "", dispatcher.lane(side), dispatcher.expect(Pending::waited_for(slot))?);
        dispatcher.staff(side)
    }

    fn run(&self) -> Result<(), Error> {
        self.ready()?.may_block()?;
        let ended = Arc::default();
        {
            // Held while the operation begins, so that a stop comes wholly before it or after it.
            let mut life = self.life.lock();
            if life.running {
                return Err(Error::invalid("the server is running already, on another thread"));
            }
            let name = match (std::mem::take(&mut life.stop_early), life.listening) {
                (true, _) => "shutdown",
                (false, true) => "stopped",
                (false, false) => "serve_stdio",
            };
            self.begin(name, &ended)?;
            life.running = true;
        }
        let outcome = ended.wait(None);
        *self.life.lock() = Life { used: true, ..Life::default() };
        outcome.transpose().map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let dispatcher = self.seat.dispatcher();
        if self.life.get_mut().used {
            // The core ends this one by itself, whatever the handlers do; there is nobody to tell of a failure.
            let _ =
                op::perform(dispatcher, AT_ONCE, None, |args, lane, op| self.core.start("shutdown", args, lane, op));
        }
        dispatcher.release(self.handlers.get_mut().drain().map(|(_, key)| key));
    }
}

/// Makes a server. `options` is a JSON object such as `{"name": "notes", "version": "1.0"}`. `lane` and `callbacks` may
/// be NULL. No thread starts until it is used.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_new(
    lane: Option<&Lane>,
    options: Str,
    callbacks: Option<&Callbacks>,
    server: Option<&mut MaybeUninit<Box<Server>>>,
    error: ErrorOut,
) -> Status {
    guard(error, || {
        let (server, mut seat) = (required(server, "server")?, Seat::new(lane));
        let options = seat.register(options.json_text("options")?, callbacks)?;
        let core = embed::Server::new(&options, seat.dispatcher().lanes())?;
        server.write(Box::new(Server { core, seat, handlers: Mutex::default(), life: Mutex::default() }));
        Ok(())
    })
}

/// Adds a tool. `input_schema` is a JSON Schema that the arguments are checked against, or empty if it takes none.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_add_tool(
    server: Option<&Server>,
    name: Str,
    description: Str,
    input_schema: Str,
    handler: Handler,
    user_data: *mut c_void,
    destructor: Destructor,
    error: ErrorOut,
) -> Status {
    let data = UserData::new(user_data, destructor);
    using(server, error, |server| {
        let schema = input_schema.optional_json("input_schema")?;
        let definition = json::Object::new()
            .text("name", name.text("name")?)
            .text("description", description.text("description")?)
            .raw("inputSchema", schema.as_deref().unwrap_or(r#"{"type":"object","properties":{}}"#));
        let callback = Callback { function: Function::Handler(required(handler, "handler")?), data };
        server.add("tool", Some(definition.end().as_str()), "{}", callback)
    })
}

/// Adds anything. `kind` is "tool", "resource", "prompt", "completion", "method", "middleware" or "route". `definition`
/// is its MCP object, and `options` has `timeout`, `task`, `scopes`, `confirm` and so on; either may be empty.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_add(
    server: Option<&Server>,
    kind: Str,
    definition: Str,
    options: Str,
    handler: Handler,
    user_data: *mut c_void,
    destructor: Destructor,
    error: ErrorOut,
) -> Status {
    let data = UserData::new(user_data, destructor);
    using(server, error, |server| {
        let (definition, options) = (definition.optional_json("definition")?, options.object("options")?);
        let callback = Callback { function: Function::Handler(required(handler, "handler")?), data };
        server.add(kind.text("kind")?, definition.as_deref(), &options, callback)
    })
}

/// Removes an entry by its name, URI, template or path, and releases its handler. `removed`, if not NULL, says whether
/// it was there.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_remove(
    server: Option<&Server>,
    kind: Str,
    name: Str,
    removed: Option<&mut MaybeUninit<bool>>,
    error: ErrorOut,
) -> Status {
    using(server, error, |server| {
        let (kind, name) = (kind.text("kind")?, name.text("name")?);
        let args = json::Object::new().text("kind", kind).text("name", name).end();
        let mut handlers = server.handlers.lock();
        let was_there = server.core.command("remove", args.as_str())?.as_str() == "true";
        let key = handlers.remove(&(kind.into(), name.into()));
        drop(handlers);
        server.seat.dispatcher().release(key);
        removed.map(|removed| removed.write(was_there));
        Ok(())
    })
}

/// Tells the clients that watch the resource at `uri` that it has changed.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_notify_resource_updated(server: Option<&Server>, uri: Str, error: ErrorOut) -> Status {
    using(server, error, |server| {
        let args = json::Object::new().text("uri", uri.text("uri")?).end();
        server.core.command("notify_resource_updated", args.as_str()).map(drop)
    })
}

/// Serves HTTP from now on, and returns at once. `options` has `host` (loopback if left out), `port` (0 for any free
/// one), `path` and `tls`. `address` is JSON: `{url, port}`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_listen(
    server: Option<&Server>,
    options: Str,
    address: TextOut,
    error: ErrorOut,
) -> Status {
    using(server, error, |server| {
        server.ready()?;
        crate::text::deliver(server.core.command("listen", options.json_text("options")?)?, address);
        server.life.lock().listening = true;
        Ok(())
    })
}

/// Blocks while the server runs. If it is listening, that is until it is stopped. If not, it serves stdio until the
/// input ends or it is stopped; from then on, what the process prints to stdout goes to stderr, and its stdin is empty.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_run(server: Option<&Server>, error: ErrorOut) -> Status {
    using(server, error, Server::run)
}

/// Begins a graceful stop and returns at once. `ferrule_server_run` returns when the calls in flight have finished or
/// `drain_timeout` has passed, also if it is only called later. Call this from any thread, but not from a signal
/// handler.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_stop(server: Option<&Server>) {
    quietly(|| {
        let server = server?;
        let mut life = server.life.lock();
        life.stop_early = !life.running;
        life.used.then(|| server.begin("shutdown", &Arc::default()))
    });
}

/// Runs a command: `stats`, `metrics`, `prometheus` or `claim_stdio`. To add, remove and listen, use the functions
/// above.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_command(
    server: Option<&Server>,
    name: Str,
    args: Str,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    // These three also have to keep the table of handlers, and start the threads that run them.
    if let Ok(name @ ("add" | "remove" | "listen")) = name.text("name") {
        return guard(error, || Err(Error::invalid(format!("use ferrule_server_{name} for this"))));
    }
    object::command(server, name, args, result, error)
}

/// Blocks for an operation: `serve_stdio`, `shutdown` (`timeout`) or `stopped`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_perform(
    server: Option<&Server>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    object::perform(server, name, args, callbacks, result, error)
}

/// `ferrule_server_perform`, without blocking.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_start(
    server: Option<&Server>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    done: Done,
    user_data: *mut c_void,
    destructor: Destructor,
    op: OpOut,
    error: ErrorOut,
) -> Status {
    object::start(server, name, args, callbacks, Pending::new(done, UserData::new(user_data, destructor)), op, error)
}

/// Stops the server at once, cancelling its calls, and frees it. Its handlers that are running may finish.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_server_free(server: Option<Box<Server>>) {
    quietly(|| drop(server));
}
