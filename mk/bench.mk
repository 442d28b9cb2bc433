# The benchmark; see docs/performance.md. It installs Ferrule under build/bench, apart from the builds that tests use.
LINTS += lint-bench
.PHONY: bench bench-build bench-peers bench-ours bench-install bench-report lint-bench

BENCH_PROFILE := $(if $(filter file,$(origin PROFILE)),release,$(PROFILE))
BENCH_PY := build/bench/venv/bin/python
BENCH_OURS := build/bench/ferrule

bench: bench-build
	bench/run $(ARGS)

bench-report: build/bench/peers.stamp
	$(BENCH_PY) bench/runner/report.py

bench-build: bench-peers
	$(MAKE) bench-ours PROFILE=$(BENCH_PROFILE)

bench-peers: build/bench/peers.stamp
	cargo build --manifest-path bench/Cargo.toml --release

build/bench/peers.stamp: bench/requirements.txt bench/package.json | venv
	test -x $(BENCH_PY) || $(PYTHON) -m venv --without-pip build/bench/venv
	$(PY) -m uv pip install -q --compile-bytecode --python $(BENCH_PY) -r bench/requirements.txt
	cp bench/package.json build/bench
	cd build/bench && $(NPM_INSTALL)
	touch $@

bench-ours: cargo bench-install

# Node finds packages above a script's real path, so the scripts are copied below both node_modules folders. The npm
# package builds into the tree that holds its script, so that is copied too.
bench-install: build/bench/peers.stamp node_modules/.stamp
	rm -rf $(BENCH_OURS)
	mkdir -p $(BENCH_OURS)/package $(BENCH_OURS)/node_modules
	cp -R bench/ferrule bench/peers bench/shared $(OUT)/bench-ferrule $(BENCH_OURS)
	cp $(OUT)/ferrule $(BENCH_OURS)/command
	cp $(OUT)/libferrule_ffi.so $(BENCH_OURS)/$(C_SONAME)
	for role in server client; do $(C_FIXTURE) -Iinclude -o $(BENCH_OURS)/$$role-c bench/ferrule/$$role.c \
		$(BENCH_OURS)/$(C_SONAME) -Wl,-rpath,'$$ORIGIN' || exit 1; done
	$(BENCH_PY) bindings-python/install.py $(PYTHON_MODULE)
	$(BENCH_PY) -m compileall -q bench/shared
	cp -R package.json bindings-node $(BENCH_OURS)/package
	ln -s $(CURDIR)/node_modules $(BENCH_OURS)/package/node_modules
	ln -s ../package $(BENCH_OURS)/node_modules/ferrule-mcp
	cd $(BENCH_OURS)/package && node bindings-node/scripts/build.mjs
	echo $(PROFILE) > $(BENCH_OURS)/profile

lint-bench:
	cargo fmt --manifest-path bench/Cargo.toml --all --check
	cargo clippy --manifest-path bench/Cargo.toml --workspace -- -D warnings
