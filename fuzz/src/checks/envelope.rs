//! The JSON scanner and the JSON-RPC envelope, against serde_json.

use ferrule::wire::envelope::{self, Bad, META_CAPABILITIES, META_LOG_LEVEL, META_VERSION, Message, Request};
use ferrule::wire::scan::DEPTH_CEILING;
use ferrule::wire::{json, write};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{assert_fits_a_line, tree};

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    scanner_agrees(&text);
    let mut quoted = String::new();
    json::push_string(&mut quoted, &text);
    assert_fits_a_line(&quoted);
    assert_eq!(serde_json::from_str::<String>(&quoted).unwrap(), text);
    assert_eq!(json::string(&quoted).unwrap(), text);

    envelope::trailing_id(input).into_iter().for_each(|id| assert_is_id(&id));
    let bare = str::from_utf8(input.strip_prefix(b"\xef\xbb\xbf").unwrap_or(input).trim_ascii()).ok();
    let expected = bare.and_then(tree);
    for max_depth in [8, DEPTH_CEILING] {
        envelope::read(input, max_depth, |message| {
            match &message {
                Message::Bad(Bad { id, .. }) => id.iter().for_each(|id| assert_is_id(id)),
                _ => assert!(bare.is_some_and(is_json), "accepted what is not JSON: {message:?}"),
            }
            expected.iter().for_each(|expected| message_agrees(&message, expected, max_depth));
        });
    }
    // Written out again it has no repeated member, so nothing is left to excuse a refusal.
    if let Some(request) = expected.filter(is_request) {
        let accepted = |message: Message<'_>| matches!(message, Message::Request(_));
        assert!(envelope::read(request.to_string().as_bytes(), DEPTH_CEILING, accepted), "refused {request}");
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn assert_is_id(token: &str) {
    assert!(is_json(token) && envelope::is_id(token), "{token:?} cannot be echoed as an id");
}

fn is_request(value: &Value) -> bool {
    value["jsonrpc"] == "2.0"
        && value["method"].is_string()
        && value.get("id").is_none_or(|id| id.is_string() || id.is_number())
        && value.get("params").is_none_or(Value::is_object)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn scanner_agrees(text: &str) {
    let Ok(clean) = json::checked(text) else {
        let may_be_too_deep = text.matches(['[', '{']).count() > DEPTH_CEILING;
        return assert!(may_be_too_deep || !is_json(text), "refused valid JSON");
    };
    assert!(is_json(text) && is_json(&clean), "accepted invalid JSON");
    assert_fits_a_line(&clean);
    assert_eq!(json::checked(&clean).unwrap(), clean, "cleaning twice changed it");
    let Some(expected) = tree(text) else { return };
    assert_eq!(tree(&clean).as_ref(), Some(&expected), "cleaning changed the value");
    let read = |raw| tree(raw).unwrap();
    let parts: Value = match &expected {
        Value::Array(_) => json::elements(&clean).map(read).collect(),
        Value::Object(_) => json::members(&clean).map(|(name, raw)| (name, read(raw))).collect(),
        Value::String(_) => json::string(&clean).into(),
        _ => return,
    };
    assert_eq!(expected, parts);
}

fn assert_member(raw: Option<&str>, expected: &Value) {
    assert_eq!(raw.map(|raw| tree(raw).unwrap()).as_ref(), Some(expected).filter(|value| !value.is_null()));
    raw.into_iter().for_each(assert_fits_a_line);
}

fn message_agrees(message: &Message<'_>, expected: &Value, max_depth: usize) {
    match message {
        Message::Bad(_) => return,
        Message::Batch(raw) => assert_member(Some(raw), expected),
        Message::Request(request) => request_agrees(request, expected),
        Message::Response { id, outcome } => {
            assert!(expected.get("method").is_none());
            assert_member(*id, &expected["id"]);
            assert_member(outcome.err(), &expected["error"]);
            if let (Ok(outcome), true) = (outcome, expected["result"].is_object()) {
                assert_member(Some(outcome.raw), &expected["result"]);
                assert_member(outcome.result_type, &expected["result"]["resultType"]);
            }
        }
    }
    assert!(depth(expected) <= max_depth, "accepted {} levels", depth(expected));
}

fn request_agrees(Request { id, method, params }: &Request<'_>, expected: &Value) {
    assert_eq!(expected["method"], **method);
    let (given, meta) = (&expected["params"], &expected["params"]["_meta"]);
    for (raw, value) in [
        (*id, &expected["id"]),
        (params.name, &given["name"]),
        (params.uri, &given["uri"]),
        (params.task_id, &given["taskId"]),
        (params.arguments, &given["arguments"]),
        (params.input_responses, &given["inputResponses"]),
        (params.request_state, &given["requestState"]),
        (params.meta, meta),
        (params.version, &meta[META_VERSION]),
        (params.capabilities, &meta[META_CAPABILITIES]),
        (params.log_level, &meta[META_LOG_LEVEL]),
        (params.progress_token, &meta["progressToken"]),
    ] {
        assert_member(raw, value);
    }
    let again = tree(&write::request(Some(1), method, params.raw)).unwrap();
    assert_eq!(again["method"], expected["method"]);
    assert!(again["params"] == *given || !given.is_object());
}
