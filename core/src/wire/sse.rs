//! Server-sent events, as the HTML standard defines them. Any split of the stream gives the same events.

use std::time::Duration;

use super::lines::{Frame, Gather};

/// A line other than `data` is cut at this length.
const MAX_FIELD: usize = 4096;

pub const KEEP_ALIVE: &str = ":\r\n";

/// Appends one event. `data` and `id` must have no line break.
pub fn push_event(out: &mut String, name: &str, id: Option<&str>, data: &str) {
    out.reserve(data.len() + 64);
    out.extend(["event: ", name]);
    out.extend(id.into_iter().flat_map(|id| ["\nid: ", id]));
    out.extend(["\ndata: ", data, "\n\n"]);
}

#[derive(PartialEq)]
enum Place {
    /// In a line that is not known to be data.
    Field,
    /// Just after `data:`, where one space is dropped.
    DataStart,
    Data,
}

pub struct Parser {
    place: Place,
    line: Vec<u8>,
    data: Gather,
    has_data: bool,
    name: String,
    id: Option<String>,
    after_cr: bool,
    first_line: bool,
    /// The id of the last complete event, for `Last-Event-ID`.
    pub last_id: Option<String>,
    /// How long the server wants us to wait before we reconnect.
    pub retry: Option<Duration>,
}

impl Parser {
    pub fn new(max_size: usize) -> Self {
        Self {
            place: Place::Field,
            line: Vec::new(),
            data: Gather::new(max_size),
            has_data: false,
            name: String::new(),
            id: None,
            after_cr: false,
            first_line: true,
            last_id: None,
            retry: None,
        }
    }

    /// Forgets a half-read event, for a new connection to the same stream.
    pub fn restart(&mut self) {
        *self = Self { last_id: self.last_id.take(), retry: self.retry, ..Self::new(self.data.max) };
    }

    /// Hands over the name (empty if it has none) and data of each event that `bytes` completes. Those with no data are skipped.
    pub fn feed(&mut self, mut bytes: &[u8], take: &mut impl FnMut(&str, Frame<'_>)) {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_cr) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else { return self.extend_line(bytes, take) };
            self.extend_line(&bytes[..end], take);
            self.end_line(take);
            self.after_cr = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    fn field(&self) -> &[u8] {
        self.line.strip_prefix(b"\xef\xbb\xbf").filter(|_| self.first_line).unwrap_or(&self.line)
    }

    fn push_data(&mut self, piece: &[u8], take: &mut impl FnMut(&str, Frame<'_>)) {
        self.data.push(piece, &mut |frame| take(&self.name, frame));
    }

    fn start_data(&mut self, take: &mut impl FnMut(&str, Frame<'_>)) {
        if std::mem::replace(&mut self.has_data, true) {
            self.push_data(b"\n", take);
        }
        self.place = Place::DataStart;
    }

    fn extend_line(&mut self, mut piece: &[u8], take: &mut impl FnMut(&str, Frame<'_>)) {
        while self.place == Place::Field && !piece.is_empty() {
            let upto = memchr::memchr(b':', piece).map_or(piece.len(), |colon| colon + 1);
            self.line.extend_from_slice(&piece[..upto.min(MAX_FIELD - self.line.len())]);
            piece = &piece[upto..];
            if self.field() == b"data:" {
                self.start_data(take);
            }
        }
        if self.place == Place::DataStart && !piece.is_empty() {
            piece = piece.strip_prefix(b" ").unwrap_or(piece);
            self.place = Place::Data;
        }
        if self.place == Place::Data {
            self.push_data(piece, take);
        }
    }

    fn end_line(&mut self, take: &mut impl FnMut(&str, Frame<'_>)) {
        if self.place == Place::Field {
            let line = String::from_utf8_lossy(self.field()).into_owned();
            let (name, value) = line.split_once(':').unwrap_or((&line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match name {
                "" if line.is_empty() => {
                    self.last_id = self.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
                    self.data.finish(&mut |frame| take(&self.name, frame));
                    self.has_data = false;
                    self.name.clear();
                }
                "data" => self.start_data(take),
                "event" => value.clone_into(&mut self.name),
                "id" if !value.contains('\0') => self.id = Some(value.to_owned()),
                "retry" if !value.starts_with('+') => {
                    self.retry = value.parse().map(Duration::from_millis).ok().or(self.retry);
                }
                _ => {}
            }
        }
        self.line.clear();
        self.place = Place::Field;
        self.first_line = false;
    }
}
