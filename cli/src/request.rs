//! `list`, `call`, `read` and `prompt`: one request, and its result printed.

use ferrule::client::CallOptions;
use ferrule::host::{Host, State};
use ferrule::log::{Level, Logger};
use ferrule::protocol::types::{ListKind, Progress};
use ferrule::wire::json::{Object, elements};
use ferrule::{Error, Json, Observer, Result};
use serde_json::Value;

use crate::{FAILED, Signals, arguments, output, question, target};

#[derive(clap::Args)]
pub struct Args {
    #[arg(hide = true)]
    words: Vec<String>,
    /// Accept each question from the server with this JSON object, instead of asking at the terminal
    #[arg(long, value_name = "JSON")]
    answer: Option<String>,
    #[command(flatten)]
    target: target::Args,
    #[command(flatten)]
    connection: target::Connection,
}

#[derive(Clone, Copy)]
pub enum Verb {
    List,
    Call,
    Read,
    Prompt,
}

pub async fn run(verb: Verb, mut args: Args, json: bool, signals: &mut Signals) -> Result<i32> {
    args.target.take_url(&mut args.words);
    let mut options = args.connection.options()?;
    // One call needs one server, and a failure is printed here, once.
    (options.lazy, options.restart) = (true, false);
    options.on_log = Logger::new(|record| {
        if record.level == Level::Warning {
            output::note(&format!("ferrule: {}", record.message));
        }
    });
    options.client.on_elicit = question::answerer(args.answer.as_deref())?;
    let host = Host::with_config(args.target.load(&args.connection)?, options)?;
    output::status("Waiting for the server");
    let outcome = signals.guard(perform(&host, verb, &args.words, json)).await;
    output::clear_status();
    host.close().await;
    outcome
}

async fn perform(host: &Host, verb: Verb, words: &[String], json: bool) -> Result<i32> {
    let show = |it: Progress| output::progress(it.progress, it.total, it.message.as_deref());
    let options = CallOptions { on_progress: Some(Observer::new(show)), ..CallOptions::default() };
    let result = match (verb, words) {
        (Verb::List, []) => return list(host, "tools", json).await,
        (Verb::List, [kind]) => return list(host, kind, json).await,
        (Verb::Call, [name, words @ ..]) => {
            let tool: Value = host.tool(name).await?.read()?;
            let is_text = |key: &str| arguments::takes_text(&tool["inputSchema"]["properties"][key]);
            host.call_tool(name, arguments::read(words, is_text).await?, options).await?
        }
        (Verb::Read, [uri]) => host.request("resources/read", Object::new().text("uri", uri).end(), options).await?,
        (Verb::Prompt, [name, words @ ..]) => {
            let params =
                Object::new().text("name", name).raw("arguments", arguments::read(words, |_| true).await?.as_str());
            host.request("prompts/get", params.end(), options).await?
        }
        (Verb::List, _) => return Err(Error::invalid("list takes one kind; put -- before a server's command")),
        (Verb::Read, _) => return Err(Error::invalid("read takes one URI; `ferrule list resources` shows them")),
        (Verb::Call, _) => return Err(Error::invalid("name the tool to call; `ferrule list` shows them")),
        (Verb::Prompt, _) => return Err(Error::invalid("name the prompt; `ferrule list prompts` shows them")),
    };
    let failed = result.at("/isError").is_some_and(|flag| flag.as_str() == "true");
    match verb {
        _ if json => output::line(result.as_str())?,
        Verb::Read => output::resource(&result.read()?)?,
        Verb::Prompt => output::prompt(&result.read()?)?,
        _ if failed => output::note(&output::tool_result(&result)?),
        _ => output::line(&output::tool_result(&result)?)?,
    }
    Ok(if failed { FAILED } else { 0 })
}

async fn list(host: &Host, kind: &str, json: bool) -> Result<i32> {
    let kind: ListKind = Json::of(kind)
        .read()
        .map_err(|_| Error::invalid(format!("cannot list {kind:?}; choose tools, resources, templates or prompts")))?;
    let result = host.list(kind).await?;
    let status = host.status();
    let mut failures: Vec<_> = status.iter().filter_map(|server| server.error.clone()).collect();
    let fatal = if status.iter().any(|server| server.state == State::Ready) { None } else { failures.pop() };
    failures.iter().for_each(|error| output::error(error, false));
    fatal.map_or(Ok(()), Err)?;
    if json {
        return output::line(result.as_str()).map(|()| 0);
    }
    let items = result.at(&format!("/{}", kind.member())).unwrap_or_else(Json::null);
    for item in elements(items.as_str()) {
        output::line(&output::listed(&serde_json::from_str(item)?))?;
    }
    Ok(0)
}
