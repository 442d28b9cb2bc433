//! Tests of the core, through its Rust interface. They are a crate of their own so that one build serves everything.

/// The manual's examples.
#[doc = include_str!("../../../docs/rust.md")]
pub struct Manual;
