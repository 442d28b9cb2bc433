//! The inside of JSON strings: finding what needs an escape, and writing and reading escapes.

use std::fmt::Write as _;

use wide::u8x16;

/// A bit for each of the 16 bytes from `at` on that a JSON string cannot simply carry: a quote, a backslash, a control
/// character, or the lead byte of U+0085, U+2028 and U+2029, which some readers take for line ends.
#[inline(always)]
pub(super) fn specials(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    hits(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)))
}

#[inline(always)]
fn hits(chunk: [u8; 16]) -> u64 {
    let chunk = u8x16::from_array(chunk);
    let hits = chunk.simd_eq(u8x16::splat(b'"'))
        | chunk.simd_eq(u8x16::splat(b'\\'))
        | chunk.min(u8x16::splat(0x1f)).simd_eq(chunk)
        | (chunk | u8x16::splat(0x20)).simd_eq(u8x16::splat(0xe2));
    u64::from(hits.to_bitmask())
}

/// Fewer than 16 bytes, followed by spaces. They are joined in registers: a wide load of narrow stores would stall.
#[inline]
fn padded(rest: &[u8]) -> [u8; 16] {
    fn ends<const N: usize>(rest: &[u8]) -> Option<u128> {
        let widen = |part: &[u8; N]| part.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
        Some(u128::from(widen(rest.first_chunk()?)) | u128::from(widen(rest.last_chunk()?)) << (8 * (rest.len() - N)))
    }
    let bytes = ends::<8>(rest).or_else(|| ends::<4>(rest)).or_else(|| ends::<2>(rest)).or_else(|| ends::<1>(rest));
    (bytes.unwrap_or(0) | u128::from_le_bytes([b' '; 16]) << (8 * rest.len())).to_le_bytes()
}

/// The offsets of the [`specials`] in some text. They are found 64 bytes at a time, so that where there are many, the
/// search for one does not wait for the handling of the last.
pub(super) struct Specials<'a> {
    bytes: &'a [u8],
    base: usize,
    mask: u64,
}

impl<'a> Specials<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8], base: usize) -> Self {
        Self { bytes, base, mask: Self::block(bytes, base) }
    }

    #[inline(always)]
    fn block(bytes: &[u8], base: usize) -> u64 {
        let rest = bytes.get(base..).unwrap_or_default();
        match rest.as_chunks().0 {
            [a, b, c, d, ..] => hits(*a) | hits(*b) << 16 | hits(*c) << 32 | hits(*d) << 48,
            _ => Self::tail(rest),
        }
    }

    #[inline(never)]
    fn tail(rest: &[u8]) -> u64 {
        let (chunks, last) = rest.as_chunks();
        chunks.iter().rfold(hits(padded(last)), |mask, chunk| mask << 16 | hits(*chunk))
    }
}

impl Iterator for Specials<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            self.base += 64;
            if self.base >= self.bytes.len() {
                return None;
            }
            self.mask = Self::block(self.bytes, self.base);
        }
        let at = self.base + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(at)
    }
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

/// Appends `text[from..to]`. A short piece is copied at a fixed size and cut, which needs no call to `memcpy`.
#[inline(always)]
fn push_piece(out: &mut String, text: &str, from: usize, to: usize) {
    match text.get(from..from + 32).filter(|_| to - from <= 32) {
        Some(more) => {
            let length = out.len() + to - from;
            out.push_str(more);
            out.truncate(length);
        }
        None => out.push_str(&text[from..to]),
    }
}

/// Appends `text` as a JSON string.
pub fn push_string(out: &mut String, text: &str) {
    out.reserve(text.len() + text.len() / 8 + 34);
    out.push('"');
    let (bytes, mut from) = (text.as_bytes(), 0);
    for at in Specials::new(bytes, 0) {
        let byte = bytes[at];
        push_piece(out, text, from, at);
        from = at + 1;
        match byte {
            b'"' => out.push_str("\\\""),
            b'\\' => out.push_str("\\\\"),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            0..0x20 => _ = write!(out, "\\u{byte:04x}"),
            _ => {
                let (escape, length) = separator(&bytes[at..]).unwrap_or_default();
                out.push_str(escape);
                from = at + length;
            }
        }
    }
    out.push_str(&text[from..]);
    out.push('"');
}

/// Appends `bytes` as a JSON string of their Base64.
pub fn push_base64(out: &mut String, bytes: &[u8]) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    let engine = base64::engine::Simd::standard(base64::engine::general_purpose::PAD);
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let engine = base64::engine::general_purpose::STANDARD;
    out.push('"');
    base64::Engine::encode_string(&engine, bytes, out);
    out.push('"');
}

/// Decodes what stands between the quotes of a checked string.
pub(super) fn unescape(inside: &str) -> String {
    let (bytes, mut out, mut from) = (inside.as_bytes(), String::with_capacity(inside.len() + 32), 0);
    for at in Specials::new(bytes, 0) {
        if at < from || bytes[at] != b'\\' {
            continue;
        }
        push_piece(&mut out, inside, from, at);
        let (character, length) = match bytes.get(at + 1) {
            Some(b'n') => ('\n', 2),
            Some(b'r') => ('\r', 2),
            Some(b't') => ('\t', 2),
            Some(b'b') => ('\u{8}', 2),
            Some(b'f') => ('\u{c}', 2),
            Some(b'u') => {
                let (character, length) = unicode_escape(bytes, at).unwrap_or((None, 2));
                (character.unwrap_or(char::REPLACEMENT_CHARACTER), length)
            }
            Some(other @ 0..0x80) => (char::from(*other), 2),
            _ => ('\\', 1),
        };
        out.push(character);
        from = at + length;
    }
    out.push_str(&inside[from..]);
    out
}

/// Rewrites valid JSON so that it fits on one line for every reader, with U+FFFD for each lone surrogate.
pub fn clean(text: &str) -> String {
    let (bytes, mut out, mut from) = (text.as_bytes(), String::with_capacity(text.len()), 0);
    let mut resume = 0;
    for at in Specials::new(bytes, 0) {
        let (replacement, length) = match &bytes[at..] {
            _ if at < resume => continue,
            // In valid JSON a raw line break stands between tokens, and so does the indentation after it.
            [b'\n' | b'\r', rest @ ..] => {
                (Some(""), 1 + rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count())
            }
            [b'\\', ..] => match unicode_escape(bytes, at) {
                Some((character, length)) => (character.is_none().then_some("\\ufffd"), length),
                None => (None, 2),
            },
            rest => separator(rest).map_or((None, 1), |(escape, length)| (Some(escape), length)),
        };
        resume = at + length;
        if let Some(replacement) = replacement {
            out.extend([&text[from..at], replacement]);
            from = resume;
        }
    }
    out.push_str(&text[from..]);
    out
}
