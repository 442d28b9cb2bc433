//! Which names the server answers to, and which web pages may call it.
//!
//! A page can make a browser send requests to any address that the browser reaches, and by changing its own DNS records
//! can read the answers. `Origin` gives away the first, and `Host` the second.

use std::net::IpAddr;

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, HOST, ORIGIN, VARY,
};
use http::{HeaderValue, StatusCode};
use url::Url;

use super::message::{self, Head, Response};
use crate::server::ServerOptions;
use crate::{Error, Result};

pub(super) struct Sites {
    hosts: Vec<String>,
    origins: Vec<String>,
    /// The endpoint's public URL. Its host and its origin are ours.
    public: Option<Url>,
}

impl Sites {
    pub fn new(options: &ServerOptions, public: Option<Url>) -> Result<Self> {
        if let Some(host) = options.allowed_hosts.iter().find(|host| host.contains('/')) {
            return Err(Error::invalid(format!("allowed_hosts takes names such as mcp.example.com, not {host:?}")));
        }
        let origin = |given: &String| match Url::parse(given) {
            Ok(url) if url.origin().is_tuple() => Ok(url.origin().ascii_serialization()),
            _ if given == "*" || given == "null" || given.contains("://") => Ok(given.clone()),
            _ => Err(Error::invalid(format!("allowed_origins takes origins such as https://a.example, not {given:?}"))),
        };
        let origins = options.allowed_origins.iter().map(origin).collect::<Result<_>>()?;
        Ok(Self { hosts: options.allowed_hosts.clone(), origins, public })
    }

    /// `exposed`: the server is meant to be reached from other machines, under names that it may not know.
    pub fn check(&self, head: &Head, exposed: bool) -> Result<(), String> {
        let host = authority(head);
        let (name, _) = split_port(host);
        let local = is_loopback(name);
        let known = local
            || exposed && self.hosts.is_empty()
            || self.hosts.iter().any(|allowed| matches(allowed, host))
            || self.public.as_ref().and_then(Url::host_str).is_some_and(|public| public.eq_ignore_ascii_case(name));
        if !known {
            return Err(format!("The Host {host:.100?} is not allowed; add it to allowed_hosts"));
        }
        let Some(origin) = head.headers.get(ORIGIN) else { return Ok(()) };
        let origin = origin.to_str().unwrap_or_default();
        let known = self.lists(origin)
            || local && origin.split_once("://").is_some_and(|(_, page)| is_loopback(split_port(page).0))
            || self.public.as_ref().is_some_and(|public| public.origin().ascii_serialization() == origin);
        if known { Ok(()) } else { Err(not_listed(origin)) }
    }

    fn lists(&self, origin: &str) -> bool {
        let page = origin.split_once("://");
        self.origins.iter().any(|allowed| match allowed.split_once("://").zip(page) {
            // Without a port, an origin means the scheme's own and not any.
            Some(((scheme, pattern), (named, page))) => {
                let same_port = split_port(pattern).1.is_some() || split_port(page).1.is_none();
                scheme.eq_ignore_ascii_case(named) && same_port && matches(pattern, page)
            }
            None => allowed == "*" || allowed == origin,
        })
    }

    /// A browser sends no credentials with a preflight, so this comes before any check of them.
    pub fn preflight(&self, head: &Head) -> Result<Response, String> {
        let origin = head.text(ORIGIN).unwrap_or_default();
        if !self.lists(origin) {
            return Err(not_listed(origin));
        }
        let mut response = message::empty(StatusCode::NO_CONTENT);
        let headers = response.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, PUT, PATCH, DELETE"));
        headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
        // Tools name their own Mcp-Param headers, so no fixed list would do.
        if let Some(wanted) = head.headers.get(ACCESS_CONTROL_REQUEST_HEADERS) {
            headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
        }
        Ok(response)
    }

    /// Lets a listed page read the response.
    pub fn share(&self, head: &Head, response: &mut Response) {
        if self.origins.is_empty() {
            return;
        }
        let headers = response.headers_mut();
        headers.append(VARY, HeaderValue::from_static("Origin"));
        if let Some(origin) = head.headers.get(ORIGIN).filter(|it| it.to_str().is_ok_and(|it| self.lists(it))) {
            let exposed = "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After";
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
        }
    }
}

fn not_listed(origin: &str) -> String {
    format!("The Origin {origin:.100?} is not allowed; add it to allowed_origins")
}

/// The host and port that the caller asked for. HTTP/2, in a framework, has no `Host`.
pub(super) fn authority(head: &Head) -> &str {
    head.text(HOST).or(head.uri.authority().map(|it| it.as_str())).unwrap_or("")
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((name, port)) if port == "*" || port.bytes().all(|byte| byte.is_ascii_digit()) => (name, Some(port)),
        _ => (authority, None),
    }
}

fn is_loopback(name: &str) -> bool {
    name == "127.0.0.1"
        || name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case("localhost"))
        || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

/// A pattern is `*`, or a name that may start with `*.`, with no port, `:*` or one port.
fn matches(pattern: &str, authority: &str) -> bool {
    let ((wanted, wanted_port), (name, port)) = (split_port(pattern), split_port(authority));
    let same_name = match wanted.strip_prefix('*') {
        Some(end) if end.is_empty() || end.starts_with('.') => {
            name.get(name.len().saturating_sub(end.len())..).is_some_and(|tail| tail.eq_ignore_ascii_case(end))
        }
        _ => wanted.eq_ignore_ascii_case(name),
    };
    same_name && (matches!(wanted_port, None | Some("*")) || wanted_port == port)
}
