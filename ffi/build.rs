//! Names the shared library for the dynamic linker.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("VENDOR") == "apple" {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libferrule.0.dylib");
    } else if target("FAMILY") == "unix" {
        // `nodelete` keeps the code mapped after `dlclose`, since the core's threads may still be running it.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libferrule.so.0,-z,nodelete");
    }
}
