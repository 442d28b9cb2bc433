//! What happens in one run, drawn from the seed. Times are milliseconds of virtual time.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use serde::{Deserialize, Serialize};

pub const TOOLS: [&str; 5] = ["plain", "timed", "replayed", "confirmed", "task"];

#[derive(Clone, Debug)]
pub struct Plan {
    pub parties: Vec<Party>,
    /// How long each message is under way, in turn. Never zero, or a loop of polls would hold virtual time still.
    pub delays: Vec<u64>,
    /// A message may overtake an earlier one, as over HTTP.
    pub reorders: bool,
    pub max_calls: Option<usize>,
    pub shutdown_at: Option<u64>,
    /// Nothing is made to go wrong, so every call must succeed.
    pub calm: bool,
}

/// A client.
#[derive(Clone, Debug)]
pub struct Party {
    pub protocol: &'static str,
    pub calls: Vec<Call>,
    /// What its user does with each question in turn, and after how long.
    pub answers: Vec<(Answer, u64)>,
    pub cuts_at: Vec<u64>,
    pub close_at: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub start_at: u64,
    pub tool: &'static str,
    pub steps: Vec<Step>,
    pub timeout: Option<u64>,
    pub cancel_after: Option<u64>,
}

/// What a handler does before it replies.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    Sleep(u64),
    Progress,
    Ask,
    AskTwo,
    Fail,
    /// Lets go of the call with no reply.
    Vanish,
    /// Waits until the call is ended for it.
    Hang,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Accept,
    Decline,
    Fail,
    /// Accepts, after the server has stopped waiting.
    Late,
}

/// Coarse, so that things often happen at the same instant.
fn time(most: u64) -> impl Strategy<Value = u64> {
    (0..=most / 10).prop_map(|tens| tens * 10)
}

fn mishap<T: Strategy>(calm: bool, chance: f64, value: T) -> impl Strategy<Value = Option<T::Value>> {
    weighted(chance, value).prop_map(move |value| value.filter(|_| !calm))
}

fn call(calm: bool) -> impl Strategy<Value = Call> {
    let step = prop_oneof![time(60).prop_map(Step::Sleep), select(&[Step::Progress, Step::Ask, Step::AskTwo])];
    let last = mishap(calm, 0.25, select(&[Step::Fail, Step::Vanish, Step::Hang]));
    let tool = select(&TOOLS).prop_map(move |tool| if calm && tool == "timed" { "plain" } else { tool });
    (time(300), tool, vec(step, 0..4), last, mishap(calm, 0.3, time(150)), mishap(calm, 0.25, time(150))).prop_map(
        |(start_at, tool, mut steps, last, timeout, cancel_after)| {
            steps.extend(last);
            Call { start_at, tool, steps, timeout, cancel_after }
        },
    )
}

fn party(calm: bool) -> impl Strategy<Value = Party> {
    let answer = mishap(calm, 0.3, select(&[Answer::Decline, Answer::Fail, Answer::Late]));
    let answers = vec((answer.prop_map(|answer| answer.unwrap_or(Answer::Accept)), time(80)), 1..6);
    let cuts = mishap(calm, 0.5, vec(time(500), 1..3)).prop_map(Option::unwrap_or_default);
    let protocol = select(&["auto", "modern", "legacy", "2025-06-18"]);
    (protocol, vec(call(calm), 1..10), answers, cuts, mishap(calm, 0.2, time(500)))
        .prop_map(|(protocol, calls, answers, cuts_at, close_at)| Party { protocol, calls, answers, cuts_at, close_at })
}

pub fn plan() -> impl Strategy<Value = Plan> {
    let of = |calm| {
        let mishaps = (mishap(calm, 0.15, 1..6_usize), mishap(calm, 0.15, time(500)));
        (vec(party(calm), 1..4), vec(time(30).prop_map(|time| time.max(1)), 1..12), any::<bool>(), mishaps).prop_map(
            move |(parties, delays, reorders, (max_calls, shutdown_at))| Plan {
                parties,
                delays,
                reorders,
                max_calls,
                shutdown_at,
                calm,
            },
        )
    };
    prop_oneof![1 => of(true), 5 => of(false)]
}
