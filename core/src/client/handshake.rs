//! Finds out which era a server speaks, and opens a connection in it.

use std::sync::Arc;
use std::time::Duration;

use super::link::{Link, Response, Sent};
use super::wire::{Connector, Outgoing};
use super::{Protocol, Shared};
use crate::protocol::{Revision, TASKS_EXTENSION, headers};
use crate::wire::envelope::{META_CAPABILITIES, META_CLIENT, META_SERVER, META_VERSION};
use crate::wire::json::{self, Json, Object};
use crate::wire::write;
use crate::{Delivery, Error, ErrorKind, Result, code, runtime};

/// What the handshake settled.
pub(super) struct Agreed {
    pub revision: Revision,
    pub http: bool,
    /// It runs tools as tasks of revision 2025-11-25.
    pub has_legacy_tasks: bool,
    pub server: Json,
    pub capabilities: Json,
    pub instructions: Json,
}

/// What has worked before, so that a reconnection need not find it out again.
#[derive(Clone)]
pub(super) struct Route {
    pub connector: Arc<dyn Connector>,
    pub legacy: bool,
}

/// Closes a link whose handshake has failed or been given up.
struct Opening(Option<Arc<Link>>);

impl Drop for Opening {
    fn drop(&mut self) {
        self.0.take().inspect(|link| drop(link.shut(&Error::cancelled(), false)));
    }
}

enum Failure {
    Final(Error),
    /// The probe ended the connection, as it does with some legacy children.
    ProbeWasFatal,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl Shared {
    pub(super) fn capabilities(&self, modern: bool) -> Json {
        let options = &self.options;
        let roots = options.on_roots.is_some() || options.roots.is_some();
        let implied = Object::new()
            .maybe_raw("elicitation", options.on_elicit.as_ref().map(|_| r#"{"form":{},"url":{}}"#))
            .maybe_raw("sampling", options.on_sample.as_ref().map(|_| "{}"))
            .maybe_raw("roots", roots.then_some(if modern { "{}" } else { r#"{"listChanged":true}"# }))
            .maybe_raw("extensions", modern.then(|| format!(r#"{{"{TASKS_EXTENSION}":{{}}}}"#)).as_deref());
        json::merge(implied.end().as_str(), options.capabilities.as_ref().map_or("{}", Json::as_str))
    }

    fn identity(&self) -> Json {
        Object::new().text("name", &self.options.name).text("version", &self.options.version).end()
    }

    /// The members that the `_meta` of every modern request has.
    pub(super) fn modern_meta(&self, capabilities: &Json) -> String {
        let declared = self
            .extension
            .map(|name| json::merge(capabilities.as_str(), &format!(r#"{{"extensions":{{"{name}":{{}}}}}}"#)));
        let meta = Object::new()
            .text(META_VERSION, Revision::MODERN.as_str())
            .raw(META_CLIENT, self.identity().as_str())
            .raw(META_CAPABILITIES, declared.as_ref().unwrap_or(capabilities).as_str());
        write::inside(meta.end().as_str()).to_owned()
    }

    /// Opens a connection by `route`, which is updated with what is learnt. `opened` is told of each link as it is made.
    pub(super) async fn open(self: &Arc<Self>, route: &mut Route, opened: impl Fn(&Arc<Link>)) -> Result<Arc<Link>> {
        let (mut trial, mut refusal) = (route.clone(), None);
        loop {
            let link = Link::new(self.clone());
            let mut opening = Opening(Some(link.clone()));
            opened(&link);
            let time = self.options.connect_timeout;
            let attempt = async {
                link.attach(trial.connector.connect(link.clone()).await?);
                negotiate(&link, trial.legacy).await
            };
            let error = match link.within(time, attempt).await {
                Some(Ok(())) => {
                    opening.0 = None;
                    *route =
                        Route { legacy: link.agreed.get().is_some_and(|agreed| !agreed.revision.is_modern()), ..trial };
                    return Ok(link);
                }
                Some(Err(Failure::ProbeWasFatal)) => {
                    trial.legacy = true;
                    continue;
                }
                Some(Err(Failure::Final(error))) => error,
                None => {
                    let tail = link.wire().and_then(|wire| wire.stderr_tail()).filter(|tail| !tail.is_empty());
                    let tail = tail.map(|tail| format!("; its stderr ends:\n{tail}")).unwrap_or_default();
                    Error::new(
                        ErrorKind::Timeout,
                        format!("the server gave no answer within the connect_timeout of {time:?}{tail}"),
                    )
                }
            };
            let unheard_of =
                matches!(error.http().map(|http| http.status), Some(400 | 404 | 405)) && !is_modern_error(&error);
            match trial
                .connector
                .fallback()
                .filter(|_| unheard_of && self.options.protocol != Protocol::Only(Revision::MODERN))
            {
                // The server may have been replaced by a modern one.
                _ if std::mem::take(&mut route.legacy) && error.delivery() == Some(Delivery::Refused) => {
                    trial.legacy = false
                }
                Some(connector) => (trial, refusal) = (Route { connector, legacy: true }, Some(error)),
                None => return Err(refusal.unwrap_or(error).with_delivery(Delivery::NotSent)),
            }
        }
    }
}

fn is_modern_error(error: &Error) -> bool {
    matches!(error.code(), Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION))
}

fn send<'a>(link: &'a Link, method: &'static str, params: &str, revision: Option<Revision>) -> Result<Sent<'a>> {
    let id = Some(link.next_id());
    let headers = revision.map(|_| (headers::METHOD.into(), method.to_owned())).into_iter().collect();
    link.request(
        method,
        Outgoing { id, message: write::request(id, method, params), revision, headers, ..Outgoing::default() },
        None,
        None,
    )
}

fn discover(link: &Link) -> Result<Sent<'_>> {
    send(link, "server/discover", &format!(r#"{{"_meta":{{{}}}}}"#, link.shared.meta), Some(Revision::MODERN))
}

fn initialize(link: &Link, revision: Revision) -> Result<Sent<'_>> {
    let params = Object::new()
        .text("protocolVersion", revision.as_str())
        .raw("capabilities", link.shared.capabilities(false).as_str())
        .raw("clientInfo", link.shared.identity().as_str());
    send(link, "initialize", params.end().as_str(), None)
}

/// The revisions that a reply to the probe offers, if it is one that only a modern server gives.
fn offered(reply: &Result<Response>) -> Option<Vec<Revision>> {
    let list = match reply {
        Ok(response) => json::member(response.result.as_str(), "supportedVersions")?,
        Err(error) if error.code() == Some(code::UNSUPPORTED_VERSION) => {
            json::member(error.data()?.as_str(), "supported")?
        }
        Err(_) => return None,
    };
    Some(json::elements(list).filter_map(|version| Revision::parse(&json::string(version)?)).collect())
}

fn is_modern(reply: &Result<Response>) -> bool {
    offered(reply).is_some_and(|revisions| revisions.contains(&Revision::MODERN))
}

async fn negotiate(link: &Link, known_legacy: bool) -> Result<(), Failure> {
    let (options, wire) = (link.options(), link.wire().ok_or_else(Error::cancelled)?);
    let (http, pinned) = (wire.is_http(), options.protocol == Protocol::Only(Revision::MODERN));
    let mut revision = match options.protocol {
        Protocol::Only(revision) => revision,
        _ => Revision::LATEST_LEGACY,
    };
    if pinned || options.protocol == Protocol::Auto && !known_legacy && wire.may_be_modern() {
        let Ok(mut probe) = discover(link) else { return Err(link.ended().await.into()) };
        let patience = if http || pinned { Duration::MAX } else { options.probe_timeout };
        let mut reply = match runtime::timeout(patience, probe.reply()).await {
            Some(reply) => reply,
            // Silence means a legacy server or a slow start: whichever request is answered first tells which.
            None => {
                let mut handshake = initialize(link, revision)?;
                tokio::select! {
                    biased;
                    reply = probe.reply() => match is_modern(&reply) {
                        true => reply,
                        false => return Ok(settle_legacy(link, handshake.reply().await?, http).await?),
                    },
                    reply = handshake.reply() => match reply {
                        Ok(response) => return Ok(settle_legacy(link, response, http).await?),
                        Err(error) => runtime::timeout(patience, probe.reply()).await.filter(is_modern).ok_or(error)?,
                    },
                }
            }
        };
        // The probe is a read, so it can be repeated: when told to use the revision that it did use, and when its
        // connection dropped, which says nothing of the era.
        if reply.as_ref().is_err_and(|error| {
            is_modern(&reply)
                || http && error.kind() == ErrorKind::Connection && error.delivery() == Some(Delivery::Unknown)
        }) {
            reply = discover(link)?.reply().await;
        }
        let (modern, legacy) =
            (is_modern(&reply), offered(&reply).map(|all| all.into_iter().filter(|one| !one.is_modern()).max()));
        match (reply, legacy) {
            (Ok(Response { result, .. }), _) if modern => {
                let server = json::member(result.as_str(), "_meta").and_then(|meta| json::member(meta, META_SERVER));
                agree(link, Revision::MODERN, http, &result, server);
                return Ok(());
            }
            (Err(error), _) if pinned => {
                return Err(error.context("the server does not speak protocol revision 2026-07-28").into());
            }
            (_, Some(Some(newest))) if !pinned => revision = newest,
            (Err(error), _) if is_modern_error(&error) || error.kind() == ErrorKind::Auth => return Err(error.into()),
            (Err(error), _) if error.kind() == ErrorKind::Connection && !http => return Err(Failure::ProbeWasFatal),
            // These say nothing about the era.
            (Err(error), _) if error.kind() == ErrorKind::Connection && error.delivery() == Some(Delivery::NotSent) => {
                return Err(error.into());
            }
            (Err(error), _)
                if matches!(error.http().map(|http| http.status), Some(401 | 403 | 407 | 429 | 502..=504)) =>
            {
                return Err(error.into());
            }
            (Ok(_), offered) if pinned || offered.is_some() => {
                return Err(Error::rpc(
                    code::UNSUPPORTED_VERSION,
                    "the server speaks no protocol revision that this client may use",
                )
                .into());
            }
            _ => {}
        }
    }
    let response = match initialize(link, revision) {
        Ok(mut sent) => sent.reply().await,
        Err(_) => Err(link.ended().await),
    };
    match response {
        // Some children answer the probe with an error and then exit.
        Err(error)
            if error.kind() == ErrorKind::Connection
                && !http
                && !known_legacy
                && options.protocol == Protocol::Auto =>
        {
            Err(Failure::ProbeWasFatal)
        }
        response => Ok(settle_legacy(link, response?, http).await?),
    }
}

fn agree(link: &Link, revision: Revision, http: bool, result: &Json, server: Option<&str>) {
    let [capabilities, instructions, named] =
        json::pick(result.as_str(), ["capabilities", "instructions", "serverInfo"]);
    let [server, capabilities, instructions] =
        [server.or(named).unwrap_or("null"), capabilities.unwrap_or("{}"), instructions.unwrap_or("null")]
            .map(Json::trusted);
    let has_legacy_tasks = !revision.is_modern() && capabilities.at("/tasks/requests/tools/call").is_some();
    link.agreed.get_or_init(|| Agreed { revision, http, has_legacy_tasks, server, capabilities, instructions });
}

async fn settle_legacy(link: &Link, Response { result, .. }: Response, http: bool) -> Result<()> {
    let version = json::text_of(result.as_str(), "protocolVersion").unwrap_or_default();
    let usable = |revision: &Revision| {
        !revision.is_modern() && !matches!(link.options().protocol, Protocol::Only(only) if only != *revision)
    };
    let revision = Revision::parse(&version).filter(usable).ok_or_else(|| {
        Error::rpc(
            code::UNSUPPORTED_VERSION,
            format!("the server offers protocol revision {version:.40?}, which this client may not use"),
        )
    })?;
    agree(link, revision, http, &result, None);
    link.post(Outgoing { message: write::notification("notifications/initialized", "{}"), ..Outgoing::default() })
        .await?;
    link.wire().inspect(|wire| drop(wire.listen(revision)));
    link.send_log_level().await;
    Ok(())
}

impl Link {
    /// Tells a legacy server the level that a modern one finds in each request. A refusal costs only the log messages.
    pub(super) async fn send_log_level(&self) {
        let offers = self
            .agreed
            .get()
            .is_some_and(|agreed| !agreed.revision.is_modern() && agreed.capabilities.at("/logging").is_some());
        let Some(level) = *self.shared.log_level.lock() else { return };
        if offers
            && let Ok(mut sent) =
                send(self, "logging/setLevel", Object::new().value("level", &level).end().as_str(), None)
        {
            runtime::timeout(self.options().probe_timeout, sent.reply()).await;
        }
    }
}
