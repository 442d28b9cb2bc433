# Replicas in three languages behind nginx, on Redis. The tests under load print their counts.
TESTS += test-replicas
.PHONY: test-replicas
test-replicas: suite-setup modern-node
	$(PY) -m pytest -q -n 2 --dist loadfile -rsP tests/replicas $(PYTEST_ARGS)
