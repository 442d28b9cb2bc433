//! Makes arguments that passed a JSON Schema fit the annotations that it came from.
//!
//! The schema lets `2.0` be an integer, `2` be a number, and an object have members that the function does not take.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyTuple};

use crate::call::Call;

enum Node {
    Any,
    Int,
    Float,
    List(Box<Node>),
    Mapping(Box<Node>),
    Members(Vec<(Py<PyAny>, Node)>),
}

impl Node {
    /// Reads the notation of `ferrule._plain`.
    fn new(shape: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(if shape.is_none() {
            Self::Any
        } else if let Ok(members) = shape.cast::<PyDict>() {
            let members = members.iter().map(|(name, shape)| Ok((name.unbind(), Self::new(&shape)?)));
            Self::Members(members.collect::<PyResult<_>>()?)
        } else if shape.is_instance_of::<PyList>() {
            Self::List(Box::new(Self::new(&shape.get_item(0)?)?))
        } else if shape.is_instance_of::<PyTuple>() {
            Self::Mapping(Box::new(Self::new(&shape.get_item(0)?)?))
        } else if shape.is(shape.py().get_type::<PyInt>()) {
            Self::Int
        } else {
            Self::Float
        })
    }

    /// Changes containers in place, and gives a replacement for a value that needs one.
    fn fit<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = value.py();
        match self {
            Self::Int if value.is_exact_instance_of::<PyFloat>() => {
                return py.get_type::<PyInt>().call1((value,)).map(Some);
            }
            // An integer too large for a float stays as it is.
            Self::Float if value.is_exact_instance_of::<PyInt>() => {
                return Ok(value.extract().ok().map(|number| PyFloat::new(py, number).into_any()));
            }
            Self::List(node) if value.is_exact_instance_of::<PyList>() => {
                let list = value.cast::<PyList>()?;
                for (index, item) in list.iter().enumerate() {
                    if let Some(fitted) = node.fit(&item)? {
                        list.set_item(index, fitted)?;
                    }
                }
            }
            Self::Mapping(node) if value.is_exact_instance_of::<PyDict>() => {
                let dict = value.cast::<PyDict>()?;
                for (key, item) in dict.iter() {
                    if let Some(fitted) = node.fit(&item)? {
                        dict.set_item(key, fitted)?;
                    }
                }
            }
            Self::Members(members) if value.is_exact_instance_of::<PyDict>() => {
                return fit_members(members, value.cast_exact()?);
            }
            _ => {}
        }
        Ok(None)
    }
}

fn fit_members<'py>(members: &[(Py<PyAny>, Node)], dict: &Bound<'py, PyDict>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let mut known = 0;
    for (name, node) in members {
        if let Some(item) = dict.get_item(name)? {
            known += 1;
            if let Some(fitted) = node.fit(&item)? {
                dict.set_item(name, fitted)?;
            }
        }
    }
    if known == dict.len() {
        return Ok(None);
    }
    let kept = PyDict::new(dict.py());
    for (name, _) in members {
        if let Some(item) = dict.get_item(name)? {
            kept.set_item(name, item)?;
        }
    }
    Ok(Some(kept.into_any()))
}

#[pyclass(frozen, module = "ferrule._native")]
pub struct Shape(Node);

#[pymethods]
impl Shape {
    #[new]
    fn new(shape: &Bound<'_, PyAny>) -> PyResult<Self> {
        Node::new(shape).map(Self)
    }

    /// The call's keyword arguments.
    fn bind<'py>(&self, call: &Bound<'py, Call>) -> PyResult<Bound<'py, PyAny>> {
        let arguments = call.get().arguments(call.py())?;
        Ok(self.0.fit(&arguments)?.unwrap_or(arguments))
    }
}
