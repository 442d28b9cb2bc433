//! Questions to the client in the middle of a call.
//!
//! A legacy client gets a request. A modern one gets `input_required`, while the handler stays parked until the retry;
//! or, for a `replay` handler, while its answers so far travel in the sealed state. A task shows them in its status.

use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;
use tokio::sync::oneshot;

use super::entry::Kind;
use super::job::{Job, Place, State};
use super::park::{input_required, present, unanswered};
use super::round::Round;
use super::seal::Sealed;
use super::session::client_gone;
use super::{Call, Core, Reply};
use crate::protocol::question::Question;
use crate::wire::json::{self, Json, Object};
use crate::wire::write;
use crate::{Error, Result, code, random, runtime};

/// Rounds of an author's own `input_required` that are played out here, so that one that never settles still ends.
const MAX_OWN_ROUNDS: usize = 100;

/// What a job keeps once it has asked anything.
#[derive(Default)]
pub(super) struct Questions {
    open: IndexMap<String, (Question, oneshot::Sender<Json>)>,
    /// A key is never used twice, so that an answer cannot be taken for a later question's.
    used: HashSet<String>,
    /// The answers that a replayed handler has had, to be sealed for its next run.
    answered: Vec<(String, Json)>,
    /// The inputs for the next run of a handler that returned `input_required` itself, and how often it has.
    own: (Option<Json>, Option<String>, usize),
}

impl Questions {
    fn unique(&mut self, wanted: Option<&str>) -> String {
        let mut key = wanted.map_or_else(|| format!("q{}", self.used.len() + 1), str::to_owned);
        while !self.used.insert(key.clone()) {
            key = format!("{key}-{}", self.used.len());
        }
        key
    }

    /// The `inputRequests` that somebody still waits for.
    pub fn requests(&mut self) -> Option<Json> {
        self.open.retain(|_, (_, answer)| !answer.is_closed());
        let add =
            |all: Object, (key, (question, _)): (&String, &(Question, _))| all.raw(key, question.to_json().as_str());
        (!self.open.is_empty()).then(|| self.open.iter().fold(Object::new(), add).end())
    }

    /// Hands out the responses that match an open question, and ignores the rest.
    pub fn deliver(&mut self, responses: &str) {
        for (key, response) in json::members(responses).filter(|(_, response)| *response != "null") {
            if let Some((_, answer)) = self.open.shift_remove(&*key) {
                let _ = answer.send(Json::trusted(response));
            }
        }
    }
}

/// The sealed answers, and the client's new ones to what was asked.
pub(super) fn replayed(answers: &Json, asked: &[String], responses: Option<&str>) -> Json {
    let new = |key: &str| json::pick(responses?, [key])[0];
    asked.iter().fold(Object::from(answers.as_str(), &[]), |all, key| all.maybe_raw(key, new(key))).end()
}

/// `input_responses` and `request_state`, for a handler that manages its own rounds.
pub(super) fn own_inputs(job: &Job) -> (Option<Json>, Option<String>) {
    match &job.state.lock().questions {
        Some(questions) if questions.own.2 > 0 => (questions.own.0.clone(), questions.own.1.clone()),
        _ => (
            job.first.input_responses().map(Json::trusted),
            job.setup.own_state.clone().filter(|state| !state.is_empty()),
        ),
    }
}

/// Whether a round can end the job, leaving all that the next needs in the sealed state. After a confirmation it
/// cannot: that state could be presented twice.
fn stateless<'a>(job: &Job, state: &'a State) -> Option<&'a Arc<Round>> {
    match &state.place {
        Place::Attached(round)
            if round.revision.is_modern() && job.entry.options.confirm.is_none() && Arc::ptr_eq(round, &job.first) =>
        {
            Some(round)
        }
        _ => None,
    }
}

/// The handler has returned `input_required` itself.
pub(super) fn own_round(call: &Call, result: &str) {
    let [requests, own_state] = json::pick(result, ["inputRequests", "requestState"]);
    let own_state = own_state.and_then(json::string).map(String::from);
    let questions = serde_json::from_str::<IndexMap<String, Question>>(requests.unwrap_or("{}")).map_err(Error::from);
    let questions = match questions.and_then(|questions| askable(&call.job, questions.values()).map(|()| questions)) {
        Ok(questions) => questions,
        Err(error) => return call.finish(Reply::Error(error)),
    };
    let (call, requests) = (call.clone(), requests.map(str::to_owned));
    runtime::run(async move {
        let job = &call.job;
        if job.first.revision.is_modern()
            && let Err(error) = job.core.share_key().await
        {
            return call.finish(Reply::Error(error));
        }
        {
            let state = job.state.lock();
            if let Some(round) = stateless(job, &state).cloned() {
                job.claim(state, false);
                job.release();
                let sealed = Sealed::Own { state: own_state.unwrap_or_default() };
                return round.answer(input_required(job, requests.as_deref(), &sealed).as_str());
            }
        }
        // This client cannot carry the state, so the round is played out here and the handler is run again.
        if questions.is_empty() {
            let round = job.state.lock().questions.as_ref().map_or(0, |questions| questions.own.2);
            runtime::sleep(crate::protocol::pause_before_retry(round)).await;
        }
        let next = call.ask(questions).await.and_then(|answers| {
            let mut state = call.job.state.lock();
            let own = &mut state.questions.get_or_insert_default().own;
            *own = (Some(Json::of(&answers)), own_state, own.2 + 1);
            (own.2 <= MAX_OWN_ROUNDS)
                .then_some(())
                .ok_or_else(|| Error::tool(format!("The call still wants input after {MAX_OWN_ROUNDS} rounds")))
        });
        match next {
            Ok(()) => call.job.entry.clone().handler.start(call),
            Err(error) => call.finish(Reply::Error(error)),
        }
    });
}

fn askable<'a>(job: &Job, mut questions: impl Iterator<Item = &'a Question>) -> Result<()> {
    if job.first.revision.is_modern() && !matches!(job.entry.options.kind, Kind::Tool | Kind::Prompt | Kind::Resource) {
        return Err(Error::invalid("only a tool, a prompt or a resource can ask the client"));
    }
    questions.try_for_each(|question| question.check_askable(job.first.capabilities()))
}

enum Answer {
    Known(Json),
    Awaited(oneshot::Receiver<Json>),
}

/// Posts questions for a modern client. A question with no key of the author's cannot be answered in advance.
fn post(job: &Arc<Job>, questions: &[(Option<String>, Question)]) -> Result<Vec<Answer>> {
    let mut state = job.state.lock();
    let replay = stateless(job, &state).filter(|_| job.entry.options.replay).cloned();
    let (ended, parks) =
        (matches!(state.place, Place::Ended), matches!(state.place, Place::Attached(_)) && replay.is_none());
    if ended {
        return Err(Error::cancelled());
    }
    if parks {
        job.core.check_room_to_wait()?;
    }
    let book = state.questions.get_or_insert_default();
    let mut answers = Vec::new();
    for (wanted, question) in questions {
        let key = book.unique(wanted.as_deref());
        let sealed = job.setup.answers.as_ref().map(Json::as_str);
        let offered = job.first.input_responses().filter(|_| wanted.is_some());
        answers.push(match [sealed, offered].into_iter().flatten().find_map(|known| json::pick(known, [&key])[0]) {
            Some(known) => {
                book.answered.push((key, Json::trusted(known)));
                Answer::Known(Json::trusted(known))
            }
            None => {
                let (sender, receiver) = oneshot::channel();
                book.open.insert(key, (question.clone(), sender));
                Answer::Awaited(receiver)
            }
        });
    }
    match replay {
        _ if book.open.is_empty() => {}
        None => present(job, state),
        Some(round) => {
            let requests = book.requests();
            let known = book.answered.iter().fold(Object::new(), |all, (key, answer)| all.raw(key, answer.as_str()));
            let sealed = Sealed::Replay { answers: known.end(), asked: book.open.keys().cloned().collect() };
            job.claim(state, true);
            round.answer(input_required(job, requests.as_ref().map(Json::as_str), &sealed).as_str());
        }
    }
    Ok(answers)
}

/// Sends a question to a legacy client, and withdraws it if the wait is given up.
async fn request(job: &Job, question: &Question) -> Result<Json> {
    struct Withdraw<'a>(&'a Round, u64);
    impl Drop for Withdraw<'_> {
        fn drop(&mut self) {
            if self.0.origin.session.answer(self.1, Err(Error::cancelled())) {
                self.0.origin.sink.send(write::cancelled(self.1));
            }
        }
    }
    let (round, id) = (&*job.first, random::number());
    let (answer, _withdraw) = (round.origin.session.expect_answer(id), Withdraw(round, id));
    let params = question.legacy_params(round.revision, &id.to_string());
    if !round.origin.sink.send(write::request(Some(id), &question.method, params.as_str())) {
        return Err(Error::tool(
            "The client cannot be asked: its request takes no event stream, or it has stopped reading",
        ));
    }
    answer.await.map_err(|_| client_gone())?
}

impl Call {
    async fn pose(&self, questions: &[(Option<String>, Question)]) -> Result<Vec<Json>> {
        let job = &self.job;
        askable(job, questions.iter().map(|(_, question)| question))?;
        let _waiting = job.waiting(true);
        let answers = async {
            if !job.first.revision.is_modern() {
                job.core.check_room_to_wait()?;
                let _counted = job.core.legacy_waits.clone();
                let all =
                    futures_util::future::try_join_all(questions.iter().map(|(_, question)| request(job, question)));
                return runtime::timeout(job.core.options.question_timeout, all)
                    .await
                    .ok_or_else(|| unanswered(&job.core))?;
            }
            job.core.share_key().await?;
            let mut answers = Vec::new();
            for answer in post(job, questions)? {
                answers.push(match answer {
                    Answer::Known(answer) => answer,
                    Answer::Awaited(answer) => answer.await.map_err(|_| Error::cancelled())?,
                });
            }
            Ok(answers)
        };
        let answers = tokio::select! {
            biased;
            () = job.ended() => return Err(Error::cancelled()),
            answers = answers => answers?,
        };
        questions
            .iter()
            .zip(&answers)
            .try_for_each(|((_, question), answer)| question.check_answer(answer.as_str()))?;
        Ok(answers)
    }

    /// Whether a question would keep the handler waiting. If not, it ends this run, and the answer starts the next.
    pub fn waits_to_ask(&self) -> bool {
        !(self.job.entry.options.replay && stateless(&self.job, &self.job.state.lock()).is_some())
    }

    /// Asks one question, in whichever way this client can be asked. The code before it runs once.
    pub async fn ask_one(&self, key: Option<&str>, question: Question) -> Result<Json> {
        Ok(self.pose(&[(key.map(str::to_owned), question)]).await?.remove(0))
    }

    /// Asks several questions at once, and gives the answers under the same keys.
    pub async fn ask(&self, questions: IndexMap<String, Question>) -> Result<IndexMap<String, Json>> {
        let questions: Vec<_> = questions.into_iter().map(|(key, question)| (Some(key), question)).collect();
        let answers = self.pose(&questions).await?;
        Ok(questions.into_iter().filter_map(|(key, _)| key).zip(answers).collect())
    }

    /// Asks the user yes or no. An answer sent in advance never counts.
    pub async fn confirm(&self, message: &str) -> Result<bool> {
        let no_fields = Json::trusted(r#"{"type":"object","properties":{}}"#);
        let answer = self.ask_one(None, Question::form(message, &no_fields)).await?;
        Ok(json::member(answer.as_str(), "action") == Some("\"accept\""))
    }
}

impl Core {
    /// The retry may come to another replica, which must then be able to open what this one seals.
    async fn share_key(self: &Arc<Self>) -> Result<()> {
        match self.replicas() {
            Some(replicas) => replicas.share_key(self).await,
            None => Ok(()),
        }
    }

    fn check_room_to_wait(&self) -> Result<()> {
        if self.parked_count() >= self.options.max_parked {
            let error = Error::limit("Too many calls are waiting for an answer", "max_parked", self.options.max_parked);
            return Err(Error::rpc(code::LIMIT, error.message()));
        }
        Ok(())
    }

    pub(super) fn parked_count(&self) -> usize {
        self.parked.len() + Arc::strong_count(&self.legacy_waits) - 1
    }
}
