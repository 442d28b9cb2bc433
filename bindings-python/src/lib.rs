//! `ferrule._native`: the Python package's way into `ferrule::embed`.
//!
//! It converts values and holds the core's handles. Callbacks stay in Python, which also dispatches the events, so
//! nothing here takes part in a reference cycle or has user code running beneath it. `_native.pyi` is its interface.

mod call;
mod decode;
mod encode;
mod lane;
mod object;
mod shape;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::call::Call;
    use crate::decode::{OrRaise, decode};
    #[pymodule_export]
    use crate::encode::Unserialisable;
    use crate::encode::{arguments, encode};
    #[pymodule_export]
    use crate::lane::{Answer, Lane, Worker};
    #[pymodule_export]
    use crate::object::{Exchange, Object, Operation};
    #[pymodule_export]
    use crate::shape::Shape;

    #[pyfunction]
    fn command<'py>(name: &str, args: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        decode(args.py(), ferrule::embed::command(name, &arguments(args)?).or_raise(args.py())?.as_str())
    }

    #[pyfunction]
    fn dumps(value: &Bound<'_, PyAny>, nan_as_null: bool) -> PyResult<String> {
        encode(value, nan_as_null)
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<OsString>) -> i32 {
        py.detach(|| ferrule_cli::run(args))
    }

    #[pymodule_init]
    fn constants(module: &Bound<'_, PyModule>) -> PyResult<()> {
        use crate::{call, lane};

        [
            ("DONE", lane::DONE),
            ("RELEASED", lane::RELEASED),
            ("NOTICE", lane::NOTICE),
            ("CALLBACK", lane::CALLBACK),
            ("CANCELLED", lane::CANCELLED),
            ("HTTP", lane::HTTP),
            ("STRUCTURE_NEVER", call::STRUCTURE_NEVER),
            ("STRUCTURE_DICTS", call::STRUCTURE_DICTS),
            ("STRUCTURE_ALWAYS", call::STRUCTURE_ALWAYS),
        ]
        .into_iter()
        .try_for_each(|(name, value)| module.add(name, value))
    }
}
