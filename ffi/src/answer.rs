//! The way back from a callback that was asked something.

use std::sync::Arc;

use ferrule::{Error, Json, embed};
use parking_lot::Mutex;

use crate::error::{Status, guard, quietly, required};
use crate::text::Str;

/// Where a question's answer goes. Any thread may use it, and only the first answer counts. The question fails if the
/// last handle goes without one.
#[derive(Clone)]
pub struct Answer(Arc<Mutex<Option<embed::Answer>>>);

impl Answer {
    pub fn new(answer: Option<embed::Answer>) -> Self {
        Self(Arc::new(Mutex::new(answer)))
    }

    fn send(&self, result: Result<Json, Error>) {
        let answer = self.0.lock().take();
        if let Some(answer) = answer {
            answer.send(result);
        }
    }
}

/// Answers with a JSON value. If `json` is not JSON, the question fails.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_answer_send(answer: Option<&Answer>, json: Str) -> Status {
    guard(None, || {
        let result = json.json_text("json").and_then(Json::parse);
        let checked = result.as_ref().map(drop).map_err(Error::clone);
        required(answer, "answer")?.send(result);
        checked
    })
}

/// Fails the question with a JSON-RPC error.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_answer_fail(answer: Option<&Answer>, code: i64, message: Str) -> Status {
    guard(None, || {
        required(answer, "answer")?.send(Err(Error::rpc(code, message.text("message")?)));
        Ok(())
    })
}

/// Whether nobody waits for the answer any more: its call was given up, the server withdrew the question, or it has
/// been answered. A dialog for it can then be closed.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_answer_is_cancelled(answer: Option<&Answer>) -> bool {
    quietly(|| answer.is_none_or(|answer| answer.0.lock().as_ref().is_none_or(embed::Answer::is_cancelled)))
}

/// Another handle, which the caller owns, to answer after the callback has returned.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_answer_clone(answer: Option<&Answer>) -> Option<Box<Answer>> {
    quietly(|| answer.cloned().map(Box::new))
}

/// Frees a handle from `ferrule_answer_clone`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_answer_free(answer: Option<Box<Answer>>) {
    quietly(|| drop(answer));
}
