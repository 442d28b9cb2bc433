//! Splits a byte stream at line feeds. Any split of the stream into reads gives the same frames.

use super::envelope::{self, Bad, Message};
use crate::Error;

/// How much of each end of an oversized message is searched for its id.
const GLIMPSE: usize = 256;
/// A buffer that grew past this is given back once its message is done.
const KEEP: usize = 1 << 20;

/// A message's bytes, or what is left of one that passed the size limit.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Whole(&'a [u8]),
    /// The start of an oversized message, given as soon as the limit is passed.
    Head(&'a [u8]),
    /// The end of that message.
    Tail {
        head: &'a [u8],
        tail: &'a [u8],
    },
}

impl Frame<'_> {
    /// Hands `take` the message in this frame. An oversized one is refused once for its head and, if that held no id,
    /// once more for a tail that does.
    pub fn read(&self, max_size: usize, max_depth: usize, take: impl FnOnce(Message<'_>)) {
        let too_large = || Error::limit("The message is too large", "max_message_size", max_size);
        match *self {
            Frame::Whole(bytes) => envelope::read(bytes, max_depth, take),
            Frame::Head(head) => envelope::unreadable(head, too_large(), take),
            Frame::Tail { head, tail } => envelope::unreadable(head, too_large(), |message| {
                if let (Message::Bad(bad @ Bad { id: None, .. }), Some(id)) = (message, envelope::trailing_id(tail)) {
                    take(Message::Bad(Bad { id: Some(&id), ..bad }));
                }
            }),
        }
    }
}

/// Gathers one message from its pieces, in bounded memory.
pub struct Gather {
    pub(super) max: usize,
    bytes: Vec<u8>,
    /// Set once the limit is passed; `bytes` then holds only the latest few.
    head: Option<Vec<u8>>,
}

impl Gather {
    pub fn new(max: usize) -> Self {
        Self { max, bytes: Vec::new(), head: None }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.head.is_none()
    }

    pub fn push(&mut self, piece: &[u8], take: &mut impl FnMut(Frame<'_>)) {
        if self.head.is_none() {
            if self.bytes.len() + piece.len() <= self.max {
                return self.bytes.extend_from_slice(piece);
            }
            let head = self.bytes.iter().chain(piece).take(GLIMPSE.min(self.max)).copied().collect();
            take(Frame::Head(self.head.insert(head)));
        }
        let piece = &piece[piece.len().saturating_sub(GLIMPSE)..];
        let kept = self.bytes.len().saturating_sub(GLIMPSE - piece.len());
        self.bytes = [&self.bytes[kept..], piece].concat();
    }

    pub fn finish(&mut self, take: &mut impl FnMut(Frame<'_>)) {
        match self.head.take() {
            Some(head) => take(Frame::Tail { head: &head, tail: &self.bytes }),
            None if self.bytes.trim_ascii().is_empty() => {}
            None => take(Frame::Whole(&self.bytes)),
        }
        self.bytes.clear();
        self.bytes.shrink_to(KEEP);
    }
}

pub struct Lines(Gather);

impl Lines {
    pub fn new(max_size: usize) -> Self {
        Self(Gather::new(max_size))
    }

    /// Hands over each line that `bytes` completes. Blank ones are skipped.
    pub fn feed(&mut self, mut bytes: &[u8], take: &mut impl FnMut(Frame<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            let line = &bytes[..end];
            if !self.0.is_empty() || line.len() > self.0.max {
                self.0.push(line, take);
                self.0.finish(take);
            } else if !line.trim_ascii().is_empty() {
                take(Frame::Whole(line));
            }
            bytes = &bytes[end + 1..];
        }
        self.0.push(bytes, take);
    }

    /// The stream has ended: a last line with no line feed counts too.
    pub fn finish(&mut self, take: &mut impl FnMut(Frame<'_>)) {
        self.0.finish(take);
    }
}
