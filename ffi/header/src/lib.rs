//! Runs cbindgen over the `ffi` crate. It is a workspace member so that `Cargo.lock` pins its version.

use std::path::Path;

/// The text of `ferrule.h`.
pub fn generate() -> Result<String, Box<dyn std::error::Error>> {
    let ffi = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let config = cbindgen::Config::from_file(ffi.join("cbindgen.toml"))?;
    let mut header = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(ffi.join("src/lib.rs")).generate()?.write(&mut header);
    // cbindgen takes renamed pointer aliases for plain type names, and leaves a space between them and the parameter.
    Ok(String::from_utf8(header)?.replace(" ** ", " **").replace("char * ", "char *"))
}
