//! The one-pass check of plain schemas, held against the full validator on seeded schemas and values.

#[allow(dead_code, reason = "the other checks run in properties.rs")]
#[path = "../../../fuzz/src/checks/mod.rs"]
mod checks;

use std::cell::Cell;

use ferrule::Json;
use ferrule::protocol::schema::Schema;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::{Value, json};

const NAMES: &[&str] = &["a", "b", "a name of over sixteen bytes", "\"", "result"];
const TYPES: &[&str] = &["null", "boolean", "integer", "number", "string", "array", "object", "float"];
/// As they are written, since the check reads text.
const SCALARS: &[&str] = &[
    "null",
    "true",
    "0",
    "-0",
    "1",
    "1.0",
    "1.5",
    "2",
    "1e0",
    "-1",
    "9007199254740992",
    "9007199254740993",
    "\"\"",
    "\"a\"",
    "\"\\u0061\"",
    "\"中文\"",
    "\"\\ud83d\\ude00\"",
];

fn scalar() -> impl Strategy<Value = Value> {
    select(SCALARS).prop_map(|text| serde_json::from_str(text).unwrap())
}

/// Some of these are malformed, and must then not be vouched for.
fn schema() -> impl Strategy<Value = Value> {
    let with_any_value = &[
        "const",
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "default",
        "title",
        "multipleOf",
    ];
    let flat = prop_oneof![
        3 => select(TYPES).prop_map(|name| ("type", json!(name))),
        1 => vec(select(TYPES), 0..4).prop_map(|names| ("type", json!(names))),
        1 => vec(select(NAMES), 0..3).prop_map(|names| ("required", json!(names))),
        1 => vec(scalar(), 0..5).prop_map(|values| ("enum", json!(values))),
        3 => (select(with_any_value), scalar()),
    ];
    let leaf =
        prop_oneof![1 => any::<bool>().prop_map(Value::from), 6 => vec(flat.clone(), 0..3).prop_map(Value::from_iter)];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        let keyword = prop_oneof![
            flat.clone(),
            vec((select(NAMES), inner.clone()), 0..4).prop_map(|named| ("properties", Value::from_iter(named))),
            vec(inner.clone(), 0..3).prop_map(|choices| ("anyOf", json!(choices))),
            (select(&["items", "additionalProperties"]), inner),
        ];
        vec(keyword, 1..4).prop_map(Value::from_iter)
    })
}

fn text() -> impl Strategy<Value = String> {
    select(SCALARS).prop_map(String::from).prop_recursive(3, 10, 3, |inner| {
        let member = (select(NAMES), select(&[":", " : "]), inner.clone());
        let member = member.prop_map(|(name, colon, value)| format!("{}{colon}{value}", json!(name)));
        prop_oneof![
            vec(inner, 0..3).prop_map(|items| format!("[{}]", items.join(","))),
            vec(member, 0..4).prop_map(|members| format!("{{{}}}", members.join(","))),
        ]
    })
}

#[test]
fn what_one_pass_vouches_for_the_full_validator_accepts() {
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let (mut runner, tried, vouched) = (TestRunner::new(config), Cell::new(0), Cell::new(0));
    let checked = runner.run(&(schema(), vec(text(), 40)), |(schema, texts)| {
        tried.set(tried.get() + texts.len());
        vouched.set(vouched.get() + checks::schema::vouched(&schema.into(), &texts));
        Ok(())
    });
    checked.unwrap();
    println!("{} of {} values were vouched for", vouched.get(), tried.get());
    assert!(vouched.get() * 10 > tried.get());
}

#[test]
fn only_whole_json_that_fits_a_line_is_vouched_for() {
    let schema = json!({"type": "object", "required": ["a"], "properties": {"a": {"items": {"type": "string"}}}});
    let schema = Schema::new(Json::from(schema));
    let good = r#"{"a":["one","two"],"b":{"c":[1.5,null]}}"#;
    assert!(schema.vouches(good, None));
    for end in 0..good.len() {
        assert!(!schema.vouches(&good[..end], None), "{}", &good[..end]);
    }
    for bad in [
        r#"{"a":[]} 1"#,
        " {\"a\":[]}",
        "{\"a\":\n[]}",
        "{\"a\":[\"\u{2028}\"]}",
        r#"{"a":["\ud83d"]}"#,
        r#"{"a":[],}"#,
        r#"{"a":[],"b":[1e999]}"#,
        &format!(r#"{{"a":[],"b":{}}}"#, "9".repeat(400)),
    ] {
        assert!(!schema.vouches(bad, None), "{bad}");
    }
}
