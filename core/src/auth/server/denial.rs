//! Why a request was not let in, and how HTTP says so (RFC 6750, section 3).

use http::StatusCode;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// What cannot stand inside a quoted parameter.
const UNQUOTABLE: &AsciiSet = &CONTROLS.add(b'"').add(b'\\');

#[derive(Clone, Debug)]
pub(crate) enum Denial {
    NoToken,
    BadToken(&'static str),
    /// The caller lacks some of these.
    Scopes(Vec<String>),
    /// The check itself failed, for a reason that only the log gets. A 401 would make clients drop a good token.
    Unavailable(String),
}

impl Denial {
    pub(super) const UNKNOWN_TOKEN: Self = Self::BadToken("the token is not known or no longer active");

    pub fn status(&self) -> StatusCode {
        match self {
            Self::NoToken | Self::BadToken(_) => StatusCode::UNAUTHORIZED,
            Self::Scopes(_) => StatusCode::FORBIDDEN,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::NoToken => "unauthorized",
            Self::BadToken(_) => "invalid_token",
            Self::Scopes(_) => "insufficient_scope",
            Self::Unavailable(_) => "temporarily_unavailable",
        }
    }

    pub fn description(&self) -> String {
        match self {
            Self::NoToken => "this server needs a bearer token in the Authorization header".into(),
            Self::BadToken(why) => (*why).into(),
            Self::Scopes(scopes) => format!("this needs the scopes: {}", scopes.join(" ")),
            Self::Unavailable(_) => "the server cannot check tokens just now; try again".into(),
        }
    }

    pub(super) fn challenge(&self, required_scopes: &[String], metadata_url: Option<&str>) -> Option<String> {
        let mut scopes = required_scopes.to_vec();
        let mut parameters = match self {
            Self::Unavailable(_) => return None,
            // A caller who sent nothing has made no error.
            Self::NoToken => vec![("realm", "mcp".into())],
            _ => vec![("error", self.code().into()), ("error_description", self.description())],
        };
        if let Self::Scopes(needed) = self {
            scopes.extend(needed.iter().filter(|scope| !required_scopes.contains(scope)).cloned());
        }
        if !scopes.is_empty() {
            parameters.push(("scope", scopes.join(" ")));
        }
        parameters.extend(metadata_url.map(|url| ("resource_metadata", url.into())));
        let quoted = |(name, value): &(&str, String)| format!("{name}=\"{}\"", utf8_percent_encode(value, UNQUOTABLE));
        Some(format!("Bearer {}", parameters.iter().map(quoted).collect::<Vec<_>>().join(", ")))
    }
}
