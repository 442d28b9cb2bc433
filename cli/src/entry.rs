//! `config`: the entry that runs a server in an editor or a desktop application.
//!
//! Those start servers from an unknown folder and without the shell's PATH, so nothing in the entry may rely on either.

use std::path::{Path, PathBuf};

use ferrule::host::{Config, Scope, Target};
use ferrule::{Error, Result};
use serde_json::{Map, Value, json};
use url::{Position, Url};

use crate::interpreter::{self, Language};
use crate::{output, target};

#[derive(clap::Args)]
pub struct Args {
    /// A Python or Node script, a program, or a URL
    #[arg(value_name = "SERVER")]
    server: Option<String>,
    /// The application that will run it
    #[arg(long = "for", value_enum, default_value = "claude-desktop")]
    application: Application,
    /// The entry's name [default: from the script, command or URL]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    target: target::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Application {
    #[value(alias = "claude")]
    ClaudeDesktop,
    Cursor,
    Vscode,
}

pub fn run(Args { server, application, name, mut target }: Args) -> Result<i32> {
    let mut words = Vec::from_iter(server);
    target.take_url(&mut words);
    if let Some(script) = words.pop() {
        let file = Path::new(&script).is_file().then(|| absolute(&script)).transpose()?;
        target.command.insert(0, file.unwrap_or(script));
    }
    let (guess, mut entry) = match target.server()?.map(|server| server.target) {
        Some(Target::Command { command, env, .. }) => {
            (name_of(&command), child(command, env.into_iter().map(|(name, it)| (name, it.into())).collect())?)
        }
        // Claude Desktop's file takes only commands, so the gateway stands in for a remote server.
        Some(Target::Url { url, .. }) if application == Application::ClaudeDesktop => {
            (host_of(&url), gateway([url], "--header", &target.header)?)
        }
        Some(Target::Url { url, headers, .. }) if headers.is_empty() => (host_of(&url), json!({"url": url})),
        Some(Target::Url { url, headers, .. }) => (host_of(&url), json!({"url": url, "headers": headers})),
        None => {
            let file = absolute(target.config.as_deref().unwrap_or("".as_ref()))?;
            Config::load(&file, Scope::default())?;
            ("ferrule".to_owned(), gateway(["--config".to_owned(), file], "--input", &target.input)?)
        }
    };
    let (root, place) = match application {
        Application::ClaudeDesktop => ("mcpServers", "claude_desktop_config.json (Settings, Developer, Edit Config)"),
        Application::Cursor => ("mcpServers", ".cursor/mcp.json"),
        Application::Vscode => {
            entry["type"] = if entry["url"].is_string() { "http" } else { "stdio" }.into();
            ("servers", ".vscode/mcp.json")
        }
    };
    output::line(&format!("{:#}", json!({root: {name.unwrap_or(guess): entry}})))?;
    output::note(&format!("Add this to {place}."));
    Ok(0)
}

fn absolute(path: impl AsRef<Path>) -> Result<String> {
    let path = std::path::absolute(path)?.into_os_string();
    path.into_string().map_err(|path| Error::invalid(format!("{path:?} is not UTF-8, so JSON cannot hold it")))
}

fn child(mut command: Vec<String>, mut env: Map<String, Value>) -> Result<Value> {
    let here = std::env::current_dir()?;
    let first = here.join(&command[0]);
    let program = match Language::of_script(&first) {
        Some(_) if !first.is_file() => return Err(Error::invalid(format!("there is no file {}", first.display()))),
        Some(language) => language.interpreter(&first).ok_or_else(|| {
            Error::invalid(format!("{} needs {language:?}, which is not on PATH; install it", command[0]))
        })?,
        None => {
            let name = command.remove(0);
            let missing = || Error::invalid(format!("{name:?} is not a program here or on PATH; check the name"));
            interpreter::find(&name, None, &here).ok_or_else(missing)?
        }
    };
    let mut is_module = false;
    for word in &mut command {
        if is_module && is_local_module(word) {
            env.entry("PYTHONPATH").or_insert(absolute(&here)?.into());
        } else if !is_module && word.contains(['.', '/', '\\']) && Path::new(word).exists() {
            *word = absolute(&word)?;
        }
        is_module = word == "-m";
    }
    // `npx` and its like start with `#!/usr/bin/env node`, and so need a PATH that has Node on it.
    let looked_up = interpreter::shebang(&program).filter(|name| !name.contains('/'));
    if let Some(folder) = looked_up.and_then(|name| Some(interpreter::find(&name, None, &here)?.parent()?.to_owned())) {
        env.entry("PATH").or_insert(format!("{}:/usr/local/bin:/usr/bin:/bin", absolute(folder)?).into());
    }
    let mut entry = json!({"command": absolute(program)?, "args": command});
    if !env.is_empty() {
        entry["env"] = env.into();
    }
    Ok(entry)
}

fn is_local_module(module: &str) -> bool {
    let top = Path::new(module.split('.').next().unwrap_or(module));
    top.is_dir() || top.with_extension("py").is_file()
}

fn gateway(target: impl IntoIterator<Item = String>, flag: &str, values: &[String]) -> Result<Value> {
    // Under Python or Node this process is the interpreter, and the command is its first argument.
    let started_as = std::env::current_exe().into_iter().chain(std::env::args_os().take(2).map(PathBuf::from));
    let mut own = started_as.filter(|path| path.file_stem().is_some_and(|stem| stem == "ferrule") && path.is_file());
    let program = own.next().map(absolute).transpose()?.unwrap_or("ferrule".to_owned());
    let flags = values.iter().flat_map(|value| [flag.to_owned(), value.clone()]);
    child([program, "gateway".to_owned()].into_iter().chain(target).chain(flags).collect(), Map::new())
}

/// The script's name, or its folder's where that says more; else the package's or the program's.
fn name_of(command: &[String]) -> String {
    let is_launcher = |word: &str| Language::of_program(word).is_some() || matches!(word, "npx" | "uvx" | "uv" | "run");
    let script = command.iter().find(|word| Language::of_script(word.as_ref()).is_some());
    let word = script.or_else(|| command.iter().find(|word| !is_launcher(word) && !word.starts_with('-')));
    let path = std::path::absolute(word.unwrap_or(&command[0])).unwrap_or_default();
    let mut stems = path.ancestors().filter_map(|part| part.file_stem()?.to_str()?.split('@').next());
    let generic = ["", "server", "main", "__main__", "index", "app", "src", "dist", "build"];
    stems.find(|stem| !generic.contains(stem)).unwrap_or("server").to_owned()
}

fn host_of(url: &str) -> String {
    let url = Url::parse(url).ok();
    let address = url.as_ref().map_or("server", |url| &url[Position::BeforeHost..Position::AfterPort]);
    address.replace(|it: char| !it.is_ascii_alphanumeric(), "-")
}
