//! Finding the metadata of a protected resource (RFC 9728) and of an authorization server (RFC 8414, OpenID).

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::fetch::{Fetcher, parse_url};
use super::{failure, strings, words};
use crate::Result;
use crate::net::shown;

pub(crate) const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// What we use of an authorization server's metadata. It is stored with the tokens, so a refresh needs no discovery.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Provider {
    pub issuer: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub jwks_uri: Option<String>,
    pub auth_methods: Vec<String>,
    pub offers_refresh: bool,
    pub offers_offline_access: bool,
    pub offers_pkce: bool,
    pub takes_metadata_documents: bool,
    pub sends_iss: bool,
}

impl Provider {
    pub async fn discover(fetcher: &Fetcher, issuer: &str) -> Result<Self> {
        let mut search = Search::default();
        Self::find(fetcher, issuer, &mut search).await?.ok_or_else(|| search.failed("authorization server"))
    }

    async fn find(fetcher: &Fetcher, issuer: &str, search: &mut Search) -> Result<Option<Self>> {
        let base = parse_url(issuer, "the authorization server's issuer")?;
        let path = base.path().trim_end_matches('/');
        let mut paths = vec![
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ];
        paths.dedup();
        for url in paths.iter().map(|path| with_path(&base, path)) {
            let Some(document) = search.get(fetcher, &url, "issuer").await else { continue };
            let named = document["issuer"].as_str().unwrap_or_default();
            // With and without a slash after the host, the document is the same one, and URL libraries add that slash.
            if named == issuer || path.is_empty() && same_issuer(named, issuer) {
                return Ok(Some(Self::read(named, &document)));
            }
            search.doubt(format!("{} names the issuer {named:?}, not {issuer:?}", shown(&url)));
        }
        Ok(None)
    }

    fn read(issuer: &str, document: &Value) -> Self {
        let text = |name: &str| document[name].as_str().map(String::from);
        let lists = |name: &str, item: &str| words(&document[name]).iter().any(|word| word == item);
        Self {
            issuer: issuer.into(),
            authorization_endpoint: text("authorization_endpoint"),
            token_endpoint: text("token_endpoint"),
            registration_endpoint: text("registration_endpoint"),
            revocation_endpoint: text("revocation_endpoint"),
            jwks_uri: text("jwks_uri"),
            auth_methods: words(&document["token_endpoint_auth_methods_supported"]),
            offers_refresh: document["grant_types_supported"].is_null()
                || lists("grant_types_supported", "refresh_token"),
            offers_offline_access: lists("scopes_supported", "offline_access"),
            offers_pkce: lists("code_challenge_methods_supported", "S256"),
            takes_metadata_documents: document["client_id_metadata_document_supported"] == true,
            sends_iss: document["authorization_response_iss_parameter_supported"] == true,
        }
    }

    /// The endpoints that revision 2025-03-26 gives a server with no metadata at all.
    fn by_convention(origin: &str) -> Self {
        Self {
            issuer: origin.into(),
            authorization_endpoint: Some(format!("{origin}/authorize")),
            token_endpoint: Some(format!("{origin}/token")),
            registration_endpoint: Some(format!("{origin}/register")),
            offers_refresh: true,
            offers_pkce: true,
            ..Self::default()
        }
    }

    /// The first of these ways to prove who a client is that its token endpoint takes.
    pub fn first_auth_method(&self, methods: [&'static str; 3]) -> Option<&'static str> {
        methods.into_iter().find(|method| self.auth_methods.iter().any(|offered| offered == method))
    }

    /// One of the endpoints above, which the flow cannot do without.
    pub fn needed(&self, endpoint: &Option<String>, name: &str) -> Result<Url> {
        let missing = || failure(format!("the authorization server {} has no {name} in its metadata", self.issuer));
        parse_url(endpoint.as_deref().ok_or_else(missing)?, name)
    }
}

/// How the MCP server wants to be authorized.
pub(super) struct Protection {
    /// Exactly as the server wrote it: authorization servers compare it as a string.
    pub resource: String,
    pub scopes: Vec<String>,
    pub needs_dpop: bool,
    pub provider: Provider,
}

impl Protection {
    /// `advertised` is the metadata URL from a challenge. `resource` and `issuer` are the user's own choices.
    pub async fn discover(
        fetcher: &Fetcher,
        advertised: Option<&str>,
        resource: Option<&str>,
        issuer: Option<&str>,
    ) -> Result<Self> {
        let home = fetcher.home();
        let mut search = Search::default();
        if let Some((_, document)) = resource_metadata(fetcher, advertised, &mut search).await {
            return Self::read(fetcher, &document, resource, issuer).await;
        }

        let origin = home.origin().ascii_serialization();
        let provider = match issuer {
            Some(issuer) => Provider::discover(fetcher, issuer).await?,
            None if advertised.is_some() => return Err(search.failed("protected resource")),
            None => match Provider::find(fetcher, &origin, &mut search).await? {
                Some(provider) => provider,
                None if search.in_doubt => return Err(search.failed("authorization")),
                None => Provider::by_convention(&origin),
            },
        };
        let canonical = || format!("{origin}{}", if home.path() == "/" { "" } else { home.path() });
        Ok(Self {
            resource: resource.map_or_else(canonical, String::from),
            scopes: vec![],
            needs_dpop: false,
            provider,
        })
    }

    async fn read(fetcher: &Fetcher, document: &Value, resource: Option<&str>, issuer: Option<&str>) -> Result<Self> {
        let named = document["resource"].as_str().unwrap_or_default();
        if resource.is_none() && !Url::parse(named).is_ok_and(|named| covers(&named, fetcher.home())) {
            return Err(failure(format!(
                "the metadata of {} is for another resource, {named:?}; if that is right, set `resource` to it",
                shown(fetcher.home())
            )));
        }
        let mut issuers = words(&document["authorization_servers"]);
        if let Some(issuer) = issuer {
            if !issuers.iter().any(|listed| same_issuer(listed, issuer)) {
                return Err(failure(format!(
                    "the server uses the authorization servers {issuers:?}, but these credentials are for {issuer}"
                )));
            }
            issuers = strings([issuer]);
        }
        let mut provider = Err(failure("the server's metadata lists no authorization server"));
        for issuer in &issuers {
            provider = Provider::discover(fetcher, issuer).await;
            if provider.is_ok() {
                break;
            }
        }
        Ok(Self {
            resource: resource.unwrap_or(named).into(),
            scopes: words(&document["scopes_supported"]),
            needs_dpop: document["dpop_bound_access_tokens_required"] == true,
            provider: provider?,
        })
    }
}

/// The MCP server's metadata, and where it was found.
pub(super) async fn resource_metadata(
    fetcher: &Fetcher,
    advertised: Option<&str>,
    search: &mut Search,
) -> Option<(Url, Value)> {
    let home = fetcher.home();
    let paths =
        [home.path().trim_end_matches('/'), ""].map(|path| with_path(home, &format!("{RESOURCE_METADATA}{path}")));
    let urls: IndexSet<Url> = advertised.and_then(|url| home.join(url).ok()).into_iter().chain(paths).collect();
    for url in urls {
        if let Some(document) = search.get(fetcher, &url, "authorization_servers").await {
            return Some((url, document));
        }
    }
    None
}

/// Whether the MCP server's metadata names authorization servers, and `issuer` is not among them.
pub(super) async fn has_left(fetcher: &Fetcher, advertised: Option<&str>, issuer: &str) -> bool {
    let found = resource_metadata(fetcher, advertised, &mut Search::default()).await;
    let issuers = found.map(|(_, document)| words(&document["authorization_servers"])).unwrap_or_default();
    !issuers.is_empty() && !issuers.iter().any(|listed| same_issuer(listed, issuer))
}

/// For choosing among issuers, which people write with and without a last slash. A redirect's `iss` must be exact.
pub(super) fn same_issuer(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

/// Whether `url` is `resource` or lies under it.
fn covers(resource: &Url, url: &Url) -> bool {
    let rest = url.path().strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == url.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// `path` at the origin of `base`, with none of its user, password or query.
fn with_path(base: &Url, path: &str) -> Url {
    let mut url = Url::parse(&shown(base)).unwrap_or_else(|_| base.clone());
    url.set_path(path);
    url
}

/// The URLs tried so far, and what was wrong with each.
#[derive(Default)]
pub(super) struct Search {
    notes: Vec<String>,
    /// Some answer left it open whether there is metadata, so guessing endpoints would be wrong.
    in_doubt: bool,
}

impl Search {
    async fn get(&mut self, fetcher: &Fetcher, url: &Url, member: &str) -> Option<Value> {
        match fetcher.get(url).await {
            Ok(reply) if reply.status.is_success() && !reply.body[member].is_null() => return Some(reply.body),
            Ok(reply) if reply.status.is_success() => {
                self.notes.push(format!("{} is not JSON with `{member}`", shown(url)));
            }
            Ok(reply) => {
                self.in_doubt |= reply.status.is_server_error();
                self.notes.push(format!("{} answered {}", shown(url), reply.status));
            }
            Err(error) => self.doubt(error.to_string()),
        }
        None
    }

    fn doubt(&mut self, note: String) {
        self.in_doubt = true;
        self.notes.push(note);
    }

    fn failed(&self, what: &str) -> crate::Error {
        failure(format!("found no {what} metadata: {}", self.notes.join("; ")))
    }
}
