//! Builds JSON for C, so that no text is pasted into it by hand.

use ferrule::Error;
use ferrule::runtime::memory;
use ferrule::wire::json::{self, push_string};

use crate::error::{FERRULE_INVALID, FERRULE_OK, Status, guard, quietly};
use crate::json::Name;
use crate::text::Str;

/// How the view of a failed writer begins. No JSON does.
pub const FAILED: &str = "writing JSON failed";

/// Builds one JSON value. Use it from one thread at a time.
///
/// Each function adds one value: as the member `name` inside an object, and with `name` NULL anywhere else. The first
/// failure sticks, and whatever is then given the writer's view fails with its message, so the statuses of the single
/// steps can be ignored.
#[derive(Default)]
pub struct Writer {
    text: String,
    open: Vec<Container>,
    /// The name for the next member, from `ferrule_writer_name`.
    name: Option<String>,
    failed: bool,
}

struct Container {
    is_object: bool,
    count: usize,
    /// Where the name of its latest member is in the text, to say where a failure was.
    name: std::ops::Range<usize>,
}

impl Writer {
    /// Writes what comes before a value.
    fn place(&mut self, name: Name) -> Result<(), Error> {
        let given = self.name.take();
        let name = name.text().map_err(|_| Error::invalid("a name is not UTF-8"))?.or(given.as_deref());
        let container = match (self.open.last_mut(), name) {
            (None, None) if self.text.is_empty() => return Ok(()),
            (None, None) => return Err(Error::invalid("the value is complete; call ferrule_writer_reset first")),
            (Some(container), name) if container.is_object == name.is_some() => container,
            _ => return Err(Error::invalid("members of an object need a name, and other values take NULL")),
        };
        if container.count > 0 {
            self.text.push(',');
        }
        container.count += 1;
        if let Some(name) = name {
            let start = self.text.len();
            push_string(&mut self.text, name);
            container.name = start..self.text.len();
            self.text.push(':');
        }
        Ok(())
    }

    fn begin(&mut self, is_object: bool) {
        self.text.push(if is_object { '{' } else { '[' });
        self.open.push(Container { is_object, count: 0, name: 0..0 });
    }

    fn end(&mut self) -> Option<()> {
        self.text.push(if self.open.pop()?.is_object { '}' } else { ']' });
        Some(())
    }

    fn fail(&mut self, error: &Error) {
        let step = |container: &Container| match container.is_object {
            true => format!("/{}", json::string(&self.text[container.name.clone()]).unwrap_or_default()),
            false => format!("/{}", container.count.saturating_sub(1)),
        };
        let path: String = self.open.iter().map(step).collect();
        *self = Self { text: format!("{FAILED} at \"{path}\": {error}"), failed: true, ..Self::default() };
    }
}

fn change(writer: Option<&mut Writer>, body: impl FnOnce(&mut Writer) -> Result<(), Error>) -> Status {
    match writer {
        Some(writer) if !writer.failed => guard(None, || body(writer).inspect_err(|error| writer.fail(error))),
        _ => FERRULE_INVALID,
    }
}

fn add(writer: Option<&mut Writer>, name: Name, value: impl FnOnce(&mut String) -> Result<(), Error>) -> Status {
    change(writer, |writer| writer.place(name).and_then(|()| value(&mut writer.text)))
}

fn add_literal(writer: Option<&mut Writer>, name: Name, literal: &str) -> Status {
    change(writer, |writer| writer.place(name).map(|()| writer.text.push_str(literal)))
}

/// The shortest text that reads back as `value`.
pub fn double(value: f64, buffer: &mut zmij::Buffer) -> Result<&str, Error> {
    if value.is_finite() {
        Ok(buffer.format_finite(value))
    } else {
        Err(Error::invalid(format!("JSON cannot hold {value}")))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_new() -> Option<Box<Writer>> {
    quietly(|| Some(Box::new(Writer { text: String::with_capacity(256), ..Writer::default() })))
}

/// Opens an object, which lasts until `ferrule_writer_end`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_object(writer: Option<&mut Writer>, name: Name) -> Status {
    change(writer, |writer| writer.place(name).map(|()| writer.begin(true)))
}

/// Opens an array, which lasts until `ferrule_writer_end`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_array(writer: Option<&mut Writer>, name: Name) -> Status {
    change(writer, |writer| writer.place(name).map(|()| writer.begin(false)))
}

/// Closes the innermost object or array.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_end(writer: Option<&mut Writer>) -> Status {
    change(writer, |writer| writer.end().ok_or_else(|| Error::invalid("there is no open object or array to end")))
}

/// Names the next member, whose own `name` is then NULL. This is for a name that comes as a view.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_name(writer: Option<&mut Writer>, name: Str) -> Status {
    change(writer, |writer| name.text("name").map(|name| writer.name = Some(name.into())))
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_string(writer: Option<&mut Writer>, name: Name, value: Str) -> Status {
    add(writer, name, |text| value.text("value").map(|value| push_string(text, value)))
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_int(writer: Option<&mut Writer>, name: Name, value: i64) -> Status {
    add_literal(writer, name, itoa::Buffer::new().format(value))
}

/// Fails on NaN and infinity.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_double(writer: Option<&mut Writer>, name: Name, value: f64) -> Status {
    add(writer, name, |text| double(value, &mut zmij::Buffer::new()).map(|value| text.push_str(value)))
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_bool(writer: Option<&mut Writer>, name: Name, value: bool) -> Status {
    add_literal(writer, name, if value { "true" } else { "false" })
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_null(writer: Option<&mut Writer>, name: Name) -> Status {
    add_literal(writer, name, "null")
}

/// Any bytes, as a Base64 string.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_base64(writer: Option<&mut Writer>, name: Name, bytes: Str) -> Status {
    add(writer, name, |text| {
        let bytes = bytes.bytes("bytes")?;
        memory::reserve(text, bytes.len() / 3 * 4 + 64);
        json::push_base64(text, bytes);
        Ok(())
    })
}

/// A value that is JSON already. It is checked, and must not be this writer's own view.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_json(writer: Option<&mut Writer>, name: Name, json: Str) -> Status {
    add(writer, name, |text| json.json("json").map(|json| text.push_str(&json)))
}

/// Closes whatever is open and gives the JSON, or the message of a failure, which is not JSON. `writer` owns the view
/// until it is next changed.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_view(writer: Option<&mut Writer>) -> Str<'_> {
    let Some(writer) = writer else { return Str::new(FAILED) };
    quietly(|| while writer.end().is_some() {});
    Str::new(&writer.text)
}

/// FERRULE_OK unless a step has failed.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_status(writer: Option<&Writer>) -> Status {
    if writer.is_some_and(|writer| !writer.failed) { FERRULE_OK } else { FERRULE_INVALID }
}

/// Empties the writer and forgets any failure. It keeps its memory for the next value.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_reset(writer: Option<&mut Writer>) {
    if let Some(writer) = writer {
        writer.text.clear();
        writer.open.clear();
        writer.name = None;
        writer.failed = false;
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_writer_free(writer: Option<Box<Writer>>) {
    quietly(|| writer.map(|writer| memory::release(writer.text)));
}
