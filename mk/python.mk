# The Python package. `make python` installs it in build/venv from the workspace's build, which maturin would repeat.
BUILDS += python
LINTS += lint-python
TESTS += test-python
DISTS += dist-python
.PHONY: python install-python lint-python test-python dist-python matrix-python

PYTHON_MODULE := $(OUT)/libferrule_python.$(if $(filter Darwin,$(shell uname)),dylib,so)
PYTHON_MATRIX := 3.10 3.13 3.14t

python: cargo install-python
install-python: venv
	$(PY) bindings-python/install.py $(PYTHON_MODULE)

lint-python: python
	$(VENV)/bin/mypy

test-python: python
	$(PY) -m pytest -q -n 2 --dist loadgroup tests/python $(PYTEST_ARGS)

dist-python: venv
	$(VENV)/bin/maturin sdist --out dist
	$(VENV)/bin/maturin build --profile $(or $(DIST_PROFILE),release) --out dist --interpreter $(PY)

# The tests again on the oldest, a recent and the free-threaded Python, less those that need large frameworks.
matrix-python: $(addprefix matrix-python-,$(PYTHON_MATRIX))
matrix-python-%: build/python-%/bin/python cargo venv
	$(PY) -m uv pip install -q --python $< pytest pytest-timeout pytest-xdist pydantic starlette uvicorn
	$(if $(filter %t,$*),$(MAKE) install-free-threaded INTERPRETER=$<,$< bindings-python/install.py $(PYTHON_MODULE))
	$< -m pytest -q -n 2 tests/python --ignore tests/python/ecosystem $(PYTEST_ARGS)

# The stable ABI does not cover it, so it needs a module and a wheel of its own.
install-free-threaded:
	$(VENV)/bin/maturin build --profile $(PROFILE) --out build/wheels --interpreter $(INTERPRETER)
	$(PY) -m uv pip install -q --python $(INTERPRETER) --reinstall --no-deps --no-index --find-links build/wheels ferrule-mcp

.PHONY: install-free-threaded dist-python-free-threaded
dist-python-free-threaded: build/python-3.14t/bin/python venv
	$(VENV)/bin/maturin build --release --out dist --interpreter $<

.PRECIOUS: build/python-%/bin/python
build/python-%/bin/python:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Python $* from conda-forge."; exit 1; }
	micromamba create -y -q -p $(CURDIR)/build/python-$* -c conda-forge \
		$(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*)

.PHONY: soak-python
soak-python: python
	LEAVING_RUNS=200 $(PY) -m pytest -q tests/python/test_leaving.py
