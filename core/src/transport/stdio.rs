//! A server on this process's stdin and stdout.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::runtime::sys::{self, Channel, StdioHandle};
use crate::runtime::{self, Pipe, Receiver};
use crate::server::{Core, Origin, Sink, settle};
use crate::wire::lines::Frame;
use crate::{Error, Result, Server};

enum Claim {
    Free,
    Held(StdioHandle, StdioHandle),
    Served,
}

static CLAIM: Mutex<Claim> = Mutex::new(Claim::Free);

struct Output {
    pipe: Arc<Pipe>,
    max_buffered: usize,
}

impl Sink for Output {
    fn send(&self, message: String) -> bool {
        self.pipe.backlog() <= self.max_buffered && self.pipe.send(message, false)
    }

    fn reply(&self, message: String, _: Option<&Error>, more: bool) {
        self.pipe.send(message, more);
    }
}

struct Connection {
    core: Arc<Core>,
    origin: Origin,
    pipe: Arc<Pipe>,
    input_ended: Notify,
}

impl Receiver for Connection {
    fn frame(&self, frame: Frame<'_>) {
        let options = &self.core.options;
        frame.read(options.max_message_size, options.max_depth, |message| _ = self.core.receive(&self.origin, message));
    }

    fn ended(&self) {
        self.origin.session.end_input();
        self.input_ended.notify_one();
    }
}

/// Ends the connection however serving ends.
struct Serving(Arc<Connection>);

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.origin.session.close(&self.0.core);
        self.0.pipe.abort();
    }
}

impl Server {
    /// Moves the wire to private descriptors. From now on stdin reads nothing and stdout is stderr, for this process
    /// and its children, so that no stray print or subprocess can touch a message.
    pub fn claim_stdio(&self) -> Result<()> {
        let mut claim = CLAIM.lock();
        if matches!(*claim, Claim::Free) {
            let (input, output) = sys::claim_stdio()
                .map_err(|error| Error::invalid(format!("stdin and stdout cannot be used: {error}")))?;
            *claim = Claim::Held(input, output);
        }
        Ok(())
    }

    /// Serves stdin and stdout until the input has ended and accepted calls are answered, or the server shuts down.
    pub async fn serve_stdio(&self) -> Result<()> {
        self.claim_stdio()?;
        let Claim::Held(input, output) = std::mem::replace(&mut *CLAIM.lock(), Claim::Served) else {
            return Err(Error::invalid(
                "this process's stdin and stdout have been served already; they can be served once",
            ));
        };
        self.serve_channels(Channel::reading(input)?, Channel::writing(output)?).await;
        Ok(())
    }

    /// Serves one client on any pair of pipes.
    #[doc(hidden)]
    pub async fn serve_channels(&self, input: Channel, output: Channel) {
        let (core, options, duty) = (&self.core, &self.core.options, self.core.duty());
        let pipe = Pipe::new(input, output, options.max_message_size, options.max_buffered);
        let origin =
            Origin::connection(Arc::new(Output { pipe: pipe.clone(), max_buffered: options.max_buffered }), false);
        let serving = Serving(Arc::new(Connection {
            core: core.clone(),
            origin,
            pipe: pipe.clone(),
            input_ended: Notify::new(),
        }));
        let connection = &serving.0;
        pipe.start(connection.clone());
        let finished = async {
            connection.input_ended.notified().await;
            settle(options.drain_timeout, || !connection.origin.session.has_calls()).await;
        };
        tokio::select! {
            () = finished => {}
            () = pipe.output_ended() => {}
            () = duty.closing() => {}
        }
        connection.origin.session.close(core);
        pipe.close_output();
        runtime::timeout(options.drain_timeout, pipe.output_ended()).await;
        runtime::stderr::flush().await;
    }
}
