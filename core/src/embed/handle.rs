//! A server, a client or a host behind one type, for a binding whose language tells them apart at run time.

use super::{Client, Exchange, Fuse, Host, HttpRequest, Lane, Object, Operation, Server};
use crate::{Error, Json, Result};

enum Kind {
    Server(Server),
    Client(Client),
    Host(Host),
}

/// Each method is that of the object inside, entered through a [`Fuse`].
pub struct Handle {
    kind: Kind,
    fuse: Fuse,
}

impl From<Server> for Handle {
    fn from(server: Server) -> Self {
        Self { kind: Kind::Server(server), fuse: Fuse::default() }
    }
}

impl From<Client> for Handle {
    fn from(client: Client) -> Self {
        Self { kind: Kind::Client(client), fuse: Fuse::default() }
    }
}

impl From<Host> for Handle {
    fn from(host: Host) -> Self {
        Self { kind: Kind::Host(host), fuse: Fuse::default() }
    }
}

impl Handle {
    fn enter<T>(&self, body: impl FnOnce(&dyn Object) -> Result<T>) -> Result<T> {
        let object: &dyn Object = match &self.kind {
            Kind::Server(server) => server,
            Kind::Client(client) => client,
            Kind::Host(host) => host,
        };
        self.fuse.through(object, || body(object))
    }

    pub fn server(&self) -> Result<&Server> {
        match &self.kind {
            Kind::Server(server) => Ok(server),
            _ => Err(Error::invalid("this needs a server")),
        }
    }

    pub fn command(&self, name: &str, args: &str) -> Result<Json> {
        self.enter(|object| object.command(name, args))
    }

    pub fn start(&self, name: &str, args: &str, lane: &Lane, op: u64) -> Result<Operation> {
        self.enter(|object| Ok(object.start(name, args, lane, op)))
    }

    pub fn call_tool(&self, name: &str, arguments: &str, options: &str, lane: &Lane, op: u64) -> Result<Operation> {
        self.enter(|_| match &self.kind {
            Kind::Client(client) => Ok(client.call_tool(name, arguments, options, lane, op)),
            Kind::Host(host) => Ok(host.call_tool(name, arguments, options, lane, op)),
            Kind::Server(_) => Err(Error::invalid("to call a server, connect a client to it first")),
        })
    }

    pub fn mount(&self, upstream: &Self, options: &str, lane: &Lane, op: u64) -> Result<Operation> {
        self.enter(|_| match &upstream.kind {
            Kind::Client(client) => Ok(self.server()?.mount_client(client, options, lane, op)),
            Kind::Host(host) => Ok(self.server()?.mount_host(host, options, lane, op)),
            Kind::Server(_) => Err(Error::invalid("to mount a server, connect a client to it first")),
        })
    }

    pub fn http(&self, request: HttpRequest, lane: &Lane, op: u64) -> Result<Exchange> {
        self.enter(|_| Ok(self.server()?.http(request, lane, op)))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::ErrorKind;
    use crate::embed::{Event, Reply};

    /// No input is known to cause a panic, so this puts its own in the place of a method's body.
    #[test]
    fn a_panic_fails_the_calls_of_its_handle_and_of_no_other() {
        let lane = Lane::blocking();
        let next = || lane.wait(Some(Duration::from_secs(20))).expect("an event");
        let server = Server::new(r#"{"name":"test"}"#, vec![lane.clone()]).unwrap();
        server.command("add", r#"{"kind":"tool","definition":{"name":"tool"},"handler":{"key":1}}"#).unwrap();
        let [client, other] = [(); 2].map(|()| Handle::from(Client::in_memory(&server, "{}", Vec::new()).unwrap()));

        client.call_tool("tool", "", "", &lane, 1).unwrap();
        let Event::Call { call: _unanswered, .. } = next() else { panic!("expected the call") };
        assert_eq!(client.enter::<()>(|_| panic!("on purpose")).unwrap_err().kind(), ErrorKind::Internal);
        assert!(matches!(next(), Event::Done { op: 1, result: Err(_) }));
        assert!(client.command("info", "").unwrap_err().message().contains("broken"));

        other.call_tool("tool", "", "", &lane, 2).unwrap();
        let Event::Call { call, .. } = next() else { panic!("expected the call") };
        call.finish(Reply::Empty);
        assert!(matches!(next(), Event::Done { op: 2, result: Ok(_) }));
    }
}
