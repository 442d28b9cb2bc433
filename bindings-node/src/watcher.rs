//! Watches a lane's descriptor on the libuv loop of one Node environment, and calls a JavaScript function when it is
//! readable. This is all the unsafe code that touches libuv.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use ferrule::embed::Descriptor;
use napi::{Env, Error, Result, check_status, sys};

const UV_POLL: c_int = 8;
const UV_READABLE: c_int = 1;

/// A `uv_poll_t`. Its size is known only at run time; its first member is the user's pointer.
type Poll = *mut *mut Shared;

/// libuv is part of the host executable, whatever that is called, so its functions are looked up there.
struct Uv {
    handle_size: unsafe extern "C" fn(c_int) -> usize,
    poll_init: unsafe extern "C" fn(*mut sys::uv_loop_s, Poll, Descriptor) -> c_int,
    poll_start: unsafe extern "C" fn(Poll, c_int, unsafe extern "C" fn(Poll, c_int, c_int)) -> c_int,
    close: unsafe extern "C" fn(Poll, unsafe extern "C" fn(Poll)),
    hold: unsafe extern "C" fn(Poll),
    release: unsafe extern "C" fn(Poll),
}

fn uv() -> Result<&'static Uv> {
    static UV: OnceLock<Option<Uv>> = OnceLock::new();
    let find = || {
        #[cfg(unix)]
        let host = libloading::os::unix::Library::this();
        #[cfg(windows)]
        let host = libloading::os::windows::Library::this().ok()?;
        // SAFETY: each field has the signature that uv.h gives its function, and the executable is never unloaded.
        unsafe {
            Some(Uv {
                handle_size: *host.get(b"uv_handle_size\0").ok()?,
                poll_init: *host.get(b"uv_poll_init_socket\0").ok()?,
                poll_start: *host.get(b"uv_poll_start\0").ok()?,
                close: *host.get(b"uv_close\0").ok()?,
                hold: *host.get(b"uv_ref\0").ok()?,
                release: *host.get(b"uv_unref\0").ok()?,
            })
        }
    };
    UV.get_or_init(find).as_ref().ok_or_else(|| Error::from_reason("ferrule-mcp needs Node: this runtime has no libuv"))
}

/// Owned by the handle, and freed with it when the environment ends.
struct Shared {
    uv: &'static Uv,
    env: sys::napi_env,
    wake: sys::napi_ref,
    cleanup: sys::napi_async_cleanup_hook_handle,
    on_exit: Option<Box<dyn FnOnce()>>,
    _memory: Vec<u128>,
}

/// Must not be used after `on_exit` has run.
#[derive(Clone, Copy)]
pub struct Watcher {
    uv: &'static Uv,
    poll: Poll,
}

impl Watcher {
    /// The watch lasts as long as the environment, and at first does not keep it alive. `on_exit` runs when the
    /// environment ends (a worker that is terminated, for one); `descriptor` must stay open until then.
    pub fn start(env: &Env, descriptor: Descriptor, wake: sys::napi_value, on_exit: Box<dyn FnOnce()>) -> Result<Self> {
        let uv = uv()?;
        let event_loop = env.get_uv_event_loop()?;
        let env = env.raw();
        // SAFETY: this is the environment's own thread. The handle's memory is as large as libuv asks, aligned, and
        // stays in place inside `Shared` until `closed` frees both.
        unsafe {
            let mut reference = null_mut();
            check_status!(sys::napi_create_reference(env, wake, 1, &mut reference))?;
            let mut memory = vec![0u128; (uv.handle_size)(UV_POLL).div_ceil(size_of::<u128>())];
            let poll: Poll = memory.as_mut_ptr().cast();
            let status = (uv.poll_init)(event_loop, poll, descriptor);
            if status != 0 {
                return Err(Error::from_reason(format!(
                    "the event loop cannot watch for events: libuv error {status}"
                )));
            }
            let shared =
                Shared { uv, env, wake: reference, cleanup: null_mut(), on_exit: Some(on_exit), _memory: memory };
            *poll = Box::into_raw(Box::new(shared));
            check_status!(sys::napi_add_async_cleanup_hook(env, Some(leave), poll.cast(), &mut (**poll).cleanup))?;
            (uv.poll_start)(poll, UV_READABLE, readable);
            (uv.release)(poll);
            Ok(Self { uv, poll })
        }
    }

    pub fn keep_alive(self, alive: bool) {
        // SAFETY: the handle is open until `on_exit` runs, and a raw pointer keeps `self` on the loop's thread.
        unsafe { if alive { (self.uv.hold)(self.poll) } else { (self.uv.release)(self.poll) } }
    }
}

unsafe extern "C" fn readable(poll: Poll, _status: c_int, _events: c_int) {
    // SAFETY: libuv calls this on the environment's thread, and never after `leave` has closed the handle.
    unsafe {
        let (env, reference) = ((**poll).env, (**poll).wake);
        let (mut scope, mut wake, mut exception) = (null_mut(), null_mut(), null_mut());
        if sys::napi_open_handle_scope(env, &mut scope) != sys::Status::napi_ok {
            return;
        }
        sys::napi_get_reference_value(env, reference, &mut wake);
        // Unlike a plain call, this runs the microtasks that the handlers queued before it returns.
        let status = sys::napi_make_callback(env, null_mut(), wake, wake, 0, null(), null_mut());
        if status == sys::Status::napi_pending_exception {
            sys::napi_get_and_clear_last_exception(env, &mut exception);
            sys::napi_fatal_exception(env, exception);
        }
        sys::napi_close_handle_scope(env, scope);
    }
}

unsafe extern "C" fn leave(_hook: sys::napi_async_cleanup_hook_handle, poll: *mut c_void) {
    let poll: Poll = poll.cast();
    // SAFETY: Node calls this once, on the environment's thread, with the pointer from `start`. Closing stops the
    // watch at once, so `on_exit` may close the descriptor.
    let on_exit = unsafe {
        sys::napi_delete_reference((**poll).env, (**poll).wake);
        ((**poll).uv.close)(poll, closed);
        (**poll).on_exit.take()
    };
    // The process goes on after a worker, and a panic here would abort it.
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| on_exit.map(|run| run())));
}

unsafe extern "C" fn closed(poll: Poll) {
    // SAFETY: libuv has let go of the handle, and Node keeps the loop running until the hook is removed.
    unsafe {
        let shared = Box::from_raw(*poll);
        sys::napi_remove_async_cleanup_hook(shared.cleanup);
    }
}
