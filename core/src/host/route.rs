//! Finds the server that a name or a URI belongs to, applies the policy, and sends the request there.

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::future::join_all;

use super::audit::Audited;
use super::catalog::{Claim, Item, with_text};
use super::upstream::Upstream;
use super::{Action, Approval, Host, bridge, names, search};
use crate::client::CallOptions;
use crate::protocol::types::ListKind;
use crate::wire::json::{self, Object};
use crate::{Delivery, Error, Hook, Json, Result, code};

impl Host {
    /// The definition of one tool. Only its server is started for it.
    pub async fn tool(&self, name: &str) -> Result<Json> {
        Ok(self.find(ListKind::Tools, name).await?.1.definition.clone())
    }

    pub async fn call_tool(&self, name: &str, arguments: impl Into<Json>, options: CallOptions) -> Result<Json> {
        self.dispatch(name, arguments.into(), options, None).await
    }

    /// [`call_tool`](Self::call_tool) with typed arguments and default options.
    #[cfg(feature = "typed")]
    pub async fn call(&self, name: &str, arguments: &impl serde::Serialize) -> Result<crate::api::ToolResult> {
        self.call_tool(name, Json::try_of(arguments)?, CallOptions::default()).await.map(crate::api::ToolResult)
    }

    /// Sends `resources/read`, `prompts/get`, `completion/complete` or `tools/call` to the server that it is for.
    pub async fn request(&self, method: &str, params: impl Into<Json>, mut options: CallOptions) -> Result<Json> {
        let params = params.into();
        let needed = |object, key| {
            json::text_of(object, key).ok_or_else(|| Error::invalid_params(format!("{method} needs a {key:?}")))
        };
        let (server, params) = match method {
            "tools/call" => {
                options.meta = options.meta.or_else(|| params.at("/_meta"));
                let arguments = bridge::arguments(json::member(params.as_str(), "arguments"))?;
                return self.call_tool(&needed(params.as_str(), "name")?, arguments, options).await;
            }
            "prompts/get" => self.redirect(params.as_str(), "name", &needed(params.as_str(), "name")?).await?,
            "resources/read" => self.redirect(params.as_str(), "uri", &needed(params.as_str(), "uri")?).await?,
            "completion/complete" => {
                let reference = json::member(params.as_str(), "ref").unwrap_or_default();
                let key = if json::member(reference, "uri").is_some() { "uri" } else { "name" };
                let (server, reference) = self.redirect(reference, key, &needed(reference, key)?).await?;
                (server, Object::from(params.as_str(), &["ref"]).raw("ref", reference.as_str()).end())
            }
            _ => {
                let message = format!("a host cannot tell which server {method:?} is for; use a client of that server");
                return Err(Error::rpc(code::METHOD_NOT_FOUND, message).with_delivery(Delivery::NotSent));
            }
        };
        let lease = server.lease(options.caller.as_ref()).await?;
        server.observe(lease.request(method, params, options).await)
    }

    /// The server that `object` is for, and `object` as that server should see it.
    async fn redirect(&self, object: &str, key: &str, shown: &str) -> Result<(Arc<Upstream>, Json)> {
        let (server, own) = match key {
            "uri" => self.locate(shown).await?,
            _ => self.find(ListKind::Prompts, shown).await.map(|(server, item)| (server, item.own.clone()))?,
        };
        Ok((server, with_text(object, key, &own)))
    }

    pub(super) async fn find(&self, kind: ListKind, name: &str) -> Result<(Arc<Upstream>, Arc<Item>)> {
        self.check_open()?;
        let server = {
            let servers = self.0.servers.read();
            servers.get("").or_else(|| servers.get(name.split_once(names::SEPARATOR)?.0)).cloned()
        };
        if let Some(server) = server
            && let Some(item) = server.find(kind, name).await?
        {
            return Ok((server, item));
        }
        let noun = if kind == ListKind::Tools { "tool" } else { "prompt" };
        let own_name = name.split_once(names::SEPARATOR).map_or(name, |(_, own)| own);
        let meant = self.listed(kind).into_iter().find(|it| it.item.own == own_name);
        let hint = match meant {
            Some(meant) => format!("; did you mean {:?}?", meant.key()),
            None if own_name == name && !self.0.servers.read().contains_key("") => {
                format!("; a name is <server>__<{noun}>")
            }
            None => String::new(),
        };
        Err(Error::invalid_params(format!("Unknown {noun} {name:?}{hint}")).with_delivery(Delivery::NotSent))
    }

    /// The server that has a resource, and its own URI for it. The URI goes to one server only, never to each in turn.
    pub(super) async fn locate(&self, uri: &str) -> Result<(Arc<Upstream>, String)> {
        self.check_open()?;
        let named = {
            let servers = self.0.servers.read();
            let qualified = || names::split_uri(uri).and_then(|(prefix, own)| Some((servers.get(prefix)?, own)));
            servers.get("").map(|only| (only, uri)).or_else(qualified).map(|(it, own)| (it.clone(), own.to_owned()))
        };
        if let Some(named) = named {
            return Ok(named);
        }
        let mut holders = self.holders(uri, &[Claim::Listed, Claim::Template]);
        if holders.is_empty() {
            join_all(self.servers().iter().map(Upstream::settle)).await;
            holders = self.holders(uri, &[Claim::Listed, Claim::Template, Claim::Scheme]);
        }
        let message = match &holders[..] {
            [only] => return Ok((only.clone(), uri.to_owned())),
            [] => format!("No server has the resource {uri:?}; to ask one anyway, read ferrule://<server>/{uri}"),
            _ => {
                let choices: Vec<_> = holders.iter().map(|server| server.qualified_uri(uri)).collect();
                format!("Several servers have the resource {uri:?}; read one of {}", choices.join(", "))
            }
        };
        let data = Object::new().text("uri", uri).end();
        Err(Error::invalid_params(message).with_data(data).with_delivery(Delivery::NotSent))
    }

    /// The servers that make the first of these claims that any makes. One that is down still counts, or its URIs would
    /// quietly pass to another.
    fn holders(&self, uri: &str, claims: &[Claim]) -> Vec<Arc<Upstream>> {
        let servers = self.servers();
        let making = |&claim| Vec::from_iter(servers.iter().filter(|it| it.catalog().makes(claim, uri)).cloned());
        claims.iter().map(making).find(|holders| !holders.is_empty()).unwrap_or_default()
    }

    /// `approver` is asked only if the host has no approval callback.
    pub(super) async fn dispatch(
        &self,
        name: &str,
        arguments: Json,
        options: CallOptions,
        approver: Option<&Hook<Approval, bool>>,
    ) -> Result<Json> {
        // A server whose names have no prefix may have tools of these names itself.
        let is_search =
            |tool| name == tool && (self.0.common.options.search || !self.0.servers.read().contains_key(""));
        if is_search(search::SEARCH) {
            return self.search(&arguments).await;
        }
        let (name, arguments) = match is_search(search::CALL) {
            true => search::delegated(&arguments)?,
            false => (Cow::Borrowed(name), arguments),
        };
        let name = &*name;
        let audit = self.0.common.audit.as_ref();
        let audited = audit.map(|audit| Audited::begin(audit, name, arguments.as_str(), &options));
        let outcome = async {
            let (server, tool) = self.find(ListKind::Tools, name).await?;
            self.authorize(&server, &tool, name, &arguments, approver).await?;
            let lease = server.lease(options.caller.as_ref()).await?;
            server.observe(lease.call_tool(&tool.own, arguments.as_str(), options).await)
        };
        let outcome = outcome.await;
        audited.into_iter().for_each(|audited| audited.end(&outcome));
        outcome
    }

    async fn authorize(
        &self,
        server: &Upstream,
        tool: &Item,
        name: &str,
        arguments: &Json,
        approver: Option<&Hook<Approval, bool>>,
    ) -> Result<()> {
        let reason = match (tool.action, self.0.common.options.on_approve.as_ref().or(approver)) {
            (Action::Allow, _) => return Ok(()),
            (Action::Deny, _) => "the policy denies it",
            (Action::Ask, None) => "it needs approval, and there is nobody to ask (set on_approve)",
            (Action::Ask, Some(approver)) => {
                let approval = Approval {
                    server: server.name.clone(),
                    tool: tool.own.clone(),
                    name: name.to_owned(),
                    arguments: arguments.clone(),
                    annotations: tool.definition.at("/annotations").unwrap_or_else(Json::empty_object),
                };
                match self.0.common.until_closed(approver.call(approval)).await? {
                    Ok(true) => return Ok(()),
                    Ok(false) => "it was not approved",
                    Err(error) => {
                        server.warn(format_args!("asking for approval of {name:?} failed: {error}"));
                        "it needs approval, and asking for it failed"
                    }
                }
            }
        };
        Err(Error::tool(format!("{name} was not run: {reason}")).with_delivery(Delivery::Refused))
    }
}
