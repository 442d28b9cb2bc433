//! Linux and macOS.

use std::fs::File;
use std::io::{self, Read, Write};
#[cfg(target_os = "linux")]
use std::os::fd::FromRawFd;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// What an event loop watches.
pub type Descriptor = RawFd;

/// The variables that a child gets from us unless it is told to inherit all.
pub const SAFE_VARIABLES: &[&str] =
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Leaves signals to the host's threads. Faults stay open, since blocking one is undefined.
pub fn block_signals() {
    // SAFETY: the set is initialised by `sigfillset`, and only this thread's mask changes.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigfillset(&mut set);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT] {
            libc::sigdelset(&mut set, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
    }
}

/// One direction of a pipe or socket, which never blocks. Its flags are restored when it is dropped.
pub struct Channel {
    file: File,
    flags: libc::c_int,
    /// The host has not ignored SIGPIPE, so a write to a dead peer would end it.
    sigpipe: bool,
    generation: crate::runtime::Generation,
}

impl Channel {
    fn new(file: File, flags_to_add: libc::c_int) -> io::Result<Self> {
        let fd = file.as_raw_fd();
        // SAFETY: `fd` is open, and `sigaction` with no new action only fills in `old`.
        let (flags, sigpipe) = unsafe {
            let flags = check(libc::fcntl(fd, libc::F_GETFL))?;
            check(libc::fcntl(fd, libc::F_SETFL, flags | flags_to_add))?;
            let mut old: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut old);
            (flags, old.sa_sigaction != libc::SIG_IGN)
        };
        Ok(Self { file, flags, sigpipe, generation: crate::runtime::Generation::now() })
    }

    fn pollable(file: &File) -> io::Result<bool> {
        let kind = file.metadata()?.file_type();
        Ok(kind.is_fifo() || kind.is_socket())
    }

    /// A file or terminal cannot be polled, so a thread copies it into a socket that can.
    pub fn reading(source: impl Into<OwnedFd>) -> io::Result<Self> {
        let mut file = File::from(source.into());
        if !Self::pollable(&file)? {
            let (near, mut far) = UnixStream::pair()?;
            let mut source = std::mem::replace(&mut file, OwnedFd::from(near).into());
            super::thread("ferrule-input", move || drop(io::copy(&mut source, &mut far)))?;
        }
        Self::new(file, libc::O_NONBLOCK)
    }

    /// A file or terminal is written as it is: it does not keep a writer waiting.
    pub fn writing(target: impl Into<OwnedFd>) -> io::Result<Self> {
        let file = File::from(target.into());
        let flags = if Self::pollable(&file)? { libc::O_NONBLOCK } else { 0 };
        Self::new(file, flags)
    }

    pub fn descriptor(&self) -> Descriptor {
        self.file.as_raw_fd()
    }

    pub fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        (&self.file).read(into)
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if !self.sigpipe {
            return (&self.file).write(bytes);
        }
        // SAFETY: the sets are initialised before use, and this thread's mask is put back as it was.
        unsafe {
            let (mut pipe, mut before, mut pending) = std::mem::zeroed();
            libc::sigemptyset(&mut pipe);
            libc::sigaddset(&mut pipe, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut before);
            let written = (&self.file).write(bytes);
            // A write that is cut short by the reader's going raises the signal too.
            if written.as_ref().ok() != Some(&bytes.len())
                && libc::sigpending(&mut pending) == 0
                && libc::sigismember(&pending, libc::SIGPIPE) == 1
            {
                libc::sigwait(&pipe, &mut 0);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            written
        }
    }

    /// Registers with the current tokio runtime until the watch is dropped.
    pub fn watch(self: &Arc<Self>, writable: bool) -> io::Result<Watch> {
        let interest = if writable { Interest::WRITABLE } else { Interest::READABLE };
        // SAFETY: the watch owns a reference to the channel, whose descriptor stays open and the same while it lives.
        Ok(Watch(unsafe { AsyncFd::register_with_interest(self.clone(), interest) }?, interest))
    }

    /// Resolves when what was written has left this process.
    pub async fn drained(&self) {}
}

impl Drop for Channel {
    fn drop(&mut self) {
        // The flags are shared with the process that this one was forked from, which still relies on them.
        if self.generation.is_current() {
            // SAFETY: the descriptor is still open.
            unsafe { libc::fcntl(self.descriptor(), libc::F_SETFL, self.flags) };
        }
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.descriptor()
    }
}

pub struct Watch(AsyncFd<Arc<Channel>>, Interest);

impl Watch {
    /// Resolves at the next edge: go on until the channel would block before you wait again.
    pub async fn ready(&self) {
        if let Ok(mut guard) = self.0.ready(self.1).await {
            guard.clear_ready();
        }
    }
}

/// A descriptor that any thread can make readable.
pub struct Bell {
    read: File,
    write: Option<File>,
}

impl Bell {
    #[cfg(target_os = "linux")]
    pub fn new() -> io::Result<Self> {
        // SAFETY: a successful call returns a new descriptor that nothing else owns.
        let read = unsafe { File::from_raw_fd(check(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK))?) };
        Ok(Self { read, write: None })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn new() -> io::Result<Self> {
        let (read, write) = UnixStream::pair()?;
        read.set_nonblocking(true)?;
        Ok(Self { read: OwnedFd::from(read).into(), write: Some(OwnedFd::from(write).into()) })
    }

    pub fn descriptor(&self) -> Descriptor {
        self.read.as_raw_fd()
    }

    pub fn ring(&self) {
        let _ = self.write.as_ref().unwrap_or(&self.read).write(&1_u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        let _ = (&self.read).read(&mut [0; 64]);
    }
}

/// One descriptor that is readable when a bell or any added channel is.
pub struct Group(OwnedFd);

#[cfg(target_os = "linux")]
impl Group {
    pub fn new(bell: &Bell) -> io::Result<Self> {
        // SAFETY: a successful call returns a new descriptor that nothing else owns.
        let group = Self(unsafe { OwnedFd::from_raw_fd(check(libc::epoll_create1(libc::EPOLL_CLOEXEC))?) });
        group.set(bell.descriptor(), true)?;
        Ok(group)
    }

    pub fn set(&self, fd: Descriptor, member: bool) -> io::Result<()> {
        let operation = if member { libc::EPOLL_CTL_ADD } else { libc::EPOLL_CTL_DEL };
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
        // SAFETY: `event` outlives the call.
        check(unsafe { libc::epoll_ctl(self.descriptor(), operation, fd, &mut event) }).map(drop)
    }
}

/// Elsewhere a group is only its bell, and the core thread reads the channels.
#[cfg(not(target_os = "linux"))]
impl Group {
    pub fn new(bell: &Bell) -> io::Result<Self> {
        Ok(Self(bell.read.as_fd().try_clone_to_owned()?))
    }

    pub fn set(&self, _: Descriptor, _: bool) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl Group {
    pub fn descriptor(&self) -> Descriptor {
        self.0.as_raw_fd()
    }
}

/// Waits until one of `descriptors` is readable, a signal arrives or the time is up, and calls `ready` with the index
/// of each that is readable.
pub fn wait(descriptors: impl Iterator<Item = Descriptor>, time: Option<Duration>, ready: impl FnMut(usize)) {
    let mut set: Vec<_> = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
    // SAFETY: the pointer and length describe `set`.
    unsafe { libc::poll(set.as_mut_ptr(), set.len() as libc::nfds_t, super::milliseconds(time)) };
    set.iter().enumerate().filter(|(_, entry)| entry.revents != 0).map(|(index, _)| index).for_each(ready);
}

/// Takes the process's stdin and stdout for the wire. From then on descriptor 0 reads nothing and 1 is stderr, for the
/// host and for its children.
pub fn claim_stdio() -> io::Result<(OwnedFd, OwnedFd)> {
    let wire = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    let null = File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: `dup2` only replaces what the two standard numbers refer to.
    unsafe {
        check(libc::dup2(null.as_raw_fd(), 0))?;
        check(libc::dup2(2, 1)).or_else(|_| check(libc::dup2(null.as_raw_fd(), 1)))?;
    }
    Ok(wire)
}

pub type StdioHandle = OwnedFd;

/// A child and everything that it starts.
pub struct Tree {
    group: libc::pid_t,
}

impl Tree {
    /// Starts `command` as the leader of a new process group. Call it on the core thread: Linux sends the parent-death
    /// signal when the *thread* that started the child ends.
    pub fn spawn(command: &mut std::process::Command) -> io::Result<(Self, std::process::Child)> {
        use std::os::unix::process::CommandExt;
        command.process_group(0);
        // SAFETY: the closure runs between fork and exec, and makes only async-signal-safe calls.
        unsafe {
            command.pre_exec(|| {
                let mut none = std::mem::zeroed();
                libc::sigemptyset(&mut none);
                libc::pthread_sigmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
                #[cfg(target_os = "linux")]
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                Ok(())
            });
        }
        let child = command.spawn()?;
        Ok((Self { group: child.id() as libc::pid_t }, child))
    }

    fn signal(&self, signal: libc::c_int) -> bool {
        // SAFETY: a negative pid names the group that `spawn` made.
        unsafe { libc::kill(-self.group, signal) == 0 }
    }

    /// Asks every process to end. False if none is left.
    pub fn terminate(&self) -> bool {
        self.signal(libc::SIGTERM)
    }

    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
    }

    pub fn is_alive(&self) -> bool {
        self.signal(0)
    }
}

/// As a shell would report it: a signal counts from 128.
pub fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal))
}

/// The program to start for `name`. The standard library searches the child's PATH here.
pub fn find_program(name: &str, _env: &indexmap::IndexMap<String, String>) -> std::path::PathBuf {
    name.into()
}

/// Makes a new file readable by its owner alone.
pub fn private(options: &mut std::fs::OpenOptions) -> &mut std::fs::OpenOptions {
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600)
}

/// Has the kernel drop a connection whose peer takes nothing of what we send for this long.
#[cfg(all(target_os = "linux", feature = "http"))]
pub fn limit_stall(socket: &impl AsRawFd, time: Duration) {
    let milliseconds = super::milliseconds(Some(time));
    let (value, size) = ((&raw const milliseconds).cast(), size_of_val(&milliseconds) as libc::socklen_t);
    // SAFETY: the pointer and the size describe `milliseconds`.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_USER_TIMEOUT, value, size) };
}
