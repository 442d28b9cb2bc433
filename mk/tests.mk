# The suites that run against every language. PYTEST_ARGS narrows them: `make test-wire PYTEST_ARGS='-k node'`.
.PHONY: modern-node

modern-node: build/modern-node/node
build/modern-node/node:
	tests/support/modern-node $(CURDIR)/$@
