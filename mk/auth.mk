# Authorization and TLS, against mocks and a real authorization server on loopback.
TESTS += test-auth
.PHONY: test-auth

tests/auth/node_modules/.stamp: tests/auth/package.json
	cd tests/auth && npm install --no-audit --no-fund --loglevel=error
	touch $@

test-auth: suite-setup modern-node tests/auth/node_modules/.stamp
	$(PY) -m pytest -q -n 3 --dist loadgroup tests/auth $(PYTEST_ARGS)
