# `make demo` and `make test` set up everything they need under build/. Each area's rules are in mk/.
.DEFAULT_GOAL := build
.NOTPARALLEL:

PROFILE ?= dev
PYTHON ?= python3
CARGO_TARGET_DIR ?= $(CURDIR)/target
OUT := $(CARGO_TARGET_DIR)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
VENV := $(CURDIR)/build/venv
PY := $(VENV)/bin/python
export PROFILE CARGO_TARGET_DIR

# An area adds its targets to these lists.
BUILDS :=
LINTS := lint-rust lint-ruff
TESTS := test-rust test-rust-features
DISTS :=

include $(sort $(wildcard mk/*.mk))

.PHONY: build test lint dist clean cargo venv node-modules lint-rust lint-ruff test-rust test-rust-features
build: $(BUILDS)
lint: $(LINTS)
test: lint $(TESTS)
dist: $(DISTS)
clean:
	rm -rf build dist target

# Always the whole workspace: a build of one package resolves other features, and compiles every dependency again.
cargo:
	cargo build --workspace --profile $(PROFILE)

venv: build/venv.stamp
build/venv.stamp: $(wildcard tests/requirements/*.txt)
	test -x $(PY) || { $(PYTHON) -m venv $(VENV) && $(PY) -m pip install -q uv; }
	$(PY) -m uv pip install -q $(addprefix -r ,$^)
	touch $@

node-modules: tests/node_modules/.stamp
tests/node_modules/.stamp: tests/package.json
	cd tests && npm install --no-audit --no-fund --loglevel=error
	touch $@

lint-rust:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings

lint-ruff: venv
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .

test-rust: build
	cargo test --workspace --profile $(PROFILE)

# Any crate in a user's program can turn this on for all, and it changes how serde sees numbers.
test-rust-features:
	cargo test --workspace --profile $(PROFILE) --features serde_json/arbitrary_precision \
		--test typed --test schemas --test simulation
