# The host, the gateway and the `ferrule` command.
TESTS += test-host
.PHONY: test-host test-inspector

tests/host/node_modules/.stamp tests/host/inspector/node_modules/.stamp: %/node_modules/.stamp: %/package.json
	cd $* && npm install --no-audit --no-fund --loglevel=error
	touch $@

test-host: venv python node c build/c/bin/host-driver tests/host/node_modules/.stamp
	$(PY) -m pytest -q -n 3 --dist loadgroup tests/host --ignore tests/host/inspector $(PYTEST_ARGS)

build/c/bin/host-driver: tests/host/drivers/driver.c include/ferrule.h tests/fixtures/c/support.h | c-shared
	$(C_FIXTURE) $(C_LINK)

# Apart from `make test`, because the Inspector is a large download.
test-inspector: venv python node c modern-node tests/host/inspector/node_modules/.stamp
	$(PY) -m pytest -q -n 2 tests/host/inspector $(PYTEST_ARGS)
