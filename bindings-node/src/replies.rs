//! The numbers by which `lib/invocation.ts` says what kind of reply a text is.

use ferrule::Error;
use ferrule::embed::{Call, Reply};

const EMPTY: i32 = 0;
const TEXT: i32 = 1;
const VALUE: i32 = 2;
const RESULT: i32 = 3;
const AUTO: i32 = 4;
const BLOCKS: i32 = 5;
const INVALID_ARGUMENTS: i32 = 6;
const ERROR: i32 = 7;
const EXCEPTION: i32 = 8;

/// Any other kind leaves the call unfinished.
pub fn finish(call: &Call, kind: i32, text: &str) {
    match kind {
        EMPTY => call.finish(Reply::Empty),
        TEXT => call.finish(Reply::Text(text)),
        VALUE => call.finish(Reply::Value(text)),
        RESULT => call.finish(Reply::Result(text)),
        AUTO => call.finish(Reply::Auto(text)),
        BLOCKS => call.finish(Reply::Blocks { content: text, structured: None }),
        INVALID_ARGUMENTS => call.finish(Reply::InvalidArguments(text)),
        ERROR => call.finish(Reply::Error(Error::from_json(text))),
        EXCEPTION => match ferrule::Json::parse(text).and_then(|json| json.read::<[String; 3]>()) {
            Ok([type_name, message, trace]) => {
                call.finish(Reply::Exception { type_name: &type_name, message: &message, trace: &trace })
            }
            Err(error) => call.finish(Reply::Error(error)),
        },
        _ => {}
    }
}
