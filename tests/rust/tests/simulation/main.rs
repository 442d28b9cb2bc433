//! Real clients and a real server on virtual time, through seeded orders of reply, cancellation, timeout, disconnect,
//! question and close. Each request ends once, nothing reaches the wrong caller, and nothing stays allocated.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give a longer or a different run.

mod network;
mod plan;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ferrule::log::Logger;
use ferrule::protocol::question::Question;
use ferrule::protocol::types::Progress;
use ferrule::server::{Entry, Kind, TaskSupport};
use ferrule::{
    Call, CallOptions, Client, ClientOptions, Delivery, Error, Hook, Json, Observer, Reply, Result, Server,
    ServerOptions,
};
use proptest::test_runner::{Config, RngSeed, TestRunner, contextualize_config};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::network::Network;
use self::plan::{Answer, Party, Plan, Step, TOOLS};

const QUESTION_TIMEOUT: Duration = Duration::from_secs(2);
/// Longer than every timeout in a run, and all of them one after another.
const SETTLING: Duration = Duration::from_secs(1000);

/// Panics so far. The core and tokio both catch those of a task, so a failed assertion there shows only here.
static PANICS: AtomicUsize = AtomicUsize::new(0);
static OUTCOMES: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

/// How often the handler has started for each call. Every callback holds this, so its count shows what is still alive.
type Starts = Arc<Mutex<HashMap<String, usize>>>;

fn ms(time: u64) -> Duration {
    Duration::from_millis(time)
}

/// Asks as many questions at once as there are `keys`.
async fn ask(call: &Call, name: &str, keys: &[String]) -> Result<()> {
    let schema = json!({"type": "object", "properties": {"echo": {"type": "string"}}}).into();
    let text = |key: &String| format!("{name} {key}");
    let questions = keys.iter().map(|key| (key.clone(), Question::form(&text(key), &schema)));
    for (key, answer) in call.ask(questions.collect()).await? {
        let answer: Value = answer.read()?;
        assert!(answer["action"] == "decline" || answer["content"]["echo"] == text(&key), "{name} got {answer}");
    }
    Ok(())
}

async fn handle(call: Call, starts: Starts) {
    let arguments: Value = serde_json::from_str(call.arguments()).unwrap();
    let (name, steps) = (arguments["name"].as_str().unwrap(), arguments["steps"].clone());
    *starts.lock().unwrap().entry(name.into()).or_default() += 1;
    for (number, step) in serde_json::from_value::<Vec<Step>>(steps).unwrap().into_iter().enumerate() {
        let mut done = Ok(());
        match step {
            Step::Sleep(time) => sleep(ms(time)).await,
            Step::Progress => call.progress(number as f64, None, Some(name)),
            Step::Ask => done = ask(&call, name, &[format!("a{number}")]).await,
            Step::AskTwo => done = ask(&call, name, &[format!("a{number}"), format!("b{number}")]).await,
            Step::Fail => done = Err(Error::rpc(1, name)),
            Step::Vanish => return,
            Step::Hang => assert!(call.ended().await),
        }
        if let Err(error) = done {
            return call.finish(Reply::Error(error));
        }
    }
    call.finish(Reply::Text(name));
    call.finish(Reply::Text("a second reply, which must not count"));
}

fn server(plan: &Plan, starts: &Starts) -> Server {
    let defaults = ServerOptions::default();
    let options = ServerOptions {
        question_timeout: QUESTION_TIMEOUT,
        task_ttl: Duration::from_secs(30),
        max_calls: plan.max_calls.unwrap_or(defaults.max_calls),
        on_log: Logger::new(drop),
        ..defaults
    };
    let server = Server::with_options(options).unwrap();
    for tool in TOOLS {
        let entry = Entry {
            timeout: (tool == "timed").then_some(ms(50)),
            replay: tool == "replayed",
            confirm: (tool == "confirmed").then(String::new),
            task: (tool == "task").then_some(TaskSupport::Optional),
            ..Entry::new(Kind::Tool, json!({"name": tool}))
        };
        let starts = starts.clone();
        server.add(entry, move |call| drop(tokio::spawn(handle(call, starts.clone())))).unwrap();
    }
    server
}

fn user(party: String, answers: Vec<(Answer, u64)>, starts: Starts) -> Hook {
    let asked = AtomicUsize::new(0);
    Hook::new(move |params: Json| {
        let message: String = params.at("/message").unwrap().read().unwrap();
        assert!(message.contains(&party), "{party} was asked {message:?}");
        let ((answer, time), held) = (answers[asked.fetch_add(1, Relaxed) % answers.len()], starts.clone());
        async move {
            sleep(ms(time) + if answer == Answer::Late { QUESTION_TIMEOUT } else { Duration::ZERO }).await;
            drop(held);
            match answer {
                Answer::Decline => Ok(json!({"action": "decline"}).into()),
                Answer::Fail => Err(Error::invalid("the user's terminal has gone")),
                _ => Ok(json!({"action": "accept", "content": {"echo": message}}).into()),
            }
        }
    })
}

/// Makes one call, and says how it ended and how often its handler may have started.
async fn make(client: Client, name: String, call: plan::Call) -> (String, usize) {
    sleep(ms(call.start_at)).await;
    let own = name.clone();
    let on_progress = Observer::new(move |progress: Progress| {
        // A task reports its status in words of its own.
        assert!(progress.message.is_none_or(|message| message == own || !message.contains("party")));
    });
    let options = CallOptions { timeout: call.timeout.map(ms), on_progress: Some(on_progress), ..Default::default() };
    let arguments = json!({"name": name, "steps": call.steps}).to_string();
    let ended = timeout(call.cancel_after.map_or(SETTLING, ms), client.call_tool(call.tool, &arguments, options)).await;
    let most = if call.tool == "replayed" { call.steps.len() + 1 } else { 1 };
    match ended {
        Err(_) if call.cancel_after.is_some() => ("cancelled".into(), most),
        Err(_) => panic!("{name} never ended"),
        Ok(Ok(result)) if result.at("/isError") == Some(Json::of(&true)) => ("tool error".into(), most),
        Ok(Ok(result)) => {
            assert_eq!(result.at("/content/0/text"), Some(Json::of(&name)));
            ("result".into(), most)
        }
        Ok(Err(error)) => {
            assert!(error.code() != Some(1) || error.message() == name, "{name} got {error}");
            let not_sent = error.delivery() == Some(Delivery::NotSent);
            (format!("{:?}", error.kind()), if not_sent { 0 } else { most })
        }
    }
}

/// Starts a client, and everything that is to happen to it.
fn join(number: usize, party: &Party, network: Network, starts: &Starts, events: &mut JoinSet<()>) -> Client {
    for &time in &party.cuts_at {
        let cut = network.cut.clone();
        events.spawn(async move {
            sleep(ms(time)).await;
            cut.notify_waiters();
        });
    }
    let options = ClientOptions {
        protocol: party.protocol.parse().unwrap(),
        timeout: Duration::from_secs(20),
        on_elicit: Some(user(format!("party{number}/"), party.answers.clone(), starts.clone())),
        on_log: Logger::new(drop),
        ..ClientOptions::default()
    };
    let client = Client::new(network, options);
    if let Some(time) = party.close_at {
        let client = client.clone();
        events.spawn(async move {
            sleep(ms(time)).await;
            client.close().await;
        });
    }
    client
}

fn assert_idle(server: &Server) {
    let stats: BTreeMap<String, usize> = server.stats().read().unwrap();
    assert!(stats.values().all(|count| *count == 0), "the server still has {stats:?}");
}

async fn run(plan: &Plan, carried: &Arc<AtomicUsize>) {
    let (starts, mut events, mut clients, mut calls) = (Starts::default(), JoinSet::new(), Vec::new(), Vec::new());
    let server = server(plan, &starts);
    for (number, party) in plan.parties.iter().enumerate() {
        let (delays, carried) = (plan.delays.as_slice().into(), carried.clone());
        let network = Network { server: server.clone(), delays, reorders: plan.reorders, carried, cut: Arc::default() };
        let client = join(number, party, network, &starts, &mut events);
        for (index, call) in party.calls.iter().enumerate() {
            let name = format!("party{number}/call{index}");
            calls.push((name.clone(), tokio::spawn(make(client.clone(), name, call.clone()))));
        }
        clients.push(client);
    }
    if let Some(time) = plan.shutdown_at {
        sleep(ms(time)).await;
        server.shutdown(Some(ms(20))).await;
    }
    events.join_all().await;
    sleep(SETTLING * 2).await;

    for (name, call) in calls {
        let ((outcome, most), started) = (call.await.unwrap(), starts.lock().unwrap().get(&name).map_or(0, |it| *it));
        assert!(started <= most, "{name} ended as {outcome}, and its handler started {started} times");
        assert!(!plan.calm || outcome == "result", "{name} ended as {outcome} though nothing went wrong");
        *OUTCOMES.lock().unwrap().entry(outcome).or_default() += 1;
    }
    if !plan.reorders {
        assert_idle(&server);
    }
    drop(clients);
    sleep(SETTLING).await;
    assert_idle(&server);
    drop(server);
    sleep(SETTLING).await;
    assert_eq!(Arc::strong_count(&starts), 1, "a server, a client or a callback is still allocated");
}

#[test]
fn every_request_ends_once_for_its_own_caller_and_leaves_nothing_behind() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Relaxed);
        report(panic);
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { ferrule::runtime::use_current() });
    let config = Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let carried = Arc::new(AtomicUsize::new(0));
    let left = || (PANICS.load(Relaxed), runtime.metrics().num_alive_tasks());
    let ran = TestRunner::new(contextualize_config(config)).run(&plan::plan(), |plan| {
        let before = left();
        runtime.block_on(run(&plan, &carried));
        assert_eq!(left(), before, "panics, and tasks still alive");
        Ok(())
    });
    ran.unwrap_or_else(|failure| panic!("{failure}"));
    let outcomes = OUTCOMES.lock().unwrap();
    println!("{} calls and {carried:?} messages: {outcomes:?}", outcomes.values().sum::<usize>());
    for outcome in ["result", "tool error", "cancelled", "Protocol", "Timeout", "Connection", "Closed"] {
        assert!(outcomes.contains_key(outcome), "no call ended as {outcome}");
    }
}
