//! C functions with their `user_data`, and sets of them that stand in for members of JSON options.

use std::borrow::Cow;
use std::ffi::c_void;
use std::sync::Arc;

use ferrule::embed::Event;
use ferrule::wire::json;
use ferrule::{Error, Json};

use crate::answer::Answer;
use crate::call::Call;
use crate::dispatcher::Dispatcher;
use crate::error::{Failure, Status, guard, quietly, required};
use crate::json::Name;
use crate::text::Str;

/// Releases `user_data`. It may be NULL. It runs exactly once, on any thread, after the callback's last run, and also
/// if the function that was given it fails.
pub type Destructor = Option<extern "C" fn(user_data: *mut c_void)>;

/// Serves one request: replies, or keeps the call with `ferrule_call_clone` to reply later. `call` is borrowed.
pub type Handler = Option<extern "C" fn(user_data: *mut c_void, call: &Call)>;

/// Is told something. `input` is JSON, borrowed until the function returns.
pub type Notice = Option<extern "C" fn(user_data: *mut c_void, input: Str)>;

/// Is asked something: answers, or keeps `answer` with `ferrule_answer_clone` to do so later. `input` is JSON. Both are
/// borrowed until the function returns.
pub type Question = Option<extern "C" fn(user_data: *mut c_void, input: Str, answer: &Answer)>;

/// Is told how an operation ended: with `result` (JSON) if `error` is NULL. Both are borrowed until it returns.
pub type Done = Option<extern "C" fn(user_data: *mut c_void, result: Str, error: Option<&Failure>)>;

/// Owns C's `user_data`. An export makes this before anything that can fail, so that the destructor always runs.
pub struct UserData {
    pub pointer: *mut c_void,
    destructor: Destructor,
}

impl UserData {
    pub fn new(pointer: *mut c_void, destructor: Destructor) -> Self {
        Self { pointer, destructor }
    }
}

// SAFETY: the header says on which threads callbacks and destructors run, and C answers for its data there.
unsafe impl Send for UserData {}
// SAFETY: as for `Send`.
unsafe impl Sync for UserData {}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor {
            destructor(self.pointer);
        }
    }
}

pub enum Function {
    Handler(extern "C" fn(*mut c_void, &Call)),
    Notice(extern "C" fn(*mut c_void, Str)),
    Question(extern "C" fn(*mut c_void, Str, &Answer)),
}

pub struct Callback {
    pub function: Function,
    pub data: UserData,
}

impl Callback {
    pub fn is_notice(&self) -> bool {
        matches!(self.function, Function::Notice(_))
    }

    /// A call or an answer that meets the wrong kind of function is dropped, which fails it.
    pub fn run(&self, event: Event, dispatcher: &Arc<Dispatcher>) {
        let data = self.data.pointer;
        match (&self.function, event) {
            (Function::Handler(handler), Event::Call { call, .. }) => handler(data, &Call::new(call, dispatcher)),
            (Function::Notice(notice), Event::Notice { input, .. }) => notice(data, Str::new(input.as_str())),
            // The core waits for some notices, such as `audit`, to have been taken.
            (Function::Notice(notice), Event::Callback { input, answer, .. }) => {
                notice(data, Str::new(input.as_str()));
                answer.send(Ok(Json::null()));
            }
            (Function::Question(question), Event::Callback { input, answer, .. }) => {
                question(data, Str::new(input.as_str()), &Answer::new(Some(answer)));
            }
            (Function::Question(question), Event::Notice { input, .. }) => {
                question(data, Str::new(input.as_str()), &Answer::new(None));
            }
            _ => {}
        }
    }
}

/// Callbacks to go with JSON options or arguments, each in the place of one member. Whatever is given the set shares
/// its callbacks, so it can be used again, or freed at once. Change it from one thread at a time.
#[derive(Default)]
pub struct Callbacks(Vec<(Vec<String>, Arc<Callback>)>);

impl Callbacks {
    pub fn iter(&self) -> impl Iterator<Item = &Callback> {
        self.0.iter().map(|(_, callback)| &**callback)
    }

    /// Puts `{"key", "lane"}` into `options` for each callback; `place` chooses the two numbers.
    pub fn splice<'a>(
        set: Option<&Self>,
        options: &'a str,
        mut place: impl FnMut(usize, &Arc<Callback>) -> Result<(u64, usize), Error>,
    ) -> Result<Cow<'a, str>, Error> {
        let Some(set) = set else { return Ok(options.into()) };
        let mut options = if options.is_empty() { "{}".into() } else { Json::parse(options)?.into_string() };
        for (index, (path, callback)) in set.0.iter().enumerate() {
            let (key, lane) = place(index, callback)?;
            options = with_member(&options, path, &format!(r#"{{"key":{key},"lane":{lane}}}"#))?;
        }
        Ok(options.into())
    }
}

/// `object` with `value` at `path`. The other members keep their text, and so their exact digits.
fn with_member(object: &str, path: &[String], value: &str) -> Result<String, Error> {
    let Some((first, rest)) = path.split_first() else { return Ok(value.into()) };
    if !object.starts_with('{') {
        return Err(Error::invalid(format!("`{first}` can only be set in a JSON object")));
    }
    let inner = with_member(json::member(object, first).unwrap_or("{}"), rest, value)?;
    Ok(json::Object::from(object, &[first]).raw(first, &inner).end().into_string())
}

fn add(set: Option<&mut Callbacks>, path: Name, function: Option<Function>, data: UserData) -> Status {
    guard(None, || {
        let path = required(path.text().ok().flatten(), "path")?;
        let path = path.trim_start_matches('/').split('/').map(String::from).collect();
        let callback = Callback { function: required(function, "callback")?, data };
        required(set, "callbacks")?.0.push((path, Arc::new(callback)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_callbacks_new() -> Option<Box<Callbacks>> {
    quietly(|| Some(Box::default()))
}

/// Adds a callback that has no result, at `path`: "on_log", "on_notification", "on_stderr", "on_event", "on_progress",
/// "audit", or a nested one such as "/options/on_progress". Notices and completions run one at a time, in order.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_callbacks_notice(
    callbacks: Option<&mut Callbacks>,
    path: Name,
    notice: Notice,
    user_data: *mut c_void,
    destructor: Destructor,
) -> Status {
    add(callbacks, path, notice.map(Function::Notice), UserData::new(user_data, destructor))
}

/// Adds a callback that answers, at `path`: "on_elicit", "on_sample", "on_roots", "on_approve", "/auth/verify",
/// "/auth/token_callback", "/auth/oauth/on_authorize", ... On a pool, several may run at once.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_callbacks_question(
    callbacks: Option<&mut Callbacks>,
    path: Name,
    question: Question,
    user_data: *mut c_void,
    destructor: Destructor,
) -> Status {
    add(callbacks, path, question.map(Function::Question), UserData::new(user_data, destructor))
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_callbacks_free(callbacks: Option<Box<Callbacks>>) {
    quietly(|| drop(callbacks));
}
