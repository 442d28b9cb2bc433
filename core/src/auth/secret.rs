//! Text that must not be printed, and the random values and digests made of it.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::HeaderValue;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};

use super::failure;
use crate::Result;

/// A token, password or key. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// As the value of an `Authorization` header.
    pub(super) fn header(&self, scheme: &str) -> Result<HeaderValue> {
        // A token read from a file usually ends in a line break.
        let mut value = HeaderValue::try_from(format!("{scheme} {}", self.0.trim()))
            .map_err(|_| failure("the token holds a control character, which cannot go in an HTTP header"))?;
        value.set_sensitive(true);
        Ok(value)
    }

    /// As the password of HTTP Basic, with both parts form-encoded first (RFC 6749, section 2.3.1).
    pub(super) fn basic_header(&self, client_id: &str) -> Result<HeaderValue> {
        let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        Self(STANDARD.encode(format!("{}:{}", encode(client_id), encode(&self.0)))).header("Basic")
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<redacted>")
    }
}

/// 256 random bits in base64url.
pub(super) fn random() -> Result<String> {
    let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    Ok(URL_SAFE_NO_PAD.encode(bytes.map_err(|_| failure("the system gave no random bytes"))?.expose()))
}

pub(super) fn sha256(text: &str) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(digest(&SHA256, text.as_bytes()).as_ref());
    bytes
}

/// SHA-256 in base64url, as PKCE and DPoP want it.
pub(super) fn fingerprint(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(sha256(text))
}

/// serde quotes a string that has the wrong type, and among these options that string is likely a secret.
pub(super) fn unquoted<E: serde::de::Error>(error: E) -> E {
    let mut message = error.to_string();
    match (message.find('"'), message.rfind('"')) {
        (Some(first), Some(last)) if first < last => {
            message.replace_range(first..=last, "<redacted>");
            E::custom(message)
        }
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::auth::{ClientAuth, ServerAuth};

    #[test]
    fn debug_prints_of_options_hide_every_secret() {
        let server = json!({
            "tokens": {"MARKED": "ada"},
            "jwt": {"issuer": "i", "jwks": {"keys": [{"kty": "oct", "k": "MARKED"}]}},
            "introspection": {"url": "u", "client_secret": "MARKED"},
        });
        let oauth = json!({
            "client_secret": "MARKED",
            "client_credentials": {"private_key": "MARKED"},
            "enterprise": {"id_token": "MARKED", "idp_client_secret": "MARKED"},
            "workload": {"assertion": "MARKED"},
        });
        let server: ServerAuth = serde_json::from_value(server).unwrap();
        let client: ClientAuth = serde_json::from_value(json!({"token": "MARKED", "oauth": oauth})).unwrap();
        let printed = format!("{server:?} {client:#?}");
        assert_eq!((printed.matches("<redacted>").count(), printed.matches("MARKED").count()), (9, 0));
    }
}
