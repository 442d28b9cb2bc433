//! Plain HTTP routes that an author has added beside the MCP endpoint.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};

use super::endpoint::{Endpoint, OnDrop};
use super::message::{self, Head, Response, refusal};
use super::stream::Stream;
use crate::server::{Carrier, Registered, Session};
use crate::wire::json::{self, Object};
use crate::wire::write;

impl Endpoint {
    pub(super) async fn custom_route(&self, head: &Arc<Head>, route: Arc<Registered>, body: Bytes) -> Response {
        let methods = json::pick(route.definition.as_str(), ["methods"])[0].unwrap_or(r#"["GET"]"#);
        if !json::elements(methods)
            .filter_map(json::string)
            .any(|method| method.eq_ignore_ascii_case(head.method.as_str()))
        {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, format!("This path takes {methods}"));
        }
        let Ok(body) = str::from_utf8(&body) else {
            return refusal(StatusCode::BAD_REQUEST, "The body must be UTF-8 text");
        };
        let request = Object::new()
            .text("method", head.method.as_str())
            .text("path", head.uri.path())
            .text("query", head.uri.query().unwrap_or_default())
            .raw("headers", head.headers().as_str())
            .text("body", body);
        let session = Arc::new(Session::new(None));
        let _cancel = OnDrop(|| session.close(&self.core));
        let origin = Self::origin(head, None, session.clone(), Stream::new(0, false, None));
        let result = match self.core.run_route(route, origin, request.end()).await {
            Ok(result) => result,
            Err(error) => return message::json(StatusCode::INTERNAL_SERVER_ERROR, write::error(None, &error)),
        };
        let [status, headers, body] = json::pick(result.as_str(), ["status", "headers", "body"]);
        let status =
            StatusCode::from_bytes(status.unwrap_or("200").as_bytes()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = match body.map(|body| json::string(body).ok_or(body)) {
            Some(Ok(text)) => message::whole(status, "text/plain; charset=utf-8", text.into_owned()),
            Some(Err(value)) => message::json(status, value.to_owned()),
            None => message::empty(status),
        };
        for (name, value) in json::members(headers.unwrap_or("{}")) {
            match (HeaderName::try_from(&*name), HeaderValue::try_from(&*json::string(value).unwrap_or(value.into()))) {
                (Ok(name), Ok(value)) => drop(response.headers_mut().insert(name, value)),
                _ => {
                    return refusal(
                        StatusCode::INTERNAL_SERVER_ERROR,
                        format!("The route's header {name:?} is not valid"),
                    );
                }
            }
        }
        response
    }
}
