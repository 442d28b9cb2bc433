//! One call on a server: reading its arguments, and finishing it.

use ferrule::Error;
use ferrule::embed::{self, Object as _, Reply};
use ferrule::wire::json::push_string;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::decode::{OrRaise, decode};
use crate::encode::{arguments, encode, text};
use crate::lane::Lane;
use crate::object::Operation;

/// When a tool's result has structured content.
pub const STRUCTURE_NEVER: u8 = 0;
pub const STRUCTURE_DICTS: u8 = 1;
pub const STRUCTURE_ALWAYS: u8 = 2;

#[pyclass(frozen, module = "ferrule._native")]
pub struct Call {
    /// The handler's key.
    #[pyo3(get)]
    pub key: u64,
    pub call: embed::Call,
}

#[pymethods]
impl Call {
    #[getter]
    fn id(&self) -> u64 {
        self.call.id()
    }

    #[getter]
    fn context(&self) -> u64 {
        self.call.context()
    }

    #[getter]
    fn name(&self) -> &str {
        self.call.name()
    }

    pub fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode(py, self.call.arguments())
    }

    fn arguments_json(&self) -> &[u8] {
        self.call.arguments().as_bytes()
    }

    fn repaired(&self) -> Option<Vec<u8>> {
        self.call.repaired().map(|json| json.into_string().into_bytes())
    }

    fn meta<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.call.meta().map(|meta| decode(py, meta)).transpose()
    }

    fn is_cancelled(&self) -> bool {
        self.call.is_cancelled()
    }

    fn incident(&self) -> String {
        self.call.incident()
    }

    fn progress(&self, progress: f64, total: Option<f64>, message: Option<&Bound<'_, PyString>>) -> PyResult<()> {
        self.call.progress(progress, total, message.map(text).transpose()?.as_deref());
        Ok(())
    }

    fn command<'py>(&self, name: &str, args: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        decode(args.py(), self.call.command(name, &arguments(args)?).or_raise(args.py())?.as_str())
    }

    fn start(&self, name: &str, args: &Bound<'_, PyAny>, lane: &Lane, op: u64) -> PyResult<Operation> {
        Ok(Operation(self.call.start(name, &arguments(args)?, &lane.0, op)))
    }

    fn finish(&self, kind: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        match kind {
            "text" => self.call.finish(Reply::Text(&text(value.cast()?)?)),
            "bytes" => self.call.finish(Reply::Bytes(value.cast::<PyBytes>()?.as_bytes())),
            "value" => self.call.finish(Reply::Value(&encode(value, false)?)),
            "result" => self.call.finish(Reply::Result(&encode(value, false)?)),
            "invalid" => self.call.finish(Reply::InvalidArguments(&text(value.cast()?)?)),
            "error" => self.call.finish(Reply::Error(Error::from_json(&encode(value, false)?))),
            _ => return Err(PyValueError::new_err(format!("no reply is of the kind {kind:?}"))),
        }
        Ok(())
    }

    /// Finishes a tool's call if `value` is plain data, and says whether it was.
    ///
    /// As in the official SDK, each item of a list is a text block of its own, and `None` is none.
    fn finish_tool(&self, value: &Bound<'_, PyAny>, structure: u8, nan_as_null: bool) -> PyResult<bool> {
        if let Ok(string) = value.cast_exact::<PyString>() {
            self.call.finish(Reply::Text(&text(string)?));
            return Ok(true);
        }
        let is_dict = value.is_exact_instance_of::<PyDict>();
        let structured = structure == STRUCTURE_ALWAYS || (is_dict && structure == STRUCTURE_DICTS);
        if is_dict || is_number(value) {
            let json = encode(value, nan_as_null)?;
            self.call.finish(if structured { Reply::Value(&json) } else { Reply::Text(&json) });
            return Ok(true);
        }
        let json = structured.then(|| encode(value, nan_as_null)).transpose()?;
        let mut content = String::from("[");
        if !push_blocks(&mut content, value, nan_as_null, 0)? {
            return Ok(false);
        }
        if content.len() == 1 && json.as_deref() == Some("[]") {
            // The model reads only the content, and should see that the list was empty.
            push_block(&mut content, "[]");
        }
        content.push(']');
        self.call.finish(Reply::Blocks { content: &content, structured: json.as_deref() });
        Ok(true)
    }

    fn finish_blocks(&self, content: &Bound<'_, PyAny>, structured: Option<&str>) -> PyResult<()> {
        self.call.finish(Reply::Blocks { content: &encode(content, false)?, structured });
        Ok(())
    }

    fn finish_exception(
        &self,
        type_name: &str,
        message: &Bound<'_, PyString>,
        trace: &Bound<'_, PyString>,
    ) -> PyResult<()> {
        self.call.finish(Reply::Exception { type_name, message: &text(message)?, trace: &text(trace)? });
        Ok(())
    }
}

fn is_number(value: &Bound<'_, PyAny>) -> bool {
    value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyBool>()
}

/// False at the first item that is not plain data, which may be a content block.
fn push_blocks(out: &mut String, value: &Bound<'_, PyAny>, nan_as_null: bool, depth: usize) -> PyResult<bool> {
    // Lists nested deeper than this are left to Python, which notices one that contains itself.
    const MAX_DEPTH: usize = 16;
    if let Ok(string) = value.cast_exact::<PyString>() {
        push_block(out, &text(string)?);
    } else if value.is_exact_instance_of::<PyDict>() || is_number(value) {
        push_block(out, &encode(value, nan_as_null)?);
    } else if depth < MAX_DEPTH && (value.is_exact_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>()) {
        for item in value.try_iter()? {
            if !push_blocks(out, &item?, nan_as_null, depth + 1)? {
                return Ok(false);
            }
        }
    } else {
        return Ok(value.is_none());
    }
    Ok(true)
}

fn push_block(out: &mut String, text: &str) {
    if out.len() > 1 {
        out.push(',');
    }
    out.push_str(r#"{"type":"text","text":"#);
    push_string(out, text);
    out.push('}');
}
