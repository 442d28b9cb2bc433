//! Values that nobody can guess.

use base64::Engine;
use ring::rand::{SystemRandom, generate};

pub fn bytes() -> [u8; 32] {
    generate(&SystemRandom::new()).expect("the system has a source of randomness").expose()
}

/// 144 random bits, safe in a header and in a URL.
pub fn token() -> String {
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(&bytes()[..18])
}

/// 52 random bits, which every JSON reader keeps exactly.
pub fn number() -> u64 {
    bytes().iter().fold(0, |number, byte| number << 8 | u64::from(*byte)) >> 12
}
