//! Python objects to JSON text.

use std::borrow::Cow;

use ferrule::wire::json::push_string;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{create_exception, ffi, intern};

create_exception!(ferrule, Unserialisable, PyValueError, "A value that JSON cannot hold.");

/// Deeper than any message may nest by default, and shallow enough for the smallest thread stack. It also stops cycles.
const MAX_DEPTH: usize = 512;

/// A string's text, with U+FFFD for each lone surrogate, such as those in an undecodable file name.
pub fn text<'a>(string: &'a Bound<'_, PyString>) -> PyResult<Cow<'a, str>> {
    if let Ok(text) = string.to_str() {
        return Ok(Cow::Borrowed(text));
    }
    let encoded = string.call_method1(intern!(string.py(), "encode"), ("utf-16-le", "surrogatepass"))?;
    let (pairs, _) = encoded.cast::<PyBytes>()?.as_bytes().as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(u16::from_le_bytes).collect();
    Ok(Cow::Owned(String::from_utf16_lossy(&units)))
}

pub fn encode(value: &Bound<'_, PyAny>, nan_as_null: bool) -> PyResult<String> {
    let mut encoder = Encoder { out: String::with_capacity(64), nan_as_null };
    match encoder.value(value, 0) {
        Ok(()) => Ok(encoder.out),
        Err(Failure::Python(error)) => Err(error),
        Err(Failure::TooDeep) => {
            Err(Unserialisable::new_err(format!("the value contains itself, or nests deeper than {MAX_DEPTH} levels")))
        }
        Err(Failure::NotFinite { number, path }) => {
            let place = if path.is_empty() { "the value".into() } else { format!("the value at {path}") };
            Err(Unserialisable::new_err(format!("{place} is {number}, for which JSON has no number")))
        }
    }
}

/// The arguments of a command or an operation, where `None` stands for none.
pub fn arguments(value: &Bound<'_, PyAny>) -> PyResult<String> {
    if value.is_none() { Ok("{}".into()) } else { encode(value, false) }
}

enum Failure {
    Python(PyErr),
    TooDeep,
    NotFinite { number: f64, path: String },
}

impl Failure {
    fn within(mut self, step: impl std::fmt::Display) -> Self {
        if let Self::NotFinite { path, .. } = &mut self {
            *path = format!("/{step}{path}");
        }
        self
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

struct Encoder {
    out: String,
    nan_as_null: bool,
}

impl Encoder {
    fn value(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> Result<(), Failure> {
        if depth > MAX_DEPTH {
            return Err(Failure::TooDeep);
        }
        // Exact types first: under the stable ABI a test for a subclass is a call into the interpreter.
        if let Ok(string) = value.cast_exact::<PyString>() {
            push_string(&mut self.out, &text(string)?);
        } else if value.is_exact_instance_of::<PyInt>() {
            self.integer(value)?;
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.float(number.value())?;
        } else if value.is_none() {
            self.out.push_str("null");
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.out.push_str(if flag.is_true() { "true" } else { "false" });
        } else if let Ok(dict) = value.cast::<PyDict>() {
            self.object(dict, depth)?;
        } else if let Ok(list) = value.cast::<PyList>() {
            self.array(list.iter(), depth)?;
        } else if let Ok(tuple) = value.cast::<PyTuple>() {
            self.array(tuple.iter(), depth)?;
        } else if let Ok(string) = value.cast::<PyString>() {
            push_string(&mut self.out, &text(string)?);
        } else if value.is_instance_of::<PyInt>() {
            self.integer(value)?;
        } else if let Ok(number) = value.cast::<PyFloat>() {
            self.float(number.value())?;
        } else {
            self.value(&simplify(value)?, depth + 1)?;
        }
        Ok(())
    }

    fn integer(&mut self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        match value.extract::<i64>() {
            Ok(small) => self.out.push_str(itoa::Buffer::new().format(small)),
            // `int`'s own method, since a subclass such as an enum may print its name.
            Err(_) => {
                let digits = value.py().get_type::<PyInt>().call_method1(intern!(value.py(), "__repr__"), (value,))?;
                self.out.push_str(digits.extract()?);
            }
        }
        Ok(())
    }

    fn float(&mut self, number: f64) -> Result<(), Failure> {
        match number.is_finite() {
            true => self.out.push_str(zmij::Buffer::new().format_finite(number)),
            false if self.nan_as_null => self.out.push_str("null"),
            false => return Err(Failure::NotFinite { number, path: String::new() }),
        }
        Ok(())
    }

    fn array<'py>(&mut self, items: impl Iterator<Item = Bound<'py, PyAny>>, depth: usize) -> Result<(), Failure> {
        self.out.push('[');
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            self.value(&item, depth + 1).map_err(|failure| failure.within(index))?;
        }
        self.out.push(']');
        Ok(())
    }

    fn object(&mut self, dict: &Bound<'_, PyDict>, depth: usize) -> Result<(), Failure> {
        self.out.push('{');
        for (index, (key, item)) in dict.iter().enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            let start = self.out.len();
            self.value(&key, depth + 1)?;
            if self.out.as_bytes()[start] != b'"' {
                let unquoted = self.out.split_off(start);
                push_string(&mut self.out, &unquoted);
            }
            let name = start + 1..self.out.len() - 1;
            self.out.push(':');
            if let Err(failure) = self.value(&item, depth + 1) {
                return Err(failure.within(&self.out[name]));
            }
        }
        self.out.push('}');
        Ok(())
    }
}

/// Asks `ferrule._values.simplify` for a JSON-shaped stand-in.
///
/// This is the one place where Python code runs beneath our frames. Before 3.14 an interpreter that is exiting ends a
/// daemon thread by unwinding it, which a Rust frame would turn into an abort, so such a thread is parked here instead.
fn simplify<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    type Call = unsafe extern "C" fn(*mut ffi::PyObject, *mut ffi::PyObject) -> *mut ffi::PyObject;
    type UnwindingCall = unsafe extern "C-unwind" fn(*mut ffi::PyObject, *mut ffi::PyObject) -> *mut ffi::PyObject;

    struct ParkOnUnwind;
    impl Drop for ParkOnUnwind {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }

    let py = value.py();
    let (function, args) = (SIMPLIFY.import(py, "ferrule._values", "simplify")?, PyTuple::new(py, [value])?);
    // SAFETY: the two ABIs differ only in whether unwinding is expected. Hiding the pointer keeps the optimiser from
    // going back to the declaration that says it is not.
    let call = std::hint::black_box(unsafe { std::mem::transmute::<Call, UnwindingCall>(ffi::PyObject_CallObject) });
    let guard = ParkOnUnwind;
    // SAFETY: the thread is attached, both objects are alive, and `args` is a tuple.
    let result = unsafe { call(function.as_ptr(), args.as_ptr()) };
    std::mem::forget(guard);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}
