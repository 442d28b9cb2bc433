//! What a server can ask a client, what the client must have declared for it, and what an answer must look like.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::schema::Schema;
use super::{Revision, downgrade};
use crate::wire::json::{self, Json, Object};
use crate::{Error, Result, code};

pub const ELICIT: &str = "elicitation/create";
pub const SAMPLE: &str = "sampling/createMessage";
pub const ROOTS: &str = "roots/list";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub method: String,
    #[serde(default = "Json::empty_object")]
    pub params: Json,
}

pub fn missing_capability(what: &str, required: &str) -> Error {
    Error::rpc(code::MISSING_CAPABILITY, format!("The client has not declared support for {what}"))
        .with_data(Object::new().raw("requiredCapabilities", required).end())
}

/// Whether `capabilities` has the Tasks extension; if not, the error that says so.
pub fn require_tasks(capabilities: &str) -> Result<()> {
    match json::member(capabilities, "extensions").and_then(|all| json::member(all, super::TASKS_EXTENSION)) {
        Some(_) => Ok(()),
        None => Err(missing_capability("tasks", &format!(r#"{{"extensions":{{"{}":{{}}}}}}"#, super::TASKS_EXTENSION))),
    }
}

/// A tool asks the same form again and again, and compiling its schema costs more than all the rest of a round.
fn form_schema(text: &str) -> Rc<Schema> {
    const KEPT: usize = 16;
    thread_local!(static RECENT: RefCell<VecDeque<Rc<Schema>>> = const { RefCell::new(VecDeque::new()) });
    RECENT.with_borrow_mut(|recent| {
        recent.iter().find(|schema| schema.as_str() == text).cloned().unwrap_or_else(|| {
            recent.truncate(KEPT - 1);
            recent.push_front(Rc::new(Schema::new(Json::trusted(text))));
            recent[0].clone()
        })
    })
}

fn has_scheme(url: &str) -> bool {
    let is_scheme = |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-.".contains(&it));
    url.starts_with(|it: char| it.is_ascii_alphabetic())
        && url.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme))
}

impl Question {
    /// A form with the fields of `schema`.
    pub fn form(message: &str, schema: &Json) -> Self {
        let params =
            Object::new().text("mode", "form").text("message", message).raw("requestedSchema", schema.as_str());
        Self { method: ELICIT.into(), params: params.end() }
    }

    /// A page for the user to visit.
    pub fn url(message: &str, url: &str) -> Self {
        Self {
            method: ELICIT.into(),
            params: Object::new().text("mode", "url").text("message", message).text("url", url).end(),
        }
    }

    pub fn sample(params: Json) -> Self {
        Self { method: SAMPLE.into(), params }
    }

    pub fn roots() -> Self {
        Self { method: ROOTS.into(), params: Json::empty_object() }
    }

    pub(crate) fn to_json(&self) -> Json {
        Object::new().text("method", &self.method).raw("params", self.params.as_str()).end()
    }

    fn is_url(&self) -> bool {
        json::member(self.params.as_str(), "mode") == Some("\"url\"")
    }

    /// Fails with -32021 unless a client with these capabilities can be asked this.
    pub fn check_askable(&self, capabilities: &str) -> Result<()> {
        if !self.params.as_str().starts_with('{') {
            return Err(Error::invalid("a question's params must be an object"));
        }
        if self.method == ELICIT
            && self.is_url()
            && !json::text_of(self.params.as_str(), "url").is_some_and(|url| has_scheme(&url))
        {
            return Err(Error::invalid("a page for the user needs a whole URL, such as https://example.com/connect"));
        }
        let has = |path| json::pointer(capabilities, path).is_some_and(|value| value != "null");
        let (able, what, required) = match self.method.as_str() {
            ELICIT if self.is_url() => (has("/elicitation/url"), "URL elicitation", r#"{"elicitation":{"url":{}}}"#),
            // An empty object means forms only.
            ELICIT => (
                has("/elicitation/form") || has("/elicitation") && !has("/elicitation/url"),
                "elicitation",
                r#"{"elicitation":{"form":{}}}"#,
            ),
            SAMPLE if json::pick(self.params.as_str(), ["tools", "toolChoice"]) != [None; 2] => {
                (has("/sampling/tools"), "sampling with tools", r#"{"sampling":{"tools":{}}}"#)
            }
            SAMPLE => (has("/sampling"), "sampling", r#"{"sampling":{}}"#),
            ROOTS => (has("/roots"), "roots", r#"{"roots":{}}"#),
            other => return Err(Error::invalid(format!("a client cannot be asked {other:?}"))),
        };
        if able { Ok(()) } else { Err(missing_capability(what, required)) }
    }

    /// The params as a legacy request has them. `id` names a URL elicitation.
    pub fn legacy_params(&self, revision: Revision, id: &str) -> Json {
        match self.method.as_str() {
            ELICIT if self.is_url() && json::member(self.params.as_str(), "elicitationId").is_none() => {
                Object::from(self.params.as_str(), &[]).text("elicitationId", id).end()
            }
            ELICIT if revision < Revision::V2025_11_25 => downgrade::form(self.params.as_str()),
            SAMPLE if revision < Revision::V2025_11_25 => downgrade::sampling(self.params.as_str(), revision),
            _ => self.params.clone(),
        }
    }

    /// Fails with -32602 unless `answer` is one to this question.
    pub fn check_answer(&self, answer: &str) -> Result<()> {
        let [action, content, roots] = json::pick(answer, ["action", "content", "roots"]);
        let problem = match (self.method.as_str(), action) {
            (ELICIT, Some("\"accept\"")) => match json::member(self.params.as_str(), "requestedSchema") {
                Some(schema) => form_schema(schema).problems(content.unwrap_or("{}"))?,
                None => None,
            },
            (ELICIT, Some("\"decline\"" | "\"cancel\"")) => None,
            (ELICIT, _) => Some("\"action\" must be accept, decline or cancel".into()),
            (SAMPLE, _) => content.is_none().then(|| "it has no \"content\"".into()),
            _ => roots.is_none_or(|roots| !roots.starts_with('[')).then(|| "it has no list of \"roots\"".into()),
        };
        problem.map_or(Ok(()), |problem| {
            Err(Error::invalid_params(format!("Invalid answer to {}: {problem}", self.method)))
        })
    }

    /// An accepted form, with the schema's defaults for the fields that were left out.
    pub fn with_defaults(&self, answer: Json) -> Json {
        let [action, content] = json::pick(answer.as_str(), ["action", "content"]);
        let fields = json::pointer(self.params.as_str(), "/requestedSchema/properties");
        let Some(fields) = fields.filter(|_| self.method == ELICIT && action == Some("\"accept\"")) else {
            return answer;
        };
        let given = content.unwrap_or("{}");
        let filled = json::members(fields)
            .filter(|(name, _)| json::member(given, name).is_none())
            .fold(Object::from(given, &[]), |filled, (name, field)| {
                filled.maybe_raw(&name, json::pick(field, ["default"])[0])
            });
        Object::from(answer.as_str(), &["content"]).raw("content", filled.end().as_str()).end()
    }
}
