//! The `Mcp-*` headers. The input's lines are a value, an input schema and arguments.

use ferrule::Json;
use ferrule::protocol::headers::{self, Mirror, NAME};

use super::fields;

pub fn check(input: &[u8]) {
    let [value, schema, arguments] = fields(input);
    for text in [&value, &*String::from_utf8_lossy(input)] {
        let header = headers::encode(text);
        assert_sendable(&header);
        assert_eq!(headers::decode(header.as_bytes()).as_deref(), Some(text));
        assert!(headers::check(NAME, Some(header.as_bytes()), text).is_ok());
        assert!(headers::check(NAME, Some(header.as_bytes()), &format!("{text}x")).is_err());
    }
    if let Some(decoded) = headers::decode(input) {
        assert!(input.is_ascii());
        assert!(headers::check(NAME, Some(input), &decoded).is_ok());
    }
    let (Ok(schema), Ok(arguments)) = (Json::parse(&schema), Json::parse(&arguments)) else { return };
    for mirror in Mirror::all(schema.as_str()).unwrap_or_default() {
        assert!(mirror.header.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"(),/:;<=>?@[\\]{}".contains(&byte)));
        let sent = mirror.value(arguments.as_str());
        sent.iter().for_each(|sent| assert_sendable(sent));
        let accepts = |header: Option<&str>| mirror.check(arguments.as_str(), header.map(str::as_bytes)).is_ok();
        assert!(accepts(sent.as_deref()), "what a sender writes is refused");
        assert_eq!(accepts(None), sent.is_none());
        assert!(!accepts(Some(&format!("x{}", sent.unwrap_or_default()))));
    }
}

fn assert_sendable(header: &str) {
    assert!(header.bytes().all(|byte| (0x20..0x7f).contains(&byte)) && header.trim() == header, "{header:?}");
}
