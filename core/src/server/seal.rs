//! `requestState`: what the client carries between rounds, where it can neither read nor change it.
//!
//! The format is Base64url of a version byte, a nonce, and ChaCha20-Poly1305 of `[expiry in ms, state]`. The caller,
//! the method, the name and the arguments are authenticated with it, so it opens for that request alone.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::wire::json::{self, Json};
use crate::{Error, Result, random};

const FORMAT: u8 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sealed {
    /// A handler waits under this ticket.
    Parked { ticket: u64 },
    /// The handler runs again with these answers, and those that the client brings for the keys in `asked`.
    Replay { answers: Json, asked: Vec<String> },
    /// The author's own.
    Own { state: String },
}

/// The request that a state belongs to.
pub struct Binding<'a> {
    pub subject: Option<&'a str>,
    pub method: &'a str,
    pub name: &'a str,
    pub arguments: &'a str,
}

impl Binding<'_> {
    fn aad(&self) -> Aad<String> {
        let mut text = Json::of(&(FORMAT, self.subject, self.method, self.name)).into_string();
        json::push_canonical(&mut text, self.arguments);
        Aad::from(text)
    }
}

/// The first key seals; any opens.
pub struct Sealer(Vec<LessSafeKey>);

fn now() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis()
}

impl Sealer {
    /// With no secrets, a random one.
    pub fn new(secrets: &[String]) -> Self {
        let random = secrets.is_empty().then(random::token);
        let key =
            |secret: &String| UnboundKey::new(&CHACHA20_POLY1305, digest(&SHA256, secret.as_bytes()).as_ref()).ok();
        Self(secrets.iter().chain(&random).filter_map(key).map(LessSafeKey::new).collect())
    }

    pub fn seal(&self, state: &Sealed, binding: &Binding<'_>, life: Duration) -> String {
        let nonce: [u8; NONCE_LEN] = std::array::from_fn({
            let bytes = random::bytes();
            move |index| bytes[index]
        });
        let mut body = Json::of(&(now() + life.as_millis(), state)).into_string().into_bytes();
        let sealed = self.0[0].seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), binding.aad(), &mut body);
        sealed.expect("a state is far shorter than the cipher's limit");
        URL_SAFE_NO_PAD.encode([&[FORMAT][..], &nonce, &body].concat())
    }

    pub fn open(&self, text: &str, binding: &Binding<'_>) -> Result<Sealed> {
        let bytes = URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let open = |key: &LessSafeKey| {
            let (nonce, body) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk()?;
            serde_json::from_slice::<(u128, Sealed)>(
                key.open_in_place(Nonce::assume_unique_for_key(*nonce), binding.aad(), &mut body.to_vec()).ok()?,
            )
            .ok()
        };
        match self.0.iter().find_map(open) {
            Some((expiry, state)) if now() <= expiry => Ok(state),
            Some(_) => Err(Error::invalid_params(
                "The requestState has expired (the server's question_timeout has passed); make the call again",
            )),
            None => Err(Error::invalid_params(
                "Invalid requestState: it was changed, or belongs to another caller, request or server process (several workers need a shared store)",
            )),
        }
    }
}
