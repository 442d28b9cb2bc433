//! Ferrule.
