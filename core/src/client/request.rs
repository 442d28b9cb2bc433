//! A logical request: its rounds of questions, its pages, and the few resends that cannot run anything twice.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::known::Tool;
use super::link::{Limits, Link, Response, Sent};
use super::wire::Outgoing;
use super::{CallOptions, Client, Inner};
use crate::protocol::headers::{self, Mirror};
use crate::protocol::question::Question;
use crate::protocol::types::{ListKind, Notification};
use crate::wire::envelope::META_LOG_LEVEL;
use crate::wire::json::{self, Json, Object, push_string};
use crate::wire::write::{self, push_members};
use crate::{Delivery, Error, ErrorKind, Observer, Result, code, runtime};

/// Rounds of questions in one call, and pages in one list, after which the server is taken to be in a loop.
const MAX_ROUNDS: usize = 100;
const MAX_PAGES: usize = 10_000;

/// One request, ready to be sent any number of times.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub method: &'a str,
    /// The members of its params, in pieces, with no `_meta`.
    pub members: [&'a str; 2],
    /// What `Mcp-Name` mirrors.
    pub name: Option<&'a str>,
    /// The arguments that are mirrored in headers, and all the arguments.
    pub mirrors: (&'a [Mirror], &'a str),
    pub options: &'a Arc<CallOptions>,
    /// It continues an earlier round. A legacy session would ignore that, and run the call again from its start.
    pub continues: bool,
}

impl<'a> Request<'a> {
    pub fn new(method: &'a str, members: &'a str, options: &'a Arc<CallOptions>) -> Self {
        Self { method, members: [members, ""], name: None, mirrors: (&[], "{}"), options, continues: false }
    }
}

impl Link {
    pub(super) fn is_modern(&self) -> bool {
        self.agreed.get().is_some_and(|agreed| agreed.revision.is_modern())
    }

    pub(super) fn compose(&self, id: Option<u64>, request: &Request<'_>) -> Outgoing {
        let (shared, options, modern) = (&self.shared, request.options, self.is_modern());
        let mut message = write::open_request(
            id,
            request.method,
            request.members[0].len() + request.members[1].len() + shared.meta.len() + 64,
        );
        request.members.iter().for_each(|members| push_members(&mut message, members));
        push_members(&mut message, "\"_meta\":{");
        if modern {
            match &options.capabilities {
                Some(capabilities) => message.push_str(&shared.modern_meta(capabilities)),
                None => message.push_str(&shared.meta),
            }
            if let Some(level) = options.log_level.or(*shared.log_level.lock()) {
                push_members(&mut message, &format!("\"{META_LOG_LEVEL}\":{}", Json::of(&level)));
            }
        }
        // Progress keeps a slow call alive, so it is asked for even if nobody watches.
        if let Some(id) = id.filter(|_| request.method == "tools/call" || options.on_progress.is_some()) {
            push_members(&mut message, "\"progressToken\":");
            message.push_str(itoa::Buffer::new().format(id));
        }
        if let Some(meta) = &options.meta {
            let ours = |name: &str| name == "progressToken" || crate::wire::envelope::PER_REQUEST_META.contains(&name);
            let theirs = json::members(meta.as_str())
                .filter(|(name, _)| !ours(name))
                .fold(Object::new(), |all, (name, value)| all.raw(&name, value));
            push_members(&mut message, write::inside(theirs.end().as_str()));
        }
        match message.strip_suffix("\"_meta\":{") {
            Some(without) => message.truncate(without.strip_suffix(',').unwrap_or(without).len()),
            None => message.push('}'),
        }
        let mut headers: Vec<_> =
            options.headers.iter().map(|(name, value)| (name.clone().into(), value.clone())).collect();
        if modern && self.agreed.get().is_some_and(|agreed| agreed.http) {
            headers.push((headers::METHOD.into(), request.method.to_owned()));
            headers.extend(request.name.map(|name| (headers::NAME.into(), headers::encode(name).into_owned())));
            let (mirrors, arguments) = request.mirrors;
            headers.extend(
                mirrors.iter().filter_map(|mirror| Some((mirror.header.clone().into(), mirror.value(arguments)?))),
            );
        }
        Outgoing { id, message: write::close(message), headers, ..Outgoing::default() }
    }

    pub(super) fn send<'a>(
        &'a self,
        request: &Request<'a>,
        listener: Option<Observer<Notification>>,
    ) -> Result<Sent<'a>> {
        if request.continues && !self.is_modern() {
            let message = "the connection was lost during a question, and the server now speaks an older revision";
            return Err(Error::new(ErrorKind::Connection, message).with_delivery(Delivery::Unknown));
        }
        // Only what can lead to a question counts as a caller's pending call.
        let counts = listener.is_none() && !request.method.ends_with("/list") && !request.method.ends_with("subscribe");
        let options = (counts || request.options.on_progress.is_some()).then(|| request.options.clone());
        self.request(request.method, self.compose(Some(self.next_id()), request), options, listener)
    }
}

impl Inner {
    pub(super) fn limits(&self, options: &CallOptions) -> Limits {
        let idle = options.timeout.unwrap_or(self.shared.options.timeout);
        // A caller who asks to wait longer than the overall limit means it.
        Limits {
            idle: (idle, "timeout"),
            total: options.max_timeout.unwrap_or(self.shared.options.max_timeout.max(idle)),
        }
    }

    /// One request and its response. It is sent again only if it never left a connection that has since ended.
    pub(super) async fn exchange(&self, request: &Request<'_>, limits: Limits) -> Result<Response> {
        let mut resent = false;
        loop {
            let link = match self.current() {
                Some(link) => link,
                None => Box::pin(self.link_within(request.options.timeout)).await?,
            };
            let response = match link.send(request, None) {
                Ok(mut sent) => sent.within(limits).await,
                Err(error) => Err(error),
            };
            match response {
                Err(error) if !resent && error.delivery() == Some(Delivery::NotSent) && link.end().is_some() => {
                    resent = true
                }
                response => return response,
            }
        }
    }

    /// The result, once the server's questions have been answered and its task has ended.
    async fn settled(&self, request: &Request<'_>, first: Response, began: Instant) -> Result<Json> {
        let (mut response, mut limits) = (first, self.limits(request.options));
        limits.total = limits.total.saturating_sub(began.elapsed());
        for round in 0..MAX_ROUNDS {
            match response.kind.as_deref() {
                None => return Ok(response.result),
                Some("task") if request.method == "tools/call" && request.options.wait_task == Some(false) => {
                    return Ok(response.result);
                }
                Some("task") if request.method == "tools/call" => {
                    return self.follow_task(response.result, request.options, true).await;
                }
                Some("input_required") => {}
                Some(other) => {
                    let message = format!(
                        "the server answered {} with a resultType that is not valid there: {other:.40?}",
                        request.method
                    );
                    return Err(Error::invalid(message).with_delivery(Delivery::Unknown));
                }
            }
            let [questions, state] = json::pick(response.result.as_str(), ["inputRequests", "requestState"]);
            let answers = self.answer_all(questions.unwrap_or("{}"), request.options).await?;
            if answers.is_none() && state.is_none() {
                let message = "the server answered input_required with neither inputRequests nor requestState";
                return Err(Error::invalid(message).with_delivery(Delivery::Unknown));
            } else if answers.is_none() {
                runtime::sleep(crate::protocol::pause_before_retry(round)).await;
            }
            let inputs = Object::new()
                .maybe_raw("inputResponses", answers.as_ref().map(Json::as_str))
                .maybe_raw("requestState", state)
                .end();
            let members = [request.members[0], write::inside(inputs.as_str())];
            let (retry, sent) = (Request { members, continues: true, ..*request }, Instant::now());
            // The earlier rounds have run, whatever becomes of this one.
            response = self.exchange(&retry, limits).await.map_err(|error| match error.delivery() {
                Some(Delivery::NotSent) => error.with_delivery(Delivery::Unknown),
                _ => error,
            })?;
            limits.total = limits.total.saturating_sub(sent.elapsed());
        }
        Err(Error::new(ErrorKind::Limit, format!("the server still wants input after {MAX_ROUNDS} rounds"))
            .with_delivery(Delivery::Unknown))
    }

    /// Answers one question at a time, as a person would. `None` if there were none.
    pub(super) async fn answer_all(&self, questions: &str, options: &CallOptions) -> Result<Option<Json>> {
        let questions: IndexMap<String, Question> = serde_json::from_str(questions)
            .map_err(|error| Error::from(error).context("the server's inputRequests"))?;
        let (mut answers, any) = (Object::new(), !questions.is_empty());
        for (key, question) in questions {
            tokio::select! {
                answer = self.shared.answer(question, Some(options)) => answers = answers.raw(&key, answer?.as_str()),
                error = self.closed() => return Err(error.with_delivery(Delivery::Unknown)),
            }
        }
        Ok(any.then(|| answers.end()))
    }

    /// `cache_as` is the cache's key, for a result that may have caching hints.
    pub(super) async fn perform(
        &self,
        request: &Request<'_>,
        cache_as: Option<(&'static str, Option<String>)>,
    ) -> Result<Json> {
        let (known, options) = (&self.shared.known, request.options);
        // What was asked on one party's behalf is not another's to see.
        let cache_as = cache_as.filter(|_| {
            self.shared.options.cache
                && options.headers.is_empty()
                && options.meta.is_none()
                && options.caller.is_none()
        });
        let epoch = match cache_as.as_ref().map(|key| known.cached(key)) {
            Some(Ok(result)) => return Ok(result),
            other => other.and_then(Result::err),
        };
        let began = Instant::now();
        let response = self.exchange(request, self.limits(options)).await?;
        if response.kind.is_some() {
            return Box::pin(self.settled(request, response, began)).await;
        }
        if let (Some(key), Some(epoch)) = (cache_as, epoch) {
            known.store(key, epoch, &response.result);
        }
        Ok(response.result)
    }

    async fn list(&self, kind: ListKind, options: &Arc<CallOptions>) -> Result<Json> {
        let (mut pages, mut cursors, mut cursor) = (Vec::new(), HashSet::new(), None::<String>);
        loop {
            let members = cursor.as_ref().map(|cursor| format!("\"cursor\":{cursor}")).unwrap_or_default();
            let page = self
                .perform(&Request::new(kind.method(), &members, options), Some((kind.method(), cursor.clone())))
                .await;
            let page = page.inspect_err(|_| self.shared.known.forget(|method, _| method == kind.method()))?;
            cursor = json::pick(page.as_str(), ["nextCursor"])[0]
                .map(str::to_owned)
                .filter(|next| cursors.insert(next.clone()));
            pages.push(page);
            if cursor.is_none() {
                break;
            } else if pages.len() == MAX_PAGES {
                return Err(Error::new(ErrorKind::Limit, format!("{} has more than {MAX_PAGES} pages", kind.method())));
            }
        }
        let mut entries: Vec<_> = pages
            .iter()
            .flat_map(|page| json::elements(json::member(page.as_str(), kind.member()).unwrap_or("[]")))
            .collect();
        if kind == ListKind::Tools {
            let http = self
                .current()
                .is_some_and(|link| link.is_modern() && link.agreed.get().is_some_and(|agreed| agreed.http));
            let mut tools = HashMap::with_capacity(entries.len());
            entries.retain(|definition| match Tool::new(definition, http) {
                Ok((name, tool)) => tools.insert(name, Arc::new(tool)).is_none(),
                Err(error) => {
                    self.shared.options.on_log.warning(format!("left a tool out of the list: {error}"));
                    false
                }
            });
            self.shared.known.set_tools(Some(tools));
        }
        Ok(Object::from(pages[0].as_str(), &[kind.member(), "nextCursor"])
            .raw(kind.member(), json::array(entries).as_str())
            .end())
    }

    /// Whether the definitions must be known before a call, since a tool may run only as a task of 2025-11-25.
    fn must_list_tools(&self) -> bool {
        !self.shared.known.has_tools()
            && self.current().is_some_and(|link| link.agreed.get().is_some_and(|agreed| agreed.has_legacy_tasks))
    }

    async fn call_tool(&self, name: &str, arguments: &str, options: &Arc<CallOptions>) -> Result<Json> {
        let mut members = String::with_capacity(name.len() + arguments.len() + 32);
        members.push_str("\"name\":");
        push_string(&mut members, name);
        members.extend([",\"arguments\":", arguments]);
        let mut relist = self.must_list_tools();
        loop {
            if relist {
                let quiet = Arc::new(CallOptions {
                    timeout: options.timeout,
                    headers: options.headers.clone(),
                    ..CallOptions::default()
                });
                self.shared.known.forget(|method, _| method == ListKind::Tools.method());
                Box::pin(self.list(ListKind::Tools, &quiet)).await?;
            }
            let tool = self.shared.known.tool(name);
            let mirrors = (tool.as_ref().map_or(&[][..], |tool| &tool.mirrors), arguments);
            let request = Request { name: Some(name), mirrors, ..Request::new("tools/call", &members, options) };
            let result = match tool.as_ref().is_some_and(|tool| tool.needs_legacy_task)
                && self.current().is_some_and(|link| !link.is_modern())
            {
                true => Box::pin(self.legacy_task(&request)).await,
                false => self.perform(&request, None).await,
            };
            match (result, tool) {
                // Nothing ran: the tool wants headers that only its current definition names.
                (Err(error), _) if error.code() == Some(code::HEADER_MISMATCH) && !relist => relist = true,
                (Ok(result), Some(tool))
                    if self.shared.options.check_output
                        && !(options.wait_task == Some(false) && result.at("/taskId").is_some()) =>
                {
                    return tool.check(name, result.as_str()).map(|()| result);
                }
                (result, _) => return result,
            }
        }
    }
}

fn object<'a>(text: &'a str, what: &str) -> Result<std::borrow::Cow<'a, str>> {
    let refusal = |error: Error| error.context(what).with_delivery(Delivery::NotSent);
    match text.trim_ascii() {
        "" | "null" => Ok("{}".into()),
        text if text.starts_with('{') => json::checked(text).map_err(refusal),
        _ => Err(refusal(Error::invalid("not a JSON object"))),
    }
}

impl Client {
    /// Any request, to its final result: questions are answered and tasks awaited. Dropping the future cancels it.
    pub async fn request(&self, method: &str, params: Json, mut options: CallOptions) -> Result<Json> {
        let params = object(params.as_str(), "params")?;
        let [meta, name] = json::pick(&params, ["_meta", headers::name_member(method).unwrap_or("_meta")]);
        if let Some(meta) = meta {
            options.meta = Some(json::merge(meta, options.meta.as_ref().map_or("{}", Json::as_str)));
        }
        let (name, members) = (name.and_then(json::string), Object::from(&params, &["_meta"]).end());
        let count = json::members(members.as_str()).count();
        if let (Some(name), "tools/call", [Some(arguments)], 2) =
            (&name, method, json::pick(&params, ["arguments"]), count)
        {
            return self.call_tool(name, arguments, options).await;
        }
        let (inner, options) = (self.inner()?, Arc::new(options));
        // A modern server has no ping, and discovery is the request that it must always answer.
        if method == "ping" && inner.link_within(options.timeout).await?.is_modern() {
            return inner
                .perform(&Request::new("server/discover", "", &options), None)
                .await
                .map(|_| Json::empty_object());
        }
        let cache_as =
            (method == "resources/read" && count == 1).then(|| ("resources/read", name.as_deref().map(str::to_owned)));
        inner
            .perform(
                &Request { name: name.as_deref(), ..Request::new(method, write::inside(members.as_str()), &options) },
                cache_as,
            )
            .await
    }

    /// Calls a tool with the JSON object `arguments`. A tool's own failure is a result with `isError`.
    pub async fn call_tool(&self, name: &str, arguments: &str, options: CallOptions) -> Result<Json> {
        let inner = self.inner()?;
        if inner.current().is_none() {
            Box::pin(inner.link_within(options.timeout)).await?;
        }
        inner.call_tool(name, &object(arguments, "arguments")?, &Arc::new(options)).await
    }

    /// A list result that holds every page.
    pub async fn list(&self, kind: ListKind, options: CallOptions) -> Result<Json> {
        self.inner()?.list(kind, &Arc::new(options)).await
    }

    pub async fn notify(&self, method: &str, params: Json) -> Result<()> {
        let (inner, options) = (self.inner()?, Arc::default());
        let params = Object::from(&object(params.as_str(), "params")?, &["_meta"]).end();
        let link = inner.link_within(None).await?;
        let posted = link.post(link.compose(None, &Request::new(method, write::inside(params.as_str()), &options)));
        let timed_out = || {
            Error::new(ErrorKind::Timeout, format!("{method} was not accepted in time"))
                .with_delivery(Delivery::Unknown)
        };
        runtime::timeout(inner.shared.options.timeout, posted).await.ok_or_else(timed_out)?
    }
}
