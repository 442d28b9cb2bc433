//! A copy in the store of each stream that a client might resume, and resuming from it on another replica.

use std::sync::Arc;
use std::time::Duration;

use super::{Event, note};
use crate::server::{Note, Replicas, Sink};
use crate::transport::http::Endpoint;
use crate::transport::http::sessions::HttpSession;
use crate::transport::http::stream::Stream;
use crate::wire::write;
use crate::{Error, Result, code, runtime};

/// How long a stream can be resumed on another replica after its last event or sign of life.
const STREAM_TTL: Duration = Duration::from_secs(600);
/// How often a stream that another replica is writing is looked at, and how many events are read at once.
const TAIL: Duration = Duration::from_millis(100);
const TAIL_EVENTS: u64 = 32;
/// How many more times a stream that is not in the store is looked for.
const LOOKS: u32 = 10;
/// Events that the store keeps of one stream.
const KEPT_EVENTS: u64 = 256;

impl Endpoint {
    /// Moves the session's own stream here.
    pub(in crate::transport::http) async fn take_over_outlet(
        &self,
        replicas: &Arc<Replicas>,
        session: &HttpSession,
    ) -> Result<Arc<Stream>> {
        let stream = session.outlet.renew();
        mirror(replicas, session, &stream, None);
        let subscribed = replicas
            .store()
            .await?
            .get(replicas.key("subscriptions", &session.id), Some(self.core.options.session_timeout))
            .await?;
        subscribed.into_keys().try_for_each(|uri| self.core.set_subscription(&session.session, uri, true))?;
        replicas.tell(None, &note(&session.id, &Event::Listening)).await?;
        Ok(stream)
    }

    /// The rest of a stream that another replica began. `None` if the store does not have it.
    pub(in crate::transport::http) async fn resume_elsewhere(
        &self,
        replicas: &Arc<Replicas>,
        session: &HttpSession,
        number: u64,
        after: u64,
    ) -> Result<Option<(Arc<Stream>, Option<u64>)>> {
        let key = stream_key(replicas, session, number);
        let [owner, request] = describe(replicas, &key, !Stream::is_outlet(number)).await?;
        let (Some(owner), Some(request)) = (owner.clone(), request) else {
            if owner.is_none() && !Stream::is_outlet(number) {
                return Ok(None);
            }
            // The new stream is live before the old one is read, so that a notification may come twice but is not lost.
            let stream = self.take_over_outlet(replicas, session).await?;
            let record = replicas.store().await?.get(key, None).await?;
            let mut missed: Vec<_> = record
                .into_iter()
                .filter_map(|(event, message)| {
                    Some((event.parse::<u64>().ok().filter(|event| *event > after)?, message))
                })
                .collect();
            missed.sort();
            missed.into_iter().for_each(|(_, message)| stream.force(message));
            return Ok(Some((stream, None)));
        };
        let stream = Stream::continuing(self.core.options.max_buffered, number, after);
        let (replicas, copy) = (replicas.clone(), stream.clone());
        runtime::spawn(async move {
            if let Err(error) = tail(&replicas, &key, &owner, after, &copy).await {
                copy.reply(write::error(Some(&request), &error), None, false);
            }
        });
        Ok(Some((stream, None)))
    }
}

fn stream_key(replicas: &Replicas, session: &HttpSession, number: u64) -> String {
    replicas.key("stream", &format!("{}:{number}", session.id))
}

/// A stream's owner and request. Its client can be back before the owner's queued writes have reached the store, so one
/// that is `expected` is looked for a little longer.
async fn describe(replicas: &Replicas, key: &str, expected: bool) -> Result<[Option<String>; 2]> {
    let mut looks_left = if expected { LOOKS } else { 0 };
    loop {
        let fields = replicas.store().await?.pick(key.to_owned(), vec!["owner".into(), "request".into()]).await?;
        match <[_; 2]>::try_from(fields).unwrap_or_default() {
            [None, _] if looks_left > 0 => looks_left -= 1,
            described => return Ok(described),
        }
        runtime::sleep(TAIL).await;
    }
}

/// Copies a stream's events to the store from now on. `request` is the id that it answers.
pub(in crate::transport::http) fn mirror(
    replicas: &Arc<Replicas>,
    session: &HttpSession,
    stream: &Stream,
    request: Option<String>,
) {
    let (replicas, key) = (replicas.clone(), stream_key(replicas, session, stream.number.unwrap_or_default()));
    replicas.put_later(
        key.clone(),
        vec![("owner".into(), Some(replicas.id.clone())), ("request".into(), request)],
        STREAM_TTL,
    );
    stream.mirror(Box::new(move |event, message| {
        let fields = match message {
            Some(message) => vec![
                (event.to_string(), Some(message.to_owned())),
                (event.saturating_sub(KEPT_EVENTS).to_string(), None),
                ("last".into(), Some(event.to_string())),
            ],
            None => vec![("ended".into(), Some(String::new()))],
        };
        replicas.put_later(key.clone(), fields, STREAM_TTL);
    }));
}

/// Follows a stream in the store into `copy`, until it ends or the client goes.
async fn tail(replicas: &Replicas, key: &str, owner: &str, mut after: u64, copy: &Arc<Stream>) -> Result<()> {
    let mut alive = true;
    while Arc::strong_count(copy) > 1 {
        let fields = ["ended".into(), "last".into()]
            .into_iter()
            .chain((1..=TAIL_EVENTS).map(|step| after.saturating_add(step).to_string()));
        let mut values = replicas.store().await?.pick(key.to_owned(), fields.collect()).await?.into_iter();
        let (ended, last) = (
            values.next().flatten().is_some(),
            values.next().flatten().and_then(|last| last.parse().ok()).unwrap_or(0_u64),
        );
        // An event that is no longer kept is skipped, but keeps its number.
        for message in values.take(last.saturating_sub(after) as usize) {
            after += 1;
            copy.force(message.unwrap_or_default());
        }
        match (after >= last, ended, alive) {
            (false, ..) => {}
            (true, true, _) => break,
            (true, false, false) => {
                return Err(Error::rpc(
                    code::INTERNAL_ERROR,
                    "The replica that was running this call is gone; the call may have run",
                ));
            }
            (true, false, true) => {
                runtime::sleep(TAIL).await;
                alive = replicas.reach(owner, &Note::Ping { exchange: 0 }).await?;
            }
        }
    }
    copy.abandon();
    Ok(())
}
