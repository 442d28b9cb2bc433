#![no_main]

use std::path::Path;

use ferrule_fuzz::checks::config;

/// Under the folder that the fuzzer is run in.
const FOLDER: &str = "config-files";

libfuzzer_sys::fuzz_target!(init: config::prepare(Path::new(FOLDER)), |input: &[u8]| config::check(Path::new(FOLDER), input));
