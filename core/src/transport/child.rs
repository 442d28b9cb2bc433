//! A server in a child process: starting it, hearing of its death, and ending its whole process tree.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::AbortHandle;

use crate::client::{Connector, Link, Outgoing, Wire};
use crate::runtime::sys::{self, Channel, Tree};
use crate::runtime::{self, Pipe, Receiver};
use crate::server::settle;
use crate::wire::json::Object;
use crate::wire::lines::Frame;
use crate::{Delivery, Error, ErrorKind, Observer, Result};

/// How much of stderr is kept for error messages, and how long one of its lines may be.
const TAIL: usize = 4096;
/// How long a child has to exit after its stdin is closed, and then after it is told to.
const GRACE: Duration = Duration::from_secs(2);
const TERMINATE: Duration = Duration::from_secs(1);
/// How long the exit status and the last of stderr may trail the end of stdout.
const TRAIL: Duration = Duration::from_millis(250);

/// A server to start as a child process.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Command {
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Laid over a small safe set of our own variables, or over all of them with `inherit_env`.
    pub env: IndexMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub inherit_env: bool,
    /// Gets each line of the child's stderr.
    pub on_stderr: Option<Observer<String>>,
}

impl Command {
    pub fn new(command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// An argument that may be a credential is left out, since this goes into errors and logs.
    fn shown(&self) -> String {
        let names_secret = |word: &str| {
            ["key", "token", "secret", "password", "authorization"]
                .iter()
                .any(|hint| word.to_ascii_lowercase().contains(hint))
        };
        let before = std::iter::once("").chain(self.command.iter().map(String::as_str));
        let words = self.command.iter().zip(before).map(|(word, before)| match word.split_once(['=', ':']) {
            _ if before.starts_with('-') && !before.contains('=') && names_secret(before) => "***".into(),
            Some((scheme, rest)) if rest.starts_with("//") && rest.contains(['@', '?']) => format!("{scheme}://***"),
            Some((name, _)) if names_secret(name) && !name.contains(char::is_whitespace) => format!("{name}=***"),
            _ => format!("{word:.200}"),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn prepare(&self) -> Result<std::process::Command> {
        let (program, arguments) = self.command.split_first().ok_or_else(|| Error::invalid("the command is empty"))?;
        let mut command = std::process::Command::new(sys::find_program(program, &self.env));
        if !self.inherit_env {
            command
                .env_clear()
                .envs(sys::SAFE_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        }
        if let Some(cwd) = &self.cwd {
            if !cwd.is_dir() {
                return Err(Error::new(
                    ErrorKind::Connection,
                    format!("cannot start `{}`: its cwd {} is not a folder", self.shown(), cwd.display()),
                ));
            }
            command.current_dir(cwd);
        }
        command.args(arguments).envs(&self.env).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    fn start(self, link: Arc<Link>) -> Result<Arc<dyn Wire>> {
        let (tree, mut process) = Tree::spawn(&mut self.prepare()?).map_err(|error| {
            let cause = if error.kind() == std::io::ErrorKind::NotFound {
                "command not found; check its spelling and PATH".into()
            } else {
                error.to_string()
            };
            Error::new(ErrorKind::Connection, format!("cannot start `{}`: {cause}", self.shown()))
        })?;
        let (pid, pipes) = (process.id(), (process.stdin.take(), process.stdout.take(), process.stderr.take()));
        let ((exited, exit), (stderr_done, stderr_ended)) = (oneshot::channel(), oneshot::channel::<()>());
        let started = (|| {
            // A thread, because the alternative on most systems is a signal handler. The wait fails if the host reaps first.
            sys::thread("ferrule-reaper", move || _ = exited.send(process.wait().ok()))?;
            let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
                return Err(Error::invalid("the child has no pipes"));
            };
            let pipe = Pipe::new(
                Channel::reading(stdout)?,
                Channel::writing(stdin)?,
                link.options().max_message_size,
                usize::MAX,
            );
            let (tail, observer) = (Arc::<Mutex<VecDeque<u8>>>::default(), self.on_stderr.clone());
            let written = tail.clone();
            sys::thread("ferrule-child-stderr", move || {
                drain_stderr(stderr, &written, observer.as_ref());
                drop(stderr_done);
            })?;
            let (stop, done) = (watch::Sender::new(None), watch::Sender::new(false));
            Ok(Arc::new(Child { shown: self.shown(), pid, pipe, link, tail, output_ended: Notify::new(), stop, done }))
        })();
        let child = started.inspect_err(|_| tree.kill())?;
        child.pipe.start(child.clone());
        runtime::spawn(child.clone().supervise(tree, exit, stderr_ended));
        Ok(Arc::new(Handle(child)))
    }
}

fn drain_stderr(stderr: impl Read, tail: &Mutex<VecDeque<u8>>, observer: Option<&Observer<String>>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while stderr.by_ref().take(TAIL as u64).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        observer.inspect(|observer| observer.tell(String::from_utf8_lossy(line.trim_ascii_end()).into_owned()));
        let mut tail = tail.lock();
        tail.extend(line.drain(..));
        let excess = tail.len().saturating_sub(TAIL);
        tail.drain(..excess);
    }
}

impl Connector for Command {
    fn connect(&self, link: Arc<Link>) -> BoxFuture<'static, Result<Arc<dyn Wire>>> {
        let command = self.clone();
        let started = runtime::spawn(async move { command.start(link) });
        Box::pin(async { started.await.map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))? })
    }
}

struct Child {
    shown: String,
    pid: u32,
    pipe: Arc<Pipe>,
    link: Arc<Link>,
    tail: Arc<Mutex<VecDeque<u8>>>,
    output_ended: Notify,
    /// Set to close the child, with whether to be gentle.
    stop: watch::Sender<Option<bool>>,
    done: watch::Sender<bool>,
}

impl Receiver for Child {
    fn frame(&self, frame: Frame<'_>) {
        self.link.receive(frame, None);
    }

    fn ended(&self) {
        self.output_ended.notify_one();
    }
}

impl Child {
    fn tail(&self) -> String {
        String::from_utf8_lossy(self.tail.lock().make_contiguous().trim_ascii()).into_owned()
    }

    /// `status` is `None` if it has not exited, and holds `None` if the host reaped it first.
    fn death(&self, status: Option<Option<ExitStatus>>) -> Error {
        let (tail, code) = (self.tail(), status.flatten().and_then(sys::exit_code));
        let how = match status {
            Some(Some(status)) => format!("exited ({status})"),
            Some(None) => "exited".into(),
            None => "closed its end of the connection".into(),
        };
        let stderr =
            if tail.is_empty() { "it wrote nothing to stderr".into() } else { format!("its stderr ends:\n{tail}") };
        let data = Object::new().text("command", &self.shown).value("exit_status", &code).text("stderr", &tail);
        Error::new(ErrorKind::Connection, format!("the server `{}` {how}; {stderr}", self.shown)).with_data(data.end())
    }

    async fn supervise(
        self: Arc<Self>,
        tree: Tree,
        exit: oneshot::Receiver<Option<ExitStatus>>,
        stderr_ended: oneshot::Receiver<()>,
    ) {
        let exit = futures_util::FutureExt::shared(async { exit.await.ok().flatten() });
        let mut stop = self.stop.subscribe();
        // Both the exit and the pipes are watched: a grandchild can hold the pipes of a child that has died.
        let gently = tokio::select! {
            _ = exit.clone() => None,
            () = self.output_ended.notified() => None,
            () = self.pipe.output_ended() => None,
            stop = stop.wait_for(Option::is_some) => stop.ok().and_then(|gently| *gently),
        };
        self.pipe.close_output();
        let status = runtime::timeout(if gently == Some(true) { GRACE } else { TRAIL }, exit.clone()).await;
        if gently.is_none() {
            // There the last output is still passing through a thread.
            #[cfg(windows)]
            runtime::timeout(TRAIL, self.output_ended.notified()).await;
            self.pipe.read_last();
            runtime::timeout(if status.is_some() { TRAIL } else { Duration::ZERO }, stderr_ended).await;
            self.link.closed(&self.death(status));
        }
        if tree.terminate() {
            runtime::timeout(TERMINATE, exit.clone()).await;
            settle(TRAIL, || !tree.is_alive()).await;
            tree.kill();
            runtime::timeout(TERMINATE, exit).await;
            settle(TRAIL, || !tree.is_alive()).await;
        }
        self.pipe.abort();
        self.done.send_replace(true);
    }
}

/// The child ends when this is dropped.
struct Handle(Arc<Child>);

impl Drop for Handle {
    fn drop(&mut self) {
        drop(self.close(false));
    }
}

impl Wire for Handle {
    fn send(&self, out: Outgoing) -> Result<Option<AbortHandle>> {
        let (pipe, max) = (&self.0.pipe, self.0.link.options().max_buffered);
        if out.id.is_some() {
            // Answers and cancellations pass the bound.
            if pipe.backlog() > max {
                return Err(Error::limit("The server is not reading its input", "max_buffered", max)
                    .with_delivery(Delivery::NotSent));
            }
            pipe.expect_reply(out.others);
        }
        // If the pipe has broken, the supervisor is about to fail the request with the reason.
        pipe.send(out.message, out.others);
        Ok(None)
    }

    fn close(&self, gently: bool) -> BoxFuture<'static, ()> {
        self.0.stop.send_if_modified(|stop| stop.is_none() && stop.replace(gently).is_none());
        let mut done = self.0.done.subscribe();
        Box::pin(async move { drop(done.wait_for(|done| *done).await) })
    }

    fn pid(&self) -> Option<u32> {
        Some(self.0.pid)
    }

    fn stderr_tail(&self) -> Option<String> {
        Some(self.0.tail())
    }
}
