//! Line framing and server-sent events, fed in pieces, against plain readers that see the whole stream at once.
//!
//! The input's first byte sets the size limit, the next two the sizes of the pieces, and the rest is the stream.

use std::time::Duration;

use ferrule::wire::lines::{Frame, Lines};
use ferrule::wire::{MAX_DEPTH, sse};

/// How much of each end of an oversized message is kept.
const GLIMPSE: usize = 256;
/// The longest stream whose fields are sure to be kept whole.
const UNCUT: usize = 4096;

#[derive(Debug, PartialEq)]
enum Seen {
    Whole(Vec<u8>),
    Head(Vec<u8>),
    Tail(Vec<u8>),
}

fn see(frame: &Frame<'_>, max: usize) -> Seen {
    frame.read(max, MAX_DEPTH, |_| ());
    match *frame {
        Frame::Whole(bytes) => Seen::Whole(bytes.into()),
        Frame::Head(bytes) => Seen::Head(bytes.into()),
        Frame::Tail { tail, .. } => Seen::Tail(tail.into()),
    }
}

fn frames_of(message: &[u8], max: usize) -> Vec<Seen> {
    if message.len() > max {
        let tail = &message[message.len().saturating_sub(GLIMPSE)..];
        vec![Seen::Head(message[..GLIMPSE.min(max)].into()), Seen::Tail(tail.into())]
    } else if message.trim_ascii().is_empty() {
        Vec::new()
    } else {
        vec![Seen::Whole(message.into())]
    }
}

fn pieces(mut stream: &[u8], sizes: [u8; 2]) -> impl Iterator<Item = &[u8]> {
    // The first size may be zero: an empty read must change nothing.
    [sizes[0].into(), usize::from(sizes[1]) + 1].into_iter().cycle().map_while(move |size: usize| {
        (!stream.is_empty()).then_some(())?;
        stream.split_off(..size.min(stream.len()))
    })
}

pub fn check_lines(input: &[u8]) {
    let Some((&[max, first, second], stream)) = input.split_first_chunk() else { return };
    let max = usize::from(max) * 4;
    let (mut lines, mut seen) = (Lines::new(max), Vec::new());
    let mut take = |frame: Frame<'_>| seen.push(see(&frame, max));
    pieces(stream, [first, second]).for_each(|piece| lines.feed(piece, &mut take));
    lines.finish(&mut take);
    let expected: Vec<_> = stream.split(|&byte| byte == b'\n').flat_map(|line| frames_of(line, max)).collect();
    assert_eq!(seen, expected);
}

#[derive(Debug, Default, PartialEq)]
struct Events {
    ended: Vec<(String, Seen)>,
    last_id: Option<String>,
    retry: Option<Duration>,
}

fn parse<'a>(pieces: impl Iterator<Item = &'a [u8]>, max: usize) -> Events {
    let (mut parser, mut ended) = (sse::Parser::new(max), Vec::new());
    // A head comes before its event is complete, and so perhaps before its name.
    let mut take = |name: &str, frame: Frame<'_>| match see(&frame, max) {
        Seen::Head(_) => {}
        seen => ended.push((name.to_owned(), seen)),
    };
    pieces.for_each(|piece| parser.feed(piece, &mut take));
    Events { ended, last_id: parser.last_id, retry: parser.retry }
}

/// The HTML standard's "interpreting an event stream".
fn interpret(stream: &[u8], max: usize) -> Events {
    let mut rest = stream.strip_prefix(b"\xef\xbb\xbf").unwrap_or(stream);
    let (mut events, mut data, mut name, mut id) = (Events::default(), Vec::new(), String::new(), String::new());
    while let Some(end) = rest.iter().position(|byte| b"\r\n".contains(byte)) {
        let line = &rest[..end];
        rest = &rest[end + if rest[end..].starts_with(b"\r\n") { 2 } else { 1 }..];
        let mut halves = line.splitn(2, |&byte| byte == b':');
        let (field, value) = (halves.next().unwrap(), halves.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = String::from_utf8_lossy(value).into_owned();
        match field {
            _ if line.is_empty() => {
                events.last_id = Some(id.clone()).filter(|id| !id.is_empty());
                let last = frames_of(&std::mem::take(&mut data).join(&b'\n'), max).pop();
                let name = std::mem::take(&mut name);
                events.ended.extend(last.map(|seen| (name, seen)));
            }
            b"data" => data.push(value),
            b"event" => name = text,
            b"id" if !value.contains(&0) => id = text,
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                events.retry = text.parse().map(Duration::from_millis).ok().or(events.retry);
            }
            _ => {}
        }
    }
    events
}

pub fn check_events(input: &[u8]) {
    let Some((&[max, first, second], stream)) = input.split_first_chunk() else { return };
    let max = usize::from(max) * 4;
    let expected = if stream.len() <= UNCUT { interpret(stream, max) } else { parse([stream].into_iter(), max) };
    assert_eq!(parse(pieces(stream, [first, second]), max), expected);

    let data = String::from_utf8_lossy(stream).replace(['\r', '\n'], "");
    let mut written = String::from(sse::KEEP_ALIVE);
    sse::push_event(&mut written, "message", Some("7"), &data);
    let ended = frames_of(data.as_bytes(), max).pop().map(|seen| ("message".to_owned(), seen)).into_iter().collect();
    let expected = Events { ended, last_id: Some("7".into()), retry: None };
    assert_eq!(parse(pieces(written.as_bytes(), [first, second]), max), expected);
}
