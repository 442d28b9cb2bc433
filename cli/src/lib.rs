//! The `ferrule` command.
