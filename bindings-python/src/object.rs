//! The handle of a server, a client or a host.

use ferrule::embed::{self, HttpRequest};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::decode::{OrRaise, decode};
use crate::encode::{arguments, text};
use crate::lane::Lane;

#[pyclass(frozen, module = "ferrule._native")]
pub struct Object(embed::Handle);

fn lanes_of(lanes: &[PyRef<'_, Lane>]) -> Vec<embed::Lane> {
    lanes.iter().map(|lane| lane.0.clone()).collect()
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
        Ok(Self(server.or_raise(options.py())?.into()))
    }

    #[staticmethod]
    fn client(options: &Bound<'_, PyAny>, lanes: Vec<PyRef<'_, Lane>>) -> PyResult<Self> {
        let client = embed::Client::new(&arguments(options)?, lanes_of(&lanes));
        Ok(Self(client.or_raise(options.py())?.into()))
    }

    #[staticmethod]
    fn in_memory(server: &Self, options: &Bound<'_, PyAny>, lanes: Vec<PyRef<'_, Lane>>) -> PyResult<Self> {
        let server = server.0.server().or_raise(options.py())?;
        let client = embed::Client::in_memory(server, &arguments(options)?, lanes_of(&lanes));
        Ok(Self(client.or_raise(options.py())?.into()))
    }

    #[staticmethod]
    fn host(options: &Bound<'_, PyAny>, lanes: Vec<PyRef<'_, Lane>>) -> PyResult<Self> {
        let host = embed::Host::new(&arguments(options)?, lanes_of(&lanes));
        Ok(Self(host.or_raise(options.py())?.into()))
    }

    fn command<'py>(&self, name: &str, args: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, args) = (args.py(), arguments(args)?);
        decode(py, py.detach(|| self.0.command(name, &args)).or_raise(py)?.as_str())
    }

    fn start(&self, name: &str, args: &Bound<'_, PyAny>, lane: &Lane, op: u64) -> PyResult<Operation> {
        self.0.start(name, &arguments(args)?, &lane.0, op).map(Operation).or_raise(args.py())
    }

    fn call_tool(
        &self,
        name: &Bound<'_, PyString>,
        args: &Bound<'_, PyAny>,
        lane: &Lane,
        op: u64,
    ) -> PyResult<Operation> {
        self.0.call_tool(&text(name)?, &arguments(args)?, "", &lane.0, op).map(Operation).or_raise(args.py())
    }

    fn mount(&self, source: &Self, options: &Bound<'_, PyAny>, lane: &Lane, op: u64) -> PyResult<Operation> {
        self.0.mount(&source.0, &arguments(options)?, &lane.0, op).map(Operation).or_raise(options.py())
    }

    fn http(&self, py: Python<'_>, request: Request, lane: &Lane, op: u64) -> PyResult<Exchange> {
        let Request { method, path, prefix, query, headers, body, peer, secure, context } = request;
        let request = HttpRequest { method, path, prefix, query, headers, body, peer, secure, context };
        self.0.http(request, &lane.0, op).map(Exchange).or_raise(py)
    }

    fn max_message_size(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.0.server().or_raise(py)?.max_message_size())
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
