//! `doctor`: starts each server, and reports what is wrong with it and what to do.

mod startup;
mod tools;

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use ferrule::host::{Config, Direction, Entry, Host, HostOptions, ServerConfig, State, Traffic};
use ferrule::log::Logger;
use ferrule::protocol::types::ListKind;
use ferrule::{Json, Observer, Result};
use futures_util::future::{join_all, try_join_all};
use serde::Serialize;
use serde_json::Value;

use crate::{FAILED, Signals, output, target};

const STDERR_LINES: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[arg(hide = true)]
    words: Vec<String>,
    /// Exit with 1 for warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    target: target::Args,
    #[command(flatten)]
    connection: target::Connection,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
enum Severity {
    /// It works here, but may not in some host.
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    severity: Severity,
    /// Stable, for scripts.
    code: &'static str,
    problem: String,
    fix: String,
}

impl Finding {
    fn error(code: &'static str, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Error, code, problem: problem.into(), fix: fix.into() }
    }

    fn warning(code: &'static str, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, problem, fix) }
    }
}

#[derive(Serialize)]
struct Report {
    name: String,
    state: State,
    protocol_version: Option<ferrule::protocol::Revision>,
    tools: usize,
    /// An estimate of what the tool list adds to each request to a model.
    context_tokens: usize,
    exit_status: Option<i32>,
    stderr: Option<String>,
    findings: Vec<Finding>,
}

pub async fn run(mut args: Args, json: bool, signals: &mut Signals) -> Result<i32> {
    args.target.take_only_url(args.words)?;
    let (config, options) = (args.target.load(&args.connection)?, args.connection.options()?);
    output::status("Starting the servers");
    let hosts = RefCell::new(Vec::new());
    let checks = config.servers.iter().map(|(name, entry)| check(name, entry, options.clone(), &hosts));
    let reports = signals.guard(try_join_all(checks)).await;
    join_all(hosts.into_inner().iter().map(Host::close)).await;
    let reports = reports?;
    if json {
        output::line(&format!(r#"{{"servers":{}}}"#, Json::of(&reports)))?;
    } else {
        reports.iter().try_for_each(|report| output::line(&report.text()))?;
        if reports.len() > 1 {
            let sum = |part: fn(&Report) -> usize| reports.iter().map(part).sum();
            output::line(&format!("\nIn all: {}", tools::summary(sum(|it| it.tools), sum(|it| it.context_tokens))))?;
        }
    }
    let failing = if args.strict { Severity::Warning } else { Severity::Error };
    let mut findings = reports.iter().flat_map(|report| &report.findings);
    Ok(if findings.any(|finding| finding.severity >= failing) { FAILED } else { 0 })
}

async fn check(name: &str, entry: &Entry, options: HostOptions, hosts: &RefCell<Vec<Host>>) -> Result<Report> {
    let mut report = Report {
        name: name.to_owned(),
        state: State::Failed,
        protocol_version: None,
        tools: 0,
        context_tokens: 0,
        exit_status: None,
        stderr: None,
        findings: Vec::new(),
    };
    match entry {
        Entry::Enabled(server) => examine(server, options, hosts, &mut report).await?,
        Entry::Disabled => report.state = State::Disabled,
        Entry::Invalid(error) => report.findings.push(Finding::error("config", error.message(), "Correct the entry.")),
    }
    Ok(report)
}

/// Each server gets a host of its own, which shows its tools under their own names. The caller closes `hosts`.
async fn examine(
    server: &ServerConfig,
    mut options: HostOptions,
    hosts: &RefCell<Vec<Host>>,
    report: &mut Report,
) -> Result<()> {
    let noise = Arc::new(OnceLock::new());
    let (first_noise, trace, name) = (noise.clone(), options.on_traffic.take(), report.name.clone());
    options.on_traffic = Some(Observer::new(move |traffic: Traffic| {
        if traffic.direction == Direction::Noise {
            first_noise.get_or_init(|| traffic.text.clone());
        }
        trace.iter().for_each(|trace| trace.tell(Traffic { server: name.clone(), ..traffic.clone() }));
    }));
    (options.restart, options.on_log) = (false, Logger::new(drop));
    let host = Host::with_config(Config::single(server.clone()), options)?;
    hosts.borrow_mut().push(host.clone());
    let listed: Value = host.list(ListKind::Tools).await?.read()?;
    let status = host.status().remove(0);

    if let Some(error) = &status.error {
        report.findings.push(startup::diagnose(&server.target, error, &status));
        (report.exit_status, report.stderr) = (status.exit_status, status.stderr);
    }
    report.findings.extend(noise.get().map(|line| {
        let problem = format!("it writes other text than messages to stdout, which breaks many hosts: {line:.120}");
        Finding::warning("stdout_noise", problem, "Log to stderr: print(..., file=sys.stderr), or console.error(...).")
    }));
    let tools = listed["tools"].as_array().map_or(&[][..], Vec::as_slice);
    report.findings.extend(tools::review(tools));
    (report.tools, report.context_tokens) = (tools.len(), tools.iter().map(tools::tokens).sum());
    (report.state, report.protocol_version) = (status.state, status.protocol_version);
    Ok(())
}

impl Report {
    fn text(&self) -> String {
        let mut lines = vec![match (self.state, &self.protocol_version) {
            (State::Disabled, _) => format!("{}: disabled", self.name),
            (State::Ready, Some(version)) => {
                format!("{}: works; protocol {version}, {}", self.name, tools::summary(self.tools, self.context_tokens))
            }
            _ => format!("{}: does not work", self.name),
        }];
        for Finding { severity, problem, fix, .. } in &self.findings {
            let label = if *severity == Severity::Error { "error" } else { "warning" };
            lines.push(format!("  {label}: {problem}\n    fix: {fix}"));
        }
        let stderr: Vec<_> = self.stderr.as_deref().unwrap_or_default().lines().collect();
        lines.extend(stderr[stderr.len().saturating_sub(STDERR_LINES)..].iter().map(|it| format!("  stderr | {it}")));
        lines.join("\n")
    }
}
