//! Callbacks in options.
//!
//! Rust passes a closure. A binding passes a reference to its own table, and `embed` supplies the way to reach it while
//! the options are being read. So a module gains a callback in every language by adding a field.

use std::cell::RefCell;
use std::fmt;
use std::future::Future;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Json, Result};

/// A callback that gives an answer.
pub struct Hook<In = Json, Out = Json>(Arc<dyn Fn(In) -> BoxFuture<'static, Result<Out>> + Send + Sync>);

/// A callback that is told of something. It runs on the thread that learnt of it, so it must not block.
pub struct Observer<In = Json>(Arc<dyn Fn(In) + Send + Sync>);

impl<In, Out> Hook<In, Out> {
    /// The future may be polled on a core thread, so it must not block.
    pub fn new<F>(callback: impl Fn(In) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Out>> + Send + 'static,
    {
        Self(Arc::new(move |input| Box::pin(callback(input))))
    }

    pub fn call(&self, input: In) -> BoxFuture<'static, Result<Out>> {
        (self.0)(input)
    }
}

impl<In> Observer<In> {
    pub fn new(callback: impl Fn(In) + Send + Sync + 'static) -> Self {
        Self(Arc::new(callback))
    }

    pub fn tell(&self, input: In) {
        (self.0)(input);
    }
}

/// How a binding names a callback.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reference {
    pub key: u64,
    #[serde(default)]
    pub lane: usize,
}

pub(crate) trait Resolver {
    fn hook(&self, reference: Reference) -> Result<Hook>;
    fn observer(&self, reference: Reference) -> Result<Observer>;
}

thread_local! {
    static RESOLVER: RefCell<Option<Rc<dyn Resolver>>> = const { RefCell::new(None) };
}

/// Runs `read`, with the callbacks that it deserialises going to `resolver`.
pub(crate) fn resolving<T>(resolver: Rc<dyn Resolver>, read: impl FnOnce() -> T) -> T {
    let outer = RESOLVER.replace(Some(resolver));
    let value = read();
    RESOLVER.set(outer);
    value
}

fn resolve<'de, D: Deserializer<'de>, T>(
    from: D,
    get: fn(&dyn Resolver, Reference) -> Result<T>,
) -> Result<T, D::Error> {
    let reference = Reference::deserialize(from)?;
    let resolver =
        RESOLVER.with_borrow(Clone::clone).ok_or_else(|| D::Error::custom("a callback can only be set in code"))?;
    get(&*resolver, reference).map_err(D::Error::custom)
}

impl<'de, In: Serialize, Out: DeserializeOwned> Deserialize<'de> for Hook<In, Out> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let hook = resolve(from, |resolver, reference| resolver.hook(reference))?;
        Ok(Self(Arc::new(move |input| {
            let answer = hook.call(Json::of(&input));
            Box::pin(async move { answer.await?.read().map_err(|error| error.context("a callback's result")) })
        })))
    }
}

impl<'de, In: Serialize> Deserialize<'de> for Observer<In> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let observer = resolve(from, |resolver, reference| resolver.observer(reference))?;
        Ok(Self(Arc::new(move |input| observer.tell(Json::of(&input)))))
    }
}

impl<In, Out> Clone for Hook<In, Out> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<In> Clone for Observer<In> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<In, Out> fmt::Debug for Hook<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hook")
    }
}

impl<In> fmt::Debug for Observer<In> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
