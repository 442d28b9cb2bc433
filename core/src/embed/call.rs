//! A call's commands and operations, for a binding.

use indexmap::IndexMap;

use super::event::{self, Started, arguments};
use super::{Call, Lane, Object, Operation, Reply, unknown};
use crate::protocol::question::Question;
use crate::protocol::types::LogLevel;
use crate::{Error, Json, Result};

impl Object for Call {
    fn command(&self, name: &str, args: &str) -> Result<Json> {
        match name {
            "info" => return Ok(self.info()),
            "waits_to_ask" => return Ok(Json::of(&self.waits_to_ask())),
            "log" => {
                arguments!(args, &[], { level: LogLevel, #[serde(default = "Json::null")] data: Json, logger: Option<String> });
                self.log(level, logger.as_deref(), &data);
            }
            "notify" => {
                arguments!(args, &[], { method: String, params: Option<Json> });
                self.notify(&method, &params.unwrap_or_else(Json::empty_object))?;
            }
            "close_stream" => self.close_stream(),
            _ => return Err(unknown(name)),
        }
        Ok(Json::null())
    }

    fn abort(&self) {
        self.finish(Reply::Exception { type_name: "panic", message: Error::panicked().message(), trace: "" });
    }

    fn start(&self, name: &str, args: &str, lane: &Lane, op: u64) -> Operation {
        if name == "ended" {
            let ended = self.ended();
            return event::operate(lane, op, async { Ok(Json::of(&ended.await)) });
        }
        let call = self.clone();
        event::named(name, args, lane, op, async move |Started { name, args, .. }| match name.as_str() {
            "elicit" => {
                arguments!(&args, &[], { message: String, schema: Option<Json>, url: Option<String>, key: Option<String> });
                let question = match (schema, url) {
                    (Some(schema), None) => Question::form(&message, &schema),
                    (None, Some(url)) => Question::url(&message, &url),
                    _ => return Err(Error::invalid("elicit needs either a schema or a url")),
                };
                call.ask_one(key.as_deref(), question).await
            }
            "confirm" => {
                arguments!(&args, &[], { message: String });
                Ok(Json::of(&call.confirm(&message).await?))
            }
            "sample" => {
                arguments!(&args, &[], { params: Json, key: Option<String> });
                call.ask_one(key.as_deref(), Question::sample(params)).await
            }
            "list_roots" => {
                arguments!(&args, &[], { key: Option<String> });
                call.ask_one(key.as_deref(), Question::roots()).await
            }
            "ask" => {
                arguments!(&args, &[], { questions: IndexMap<String, Question> });
                Ok(Json::of(&call.ask(questions).await?))
            }
            "start_task" => Ok(Json::of(&call.start_task()?)),
            "read_resource" => {
                arguments!(&args, &[], { uri: String });
                call.read_resource(&uri).await
            }
            "next" => {
                arguments!(&args, &[], { params: Option<Json>, context: Option<u64> });
                call.next(params, context.unwrap_or(0)).await
            }
            _ => Err(unknown(&name)),
        })
    }
}
