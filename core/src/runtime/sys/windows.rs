//! Windows. Only sockets can be polled here, so each pipe is copied to or from a loopback socket by a thread of its own.

use std::ffi::{OsString, c_char, c_int};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::windows::io::{AsHandle, AsRawHandle, AsRawSocket, FromRawHandle, OwnedHandle, RawSocket};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::Interest;
use tokio::sync::watch;
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Networking::WinSock::{POLLRDNORM, WSAPOLLFD, WSAPoll};
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};

/// What an event loop watches.
pub type Descriptor = RawSocket;

/// The variables that a child gets from us unless it is told to inherit all. Sockets do not work without `SYSTEMROOT`.
pub const SAFE_VARIABLES: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

/// The kinds of file that can be started. `PATHEXT` also lists those that only a shell can open.
const PROGRAMS: [&str; 4] = [".COM", ".EXE", ".BAT", ".CMD"];

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` has just been returned by a call that opens one, and nothing else owns it.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the call succeeded, so the handle is open.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// No signal is delivered to a thread here.
pub fn block_signals() {}

/// Two connected sockets, of which the first never blocks.
fn socket_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    loop {
        // Another process may have reached the port first.
        let (far, peer) = listener.accept()?;
        if peer == near.local_addr()? {
            near.set_nonblocking(true)?;
            near.set_nodelay(true)?;
            far.set_nodelay(true)?;
            return Ok((near, far));
        }
    }
}

/// One direction of a pipe, which never blocks.
pub struct Channel {
    socket: TcpStream,
    /// Its sender is dropped when the copying has ended.
    copying: watch::Receiver<()>,
}

impl Channel {
    fn new(name: &str, copy: impl FnOnce(TcpStream) + Send + 'static) -> io::Result<Self> {
        let ((socket, far), (running, copying)) = (socket_pair()?, watch::channel(()));
        super::thread(name, move || {
            copy(far);
            drop(running);
        })?;
        Ok(Self { socket, copying })
    }

    pub fn reading(mut source: impl Read + Send + 'static) -> io::Result<Self> {
        Self::new("ferrule-input", move |mut far| drop(io::copy(&mut source, &mut far)))
    }

    /// Once `target` has failed the socket is closed, so that later writes fail too.
    pub fn writing(mut target: impl Write + Send + 'static) -> io::Result<Self> {
        Self::new("ferrule-output", move |mut far| drop(io::copy(&mut far, &mut target)))
    }

    pub fn descriptor(&self) -> Descriptor {
        self.socket.as_raw_socket()
    }

    pub fn read(&self, into: &mut [u8]) -> io::Result<usize> {
        (&self.socket).read(into)
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        (&self.socket).write(bytes)
    }

    /// Registers with the current tokio runtime until the watch is dropped.
    pub fn watch(self: &Arc<Self>, writable: bool) -> io::Result<Watch> {
        let interest = if writable { Interest::WRITABLE } else { Interest::READABLE };
        Ok(Watch(tokio::net::TcpStream::from_std(self.socket.try_clone()?)?, interest))
    }

    /// Resolves when what was written has left this process. Nothing can be written afterwards.
    pub async fn drained(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        let _ = self.copying.clone().changed().await;
    }
}

pub struct Watch(tokio::net::TcpStream, Interest);

impl Watch {
    /// Resolves at the next edge: go on until the channel would block before you wait again.
    pub async fn ready(&self) {
        let _ = self.0.ready(self.1).await;
        // tokio asks the system again only after an operation of its own would have blocked.
        let _ = self.0.try_io(self.1, || Err::<(), _>(io::ErrorKind::WouldBlock.into()));
    }
}

/// A descriptor that any thread can make readable.
pub struct Bell {
    read: TcpStream,
    write: TcpStream,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        socket_pair().map(|(read, write)| Self { read, write })
    }

    pub fn descriptor(&self) -> Descriptor {
        self.read.as_raw_socket()
    }

    pub fn ring(&self) {
        let _ = (&self.write).write(&[1]);
    }

    /// Call it once for each ring.
    pub fn clear(&self) {
        // The byte may still be on its way, and one that came later would leave the bell ringing.
        wait(std::iter::once(self.descriptor()), Some(Duration::from_secs(1)), drop);
        let _ = (&self.read).read(&mut [0; 64]);
    }
}

/// A group is only its bell here, and the core thread reads the channels.
pub struct Group(TcpStream);

impl Group {
    pub fn new(bell: &Bell) -> io::Result<Self> {
        bell.read.try_clone().map(Self)
    }

    pub fn set(&self, _: Descriptor, _: bool) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn descriptor(&self) -> Descriptor {
        self.0.as_raw_socket()
    }
}

/// Waits until one of `descriptors` is readable or the time is up, and calls `ready` with the index of each that is.
pub fn wait(descriptors: impl Iterator<Item = Descriptor>, time: Option<Duration>, ready: impl FnMut(usize)) {
    let mut set: Vec<_> = descriptors.map(|fd| WSAPOLLFD { fd: fd as usize, events: POLLRDNORM, revents: 0 }).collect();
    // SAFETY: the pointer and length describe `set`.
    unsafe { WSAPoll(set.as_mut_ptr(), set.len() as u32, super::milliseconds(time)) };
    set.iter().enumerate().filter(|(_, entry)| entry.revents != 0).map(|(index, _)| index).for_each(ready);
}

pub type StdioHandle = File;

/// Takes the process's stdin and stdout for the wire, as handles that no child inherits. From then on stdin reads
/// nothing and stdout is stderr, both for the system and for the C runtime that we share with the host.
pub fn claim_stdio() -> io::Result<(File, File)> {
    const READ_AND_WRITE: c_int = 2;
    unsafe extern "C" {
        fn _open(path: *const c_char, flags: c_int, ...) -> c_int;
        fn _dup2(from: c_int, to: c_int) -> c_int;
        fn _close(fd: c_int) -> c_int;
        fn _get_osfhandle(fd: c_int) -> isize;
    }
    let (input, output) =
        (io::stdin().as_handle().try_clone_to_owned()?, io::stdout().as_handle().try_clone_to_owned()?);
    // SAFETY: `_dup2` only replaces what the two standard numbers refer to, and the C runtime keeps their handles open.
    unsafe {
        let null = _open(c"NUL".as_ptr(), READ_AND_WRITE);
        check((null >= 0).into())?;
        let moved = _dup2(null, 0) == 0 && (_dup2(2, 1) == 0 || _dup2(null, 1) == 0);
        _close(null);
        check(moved.into())?;
        // The C runtime does this itself only in a console program.
        check(SetStdHandle(STD_INPUT_HANDLE, _get_osfhandle(0) as HANDLE))?;
        check(SetStdHandle(STD_OUTPUT_HANDLE, _get_osfhandle(1) as HANDLE))?;
    }
    Ok((input.into(), output.into()))
}

/// A child and everything that it starts. They all end when this is dropped, or when this process ends in any way.
pub struct Tree {
    job: OwnedHandle,
}

/// Starts the one thread of a suspended process, whose handle the standard library does not give out.
fn resume(process: u32) -> io::Result<()> {
    let mut entry = THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: both handles are new, and `entry` has its size filled in.
    unsafe {
        let threads = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        check(Thread32First(threads.as_raw_handle(), &mut entry))?;
        while entry.th32OwnerProcessID != process {
            check(Thread32Next(threads.as_raw_handle(), &mut entry))?;
        }
        let thread = own(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID))?;
        check((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
    }
}

impl Tree {
    /// Starts `command` with no console window. It is suspended until it is in the job, so nothing it starts escapes.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
        // SAFETY: the handle is new, and the pointer and size describe `limits`.
        let job = unsafe {
            let job = own(CreateJobObjectW(null(), null()))?;
            let (kind, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
            check(SetInformationJobObject(job.as_raw_handle(), kind, (&raw const limits).cast(), size))?;
            job
        };
        let mut child = command.creation_flags(CREATE_NO_WINDOW | CREATE_SUSPENDED).spawn()?;
        // SAFETY: both handles are open.
        let assigned = check(unsafe { AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle()) });
        assigned.and_then(|()| resume(child.id())).inspect_err(|_| drop(child.kill()))?;
        Ok((Self { job }, child))
    }

    /// Ends every process, since one with no console of ours cannot be asked to. False if none was left.
    pub fn terminate(&self) -> bool {
        let alive = self.is_alive();
        self.kill();
        alive
    }

    pub fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
    }

    pub fn is_alive(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (kind, size) = (JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        // SAFETY: the handle is open, and the pointer and size describe `counts`.
        unsafe {
            QueryInformationJobObject(self.job.as_raw_handle(), kind, (&raw mut counts).cast(), size, null_mut())
        };
        counts.ActiveProcesses > 0
    }
}

pub fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code()
}

/// The program to start for `name`. The standard library tries only `.exe`, but `npx` is `npx.cmd`. The current folder
/// is not searched, and neither is a file with no extension: beside `npx.cmd` stands a script for other shells.
pub fn find_program(name: &str, env: &indexmap::IndexMap<String, String>) -> PathBuf {
    let variable = |wanted: &str| {
        let given = env.iter().rfind(|(name, _)| name.eq_ignore_ascii_case(wanted));
        given.map(|(_, value)| OsString::from(value)).or_else(|| std::env::var_os(wanted))
    };
    let listed = variable("PATHEXT").map_or_else(|| PROGRAMS.join(";"), |list| list.to_string_lossy().to_uppercase());
    let names: Vec<_> = match PROGRAMS.iter().any(|extension| name.to_uppercase().ends_with(extension)) {
        true => vec![name.to_owned()],
        false => listed.split(';').filter(|one| PROGRAMS.contains(one)).map(|one| format!("{name}{one}")).collect(),
    };
    let folders: Vec<_> = match Path::new(name).components().count() {
        1 => std::env::split_paths(&variable("PATH").unwrap_or_default()).filter(|one| one.is_absolute()).collect(),
        _ => vec![PathBuf::new()],
    };
    let mut candidates = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| name.into())
}

/// A new file has its folder's access list here, which under the user's profile keeps other users out.
pub fn private(options: &mut std::fs::OpenOptions) -> &mut std::fs::OpenOptions {
    options
}
