//! URI templates. The input's lines are a template, a URI, and a value for variables.

use ferrule::protocol::template::Template;
use serde_json::{Map, Value, json};

use super::fields;

pub fn check(input: &[u8]) {
    let [text, uri, value] = fields(input);
    if !value.is_empty() {
        let encoded = encode(&value);
        let fixed = Template::parse("x://{a}/b{/c}{?d}").unwrap();
        let found = values(&fixed, &format!("x://{encoded}/b/{encoded}?d={encoded}")).map(Value::Object);
        assert_eq!(found, Some(json!({"a": value, "c": value, "d": value})));
    }
    let Ok(template) = Template::parse(&text) else { return };
    if let Some(found) = values(&template, &uri) {
        assert!(uri.starts_with(template.prefix()));
        assert!(found.keys().all(|name| template.variables().any(|known| known == name)));
    }
    if !value.is_empty() {
        let expanded = expand(&text, &encode(&value));
        assert!(values(&template, &expanded).is_some(), "{text:?} does not match its own expansion {expanded:?}");
    }
}

fn values(template: &Template, uri: &str) -> Option<Map<String, Value>> {
    template.matches(uri).map(|found| found.read().unwrap())
}

fn encode(value: &str) -> String {
    let one = |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") };
    value.bytes().map(one).collect()
}

/// RFC 6570's expansion of a valid template, with `value` for every variable.
fn expand(mut template: &str, value: &str) -> String {
    let mut uri = String::new();
    while let Some((literal, rest)) = template.split_once('{') {
        let expression;
        (expression, template) = rest.split_once('}').unwrap();
        let operator = expression.get(..1).filter(|first| "+#./;?&".contains(first)).unwrap_or_default();
        let (first, between) = match operator {
            "" | "+" => ("", ","),
            "#" => ("#", ","),
            "?" => ("?", "&"),
            other => (other, other),
        };
        let one = |variable: &str| match operator {
            ";" | "?" | "&" => format!("{}={value}", variable.split([':', '*']).next().unwrap()),
            _ => value.to_owned(),
        };
        let values: Vec<_> = expression[operator.len()..].split(',').map(one).collect();
        uri.extend([literal, first, &values.join(between)]);
    }
    uri + template
}
