//! The one surface that all bindings use. `docs/embedding.md` is its manual.

mod call;
mod client;
mod event;
mod fuse;
#[cfg(all(feature = "host", feature = "http"))]
mod handle;
#[cfg(feature = "host")]
mod host;
#[cfg(feature = "http")]
mod mount;
#[cfg(feature = "http")]
mod release;
mod server;

pub use self::client::Client;
pub use self::event::{Answer, Event, HttpHead, Operation};
pub use self::fuse::Fuse;
#[cfg(all(feature = "host", feature = "http"))]
pub use self::handle::Handle;
#[cfg(feature = "host")]
pub use self::host::Host;
#[cfg(feature = "http")]
pub use self::mount::{Exchange, HttpRequest};
pub use self::server::Server;
use crate::protocol::template::Template;
pub use crate::runtime::sys::Descriptor;
pub use crate::server::{Call, Reply};
use crate::{Error, Json, Result};

pub type Lane = crate::runtime::Lane<Event>;
pub type Worker = crate::runtime::Worker<Event>;
pub type Next = crate::runtime::Next<Event>;

/// What a binding can ask of a server, a client, a host or a call.
pub trait Object {
    /// Returns at once.
    fn command(&self, name: &str, args: &str) -> Result<Json>;
    /// Ends later, with one [`Event::Done`] for `op` on `lane`.
    fn start(&self, name: &str, args: &str, lane: &Lane, op: u64) -> Operation;
    /// Fails its calls in flight, without waiting.
    fn abort(&self);
}

fn unknown(name: &str) -> Error {
    Error::invalid(format!("there is no command or operation called {name:?} here"))
}

/// The commands that need no object.
pub fn command(name: &str, args: &str) -> Result<Json> {
    match name {
        "version" => Ok(Json::of(env!("CARGO_PKG_VERSION"))),
        "plain_schema" => crate::protocol::schema::plain(&Json::parse(args)?),
        "confine" => {
            event::arguments!(args, &[], { root: String, path: String });
            Json::try_of(&crate::confine(root, path)?)
        }
        "template_variables" => {
            event::arguments!(args, &[], { template: String });
            Ok(Json::of(&Template::parse(&template)?.variables().collect::<Vec<_>>()))
        }
        _ => Err(unknown(name)),
    }
}
