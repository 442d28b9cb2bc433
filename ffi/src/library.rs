//! The functions that belong to no object.

use std::ffi::c_char;

use ferrule::wire::json;

use crate::error::{ErrorOut, Status, guard, required};
use crate::text::{Str, Text, TextOut, deliver};

/// The library's version, such as "0.1.0". The string is static.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Runs a command that needs no object: `plain_schema`, `template_variables`, ... `result` is JSON.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_command(name: Str, args: Str, result: TextOut, error: ErrorOut) -> Status {
    guard(error, || {
        deliver(ferrule::embed::command(name.text("name")?, args.json_text("args")?)?, result);
        Ok(())
    })
}

/// Resolves `path` against the folder `root`, and fails if `..` or a symbolic link leads out of it. `resolved` is the
/// absolute path as plain text.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_confine(root: Str, path: Str, resolved: TextOut, error: ErrorOut) -> Status {
    guard(error, || {
        let resolved = required(resolved, "resolved")?;
        let args = json::Object::new().text("root", root.text("root")?).text("path", path.text("path")?).end();
        let found = ferrule::embed::command("confine", args.as_str())?;
        resolved.write(Box::new(Text::new(&*json::string(found.as_str()).unwrap_or_default())));
        Ok(())
    })
}
