//! Requests that a handler makes of its own server, on behalf of its caller: middleware's `next`, and `read_resource`.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::job::Job;
use super::session::{Key, Origin, Sink};
use crate::wire::envelope::{self, Message};
use crate::wire::scan::DEPTH_CEILING;
use crate::wire::write;
use crate::{Error, Json, Result};

/// Keeps the response, and passes all else on to the caller.
pub(super) struct Capture {
    outer: Option<Arc<dyn Sink>>,
    response: Mutex<Option<oneshot::Sender<Result<String>>>>,
}

impl Capture {
    pub fn new(outer: Option<Arc<dyn Sink>>) -> (Arc<Self>, impl Future<Output = Result<Json>>) {
        let (sender, receiver) = oneshot::channel::<Result<String>>();
        let result = async {
            let message = receiver.await.map_err(|_| Error::cancelled())??;
            envelope::read(message.as_bytes(), DEPTH_CEILING, |message| match message {
                Message::Response { outcome: Ok(result), .. } => Ok(Json::trusted(result.raw)),
                _ => Err(Error::invalid("the result nests too deeply")),
            })
        };
        (Arc::new(Self { outer, response: Mutex::new(Some(sender)) }), result)
    }
}

impl Sink for Capture {
    fn send(&self, message: String) -> bool {
        self.outer.as_ref().is_some_and(|outer| outer.send(message))
    }

    fn reply(&self, message: String, error: Option<&Error>, _: bool) {
        if let Some(sender) = self.response.lock().take() {
            let _ = sender.send(error.cloned().map_or(Ok(message), Err));
        }
    }

    fn abandon(&self) {
        self.response.lock().take();
    }

    fn close_stream(&self) {
        self.outer.as_ref().inspect(|outer| outer.close_stream());
    }
}

/// `passed` is the number of the last middleware that the request has been through.
pub(super) async fn request(job: &Job, method: &str, params: &str, passed: u64, context: u64) -> Result<Json> {
    struct CancelOnDrop<'a>(&'a Job, Key);
    impl Drop for CancelOnDrop<'_> {
        fn drop(&mut self) {
            self.0.first.origin.session.cancel(&self.1, &self.0.core);
        }
    }
    if !params.starts_with('{') {
        return Err(Error::invalid("params must be an object"));
    }
    let (sink, result) = Capture::new(Some(job.first.origin.sink.clone()));
    let key = super::session::serial();
    let origin =
        Origin { sink, context, nested: Some(super::session::Nested { passed, key }), ..job.first.origin.clone() };
    let (_waiting, _cancel) = (job.waiting(false), CancelOnDrop(job, Key::Nested(key)));
    if !job.has_ended() {
        envelope::read(write::request(Some(0), method, params).as_bytes(), DEPTH_CEILING, |message| match message {
            Message::Request(request) => {
                job.core.request(&origin, &envelope::Request { id: job.first.id(), ..request })
            }
            other => _ = job.core.receive(&origin, other),
        });
    }
    tokio::select! {
        biased;
        () = job.ended() => Err(Error::cancelled()),
        result = result => result,
    }
}

#[cfg(feature = "http")]
impl super::Core {
    /// Runs a plain HTTP route's handler on `request`, and gives `{status, headers, body}`.
    pub(crate) async fn run_route(
        self: &Arc<Self>,
        entry: Arc<super::Registered>,
        mut origin: Origin,
        request: Json,
    ) -> Result<Json> {
        let (sink, result) = Capture::new(None);
        origin.sink = sink;
        let (params, revision) =
            (envelope::Params { raw: "{}", ..Default::default() }, crate::protocol::Revision::LATEST_LEGACY);
        let incoming = super::round::Incoming {
            origin: &origin,
            id: Some("0"),
            method: "route",
            params,
            revision,
            handshake: None,
            log_level: None,
        };
        super::admit::run(self, &incoming, entry, Some(request))?;
        result.await
    }
}
