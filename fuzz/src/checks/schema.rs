//! The one-pass check of plain schemas. The input's lines are a schema and a value.

use ferrule::Json;
use ferrule::protocol::schema::Schema;
use ferrule::wire::json::{self, Object};

use super::fields;

pub fn check(input: &[u8]) {
    let [schema, text] = fields(input);
    if let Ok(schema) = Json::parse(&schema) {
        vouched(&schema, &[text]);
    }
}

/// How many of `texts` the one pass vouches for. Each of those must be clean JSON that the full validator accepts.
pub fn vouched(schema: &Json, texts: &[String]) -> usize {
    // The one pass does not know `allOf`, so this form goes to the full validator.
    let whole = match schema.as_str().starts_with('{') {
        true => Object::from(schema.as_str(), &[]).raw("allOf", "[true]"),
        false => Object::new().raw("allOf", json::array([schema]).as_str()),
    };
    let (quick, full) = (Schema::new(schema.clone()), Schema::new(whole.end()));
    let verdicts = texts.iter().flat_map(|text| {
        [
            (quick.vouches(text, None), text.clone()),
            (quick.vouches(text, Some("result")), format!(r#"{{"result":{text}}}"#)),
        ]
    });
    let confirm = |(_, text): &(bool, String)| {
        assert_eq!(json::checked(text).ok().as_deref(), Some(text.as_str()));
        assert_eq!(full.problems(text).map_err(|error| error.to_string()), Ok(None), "{schema} vouches for {text}");
    };
    verdicts.filter(|(vouched, _)| *vouched).inspect(confirm).count()
}
