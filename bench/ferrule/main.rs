//! Ferrule's Rust contender: `server WORK [MODE PORT]` or `client KIND WIDTH URL|COMMAND…`.

#[path = "../shared/data.rs"]
mod data;
#[path = "../shared/rounds.rs"]
mod rounds;

use std::sync::Arc;
use std::time::Duration;

use data::{Order, Pair, Seed, Text};
use ferrule::api::{Content, NoArguments, Raw, ToolResult, block_on};
use ferrule::server::TaskSupport;
use ferrule::transport::{Command, Remote};
use ferrule::{Call, Client, Error, Json, Result, Server, ServerOptions, host::Host};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Answer {
    b: i64,
}

fn add(Pair { a, b }: Pair, _: &Call) -> Result<i64> {
    Ok(a + b)
}

fn offer(server: &Server, work: &str, size: usize) -> Result<()> {
    let tool = server.tool(if work == "plain" { "add" } else { work });
    let constant = |uri: &str, name: &str, text: String| {
        let text = Arc::<str>::from(text);
        server
            .resource(uri)
            .member("name", name)
            .blocking(move |_: NoArguments, _| Ok(ferrule::api::Text(text.clone())))
    };
    match work {
        "order" => tool.blocking(|order: Order, _| Ok(order.total())),
        "rows" => tool.blocking(|Seed { a }, _| Ok(data::rows(a))),
        "echo" => tool.blocking(|Text { text }, _| Ok(Raw::Text(text))),
        "task" => tool.options(|entry| entry.task = Some(TaskSupport::Required)).blocking(add),
        "tools" => (0..size)
            .try_for_each(|n| server.tool(&format!("add{n:04}")).description("Add two integers.").blocking(add)),
        "resources" => {
            (0..size).try_for_each(|n| constant(&format!("note://n{n}"), &format!("n{n}"), format!("note {n}")))
        }
        "templates" => (0..size).try_for_each(|n| {
            let template = server.resource(&format!("note://n{n}/{{text}}")).member("name", format!("n{n}"));
            template.blocking(move |Text { text }, _| Ok(format!("note {n} {text}")))
        }),
        "text" => constant("note://big", "big", "123456789\n".repeat(size / 10)),
        "prompt" => server.prompt("review").blocking(|Text { text }, _| Ok(format!("Review {text}"))),
        "image" => {
            let picture: Vec<u8> = (0..size).map(|n| n as u8).collect();
            tool.blocking(move |_: NoArguments, _| Ok(Content::new().image(&picture, "image/png")))
        }
        "wait" => tool.run(async |Pair { a, b }, _| {
            tokio::time::sleep(Duration::from_millis(10)).await;
            Ok(a + b)
        }),
        "progress" => tool.blocking(|pair, call| {
            (1..=10).for_each(|step| call.progress(step.into(), Some(10.0), None));
            add(pair, call)
        }),
        "ask" => tool.run(async |Seed { a }, call| {
            let answer: Answer = call.elicit("And b?").await?.ok_or_else(|| Error::tool("no answer"))?;
            Ok(a + answer.b)
        }),
        "touch" => {
            constant("note://n0", "n0", "note 0".into())?;
            let server = server.clone();
            tool.blocking(move |pair, call| {
                server.notify_resource_updated("note://n0");
                add(pair, call)
            })
        }
        _ => tool.description("Add two integers.").blocking(add),
    }
}

fn serve(args: &[String]) -> Result<()> {
    let (work, size) = data::work(&args[0]);
    let mut options = ServerOptions { name: "rust".into(), ..Default::default() };
    if work == "task" {
        (options.task_ttl, options.max_tasks) = (Duration::from_secs(1), 1_000_000);
    }
    let server = Server::with_options(options)?;
    offer(&server, work, size)?;
    let [_, mode, port] = args else { return server.run() };
    let mut address = json!({"port": port.parse::<u16>().expect("a port")});
    if mode == "https" {
        address["tls"] = json!({"cert_file": "cert.pem", "key_file": "key.pem"});
    }
    server.listen(&serde_json::from_value(address)?)?;
    block_on(server.stopped());
    Ok(())
}

#[derive(serde::Serialize)]
struct Arguments {
    a: i64,
    b: i64,
}

async fn call(args: &[String]) -> Result<()> {
    let (kind, width, target) = (&args[0], &args[1], &args[2..]);
    if kind == "host" {
        let host = Host::from_config("1-floor.json").await?;
        let add = move |a, b| {
            let (host, arguments) = (host.clone(), Json::of(&Arguments { a, b }));
            async move { ToolResult(host.call_tool("s0__add", arguments, Default::default()).await.ok()?).value().ok() }
        };
        rounds::serve(width, add).await;
        return Ok(());
    }
    let client = match target {
        [url] => Client::new(Remote::new(url), Default::default()),
        command => Client::new(Command::new(command), Default::default()),
    };
    let add = move |a, b| {
        let client = client.clone();
        async move { client.call("add", &Arguments { a, b }).await.ok()?.value().ok() }
    };
    rounds::serve(width, add).await;
    Ok(())
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if args[0] == "server" {
        return serve(&args[1..]);
    }
    tokio::runtime::Builder::new_current_thread().build().expect("a runtime").block_on(call(&args[1..]))
}
