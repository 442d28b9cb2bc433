//! `gateway`: serves the target on stdio or HTTP until its input ends or it is told to stop.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule::auth::{Jwt, ServerAuth};
use ferrule::host::{Host, HostOptions, State, read_json};
use ferrule::server::ServerOptions;
use ferrule::{Error, ErrorKind, Json, Result, Server};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Signals, output, target};

#[derive(clap::Args)]
pub struct Args {
    #[arg(hide = true)]
    words: Vec<String>,
    /// A JSON file that says which tools to allow, deny or ask about
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Let this server's annotations loosen the policy
    #[arg(long, value_name = "SERVER", requires = "policy")]
    trust: Vec<String>,
    /// Give each caller its own process or session of each server
    #[arg(long)]
    per_caller: bool,
    /// Show a search tool and a call tool in place of all the others
    #[arg(long)]
    search: bool,
    /// Append a record of each tool call to this file
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    /// How long calls in flight may go on after a signal to stop [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = target::seconds)]
    drain_timeout: Option<Duration>,
    #[command(flatten)]
    target: target::Args,
    #[command(flatten)]
    connection: target::Connection,
    /// Serve HTTP on this port, not stdio; 0 takes a free one
    #[arg(long, help_heading = "HTTP")]
    port: Option<u16>,
    #[command(flatten)]
    http: Http,
}

#[derive(clap::Args)]
#[command(next_help_heading = "HTTP")]
#[group(requires = "port")]
struct Http {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// The endpoint's path [default: /mcp]
    #[arg(long)]
    path: Option<String>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Demand a client certificate from this authority
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    client_ca: Option<PathBuf>,
    /// A JSON file of bearer tokens, each with its subject
    #[arg(long, value_name = "FILE", conflicts_with_all = ["jwt_issuer", "auth"])]
    tokens: Option<PathBuf>,
    /// Accept tokens that this issuer has signed
    #[arg(long, value_name = "URL", conflicts_with = "auth")]
    jwt_issuer: Option<String>,
    /// The audience that they must name [default: --public-url]
    #[arg(long, value_name = "AUDIENCE", requires = "jwt_issuer")]
    jwt_audience: Vec<String>,
    /// Where the issuer's keys are [default: from its metadata]
    #[arg(long, value_name = "URL", requires = "jwt_issuer")]
    jwks_url: Option<String>,
    /// A JSON file with a server's whole `auth` option
    #[arg(long, value_name = "FILE")]
    auth: Option<PathBuf>,
    /// Let anyone call, even from beyond loopback
    #[arg(long, conflicts_with_all = ["tokens", "jwt_issuer", "auth"])]
    allow_anonymous: bool,
    /// The endpoint's URL as clients see it
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Accept browser requests from this origin
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Accept this name in the Host header
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Serve Prometheus metrics at this path
    #[arg(long, value_name = "PATH")]
    metrics_path: Option<String>,
    /// A Redis URL, for state that replicas share [default: $FERRULE_STORE]
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// A secret that seals state between replicas, newest first [default: $FERRULE_STATE_KEYS, between commas]
    #[arg(long, value_name = "SECRET")]
    state_key: Vec<String>,
}

/// Reads what `file` gave from the value and not its text, whose line numbers would no longer be the file's.
fn read_from<T: DeserializeOwned>(file: &Path, value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Error::invalid(format!("{}: {error}", file.display())))
}

/// An option that was not given is left out, so that its default holds.
fn read_given<T: DeserializeOwned>(mut options: Value) -> Result<T> {
    options.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    Json::from(options).read()
}

impl Args {
    fn host_options(&self) -> Result<HostOptions> {
        let mut options = self.connection.options()?;
        if let Some(path) = &self.policy {
            options.policy = read_from(path, read_json(path)?)?;
        }
        (options.per_caller, options.search, options.trusted) = (self.per_caller, self.search, self.trust.clone());
        options.audit = self.audit.clone().map(ferrule::audit::AuditTarget::File);
        // That is the caller's business, and would mean parsing each result.
        options.client.check_output = false;
        Ok(options)
    }

    fn server_options(&self) -> Result<ServerOptions> {
        let http = &self.http;
        let auth = match (&http.tokens, &http.jwt_issuer, &http.auth) {
            (Some(path), ..) => Some(read_from(path, json!({"tokens": read_json(path)?}))?),
            (_, Some(issuer), _) => {
                let (audience, jwks_url) = (http.jwt_audience.clone(), http.jwks_url.clone());
                Some(ServerAuth::jwt(Jwt { audience, jwks_url, ..Jwt::new(issuer) }))
            }
            (.., Some(path)) => Some(read_from(path, read_json(path)?)?),
            _ => None,
        };
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty() && self.port.is_some());
        let state_keys = match variable("FERRULE_STATE_KEYS") {
            Some(keys) if http.state_key.is_empty() => keys.split(',').map(str::to_owned).collect(),
            _ => http.state_key.clone(),
        };
        let options = read_given(json!({
            "name": "ferrule-gateway",
            "version": env!("CARGO_PKG_VERSION"),
            "allow_anonymous": http.allow_anonymous,
            "public_url": http.public_url,
            "allowed_origins": http.allow_origin,
            "allowed_hosts": http.allow_host,
            "metrics_path": http.metrics_path,
            "store": http.store.clone().or_else(|| variable("FERRULE_STORE")),
            "state_keys": state_keys,
            "drain_timeout": self.drain_timeout.map(|time| time.as_secs_f64()),
        }))?;
        Ok(ServerOptions { auth, ..options })
    }

    fn listen(&self, server: &Server, json: bool) -> Result<()> {
        let http = &self.http;
        let tls = http
            .tls_cert
            .as_ref()
            .map(|cert| json!({"cert_file": cert, "key_file": http.tls_key, "client_ca_file": http.client_ca}));
        let address = read_given(json!({"host": http.host, "port": self.port, "path": http.path, "tls": tls}))?;
        let listening = server.listen(&address)?;
        output::note(&format!("Serving {}", listening.url));
        if json { output::line(Json::of(&listening).as_str()) } else { Ok(()) }
    }
}

pub async fn run(mut args: Args, json: bool, signals: &mut Signals) -> Result<i32> {
    args.target.take_only_url(std::mem::take(&mut args.words))?;
    let server_options = args.server_options()?;
    let host = Host::with_config(args.target.load(&args.connection)?, args.host_options()?)?;
    let outcome = async {
        let server = signals.guard(host.gateway(server_options)).await?;
        let status = host.status();
        if !status.iter().any(|server| server.state == State::Ready) {
            // Each cause has been logged.
            let kind = status.iter().find_map(|server| server.error.as_ref()).map_or(ErrorKind::Invalid, Error::kind);
            return Err(Error::new(kind, "there is nothing to serve, since no server came up"));
        }
        serve(&args, &server, json, signals).await
    };
    let outcome = outcome.await;
    host.close().await;
    outcome.map(|()| 0)
}

async fn serve(args: &Args, server: &Server, json: bool, signals: &mut Signals) -> Result<()> {
    let serving = async {
        match args.port {
            Some(_) => {
                let stopped = server.stopped();
                args.listen(server, json)?;
                stopped.await;
                Ok(())
            }
            None => server.serve_stdio().await,
        }
    };
    let told_twice = async {
        signals.next().await;
        drop(server.shutdown(None));
        signals.next().await;
    };
    tokio::select! {
        outcome = serving => outcome,
        () = told_twice => Err(Error::new(ErrorKind::Cancelled, "stopped with calls in flight")),
    }
}
