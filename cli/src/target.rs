//! What a command acts on: a config file, a URL or a child process. Each becomes a host.

use std::path::PathBuf;
use std::time::Duration;

use ferrule::host::{Config, HostOptions, Scope, ServerConfig, Target};
use ferrule::{Error, Result};

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
#[group(skip)]
pub struct Args {
    /// A config file of Claude, Cursor, VS Code, Codex, Windsurf or Gemini CLI
    #[arg(long, short, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The server's URL. It can also be given without this flag
    #[arg(long)]
    pub url: Option<String>,
    /// The command that starts the server
    #[arg(last = true)]
    pub command: Vec<String>,
    /// Give the command a variable; NAME alone passes on this shell's
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Send a header to the URL
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    pub header: Vec<String>,
    /// The value of a config's ${input:ID}
    #[arg(long, value_name = "ID=VALUE")]
    pub input: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// Give the command this shell's whole environment, not a small safe one
    #[arg(long)]
    inherit_env: bool,
    /// modern, legacy or one revision, such as 2025-06-18 [default: whichever the server speaks]
    #[arg(long)]
    protocol: Option<String>,
    /// How long a call may go without progress [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// How long a server may take to start [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    startup_timeout: Option<Duration>,
    /// Show each message to and from the servers, and what they write to stderr
    #[arg(long)]
    trace: bool,
}

pub fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or_else(|| "expected a number of seconds".to_owned())
}

fn is_url(word: &str) -> bool {
    word.starts_with("http://") || word.starts_with("https://")
}

impl Args {
    pub fn count(&self) -> usize {
        [self.config.is_some(), self.url.is_some(), !self.command.is_empty()].into_iter().filter(|it| *it).count()
    }

    /// Takes the first URL among `words` as the target, if no other was given.
    pub fn take_url(&mut self, words: &mut Vec<String>) {
        if self.count() == 0 {
            self.url = words.iter().position(|word| is_url(word)).map(|index| words.remove(index));
        }
    }

    /// For a command whose only word can be its target.
    pub fn take_only_url(&mut self, mut words: Vec<String>) -> Result<()> {
        self.take_url(&mut words);
        let stray = |word| format!("{word:?} is not a URL; put --config before a file, and -- before a command");
        words.first().map_or(Ok(()), |word| Err(Error::invalid(stray(word))))
    }

    /// The one server of a URL or a command. `None` for a config file.
    pub fn server(&self) -> Result<Option<ServerConfig>> {
        if self.count() != 1 {
            return Err(Error::invalid("give one target: --config FILE, a URL, or -- followed by a command"));
        }
        for (flag, given, fits, target) in [
            ("--env", &self.env, !self.command.is_empty(), "a command"),
            ("--header", &self.header, self.url.is_some(), "a URL"),
            ("--input", &self.input, self.config.is_some(), "--config"),
        ] {
            if !given.is_empty() && !fits {
                return Err(Error::invalid(format!("{flag} goes only with {target}")));
            }
        }
        let mut server = match &self.url {
            _ if self.config.is_some() => return Ok(None),
            Some(url) if is_url(url) => ServerConfig::url(url),
            Some(_) => return Err(Error::invalid("a URL must start with http:// or https://")),
            None => ServerConfig::command(&self.command),
        };
        match &mut server.target {
            Target::Command { env, .. } => *env = self.env.iter().map(|it| variable(it)).collect::<Result<_>>()?,
            Target::Url { headers, .. } => *headers = pairs(&self.header, ':', "--header 'NAME: VALUE'")?,
        }
        Ok(Some(server))
    }

    pub fn load(&self, connection: &Connection) -> Result<Config> {
        if let Some(mut server) = self.server()? {
            if let Target::Command { inherit_env, .. } = &mut server.target {
                *inherit_env = connection.inherit_env;
            }
            return Ok(Config::single(server));
        }
        if connection.inherit_env {
            return Err(Error::invalid(r#"in a config, set "ferrule": {"inherit_env": true} on the server instead"#));
        }
        let scope = Scope { inputs: pairs(&self.input, '=', "--input ID=VALUE")?, ..Scope::default() };
        Config::load(self.config.as_deref().unwrap_or("".as_ref()), scope)
    }
}

impl Connection {
    pub fn options(&self) -> Result<HostOptions> {
        let mut options = HostOptions::default();
        if let Some(protocol) = &self.protocol {
            options.client.protocol = protocol.parse()?;
        }
        options.client.timeout = self.timeout.unwrap_or(options.client.timeout);
        options.startup_timeout = self.startup_timeout.unwrap_or(options.startup_timeout);
        if self.trace {
            options.on_traffic = Some(ferrule::Observer::new(output::trace));
        }
        Ok(options)
    }
}

/// An error never repeats the word, which may hold a secret.
fn pairs<T: FromIterator<(String, String)>>(words: &[String], separator: char, form: &str) -> Result<T> {
    let split = words.iter().map(|word| word.split_once(separator).ok_or(Error::invalid(format!("write {form}"))));
    split.map(|pair| pair.map(|(name, value)| (name.trim().to_owned(), value.trim_start().to_owned()))).collect()
}

fn variable(word: &str) -> Result<(String, String)> {
    let (name, value) = match word.split_once('=') {
        Some((name, value)) => (name, Ok(value.to_owned())),
        None => (word, std::env::var(word)),
    };
    Ok((name.to_owned(), value.map_err(|error| Error::invalid(format!("--env {name}: {error}")))?))
}
