# The demo fails if a call does, so it is also a test.
TESTS += demo
.PHONY: demo

demo: python node c
	$(PY) examples/demo.py
