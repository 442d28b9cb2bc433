//! Taking events from the core. Every wait releases the GIL, and each event becomes an object for Python to dispatch.

use std::time::Duration;

use ferrule::embed::{self, Event, Next};
use ferrule::{Error, Json};
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::call::Call;
use crate::decode::{decode, error_object};
use crate::encode::encode;

pub const DONE: u8 = 0;
pub const NOTICE: u8 = 1;
pub const CALLBACK: u8 = 2;
pub const CANCELLED: u8 = 3;
pub const HTTP: u8 = 4;
pub const RELEASED: u8 = 5;

#[pyclass(frozen, module = "ferrule._native")]
pub struct Lane(pub embed::Lane);

#[pymethods]
impl Lane {
    #[staticmethod]
    fn polled() -> Self {
        Self(embed::Lane::polled())
    }

    #[staticmethod]
    fn blocking() -> Self {
        Self(embed::Lane::blocking())
    }

    #[staticmethod]
    fn pool(size: usize) -> Self {
        Self(embed::Lane::pool(size))
    }

    fn fileno(&self) -> PyResult<embed::Descriptor> {
        Ok(self.0.descriptor()?)
    }

    fn drain<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let mut events = Vec::new();
        self.0.drain(&mut events);
        let list = PyList::empty(py);
        for event in events {
            if let Some(object) = to_python(py, event)? {
                list.append(object)?;
            }
        }
        Ok(list)
    }

    fn wait<'py>(&self, py: Python<'py>, timeout: Option<f64>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let event = py.detach(|| self.0.wait(timeout.map(Duration::from_secs_f64)));
        event.map_or(Ok(None), |event| to_python(py, event))
    }

    fn worker(&self) -> Worker {
        Worker(Mutex::new(self.0.worker()))
    }

    fn close(&self) {
        self.0.close();
    }
}

/// Only its own thread uses a worker, so the lock is never contended.
#[pyclass(frozen, module = "ferrule._native")]
pub struct Worker(Mutex<embed::Worker>);

#[pymethods]
impl Worker {
    /// An event, a worker that needs a thread, or `None` when this thread should end.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        loop {
            // While there is work the GIL stays here: handing it over for each call costs more than the call.
            let ready = self.0.lock().try_next().map(Next::Event);
            match ready.unwrap_or_else(|| py.detach(|| self.0.lock().next())) {
                Next::Event(event) => {
                    if let Some(object) = to_python(py, event)? {
                        return Ok(Some(object));
                    }
                }
                Next::Spawn(worker) => return Worker(Mutex::new(worker)).into_bound_py_any(py).map(Some),
                Next::Retire => return Ok(None),
            }
        }
    }
}

#[pyclass(frozen, module = "ferrule._native")]
pub struct Answer {
    #[pyo3(get)]
    id: u64,
    open: Mutex<Option<embed::Answer>>,
}

impl Answer {
    fn settle(&self, result: ferrule::Result<Json>) {
        let answer = self.open.lock().take();
        if let Some(answer) = answer {
            answer.send(result);
        }
    }
}

#[pymethods]
impl Answer {
    fn is_cancelled(&self) -> bool {
        self.open.lock().as_ref().is_some_and(embed::Answer::is_cancelled)
    }

    fn send(&self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.settle(Json::parse(&encode(value, false)?));
        Ok(())
    }

    fn fail(&self, error: &Bound<'_, PyAny>) -> PyResult<()> {
        self.settle(Err(Error::from_json(&encode(error, false)?)));
        Ok(())
    }
}

/// Some valid JSON has no Python form, such as an integer of a million digits. That costs its own event and no other.
fn to_python(py: Python<'_>, event: Event) -> PyResult<Option<Bound<'_, PyAny>>> {
    let read = |json: &Json| {
        decode(py, json.as_str()).map_err(|error| Error::invalid(format!("Python cannot hold this message: {error}")))
    };
    let object = match event {
        Event::Call { key, call } => Call { key, call }.into_bound_py_any(py),
        Event::Done { op, result } => match result.and_then(|json| read(&json)) {
            Ok(value) => (DONE, op, value, py.None()).into_bound_py_any(py),
            Err(error) => (DONE, op, py.None(), error_object(py, &error)?).into_bound_py_any(py),
        },
        Event::Cancelled { call: id } | Event::Withdrawn { answer: id } => (CANCELLED, id).into_bound_py_any(py),
        Event::Released { context } => (RELEASED, context).into_bound_py_any(py),
        Event::Notice { key, input } => match read(&input) {
            Ok(input) => (NOTICE, key, input).into_bound_py_any(py),
            Err(_) => return Ok(None),
        },
        Event::Callback { key, input, answer } => match read(&input) {
            Ok(input) => {
                (CALLBACK, key, input, Answer { id: answer.id(), open: Mutex::new(Some(answer)) }).into_bound_py_any(py)
            }
            Err(error) => {
                answer.send(Err(error));
                return Ok(None);
            }
        },
        Event::Http { op, head, chunk, last } => {
            let bytes = |text: &str| PyBytes::new(py, text.as_bytes());
            let head = head.map(|head| {
                (head.status, head.headers.iter().map(|(name, value)| (bytes(name), bytes(value))).collect::<Vec<_>>())
            });
            (HTTP, op, head, PyBytes::new(py, &chunk), last).into_bound_py_any(py)
        }
    };
    object.map(Some)
}
