//! What a panic costs. Nothing can be trusted of an object that one has interrupted, so its calls fail, and from then
//! on it can only be dropped.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Object;
use crate::{Delivery, Error, ErrorKind, Result};

/// A binding keeps one beside each object, and enters the object through it.
#[derive(Default)]
pub struct Fuse(AtomicBool);

impl Fuse {
    /// Runs `body`, unless a panic has passed through an earlier one.
    pub fn through<T>(&self, object: &dyn Object, body: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.0.load(Ordering::Relaxed) {
            let message = "an earlier fault in Ferrule has broken this object; make a new one";
            return Err(Error::new(ErrorKind::Internal, message).with_delivery(Delivery::NotSent));
        }
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
            self.0.store(true, Ordering::Relaxed);
            object.abort();
            Err(Error::panicked())
        })
    }
}
