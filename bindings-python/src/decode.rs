//! JSON text to Python objects, and the core's errors to exceptions.

use jiter::{PythonParse, StringCacheMode};
use pyo3::prelude::*;

pub fn decode<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyAny>> {
    let parser = PythonParse { cache_mode: StringCacheMode::Keys, ..PythonParse::default() };
    parser.python_parse(py, json.as_bytes()).map_err(|error| jiter::map_json_error(json.as_bytes(), &error))
}

/// As `ferrule.errors.from_core` reads it.
pub fn error_object<'py>(py: Python<'py>, error: &ferrule::Error) -> PyResult<Bound<'py, PyAny>> {
    // Only `data` comes from a peer, and can be something that Python cannot hold.
    decode(py, error.to_json().as_str())
        .or_else(|_| decode(py, ferrule::Error::new(error.kind(), error.message()).to_json().as_str()))
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for ferrule::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.or_else(|error| {
            let exception = py.import("ferrule.errors")?.call_method1("from_core", (error_object(py, &error)?,))?;
            Err(PyErr::from_value(exception))
        })
    }
}
