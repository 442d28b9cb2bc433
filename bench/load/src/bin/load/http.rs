//! Turns the bytes of HTTP responses into JSON-RPC messages: fixed-length or chunked, JSON or SSE.

use anyhow::{Result, ensure};
use bench_load::{Buffer, header, number};

#[derive(Default, Clone, Copy)]
enum Next {
    #[default]
    Head,
    Body(usize),
    ChunkSize,
    Chunk(usize),
    Trailer,
}

#[derive(Default)]
pub struct Response {
    next: Next,
    status: u16,
    streamed: bool,
    body: Buffer,
    pub session: Option<String>,
}

impl Response {
    /// Consumes `input`, and says whether the response has ended.
    pub fn read(&mut self, input: &mut Buffer, mut deliver: impl FnMut(&[u8]) -> Result<()>) -> Result<bool> {
        let ended = self.decode(input)?;
        while self.streamed
            && let Some(line) = self.body.line()
        {
            if let Some(data) = line.strip_prefix(b"data:").filter(|data| !data.is_empty()) {
                deliver(data)?;
            }
        }
        if ended {
            self.next = Next::Head;
            let body = self.body.take(self.body.rest().len());
            ensure!(self.status < 300, "HTTP {}: {:.800}", self.status, String::from_utf8_lossy(body));
            if self.status == 200 && !self.streamed {
                deliver(body)?;
            }
        }
        Ok(ended)
    }

    fn decode(&mut self, input: &mut Buffer) -> Result<bool> {
        loop {
            self.next = match self.next {
                Next::Head => {
                    let mut headers = [httparse::EMPTY_HEADER; 32];
                    let mut head = httparse::Response::new(&mut headers);
                    let httparse::Status::Complete(size) = head.parse(input.rest())? else { return Ok(false) };
                    let value = |name| header(head.headers, name);
                    self.status = head.code.unwrap_or_default();
                    self.streamed = value("content-type").is_some_and(|kind| kind.starts_with(b"text/event-stream"));
                    if self.session.is_none() {
                        self.session = value("mcp-session-id").map(|id| String::from_utf8_lossy(id).into());
                    }
                    let next = match (value("transfer-encoding"), value("content-length")) {
                        (Some(_), _) => Next::ChunkSize,
                        (None, length) => Next::Body(length.map_or(usize::MAX, |length| number(length).0)),
                    };
                    input.take(size);
                    next
                }
                Next::Body(0) => return Ok(true),
                Next::Chunk(0) => Next::ChunkSize,
                Next::Body(left) | Next::Chunk(left) => {
                    let count = left.min(input.rest().len());
                    if count == 0 {
                        return Ok(false);
                    }
                    self.body.push(input.take(count));
                    if let Next::Body(_) = self.next { Next::Body(left - count) } else { Next::Chunk(left - count) }
                }
                Next::ChunkSize => match input.line() {
                    None => return Ok(false),
                    Some(b"") => Next::ChunkSize,
                    Some(b"0") => Next::Trailer,
                    Some(size) => Next::Chunk(usize::from_str_radix(str::from_utf8(size)?, 16)?),
                },
                Next::Trailer => return Ok(input.line().is_some()),
            };
        }
    }
}
