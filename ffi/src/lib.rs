//! The C interface: one file per C object, over `ferrule::embed`.
//!
//! The doc comments on exports are the text of `include/ferrule.h`, so they are written for C programmers.
//!
//! Exports state ownership in their types, and C's side of each promise is in the header's opening comment:
//!
//! | Rust | C |
//! | --- | --- |
//! | `Option<&T>`, `Str` | Borrowed for the call; may be NULL |
//! | `Option<Box<T>>` | Ownership passes |
//! | `Option<&mut MaybeUninit<T>>` | An output, written only on success |
//!
//! cbindgen expands no macros, which is why the exports that several objects share are spelled out for each.

// The header follows this order. The blank lines keep rustfmt from sorting it.
mod error;
mod text;

mod library;

mod json;
mod writer;

mod callbacks;

mod answer;
mod dispatcher;
mod lane;
mod object;
mod op;
mod server;

mod call;
mod reply;

mod client;
#[cfg(feature = "host")]
mod host;
