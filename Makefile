# Both targets set up .venv by themselves. They need Python 3.11 or later with its headers, and gcc and g++.

RECENT = -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(RECENT) 2>/dev/null && echo $$name && break; done)
BIN = .venv/bin
# An editable install follows the Python files by itself, but not these.
BUILT_FROM = pyproject.toml $(wildcard src/warpkiln/native/*.[ch]) $(shell find src/warpkiln/backends/emulator/core -type f)

.PHONY: demo test check lint

demo: .venv/installed
	$(BIN)/warpkiln demo

test: lint
	$(BIN)/python -m pytest -n 2 --dist worksteal $(PYTEST_OPTIONS)

# What most changes can break, in under 90 seconds on two cores.
QUICK = tests/test_layout.py tests/store tests/driver tests/runtime tests/tuning tests/bundles/test_loading.py \
	tests/compilers/test_cache.py tests/compilers/test_nvrtc.py tests/auditing/test_report.py \
	tests/simulator/test_scope.py tests/algorithms/test_protocol.py --ignore tests/runtime/test_host_functions.py

check: lint
	$(BIN)/python -m pytest -q -r fE -n 2 --dist worksteal -m 'not gpu' $(QUICK) $(PYTEST_OPTIONS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/created:
	$(if $(PYTHON),,$(error warpkiln needs Python 3.11 or later; install it, or name one with PYTHON=))
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

.venv/installed: .venv/created $(BUILT_FROM)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: .venv/created $(BUILT_FROM)
	$(BIN)/python -m pip install --quiet --editable '.[amd,nvcc]' --group test
	touch $@ .venv/installed
