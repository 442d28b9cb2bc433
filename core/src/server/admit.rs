//! From a request to a running handler: finding the entry, checking the arguments, and passing the guards.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::dispatch::method_not_found;
use super::entry::{Kind, Registered, TaskStart, TaskSupport};
use super::job::{Job, Setup};
use super::round::Incoming;
use super::seal::{Binding, Sealed};
use super::{Call, Core, Reply, ask, guards, park, replicas, reply};
use crate::audit::Outcome;
use crate::protocol::types::ListKind;
use crate::protocol::{headers, question};
use crate::wire::json::{self, Json, Object};
use crate::{Error, ErrorKind, Result, code};

/// `tools/call`, `prompts/get` and `resources/read`.
pub(super) fn named(core: &Arc<Core>, incoming: &Incoming<'_>) -> Result<()> {
    let (method, params) = (incoming.method, &incoming.params);
    let name = headers::name_of(method, params).ok_or_else(|| {
        Error::invalid_params(format!("{method} needs a {:?}", headers::name_member(method).unwrap_or_default()))
    })?;
    let catalog = core.catalog.read();
    let found = match method {
        "tools/call" => catalog.get(ListKind::Tools, &name).map(|entry| (entry.clone(), None)),
        "prompts/get" => catalog.get(ListKind::Prompts, &name).map(|entry| (entry.clone(), None)),
        _ => catalog.resource(&name).map(|(entry, found)| (entry, Some(found))),
    };
    drop(catalog);
    let entry = found.as_ref().map(|(entry, _)| entry.clone());
    let admitted = match (found, method) {
        (Some((entry, Some(found))), _) if found.escapes && !entry.options.forwarded => {
            let why = "a variable of its template has a \"..\" step, a NUL or an encoded leading slash";
            Err(Error::invalid_params(format!("The URI {name:.200} is refused: {why}")))
        }
        (Some((entry, found)), _) => checked(core, incoming, &name, entry, found.map(|found| found.values)),
        (None, "tools/call") => Err(Error::invalid_params(format!("Unknown tool: {name:.200}"))),
        (None, "prompts/get") => Err(Error::invalid_params(format!("Unknown prompt: {name:.200}"))),
        (None, _) => Err(resource_not_found(&name)),
    };
    let Err(error) = admitted else { return Ok(()) };
    let arguments = params.arguments.unwrap_or("{}");
    core.record(incoming.origin, method, &name, entry.as_deref(), (Outcome::Refused, Duration::ZERO), (arguments, 0));
    match error.kind() {
        ErrorKind::Tool if method == "tools/call" => {
            incoming.answer(core, &reply::tool_error(error.message()));
            Ok(())
        }
        ErrorKind::Tool => Err(Error::invalid_params(error.message())),
        _ => Err(error),
    }
}

pub fn resource_not_found(uri: &str) -> Error {
    Error::rpc(code::RESOURCE_NOT_FOUND, format!("Resource not found: {uri:.200}"))
        .with_data(Object::new().text("uri", uri).end())
}

pub(super) fn check_scopes(incoming: &Incoming<'_>, entry: &Registered) -> Result<()> {
    if entry.allows(incoming.origin.principal.as_deref()) {
        return Ok(());
    }
    let scopes = &entry.options.scopes;
    Err(Error::rpc(code::FORBIDDEN, format!("{} needs the scopes: {}", entry.name, scopes.join(" ")))
        .with_data(Object::new().value("scopes", scopes).end()))
}

fn checked(
    core: &Arc<Core>,
    incoming: &Incoming<'_>,
    name: &str,
    entry: Arc<Registered>,
    arguments: Option<Json>,
) -> Result<()> {
    let (params, modern) = (&incoming.params, incoming.revision.is_modern());
    let given = params.arguments.unwrap_or("{}");
    check_scopes(incoming, &entry)?;
    if let Some(carrier) = incoming.origin.carrier.as_ref().filter(|_| modern && incoming.origin.nested.is_none()) {
        entry.mirrors.iter().try_for_each(|mirror| mirror.check(given, carrier.header(&mirror.header)))?;
    }
    if params.input_responses.is_some_and(|responses| !responses.starts_with('{')) {
        return Err(Error::invalid_params("inputResponses must be an object"));
    }
    let mut setup = Setup { arguments, ..Setup::default() };
    let binding = Binding { subject: incoming.origin.subject(), method: incoming.method, name, arguments: given };
    let state = params.request_state.filter(|_| modern).map(|state| json::string(state).unwrap_or_default());
    match state.map(|state| replicas::open_state(core, incoming, &state, &binding)).transpose()? {
        Some(None) => return Ok(()),
        Some(Some(Sealed::Parked { ticket })) => return park::resume(core, incoming, ticket),
        Some(Some(Sealed::Replay { answers, asked })) => {
            setup.answers = Some(ask::replayed(&answers, &asked, params.input_responses))
        }
        Some(Some(Sealed::Own { state })) => setup.own_state = Some(state),
        None => {}
    }
    // Every round that starts the handler counts, since a state that is not parked can be presented again.
    if replicas::shared_rate(core, incoming, &entry)? {
        return Ok(());
    }
    if setup.arguments.is_none() {
        setup.arguments = check_arguments(core, &entry, given)?;
    }
    if entry.options.task == Some(TaskSupport::Required) && modern {
        question::require_tasks(incoming.capabilities())?;
    }
    if entry.options.cache_ttl.is_some() && params.request_state.or(params.input_responses).is_none() {
        let key = guards::cache_key(incoming);
        if let Some(members) = entry.guards.cached(&key) {
            core.record(
                incoming.origin,
                incoming.method,
                name,
                Some(&entry),
                (Outcome::Ok, Duration::ZERO),
                (given, members.len()),
            );
            incoming.answer(core, &members);
            return Ok(());
        }
        setup.cache_key = Some(key);
    }
    start(core, incoming, entry, setup)
}

/// The repaired arguments, if they needed it.
fn check_arguments(core: &Core, entry: &Registered, given: &str) -> Result<Option<Json>> {
    let invalid = |problem: &str| reply::invalid_arguments(&entry.name, problem);
    // Some hosts send the whole object as a string.
    let unquoted =
        json::string(given).filter(|_| !core.options.strict_arguments).and_then(|text| Json::parse(&text).ok());
    let arguments = unquoted.as_ref().map_or(given, Json::as_str);
    if !arguments.starts_with('{') {
        return Err(Error::invalid_params("arguments must be an object"));
    }
    if entry.options.forwarded || entry.options.host_checks_input {
        return Ok(unquoted);
    }
    if entry.options.kind == Kind::Prompt {
        let declared = json::member(entry.definition.as_str(), "arguments").unwrap_or("[]");
        let mut required = json::elements(declared)
            .filter(|one| json::member(one, "required") == Some("true"))
            .filter_map(|one| json::text_of(one, "name"));
        return required
            .find(|name| json::pick(arguments, [name]) == [None])
            .map_or(Ok(unquoted.clone()), |name| Err(invalid(&format!("{name:?} is required"))));
    }
    let Some(schema) = &entry.input else { return Ok(unquoted) };
    let broken = |error: Error| {
        Error::rpc(code::INTERNAL_ERROR, format!("The input of {} cannot be checked: {error}", entry.name))
    };
    match schema.problems(arguments).map_err(broken)? {
        None => Ok(unquoted),
        Some(problems) if core.options.strict_arguments => Err(invalid(&problems)),
        Some(problems) => schema.repair(arguments).map(Some).ok_or_else(|| invalid(&problems)),
    }
}

pub(super) fn completion(core: &Arc<Core>, incoming: &Incoming<'_>) -> Result<()> {
    let [reference, argument] = json::pick(incoming.params.raw, ["ref", "argument"]);
    let (Some(reference), Some(_)) = (reference, argument) else {
        return Err(Error::invalid_params("completion/complete needs a ref and an argument"));
    };
    let catalog = core.catalog.read();
    let subject = match (json::text_of(reference, "name"), json::text_of(reference, "uri")) {
        (_, Some(uri)) => catalog.get(ListKind::Templates, &uri).or(catalog.get(ListKind::Resources, &uri)).cloned(),
        (Some(name), _) => catalog.get(ListKind::Prompts, &name).cloned(),
        _ => None,
    };
    let entry = subject.as_ref().and_then(|subject| subject.completion.clone()).or(catalog.completion());
    drop(catalog);
    subject.map_or(Ok(()), |subject| check_scopes(incoming, &subject))?;
    run(
        core,
        incoming,
        entry.ok_or_else(|| method_not_found(incoming.method))?,
        Some(Json::trusted(incoming.params.raw)),
    )
}

pub(super) fn middleware(core: &Arc<Core>, incoming: &Incoming<'_>, number: u64, entry: Arc<Registered>) -> Result<()> {
    let (params, outermost) = (&incoming.params, incoming.origin.nested.is_none() && incoming.revision.is_modern());
    // Middleware may change the arguments, so the headers are held against what the client sent.
    if let Some(carrier) = incoming.origin.carrier.as_ref().filter(|_| outermost && incoming.method == "tools/call") {
        let tool = headers::name_of(incoming.method, params)
            .and_then(|name| core.catalog.read().get(ListKind::Tools, &name).cloned());
        let mut mirrors = tool.iter().flat_map(|tool| &tool.mirrors);
        mirrors
            .try_for_each(|mirror| mirror.check(params.arguments.unwrap_or("{}"), carrier.header(&mirror.header)))?;
    }
    let arguments = Object::new().text("method", incoming.method).raw("params", params.raw).end();
    start(core, incoming, entry, Setup { arguments: Some(arguments), middleware: number, ..Setup::default() })
}

/// Runs an entry that has no name in the request and no schema.
pub(super) fn run(
    core: &Arc<Core>,
    incoming: &Incoming<'_>,
    entry: Arc<Registered>,
    arguments: Option<Json>,
) -> Result<()> {
    check_scopes(incoming, &entry)?;
    if replicas::shared_rate(core, incoming, &entry)? {
        return Ok(());
    }
    start(core, incoming, entry, Setup { arguments, ..Setup::default() })
}

fn start(core: &Arc<Core>, incoming: &Incoming<'_>, entry: Arc<Registered>, mut setup: Setup) -> Result<()> {
    if core.held.load(Ordering::Relaxed) >= core.options.max_calls {
        return Err(Error::limit("Too many calls are in flight", "max_calls", core.options.max_calls));
    }
    setup.permit = entry.guards.take_permit(&entry, incoming.origin)?;
    let Some(call) = Job::begin(core, entry, incoming.keep(), setup)? else { return Ok(()) };
    if call.job.entry.options.confirm.is_none() {
        launch(call);
        return Ok(());
    }
    crate::runtime::run(async move {
        match guards::confirm(&call).await {
            Ok(()) => launch(call),
            Err(error) => call.job.refuse(&error),
        }
    });
    Ok(())
}

fn launch(call: Call) {
    let entry = call.job.entry.clone();
    if entry.options.task.is_some()
        && entry.options.task_start == TaskStart::Immediate
        && let Err(error) = call.start_task()
    {
        return call.finish(Reply::Error(Error::rpc(error.wire_code(), error.message())));
    }
    if call.job.launch() {
        entry.handler.start(call);
    }
}
