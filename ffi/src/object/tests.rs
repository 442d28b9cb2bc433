//! What a panic costs. No input is known to cause one, so these put their own in the place of an export's body.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::{Handle, using};
use crate::call::{Call, ferrule_call_clone};
use crate::client::{Client, ferrule_client_new_in_memory, ferrule_client_start_call_tool};
use crate::error::{FERRULE_INTERNAL, FERRULE_OK, FERRULE_PENDING, Status};
use crate::op::{Op, ferrule_op_wait};
use crate::reply::ferrule_call_reply_empty;
use crate::server::{Server, ferrule_server_add_tool, ferrule_server_new};
use crate::text::{Str, Text};

const PATIENCE: f64 = 20.0;

fn made<T>(make: impl FnOnce(Option<&mut MaybeUninit<Box<T>>>) -> Status) -> Box<T> {
    let mut output = MaybeUninit::uninit();
    assert_eq!(make(Some(&mut output)), FERRULE_OK);
    // SAFETY: an export that succeeds has written its output.
    unsafe { output.assume_init() }
}

extern "C" fn hand_over(calls: *mut c_void, call: &Call) {
    // SAFETY: `server` leaks the sender that it gives as the user's data.
    let calls = unsafe { &*calls.cast::<Sender<Box<Call>>>() };
    calls.send(ferrule_call_clone(Some(call)).unwrap()).unwrap();
}

/// A server whose one tool leaves its calls to the test.
fn server() -> (Box<Server>, Receiver<Box<Call>>) {
    let server = made(|server| ferrule_server_new(None, Str::new(r#"{"name":"test"}"#), None, server, None));
    let ((sender, calls), none) = (channel::<Box<Call>>(), Str::default());
    let sender = Box::into_raw(Box::new(sender)).cast();
    let added =
        ferrule_server_add_tool(Some(&server), Str::new("tool"), none, none, Some(hand_over), sender, None, None);
    assert_eq!(added, FERRULE_OK);
    (server, calls)
}

fn client_of(server: &Server) -> Box<Client> {
    made(|client| ferrule_client_new_in_memory(None, Some(server), Str::default(), None, client, None))
}

fn start(client: &Client, op: Option<&mut MaybeUninit<Box<Op>>>) -> Status {
    let (name, none) = (Str::new("tool"), Str::default());
    ferrule_client_start_call_tool(Some(client), name, none, none, None, None, null_mut(), None, op, None)
}

fn panic_in(handle: &impl Handle) {
    assert_eq!(using(Some(handle), None, |_| panic!("on purpose")), FERRULE_INTERNAL);
}

fn assert_fails(op: &Op) {
    let status = ferrule_op_wait(Some(op), PATIENCE, None, None);
    assert_ne!(status, FERRULE_PENDING);
    if status == FERRULE_OK {
        let result: Box<Text> = made(|result| ferrule_op_wait(Some(op), 0.0, result, None));
        assert!(result.view().text("result").unwrap().contains(r#""isError":true"#));
    }
}

#[test]
fn a_panic_in_a_client_fails_its_calls_and_breaks_no_other_handle() {
    let (server, calls) = server();
    let (client, other) = (client_of(&server), client_of(&server));
    let (pending, _call) = (made(|op| start(&client, op)), calls.recv().unwrap());
    panic_in(&*client);
    assert_fails(&pending);
    assert_eq!(start(&client, None), FERRULE_INTERNAL);

    let served = made(|op| start(&other, op));
    ferrule_call_reply_empty(Some(&calls.recv().unwrap()));
    assert_eq!(ferrule_op_wait(Some(&served), PATIENCE, None, None), FERRULE_OK);
}

#[test]
fn a_panic_in_a_server_fails_its_calls_and_it_takes_no_more_changes() {
    let (server, calls) = server();
    let client = client_of(&server);
    let (pending, _call) = (made(|op| start(&client, op)), calls.recv().unwrap());
    panic_in(&*server);
    assert_fails(&pending);
    let (name, none) = (Str::new("late"), Str::default());
    let added = ferrule_server_add_tool(Some(&server), name, none, none, Some(hand_over), null_mut(), None, None);
    assert_eq!(added, FERRULE_INTERNAL);
}

#[test]
fn a_panic_in_a_call_fails_that_call_alone() {
    let (server, calls) = server();
    let client = client_of(&server);
    let (pending, call) = (made(|op| start(&client, op)), calls.recv().unwrap());
    panic_in(&*call);
    assert_fails(&pending);

    let served = made(|op| start(&client, op));
    ferrule_call_reply_empty(Some(&calls.recv().unwrap()));
    assert_eq!(ferrule_op_wait(Some(&served), PATIENCE, None, None), FERRULE_OK);
}
