# The suites that run against every language. PYTEST_ARGS narrows them: `make test-wire PYTEST_ARGS='-k node'`.
TESTS += test-conformance test-interop test-wire
.PHONY: modern-node suite-setup test-conformance test-interop test-wire soak

modern-node: build/modern-node/node
build/modern-node/node:
	tests/support/modern-node $(CURDIR)/$@

suite-setup: venv node-modules python node c

# One worker for each language, so that a language's tests share its servers.
test-conformance: modern-node
test-conformance test-interop test-wire: test-%: suite-setup
	$(PY) -m pytest -q -n 3 --dist loadgroup tests/$* $(PYTEST_ARGS)

# SOAK_ARGS makes it smaller: `make soak SOAK_ARGS='--calls 20000 --streams 500 python'`.
soak: suite-setup
	PYTHONPATH=tests $(PY) -m soak $(SOAK_ARGS)
