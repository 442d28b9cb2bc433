//! The typed Rust interface, through a client in the same process.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use ferrule::api::{Content, NoArguments, Text, block_on};
use ferrule::log::Logger;
use ferrule::server::Kind;
use ferrule::{Client, ClientOptions, Json, Server, ServerOptions};
use serde_json::json;

fn call(server: &Server, name: &str, arguments: serde_json::Value) -> ferrule::api::ToolResult {
    block_on(Client::new(server.clone(), ClientOptions::default()).call(name, &arguments)).unwrap()
}

#[test]
fn content_blocks_arrive_in_order_with_their_data_encoded() {
    let server = Server::new("test");
    server
        .tool("mixed")
        .blocking(|_: NoArguments, _| Ok(Content::new().text("a\"").image(b"hi", "image/\"png")))
        .unwrap();
    server.tool("none").blocking(|_: NoArguments, _| Ok(Content::new())).unwrap();
    let blocks = json!([{"type": "text", "text": "a\""}, {"type": "image", "mimeType": "image/\"png", "data": "aGk="}]);
    assert_eq!(call(&server, "mixed", json!({})).0.at("/content"), Some(blocks.into()));
    assert_eq!(call(&server, "none", json!({})).0.at("/content"), Some(Json::from(json!([]))));
}

#[test]
fn of_the_templates_that_match_the_first_added_serves() {
    let server = Server::new("test");
    let client = Client::new(server.clone(), ClientOptions::default());
    let templates = ["notes://é/{name}", "{+all}", "notes://é/x{rest}"];
    for template in templates {
        server.resource(template).blocking(move |_: serde_json::Value, _| Ok(Text(template))).unwrap();
    }
    for template in templates {
        let read =
            block_on(client.request("resources/read", json!({"uri": "notes://é/xy"}).into(), Default::default()));
        assert_eq!(read.unwrap().at("/contents/0/text"), Some(Json::of(template)));
        assert!(server.remove(Kind::Resource, template));
    }
}

#[test]
fn a_timeout_is_answered_while_an_async_handler_blocks_its_thread() {
    let (server, (release, released)) = (Server::new("test"), mpsc::channel::<()>());
    let released = std::sync::Arc::new(Mutex::new(released));
    let block = move |_: NoArguments, _| {
        let released = released.clone();
        async move { Ok(released.lock().unwrap().recv().is_ok()) }
    };
    server.tool("stuck").timeout(Duration::from_millis(50)).run(block).unwrap();
    let result = call(&server, "stuck", json!({}));
    assert!(result.is_error() && result.text().contains("timed out"), "{result:?}");
    drop(release);
}

#[test]
fn bad_arguments_a_panic_and_a_nan_each_fail_only_their_own_call() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Ratio {
        over: f64,
    }
    let (logged, log) = mpsc::channel();
    let on_log = Logger::new(move |record| _ = logged.send(record.message));
    let server = Server::with_options(ServerOptions { on_log, ..Default::default() }).unwrap();
    let divide = |Ratio { over }, _: &_| {
        assert!(over >= 0.0, "a secret");
        Ok(1.0 / over)
    };
    server.tool("divide").blocking(divide).unwrap();

    assert!(call(&server, "divide", json!({"over": []})).text().contains("over"));
    let panicked = call(&server, "divide", json!({"over": -1})).text();
    assert!(panicked.contains("incident") && !panicked.contains("a secret"), "{panicked}");
    assert!(log.recv().unwrap().contains("a secret"));
    assert!(call(&server, "divide", json!({"over": 0})).text().contains("output schema"));
    assert_eq!(call(&server, "divide", json!({"over": 4})).value::<f64>().unwrap(), 0.25);
}
