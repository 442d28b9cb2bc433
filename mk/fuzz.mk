# Checks that are too slow for `make test`: fuzzing, long simulations, and type-checking for the other platforms.
.PHONY: fuzz fuzz-build lint-fuzz stress check-platforms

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

# The seeded tests of `make test`, for much longer.
STRESS_CASES ?= 5000
stress:
	PROPTEST_CASES=$(STRESS_CASES) FERRULE_STRESS_ROUNDS=$(STRESS_CASES) \
		cargo test --workspace --profile $(PROFILE) --test properties --test schemas --test simulation --test handover -- --nocapture

# A compiler only takes the standard library of its own release, so both come from conda-forge.
PLATFORMS ?= x86_64-pc-windows-msvc aarch64-apple-darwin
PLATFORMS_RUST := 1.96
build/platforms/bin/cargo:
	@command -v micromamba >/dev/null || { echo "check-platforms needs micromamba: https://mamba.readthedocs.io"; exit 1; }
	micromamba create -y -q -p $(CURDIR)/build/platforms -c conda-forge --no-deps rust=$(PLATFORMS_RUST) \
		$(patsubst %,rust-std-%=$(PLATFORMS_RUST),$(FUZZ_TRIPLE) $(PLATFORMS))

# ring's build script compiles C for the target, which a type check does not need: naming its library replaces the script.
RING = $(shell cargo pkgid ring | sed 's/.*@/ring_core_/; s/\./_/g')_
check-platforms: build/platforms/bin/cargo
	PATH="$(CURDIR)/build/platforms/bin:$$PATH" cargo check -p ferrule-mcp --target-dir build/platforms/target \
		$(foreach platform,$(PLATFORMS),--target $(platform) --config 'target.$(platform).$(RING).rustc-link-lib=[]')
