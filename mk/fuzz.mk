# Checks that are too slow for `make test`: fuzzing, and type-checking for the other platforms.
.PHONY: fuzz fuzz-build lint-fuzz

FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/src/bin/*.rs)))
FUZZ_TRIPLE = $(shell rustc --print host-tuple)
# The coverage flags that cargo-fuzz would pass. They need no nightly compiler, as a sanitizer would.
FUZZ_FLAGS := -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)

# Naming the target keeps the flags away from build scripts.
fuzz-build:
	RUSTFLAGS="$(FUZZ_FLAGS)" cargo build --manifest-path fuzz/Cargo.toml --profile fuzz --target $(FUZZ_TRIPLE)

fuzz: fuzz-build
	fuzz/run $(CARGO_TARGET_DIR)/$(FUZZ_TRIPLE)/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

LINTS += lint-fuzz
lint-fuzz:
	cargo fmt --manifest-path fuzz/Cargo.toml --check
