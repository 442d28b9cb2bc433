//! The fuzz targets' checks on seeded input, built from the same pieces that the fuzzer is given.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give a longer or a different run.

#[path = "../../../fuzz/src/checks/mod.rs"]
mod checks;

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// A line of a word list, in which `<0A>` stands for a byte.
fn word(line: &str) -> Vec<u8> {
    let mut pieces = line.split('<');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        let (digits, text) = piece.split_once('>').unwrap();
        bytes.push(u8::from_str_radix(digits, 16).unwrap());
        bytes.extend(text.bytes());
    }
    bytes
}

/// Up to `most` of a fuzz target's words, with stray bytes between them.
fn text_of(target: &str, most: usize) -> impl Strategy<Value = Vec<u8>> + use<> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../fuzz/words/{target}.txt"));
    let words: Vec<_> = std::fs::read_to_string(path).unwrap().lines().map(word).collect();
    vec(prop_oneof![12 => select(words), 1 => vec(any::<u8>(), 1..3)], 0..most).prop_map(|words| words.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let text = || vec(prop_oneof![any::<char>(), select(&['\u{85}', '\u{2028}', '"', '\\', '\n'])], 0..24);
    let text = move || text().prop_map(String::from_iter);
    let scalar = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f32>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(10, 32, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// A request or a response, on one line or on many.
fn message() -> impl Strategy<Value = Vec<u8>> {
    (value(), value(), any::<(bool, bool, u32)>()).prop_map(|(first, second, (request, pretty, id))| {
        let message = match request {
            true => json!({"jsonrpc": "2.0", "id": id, "method": "m", "params": {"arguments": first, "_meta": second}}),
            false => json!({"result": {"resultType": first, "content": second}, "id": id.to_string()}),
        };
        if pretty { format!("{message:#}") } else { message.to_string() }.into_bytes()
    })
}

fn lines(fields: impl Strategy<Value = Vec<Vec<u8>>>) -> impl Strategy<Value = Vec<u8>> {
    fields.prop_map(|fields| fields.join(&b'\n'))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_message_reads_as_serde_json_reads_it(message in message()) {
        checks::envelope::check(&message);
    }

    #[test]
    fn a_damaged_message_is_refused_only_if_serde_json_refuses_it(
        mut message in message(), at in any::<Index>(), cut in 0..3_usize, put in text_of("envelope", 3),
    ) {
        let at = at.index(message.len() - cut);
        message.splice(at..at + cut, put);
        checks::envelope::check(&message);
    }

    #[test]
    fn any_split_of_a_stream_gives_the_same_lines(sizes in any::<[u8; 3]>(), stream in text_of("lines", 120)) {
        for sizes in [sizes, [sizes[0] / 32, 0, 0]] {
            checks::framing::check_lines(&[&sizes, &stream[..]].concat());
        }
    }

    #[test]
    fn any_split_of_a_stream_gives_the_standards_events(sizes in any::<[u8; 3]>(), stream in text_of("sse", 120)) {
        for sizes in [sizes, [sizes[0] / 32, 0, 0]] {
            checks::framing::check_events(&[&sizes, &stream[..]].concat());
        }
    }

    #[test]
    fn a_template_matches_its_own_expansion(input in lines(vec(text_of("template", 6), 3))) {
        checks::template::check(&input);
    }

    #[test]
    fn no_text_is_vouched_for_wrongly(text in text_of("schema", 8)) {
        checks::schema::check(&[&b"{\"items\":{\"properties\":{\"a\":{}}}}\n"[..], &text].concat());
    }

    #[test]
    fn any_text_survives_a_header(input in text_of("headers", 6)) {
        checks::headers::check(&input);
    }

    #[test]
    fn a_sealed_state_opens_only_unchanged_and_for_its_own_request(
        input in lines(vec(value().prop_map(|value| value.to_string().into_bytes()), 4)),
    ) {
        checks::seal::check(&input);
    }

    #[test]
    fn a_config_reads_the_same_with_a_bom_and_crlf(kind in any::<u8>(), content in text_of("config", 5)) {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("config-properties");
        checks::config::prepare(&folder);
        checks::config::check(&folder, &[&[kind], &content[..]].concat());
    }
}

#[test]
fn a_template_may_continue_a_query_that_its_own_text_starts() {
    let template = ferrule::protocol::template::Template::parse("x://a?b=1&c={c}{&d,e}").unwrap();
    let values = |uri| template.matches(uri).map(ferrule::Json::into_string);
    assert_eq!(values("x://a?b=1&c=2&e=4&d=3").as_deref(), Some(r#"{"c":"2","d":"3","e":"4"}"#));
    assert_eq!(values("x://a?b=1&c=2").as_deref(), Some(r#"{"c":"2"}"#));
    assert_eq!(values("x://a?b=2&c=2"), None);
}

#[test]
fn a_retry_time_with_a_sign_is_ignored() {
    let mut parser = ferrule::wire::sse::Parser::new(64);
    parser.feed(b"retry: 5\nretry: +7\n", &mut |_, _| {});
    assert_eq!(parser.retry, Some(std::time::Duration::from_millis(5)));
}
