//! Finds programs, and the interpreter that a script needs. It looks at files and runs nothing.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

/// The absolute path of `program`. Links stay as they are: a virtual environment's Python is one.
pub fn find(program: &str, path: Option<&str>, cwd: &Path) -> Option<PathBuf> {
    let path = path.map(OsString::from).or_else(|| std::env::var_os("PATH"));
    std::path::absolute(which::which_in(program, path, cwd).ok()?).ok()
}

/// The Python of each virtual environment that may be meant for `start`, the nearest first.
pub fn environments(start: &Path) -> impl Iterator<Item = PathBuf> {
    let near = start.ancestors().flat_map(|folder| [".venv", "venv"].map(|name| folder.join(name)));
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let python = if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" };
    near.chain(active).map(move |root| root.join(python)).filter(|python| python.is_file())
}

/// Whether the environment of `python` has `module` installed.
pub fn has_module(python: &Path, module: &str) -> bool {
    let Some(root) = python.ancestors().nth(2) else { return false };
    let versions = root.join("lib").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut sites = versions.chain([root.join("Lib")]).map(|folder| folder.join("site-packages"));
    sites.any(|site| site.join(module).is_dir() || site.join(module).with_extension("py").is_file())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    Node,
}

impl Language {
    pub fn of_script(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "py" => Some(Self::Python),
            "js" | "mjs" | "cjs" | "ts" | "mts" | "cts" => Some(Self::Node),
            _ => None,
        }
    }

    pub fn of_program(program: &str) -> Option<Self> {
        match Path::new(program).file_stem()?.to_str()? {
            name if name.starts_with("python") => Some(Self::Python),
            "node" => Some(Self::Node),
            _ => None,
        }
    }

    /// The interpreter for `script`, which is an absolute path.
    pub fn interpreter(self, script: &Path) -> Option<PathBuf> {
        let on_path = |name| find(name, None, Path::new("."));
        match self {
            Self::Python => environments(script).next().or_else(|| on_path("python3")).or_else(|| on_path("python")),
            Self::Node => on_path("node"),
        }
    }
}

/// The program that a script's `#!` line names: a path, or the name that `env` looks up.
pub fn shebang(script: &Path) -> Option<String> {
    let mut line = String::new();
    BufReader::new(std::fs::File::open(script).ok()?.take(512)).read_line(&mut line).ok()?;
    // A carriage return stays, because the kernel too takes it as part of the name.
    let mut words = line.strip_prefix("#!")?.split([' ', '\t', '\n']).filter(|word| !word.is_empty());
    let first = words.next()?;
    let looked_up = first.ends_with("/env").then(|| words.find(|word| !word.starts_with('-'))).flatten();
    Some(looked_up.unwrap_or(first).to_owned())
}
