//! A checking cursor over JSON text that hands out slices and builds nothing.
//!
//! serde_json's `RawValue` reads a nested member once for each level above it, has a fixed depth limit, and cannot say
//! whether text is safe to put on a line. One pass of this does all three.

use std::borrow::Cow;

pub use super::text::clean;
use super::text::{Specials, separator, specials, unescape, unicode_escape};

/// The most that `max_depth` can be.
pub const DEPTH_CEILING: usize = 1024;

pub fn check_depth(max_depth: usize) -> crate::Result<()> {
    match (8..=DEPTH_CEILING).contains(&max_depth) {
        true => Ok(()),
        false => Err(crate::Error::invalid(format!("max_depth must be between 8 and {DEPTH_CEILING}"))),
    }
}

/// The text is not JSON; the flaw is at this offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flaw(pub usize);

/// Text that is expected often enough to be worth comparing in one step.
pub(crate) struct Literal {
    bytes: u128,
    mask: u128,
    length: usize,
}

impl Literal {
    /// One of more than 16 bytes matches nothing.
    pub fn new(text: &str) -> Self {
        let mut bytes = [0; 16];
        match bytes.get_mut(..text.len()).map(|start| start.copy_from_slice(text.as_bytes())) {
            Some(()) => {
                let mask = u128::MAX.checked_shr(128 - 8 * text.len() as u32).unwrap_or(0);
                Self { bytes: u128::from_le_bytes(bytes), mask, length: text.len() }
            }
            None => Self { bytes: 1, mask: 0, length: 0 },
        }
    }
}

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth_left: usize,
    /// What was read has a line break, a Unicode line separator or a lone surrogate: see [`clean`].
    pub dirty: bool,
    /// What was read nests past the limit. That part was skipped unchecked, so that an id after it can still be found.
    pub too_deep: bool,
    /// What was read has a number that may be past the range of a double.
    pub(crate) vast: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, max_depth: usize) -> Self {
        Self { text, at: 0, depth_left: max_depth.min(DEPTH_CEILING), dirty: false, too_deep: false, vast: false }
    }

    /// The first byte of what comes next.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.as_bytes().get(self.at).copied() {
                Some(b' ' | b'\t') => {}
                Some(b'\n' | b'\r') => self.dirty = true,
                other => return other,
            }
            self.at += 1;
        }
    }

    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.at
    }

    /// What has been read from the offset `start` on.
    #[inline]
    pub(crate) fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    #[inline]
    pub(crate) fn eat(&mut self, byte: u8) -> bool {
        // Most JSON has no white space, and a branch lets the processor run ahead where an addition would make it wait.
        if self.text.as_bytes().get(self.at) != Some(&byte) && self.peek() != Some(byte) {
            return false;
        }
        self.at += 1;
        true
    }

    /// Skips `literal` if it comes next. It may be missed near the end of the text.
    #[inline]
    pub(crate) fn skip(&mut self, literal: &Literal) -> bool {
        let next = self.text.as_bytes()[self.at..].first_chunk();
        if next.is_none_or(|next| u128::from_le_bytes(*next) & literal.mask != literal.bytes) {
            return false;
        }
        self.at += literal.length;
        true
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Flaw> {
        if self.eat(byte) { Ok(()) } else { Err(Flaw(self.at)) }
    }

    pub fn end(&mut self) -> Result<(), Flaw> {
        if self.peek().is_none() { Ok(()) } else { Err(Flaw(self.at)) }
    }

    /// Skips a string, and says whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, Flaw> {
        self.expect(b'"')?;
        // Most are short and plain.
        let (bytes, first) = (self.text.as_bytes(), specials(self.text.as_bytes(), self.at));
        let end = self.at + first.trailing_zeros() as usize;
        if first == 0 || bytes[end] != b'"' {
            return self.long_string();
        }
        self.at = end + 1;
        Ok(false)
    }

    fn long_string(&mut self) -> Result<bool, Flaw> {
        let bytes = self.text.as_bytes();
        // Where the last escape ended; 0 if there has been none.
        let mut resume = 0;
        for at in Specials::new(bytes, self.at) {
            match bytes[at] {
                _ if at < resume => {}
                b'"' => {
                    self.at = at + 1;
                    return Ok(resume > 0);
                }
                b'\\' if matches!(bytes.get(at + 1), Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't')) => {
                    resume = at + 2
                }
                b'\\' => {
                    let (character, length) = unicode_escape(bytes, at).ok_or(Flaw(at))?;
                    self.dirty |= character.is_none();
                    resume = at + length;
                }
                0..0x20 => return Err(Flaw(at)),
                _ => self.dirty |= separator(&bytes[at..]).is_some(),
            }
        }
        Err(Flaw(bytes.len()))
    }

    /// Skips a number, and says whether it has neither a fraction nor an exponent.
    #[inline(always)]
    pub(crate) fn number(&mut self) -> Result<bool, Flaw> {
        let bytes = self.text.as_bytes();
        let digits = |from: usize| match bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(Flaw(from)),
            count => Ok(from + count),
        };
        let mut at = self.at + usize::from(bytes[self.at] == b'-');
        at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
        let whole = at;
        if bytes.get(at) == Some(&b'.') {
            at = digits(at + 1)?;
        }
        if matches!(bytes.get(at), Some(b'e' | b'E')) {
            let exponent = at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-')));
            at = digits(exponent)?;
            self.vast |= at - exponent > 2;
        }
        // Up to here, two digits of exponent keep it below 1e308.
        if whole - self.at > 200 {
            self.vast = true;
        }
        self.at = at;
        Ok(at == whole)
    }

    #[inline]
    fn word(&mut self, word: &str) -> Result<(), Flaw> {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(Flaw(self.at));
        }
        self.at += word.len();
        Ok(())
    }

    #[cold]
    fn skip_too_deep(&mut self) -> Result<(), Flaw> {
        self.too_deep = true;
        let mut depth = 0_usize;
        loop {
            match self.text.as_bytes().get(self.at).ok_or(Flaw(self.at))? {
                b'"' => {
                    self.string()?;
                    continue;
                }
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                _ => {}
            }
            self.at += 1;
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Checks the next value and returns its text.
    #[inline]
    pub fn value(&mut self) -> Result<&'a str, Flaw> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'{' | b'[') => self.container()?,
            other => self.scalar(other)?,
        }
        Ok(self.since(start))
    }

    #[inline(always)]
    pub(crate) fn scalar(&mut self, first: Option<u8>) -> Result<(), Flaw> {
        match first {
            Some(b'"') => self.string().map(drop),
            Some(b'-' | b'0'..=b'9') => self.number().map(drop),
            Some(b't') => self.word("true"),
            Some(b'f') => self.word("false"),
            _ => self.word("null"),
        }
    }

    fn container(&mut self) -> Result<(), Flaw> {
        // One bit for each open container, set for an object. A loop, so that input cannot exhaust the stack.
        let mut objects = [0_u64; DEPTH_CEILING / 64];
        let mut depth = 0;
        loop {
            let mut opened = false;
            match self.peek() {
                Some(b'{' | b'[') if depth == self.depth_left => self.skip_too_deep()?,
                Some(open @ (b'{' | b'[')) => {
                    self.at += 1;
                    // In ASCII each closing bracket comes two after its opening one.
                    opened = !self.eat(open + 2);
                    if opened {
                        let (word, bit) = (&mut objects[depth / 64], depth % 64);
                        *word = *word & !(1 << bit) | u64::from(open == b'{') << bit;
                        depth += 1;
                    }
                }
                other => self.scalar(other)?,
            }
            loop {
                let Some(top) = depth.checked_sub(1) else { return Ok(()) };
                let object = objects[top / 64] >> (top % 64) & 1 == 1;
                if opened || self.eat(b',') {
                    if object {
                        self.string()?;
                        self.expect(b':')?;
                    }
                    break;
                }
                self.expect(if object { b'}' } else { b']' })?;
                depth = top;
            }
        }
    }

    /// Reads a member's name and its colon.
    #[inline]
    pub(crate) fn key(&mut self) -> Result<Cow<'a, str>, Flaw> {
        self.peek();
        let start = self.at;
        let escaped = self.string()?;
        let inside = &self.text[start + 1..self.at - 1];
        self.expect(b':')?;
        Ok(if escaped { Cow::Owned(unescape(inside)) } else { Cow::Borrowed(inside) })
    }

    /// Walks an object and returns its text. `member` gets each name, and must read the value.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&str, &mut Self) -> Result<(), Flaw>) -> Result<&'a str, Flaw> {
        if self.depth_left == 0 {
            return self.value();
        }
        self.expect(b'{')?;
        let start = self.at - 1;
        if !self.eat(b'}') {
            self.depth_left -= 1;
            loop {
                let key = self.key()?;
                member(&key, self)?;
                if !self.eat(b',') {
                    break;
                }
            }
            self.depth_left += 1;
            self.expect(b'}')?;
        }
        Ok(self.since(start))
    }
}
