//! Buffered byte streams, shared by the load generator and the floor.

use std::io::{self, ErrorKind, Read, Write};

/// Bytes that have arrived and are not yet consumed.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// How far the search for a line's end has come, so that a huge line is scanned once.
    scanned: usize,
}

impl Buffer {
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    pub fn take(&mut self, count: usize) -> &[u8] {
        self.start += count;
        self.scanned = 0;
        &self.bytes[self.start - count..self.start]
    }

    pub fn line(&mut self) -> Option<&[u8]> {
        match memchr::memchr(b'\n', &self.rest()[self.scanned..]) {
            Some(at) => Some(self.take(self.scanned + at + 1).trim_ascii_end()),
            None => {
                self.scanned = self.rest().len();
                None
            }
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.room(bytes.len())[..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
    }

    fn room(&mut self, least: usize) -> &mut [u8] {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.bytes.len() < self.end + least {
            self.bytes.resize(2 * (self.end + least), 0);
        }
        &mut self.bytes[self.end..]
    }
}

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

/// Two pipes as one stream.
pub struct Pipes<R, W>(pub R, pub W);

impl<R: Read, W> Read for Pipes<R, W> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl<R, W: Write> Write for Pipes<R, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

/// A stream with a buffer in each direction.
pub struct Link {
    stream: Box<dyn Stream>,
    /// TLS holds bytes back, so a short read does not show that the socket is drained.
    tls: bool,
    pub input: Buffer,
    pub output: Buffer,
}

impl Link {
    pub fn new(stream: impl Stream + 'static, tls: bool) -> Self {
        Self { stream: Box::new(stream), tls, input: Buffer::default(), output: Buffer::default() }
    }

    /// Reads once, and says whether more may be waiting. The end of input is an error.
    pub fn fill(&mut self) -> io::Result<bool> {
        let room = self.input.room(1024);
        let size = room.len();
        match unless_blocked(self.stream.read(room))? {
            None => Ok(false),
            Some(0) => Err(ErrorKind::UnexpectedEof.into()),
            Some(count) => {
                self.input.end += count;
                if count == size {
                    self.input.room(size);
                }
                Ok(self.tls || count == size)
            }
        }
    }

    /// Writes as much as the stream will take.
    pub fn flush(&mut self) -> io::Result<()> {
        while !self.output.rest().is_empty() {
            let Some(count @ 1..) = unless_blocked(self.stream.write(self.output.rest()))? else { break };
            self.output.take(count);
        }
        unless_blocked(self.stream.flush()).map(drop)
    }
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}

pub fn header<'a>(headers: &[httparse::Header<'a>], name: &str) -> Option<&'a [u8]> {
    headers.iter().find(|header| header.name.eq_ignore_ascii_case(name)).map(|header| header.value)
}

/// The decimal number that `bytes` starts with, and how many digits it has.
pub fn number(bytes: &[u8]) -> (usize, usize) {
    let digits = bytes.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold((0, 0), |(value, count), digit| (value * 10 + usize::from(digit - b'0'), count + 1))
}
