//! A checking cursor over JSON text that hands out slices and builds nothing.
//!
//! serde_json's `RawValue` reads a nested member once for each level above it, has a fixed depth limit, and cannot say
//! whether text is safe to put on a line. One pass of this does all three.

use std::borrow::Cow;

use wide::u8x16;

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

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth_left: usize,
    /// What was read has a line break, a Unicode line separator or a lone surrogate: see [`clean`].
    pub dirty: bool,
    /// What was read nests past the limit. That part was skipped unchecked, so that an id after it can still be found.
    pub too_deep: bool,
}

/// The offset of the first byte from `at` on that a JSON string cannot simply carry: a quote, a backslash, a control
/// character, or the lead byte of U+0085, U+2028 and U+2029, which some readers take for line ends.
#[inline]
pub(super) fn find_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        let chunk = u8x16::from_array(*chunk);
        let hits = chunk.simd_eq(u8x16::splat(b'"'))
            | chunk.simd_eq(u8x16::splat(b'\\'))
            | chunk.min(u8x16::splat(0x1f)).simd_eq(chunk)
            | (chunk | u8x16::splat(0x20)).simd_eq(u8x16::splat(0xe2));
        match hits.to_bitmask() {
            0 => at += 16,
            mask => return at + mask.trailing_zeros() as usize,
        }
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20 | 0xc2 | 0xe2)) {
        at += 1;
    }
    at
}

/// The escape for the Unicode line separator that `bytes` starts with, and that separator's length.
#[inline]
pub(super) fn separator(bytes: &[u8]) -> Option<(&'static str, usize)> {
    match bytes {
        [0xc2, 0x85, ..] => Some(("\\u0085", 2)),
        [0xe2, 0x80, 0xa8, ..] => Some(("\\u2028", 3)),
        [0xe2, 0x80, 0xa9, ..] => Some(("\\u2029", 3)),
        _ => None,
    }
}

/// The character of the `\u` escape at `at` (`None` for a lone surrogate), and the escape's length.
pub(super) fn unicode_escape(bytes: &[u8], at: usize) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
    };
    Some(match unit(at)? {
        high @ 0xd800..0xdc00 => match unit(at + 6) {
            Some(low @ 0xdc00..0xe000) => (char::from_u32(0x10000 + ((high - 0xd800) << 10) + low - 0xdc00), 12),
            _ => (None, 6),
        },
        other => (char::from_u32(other), 6),
    })
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, max_depth: usize) -> Self {
        Self { text, at: 0, depth_left: max_depth.min(DEPTH_CEILING), dirty: false, too_deep: false }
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
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<(), Flaw> {
        if self.eat(byte) { Ok(()) } else { Err(Flaw(self.at)) }
    }

    pub fn end(&mut self) -> Result<(), Flaw> {
        if self.peek().is_none() { Ok(()) } else { Err(Flaw(self.at)) }
    }

    /// Skips a string, and says whether it has escapes.
    #[inline]
    fn string(&mut self) -> Result<bool, Flaw> {
        self.expect(b'"')?;
        let bytes = self.text.as_bytes();
        let (mut at, mut escaped) = (self.at, false);
        loop {
            at = find_special(bytes, at);
            match bytes.get(at) {
                Some(b'"') => {
                    self.at = at + 1;
                    return Ok(escaped);
                }
                Some(b'\\') => {
                    escaped = true;
                    at += match bytes.get(at + 1) {
                        Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
                        _ => {
                            let (character, length) = unicode_escape(bytes, at).ok_or(Flaw(at))?;
                            self.dirty |= character.is_none();
                            length
                        }
                    };
                }
                Some(0xc2 | 0xe2) => {
                    self.dirty |= separator(&bytes[at..]).is_some();
                    at += 1;
                }
                _ => return Err(Flaw(at)),
            }
        }
    }

    #[inline]
    fn number(&mut self) -> Result<(), Flaw> {
        let bytes = self.text.as_bytes();
        let digits = |from: usize| match bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(Flaw(from)),
            count => Ok(from + count),
        };
        let mut at = self.at + usize::from(bytes[self.at] == b'-');
        at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
        if bytes.get(at) == Some(&b'.') {
            at = digits(at + 1)?;
        }
        if matches!(bytes.get(at), Some(b'e' | b'E')) {
            at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
        }
        self.at = at;
        Ok(())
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
    pub fn value(&mut self) -> Result<&'a str, Flaw> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'{' | b'[') => self.container()?,
            other => self.scalar(other)?,
        }
        Ok(&self.text[start..self.at])
    }

    #[inline]
    fn scalar(&mut self, first: Option<u8>) -> Result<(), Flaw> {
        match first {
            Some(b'"') => self.string().map(drop),
            Some(b'-' | b'0'..=b'9') => self.number(),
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
    pub(super) fn key(&mut self) -> Result<Cow<'a, str>, Flaw> {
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
        Ok(&self.text[start..self.at])
    }
}

/// Decodes what stands between the quotes of a checked string.
pub(super) fn unescape(inside: &str) -> String {
    let (bytes, mut out, mut from) = (inside.as_bytes(), String::with_capacity(inside.len()), 0);
    let mut at = 0;
    loop {
        at = find_special(bytes, at);
        let (character, length) = match bytes.get(at..) {
            Some([b'\\', b'u', ..]) => unicode_escape(bytes, at).unwrap_or((None, 2)),
            Some([b'\\', letter @ 0..0x80, ..]) => {
                let byte = match letter {
                    b'b' => 8,
                    b'f' => 12,
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b't' => b'\t',
                    other => *other,
                };
                (Some(char::from(byte)), 2)
            }
            Some([_, ..]) => {
                at += 1;
                continue;
            }
            _ => break,
        };
        out.push_str(&inside[from..at]);
        out.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        at += length;
        from = at;
    }
    out.push_str(&inside[from..]);
    out
}

/// Rewrites valid JSON so that it fits on one line for every reader, with U+FFFD for each lone surrogate.
pub fn clean(text: &str) -> String {
    let (bytes, mut out, mut from) = (text.as_bytes(), String::with_capacity(text.len()), 0);
    let mut at = 0;
    loop {
        at = find_special(bytes, at);
        let (replacement, length) = match bytes.get(at..) {
            // In valid JSON a raw line break stands between tokens, and so does the indentation after it.
            Some([b'\n' | b'\r', rest @ ..]) => {
                (Some(""), 1 + rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count())
            }
            Some([b'\\', ..]) => match unicode_escape(bytes, at) {
                Some((character, length)) => (character.is_none().then_some("\\ufffd"), length),
                None => (None, 2),
            },
            Some(rest @ [_, ..]) => separator(rest).map_or((None, 1), |(escape, length)| (Some(escape), length)),
            _ => break,
        };
        if let Some(replacement) = replacement {
            out.push_str(&text[from..at]);
            out.push_str(replacement);
            from = at + length;
        }
        at += length;
    }
    out.push_str(&text[from..]);
    out
}
