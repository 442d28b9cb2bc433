//! The load generator: `load PLAN`. It prints the server's pid when ready. Then, for each number of seconds on its
//! input, it runs a round and prints the figures. A wrong reply ends it.

mod calls;
mod case;
mod driver;
mod http;

use anyhow::{Context, Result};
use bench_load::{Link, Pipes};
use serde_json::{Value, json};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    /// A stdio server to start, unless there is a `port`.
    command: Vec<String>,
    port: u16,
    tls: bool,
    headers: String,
    legacy: bool,
    /// Calls in flight.
    width: usize,
    /// Taken in turn.
    cases: Vec<case::Case>,
    /// The last case is kept in flight beside the others, and is not counted.
    beside: bool,
    /// How many notifications each call must bring, and the text that each must contain.
    notices: usize,
    notice: String,
    /// How many `subscriptions/listen` streams to hold open, and their params.
    listeners: usize,
    listen: Value,
    /// Time the start of this many servers side by side, up to the last one's first reply.
    cold: usize,
}

impl Plan {
    fn slots(&self) -> usize {
        self.width + usize::from(self.beside)
    }

    fn spawn(&self) -> Result<Child> {
        let child = Command::new(&self.command[0])
            .args(&self.command[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        child.with_context(|| format!("cannot start {}", self.command[0]))
    }
}

pub struct Round {
    began: Instant,
    deadline: Instant,
    last: Instant,
    latencies: Vec<Duration>,
}

impl Round {
    fn goes_on(&self, now: Instant) -> bool {
        now < self.deadline
    }

    fn record(&mut self, began: Instant, now: Instant) {
        self.latencies.push(now - began);
        self.last = now;
    }

    fn figures(mut self) -> Value {
        let calls = self.latencies.len();
        let mut quantile = |percent: usize| self.latencies.select_nth_unstable(calls * percent / 100).1.as_secs_f64();
        json!({"calls": calls, "seconds": (self.last - self.began).as_secs_f64(), "p50": quantile(50), "p99": quantile(99)})
    }
}

fn cold_starts(plan: &Plan, round: &mut Round) -> Result<()> {
    let case = &plan.cases[0];
    let request = calls::Request::new(&case.method, &case.params, None);
    while round.latencies.is_empty() || round.goes_on(Instant::now()) {
        let began = Instant::now();
        let mut children = (0..plan.cold).map(|_| plan.spawn()).collect::<Result<Vec<_>>>()?;
        let pipes = children.iter_mut().filter_map(|child| child.stdout.take().zip(child.stdin.take()));
        let mut links: Vec<_> = pipes.map(|(input, output)| Link::new(Pipes(input, output), false)).collect();
        for link in &mut links {
            request.write(calls::FIRST_ID, &mut link.output);
            link.flush()?;
        }
        for link in &mut links {
            while !link.input.rest().ends_with(b"\n") {
                link.fill().context("the server hung up")?;
            }
        }
        round.record(began, Instant::now());
        links.into_iter().try_for_each(|link| case.verify(&case::result_of(link.input.rest())?))?;
        children.iter_mut().try_for_each(|child| child.wait().map(drop))?;
    }
    Ok(())
}

fn rounds(pid: Option<u32>, mut run: impl FnMut(&mut Round) -> Result<()>) -> Result<()> {
    println!("{}", json!({"pid": pid}));
    for line in std::io::stdin().lines() {
        let (length, began) = (Duration::from_secs_f64(line?.parse()?), Instant::now());
        let mut round = Round { began, deadline: began + length, last: began, latencies: Vec::new() };
        run(&mut round)?;
        println!("{}", round.figures());
    }
    Ok(())
}

fn main() -> Result<()> {
    let plan: Plan = serde_json::from_slice(&std::fs::read(std::env::args().nth(1).context("usage: load PLAN")?)?)?;
    if plan.cold > 0 {
        return rounds(None, |round| cold_starts(&plan, round));
    }
    let mut child = (plan.port == 0).then(|| plan.spawn()).transpose()?;
    let mut driver = driver::Driver::new(plan, child.as_mut())?;
    rounds(child.as_ref().map(Child::id), |round| driver.run(round))
}
