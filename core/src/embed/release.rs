//! Tells a binding when no handler can start any more in the ambient context of a mounted request.
//!
//! The last reference to a request may go anywhere, also under the lock of the lane that is to be told. So the news is
//! collected and sent by the core thread a little later, which also spares the host a wake-up for each request.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Event, Lane};
use crate::runtime::{self, Generation};

const DELAY: Duration = Duration::from_millis(50);

/// What is due to be sent. Whoever adds the first entry arranges for that.
struct Batch {
    generation: Generation,
    due: Mutex<Vec<(Lane, u64)>>,
}

thread_local! {
    static BATCH: RefCell<Option<Arc<Batch>>> = const { RefCell::new(None) };
}

/// Leads to [`Event::Released`] when it is dropped.
pub(super) struct Release {
    batch: Arc<Batch>,
    lane: Lane,
    context: u64,
}

impl Release {
    pub fn new(lane: &Lane, context: u64) -> Self {
        let batch = BATCH.with_borrow_mut(|batch| {
            batch.take_if(|batch| !batch.generation.is_current());
            batch
                .get_or_insert_with(|| Arc::new(Batch { generation: Generation::now(), due: Mutex::default() }))
                .clone()
        });
        Self { batch, lane: lane.clone(), context }
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        if !self.batch.generation.is_current() {
            return;
        }
        let mut due = self.batch.due.lock();
        due.push((self.lane.clone(), self.context));
        if due.len() == 1 {
            let batch = self.batch.clone();
            runtime::spawn(async move {
                runtime::sleep(DELAY).await;
                let due = std::mem::take(&mut *batch.due.lock());
                due.into_iter().for_each(|(lane, context)| lane.push(Event::Released { context }));
            });
        }
    }
}
