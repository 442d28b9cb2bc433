//! Keeps a path that a caller supplies inside one folder.

use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

/// `path`, taken from `root`, with every link resolved; or a tool error if that is not inside `root`. The end of the
/// path need not exist yet. Someone who can make links inside `root` meanwhile is outside what this can check.
pub fn confine(root: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<PathBuf> {
    let (root, path) = (root.as_ref(), path.as_ref());
    let root = root
        .canonicalize()
        .map_err(|error| Error::invalid(format!("the folder {} cannot be used: {error}", root.display())))?;
    let outside = || Error::tool(format!("The path {path:?} is outside the allowed folder"));
    let whole = root.join(path);
    // A dangling link counts as existing, so that it fails to resolve: a write would follow it.
    let existing = whole.ancestors().find(|start| start.symlink_metadata().is_ok()).ok_or_else(outside)?;
    let mut resolved = existing.canonicalize().map_err(|_| outside())?;
    for step in whole.strip_prefix(existing).map_err(|_| outside())?.components() {
        match step {
            Component::Normal(name) if !name.as_encoded_bytes().contains(&0) => resolved.push(name),
            _ => return Err(outside()),
        }
    }
    if resolved.starts_with(&root) { Ok(resolved) } else { Err(outside()) }
}
