# The suites that run against every language. PYTEST_ARGS narrows them: `make test-wire PYTEST_ARGS='-k node'`.
TESTS += test-suites
.PHONY: modern-node suite-setup test-suites test-conformance test-interop test-wire soak

modern-node: build/modern-node/node
build/modern-node/node:
	tests/support/modern-node $(CURDIR)/$@

suite-setup: venv node-modules python node c

# More workers than cores, since much of the time goes on waiting for deadlines.
SUITES = $(PY) -m pytest -q -n 5 --dist loadgroup $(PYTEST_ARGS)
test-suites: suite-setup modern-node
	$(SUITES) tests/conformance tests/interop tests/wire

test-conformance: modern-node
test-conformance test-interop test-wire: test-%: suite-setup
	$(SUITES) tests/$*

# SOAK_ARGS makes it smaller: `make soak SOAK_ARGS='--calls 20000 --streams 500 --silence 1 python'`.
soak: suite-setup
	PYTHONPATH=tests $(PY) -m soak $(SOAK_ARGS)
