//! The handle of a server, a client or a host.

use ferrule::embed::{self, HttpRequest};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::decode::{OrRaise, decode};
use crate::encode::{arguments, text};
use crate::lane::Lane;

enum Kind {
    Server(embed::Server),
    Client(embed::Client),
    Host(embed::Host),
}

#[pyclass(frozen, module = "ferrule._native")]
pub struct Object(Kind);

fn lanes_of(lanes: &[PyRef<'_, Lane>]) -> Vec<embed::Lane> {
    lanes.iter().map(|lane| lane.0.clone()).collect()
}

impl Object {
    fn object(&self) -> &(dyn embed::Object + Sync) {
        match &self.0 {
            Kind::Server(server) => server,
            Kind::Client(client) => client,
            Kind::Host(host) => host,
        }
    }

    fn as_server(&self) -> PyResult<&embed::Server> {
        match &self.0 {
            Kind::Server(server) => Ok(server),
            _ => Err(PyTypeError::new_err("this needs a server")),
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Request {
    method: String,
    path: String,
    prefix: String,
    query: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    peer: Option<String>,
    secure: bool,
    context: u64,
}

#[pymethods]
impl Object {
    #[staticmethod]
    fn server(options: &Bound<'_, PyAny>, lanes: Vec<PyRef<'_, Lane>>) -> PyResult<Self> {
        let server = embed::Server::new(&arguments(options)?, lanes_of(&lanes));
        Ok(Self(Kind::Server(server.or_raise(options.py())?)))
    }

    #[staticmethod]
    fn client(options: &Bound<'_, PyAny>, lanes: Vec<PyRef<'_, Lane>>) -> PyResult<Self> {
        let client = embed::Client::new(&arguments(options)?, lanes_of(&lanes));
        Ok(Self(Kind::Client(client.or_raise(options.py())?)))
    }

    #[staticmethod]
    fn in_memory(server: &Self, options: &Bound<'_, PyAny>, lanes: Vec<PyRef<'_, Lane>>) -> PyResult<Self> {
        let client = embed::Client::in_memory(server.as_server()?, &arguments(options)?, lanes_of(&lanes));
        Ok(Self(Kind::Client(client.or_raise(options.py())?)))
    }

    #[staticmethod]
    fn host(options: &Bound<'_, PyAny>, lanes: Vec<PyRef<'_, Lane>>) -> PyResult<Self> {
        let host = embed::Host::new(&arguments(options)?, lanes_of(&lanes));
        Ok(Self(Kind::Host(host.or_raise(options.py())?)))
    }

    fn command<'py>(&self, name: &str, args: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, args) = (args.py(), arguments(args)?);
        decode(py, py.detach(|| self.object().command(name, &args)).or_raise(py)?.as_str())
    }

    fn start(&self, name: &str, args: &Bound<'_, PyAny>, lane: &Lane, op: u64) -> PyResult<Operation> {
        Ok(Operation(self.object().start(name, &arguments(args)?, &lane.0, op)))
    }

    fn call_tool(
        &self,
        name: &Bound<'_, PyString>,
        args: &Bound<'_, PyAny>,
        lane: &Lane,
        op: u64,
    ) -> PyResult<Operation> {
        let (name, args) = (text(name)?, arguments(args)?);
        Ok(Operation(match &self.0 {
            Kind::Client(client) => client.call_tool(&name, &args, "", &lane.0, op),
            Kind::Host(host) => host.call_tool(&name, &args, "", &lane.0, op),
            Kind::Server(_) => return Err(PyTypeError::new_err("call a server through a client of it")),
        }))
    }

    fn mount(&self, source: &Self, options: &Bound<'_, PyAny>, lane: &Lane, op: u64) -> PyResult<Operation> {
        let (server, options) = (self.as_server()?, arguments(options)?);
        Ok(Operation(match &source.0 {
            Kind::Host(host) => server.mount_host(host, &options, &lane.0, op),
            Kind::Client(client) => server.mount_client(client, &options, &lane.0, op),
            Kind::Server(_) => return Err(PyTypeError::new_err("mount a server through a client of it")),
        }))
    }

    fn http(&self, request: Request, lane: &Lane, op: u64) -> PyResult<Exchange> {
        let Request { method, path, prefix, query, headers, body, peer, secure, context } = request;
        let request = HttpRequest { method, path, prefix, query, headers, body, peer, secure, context };
        Ok(Exchange(self.as_server()?.http(request, &lane.0, op)))
    }

    fn max_message_size(&self) -> PyResult<usize> {
        Ok(self.as_server()?.max_message_size())
    }
}

#[pyclass(frozen, module = "ferrule._native")]
pub struct Operation(pub embed::Operation);

#[pymethods]
impl Operation {
    fn cancel(&self) {
        self.0.cancel();
    }
}

#[pyclass(frozen, module = "ferrule._native")]
pub struct Exchange(embed::Exchange);

#[pymethods]
impl Exchange {
    fn pull(&self) {
        self.0.pull();
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}
