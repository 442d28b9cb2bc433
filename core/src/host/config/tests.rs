use serde_json::json;

use super::*;

fn scope() -> Scope {
    let variables = [("TOKEN", "s3cret"), ("EMPTY", ""), ("NESTED", "${TOKEN}"), ("lower", "x")];
    Scope {
        base_dir: Some("/project".into()),
        variables: variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        inputs: HashMap::from([("key".into(), "typed".into())]),
    }
}

fn expand(text: &str, place: variables::Place, dialect: Dialect) -> Result<String, String> {
    Variables::new(&scope(), dialect).expand(text, place)
}

fn fault(entry: Value) -> String {
    match scope().entry("notes", &entry) {
        Entry::Invalid(error) => error.to_string(),
        _ => panic!("{entry} was accepted"),
    }
}

#[test]
fn every_dialects_variables_expand_once() {
    for (text, expected) in [
        ("${TOKEN}/${env:TOKEN}", "s3cret/s3cret"),
        ("Bearer $TOKEN", "Bearer s3cret"),
        ("${FERRULE_UNSET:-http://a:1}", "http://a:1"),
        ("${EMPTY:-default}${EMPTY}", "default"),
        ("${env:FERRULE_UNSET:-}", ""),
        ("${input:key}", "typed"),
        ("${workspaceFolder} ${workspaceFolderBasename}", "/project project"),
        ("${NESTED}", "${TOKEN}"),
        ("$${TOKEN} $$TOKEN", "${TOKEN} $TOKEN"),
    ] {
        assert_eq!(expand(text, variables::Place::Setting, Dialect::Common).unwrap(), expected);
    }
}

#[test]
fn a_dollar_in_a_password_or_a_script_stays() {
    for text in ["pa$$word", "pa$TOKEN", "$2b$10$abc", "$lower", "${a.b}", "${", "5$", "价$格"] {
        assert_eq!(expand(text, variables::Place::Setting, Dialect::Common).unwrap(), text);
    }
    assert_eq!(expand("run $TOKEN", variables::Place::Other, Dialect::Common).unwrap(), "run $TOKEN");
    assert_eq!(expand("${TOKEN}", variables::Place::Setting, Dialect::Codex).unwrap(), "${TOKEN}");
    assert_eq!(expand("-k=$lower$other", variables::Place::Other, Dialect::Gemini).unwrap(), "-k=x$other");
}

#[test]
fn a_faulty_entry_names_the_server_and_the_key() {
    for (entry, expected) in [
        (json!({"command": "x", "env": {"KEY": "${FERRULE_UNSET}"}}), "env.KEY: the variable FERRULE_UNSET is not set"),
        (json!({"command": "x", "args": ["a", "${input:other}"]}), "args[1]: the input \"other\" has no value"),
        (json!({"command": "x", "args": "a b"}), "args must be a list"),
        (json!({"command": "x", "args": [3.10]}), "args[0] must be a string"),
        (json!({"command": "x", "disabled": "yes"}), "disabled must be true or false"),
        (json!({"command": "x", "timeout": -1}), "timeout must be a positive number"),
        (json!({"command": "x", "ferrule": {"lazzy": true}}), "unknown field `lazzy`"),
        (json!({"command": "x", "url": "http://localhost"}), "has both"),
        (json!({"url": "localhost:8000"}), "url must start with http://"),
        (json!({"url": "http://localhost", "bearer_token_env_var": "FERRULE_UNSET"}), "bearer_token_env_var: "),
        (json!({"type": "ws", "url": "http://localhost"}), "type \"ws\" is unknown"),
        (json!({"comand": "x"}), "needs a \"command\""),
    ] {
        let message = fault(entry);
        assert!(message.starts_with("server \"notes\": ") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_timeout_is_read_in_its_dialects_unit() {
    for entry in [
        json!({"command": "x", "timeout": 60_000}),
        json!({"command": "x", "timeout": 60, "autoApprove": []}),
        json!({"command": "x", "tool_timeout_sec": "${FERRULE_UNSET:-60}"}),
    ] {
        let Entry::Enabled(server) = scope().entry("notes", &entry) else { panic!("{entry} was refused") };
        assert_eq!(server.call_timeout.unwrap().as_secs(), 60);
    }
}

#[test]
fn a_disabled_entry_needs_none_of_its_variables() {
    let entry = json!({"command": "${FERRULE_UNSET}", "disabled": true});
    assert!(matches!(scope().entry("notes", &entry), Entry::Disabled));
}

#[test]
fn a_syntax_error_gives_its_line_and_not_its_text() {
    let json = parse_json("{\n\"a\": \"s3cret\"\n\"b\": 1}").unwrap_err();
    let toml = parse_toml("[a]\nb = s3cret\n").unwrap_err();
    let env = env_file::parse("A=1\ns3cret\n").unwrap_err();
    for message in [json, toml, env] {
        assert!(message.contains("line 2") && !message.contains("s3cret"), "{message}");
    }
}

#[test]
fn an_env_files_values_are_taken_as_written() {
    let text =
        "# note\r\nexport A = two words # note\r\nB=C:\\new\\pa$word#1\rC=\"x\\ny # z\"\nD='1\n2'\nE=\nF=1\t# note";
    let values: Vec<_> = env_file::parse(text).unwrap().into_iter().map(|(_, value)| value).collect();
    assert_eq!(values, ["two words", "C:\\new\\pa$word#1", "x\ny # z", "1\n2", "", "1"]);
}

#[test]
fn a_number_that_would_change_its_spelling_is_refused() {
    for text in ["[0x1F]", "[+15550100]"] {
        assert!(parse_json(text).is_err(), "{text}");
    }
}

#[test]
fn the_files_of_a_login_start_from_the_base_too() {
    let oauth = json!({"token_file": "logins.json", "workload": {"assertion_file": "jwt"}});
    let entry = json!({"url": "http://localhost", "ferrule": {"auth": {"oauth": oauth}}});
    let Entry::Enabled(server) = scope().entry("notes", &entry) else { panic!("it was refused") };
    let Target::Url { options, .. } = server.target else { panic!("it is no URL") };
    let expected = json!({"token_file": "/project/logins.json", "workload": {"assertion_file": "/project/jwt"}});
    assert_eq!(options["auth"]["oauth"], expected);
}
