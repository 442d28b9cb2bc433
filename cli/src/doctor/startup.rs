//! Why a server did not come up, from its error, its stderr and the files that its command names.

use std::path::{Path, PathBuf};

use ferrule::host::{Status, Target};
use ferrule::{Error, ErrorKind};
use url::Url;

use super::Finding;
use crate::interpreter::{self, Language};

pub(super) fn diagnose(target: &Target, error: &Error, status: &Status) -> Finding {
    // The rest is the tail of stderr, which the report shows anyway.
    let summary = error.message().lines().next().unwrap_or_default().trim_end_matches("; its stderr ends:");
    let found = match target {
        Target::Url { url, .. } => remote(url, error, summary),
        Target::Command { command, env, cwd, .. } => {
            let cwd = cwd.clone().unwrap_or_else(|| std::env::current_dir().unwrap_or_default());
            let stderr = status.stderr.as_deref().unwrap_or_default();
            let child = Child { command, path: env.get("PATH").map(String::as_str), cwd, stderr };
            child.cannot_start().or_else(|| child.cannot_load()).or_else(|| child.ended(error, status, summary))
        }
    };
    found.unwrap_or_else(|| Finding::error("failed", summary, "Run again with --trace to see what was exchanged."))
}

fn remote(url: &str, error: &Error, summary: &str) -> Option<Finding> {
    // Without the password and the query, which may be secret.
    let url = Url::parse(url).map(|url| format!("{}{}", url.origin().ascii_serialization(), url.path())).ok()?;
    let (code, fix) = match (error.kind(), error.http().map(|http| http.status)) {
        _ if crate::needs_auth(error) => {
            ("auth_needed", format!("Run `ferrule login {url}`, or send a valid token in an Authorization header."))
        }
        (ErrorKind::Timeout, _) => ("no_answer", "Check the address, and any proxy or firewall on the way.".into()),
        (_, Some(500..)) => ("server_error", "The server or a proxy before it is failing; read its log.".into()),
        (_, Some(_)) | (ErrorKind::Http, _) => {
            ("not_mcp", "Check the URL's path: most servers answer at /mcp, and older ones at /sse.".into())
        }
        _ if summary.to_lowercase().contains("certificate") => {
            ("certificate", "For a private authority, name its certificate in SSL_CERT_FILE.".into())
        }
        (ErrorKind::Connection, _) => ("unreachable", "Start the server, or correct the host and the port.".into()),
        _ => return None,
    };
    Some(Finding::error(code, summary, fix))
}

struct Child<'a> {
    command: &'a [String],
    /// The entry's own PATH, if it sets one.
    path: Option<&'a str>,
    cwd: PathBuf,
    stderr: &'a str,
}

impl Child<'_> {
    fn find(&self, program: &str) -> Option<PathBuf> {
        interpreter::find(program, self.path, &self.cwd)
    }

    /// The text that follows `marker` on stderr, up to the next quote.
    fn quoted_after(&self, marker: &str) -> Option<&str> {
        self.stderr.rsplit_once(marker)?.1.split(['\'', '"', '\n']).next()
    }

    fn script(&self) -> Option<(PathBuf, Language)> {
        self.command.iter().find_map(|word| Some((self.cwd.join(word), Language::of_script(word.as_ref())?)))
    }

    fn cannot_start(&self) -> Option<Finding> {
        let program = &self.command[0];
        if !self.cwd.is_dir() {
            let problem = format!("its working folder {} does not exist", self.cwd.display());
            return Some(Finding::error("folder_not_found", problem, "Correct \"cwd\"."));
        }
        if let Some(file) = self.find(program) {
            let wanted = interpreter::shebang(&file).filter(|wanted| self.find(wanted).is_none())?;
            let fix = match wanted.ends_with('\r') {
                true => "Save the script with LF line endings.",
                false => "Install it or correct that line. If a virtual environment was moved, create it again.",
            };
            let problem = format!("the first line of {} asks for {wanted:?}, which is not there", file.display());
            return Some(Finding::error("wrong_interpreter", problem, fix));
        }
        let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
        let fix = match &*name {
            _ if self.cwd.join(program).is_file() => {
                format!("Give its path, not just its name, and make it executable; `ferrule config {program}` helps.")
            }
            _ if program.split_once(' ').is_some_and(|(first, _)| self.find(first).is_some()) => {
                "Put only the program in \"command\", and each argument in \"args\".".into()
            }
            "python" if self.find("python3").is_some() => "Write python3: this machine has no python.".into(),
            "npx" | "npm" | "node" => "Install Node.js, or give the absolute path.".into(),
            "uvx" | "uv" => "Install uv, or give the absolute path.".into(),
            _ => "Install it, or give its absolute path.".into(),
        };
        Some(Finding::error("command_not_found", format!("the command {program:?} was not found"), fix))
    }

    fn cannot_load(&self) -> Option<Finding> {
        let program = &self.command[0];
        if let Some((script, language)) = self.script() {
            let shown = script.display();
            if let Some(runner) = Language::of_program(program) {
                if !script.exists() {
                    let fix = format!("Correct the path. A relative one starts from {}.", self.cwd.display());
                    return Some(Finding::error("script_not_found", format!("there is no file {shown}"), fix));
                }
                if runner != language {
                    let problem = format!("{program} cannot run {shown}, which is for {language:?}");
                    return Some(Finding::error("wrong_interpreter", problem, run_config(&script)));
                }
            }
            let too_old = ["SyntaxError", "ERR_UNKNOWN_FILE_EXTENSION", "ERR_REQUIRE_ESM", "NODE_MODULE_VERSION"];
            if let Some(sign) = too_old.into_iter().find(|sign| self.stderr.contains(sign)) {
                let problem = format!("{program} cannot load {shown} or what it imports ({sign})");
                let fix = format!("Use a newer {language:?}, or correct the code at the place that stderr names.");
                return Some(Finding::error("wrong_interpreter", problem, fix));
            }
        }
        if let Some(module) = self.quoted_after("No module named '").or_else(|| self.quoted_after("No module named ")) {
            return Some(self.python_module(module.split('.').next().unwrap_or(module)));
        }
        let module =
            self.quoted_after("Cannot find package '").or_else(|| self.quoted_after("Cannot find module '"))?;
        let fix = "Run `npm install` in the server's folder, and build it if it has a build step.";
        Some(Finding::error("missing_module", format!("Node cannot find {module:?}"), fix))
    }

    fn python_module(&self, module: &str) -> Finding {
        let used = self.find(&self.command[0]).filter(|_| Language::of_program(&self.command[0]).is_some());
        let shown = used.as_deref().unwrap_or(Path::new("python")).display();
        let start = self.script().map_or(self.cwd.clone(), |(script, _)| script);
        let others = interpreter::environments(&start).filter(|python| Some(python) != used.as_ref());
        match others.into_iter().find(|python| interpreter::has_module(python, module)) {
            Some(python) => Finding::error(
                "wrong_interpreter",
                format!("{shown} has no module {module:?}, but the environment beside the server does"),
                format!("Use {} as the command.", python.display()),
            ),
            None => Finding::error(
                "missing_module",
                format!("{shown} has no module {module:?}"),
                format!("Install the package that provides it, with `{shown} -m pip install`."),
            ),
        }
    }

    fn ended(&self, error: &Error, status: &Status, summary: &str) -> Option<Finding> {
        let (code, fix) = match status.exit_status {
            None if error.kind() != ErrorKind::Timeout => return None,
            None if self.stderr.contains("http://") => {
                ("no_answer", "It seems to serve HTTP. Start it yourself and give its URL, or switch it to stdio.")
            }
            None => (
                "no_answer",
                "Check that it serves MCP on stdio and flushes each reply. If it is slow, raise --startup-timeout.",
            ),
            Some(0) => ("exited", "It ended without serving. Check its arguments, and that it calls run()."),
            Some(_) => (
                "crashed",
                "Read its stderr. If it needs a variable, name that in \"env\" or --env: few are passed on by default.",
            ),
        };
        Some(Finding::error(code, summary, fix))
    }
}

fn run_config(script: &Path) -> String {
    format!("`ferrule config {}` prints an entry with the right one.", script.display())
}
