# Every target sets up .venv by itself. They need Python 3.11 or later with its venv module and headers, and gcc and g++.
# CPPFLAGS reaches every build of the two extensions, and CI sets it to -Werror.

RECENT = -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name $(RECENT) 2>/dev/null && echo $$name && break; done)
BIN = .venv/bin
PYTEST = $(BIN)/python -m pytest -n 2 --dist worksteal
LAUNCHER = $(wildcard src/warpkiln/native/*.[ch])
EMULATOR = $(shell find src/warpkiln/backends/emulator/core -type f)
# An editable install follows the Python files by itself, but not these.
BUILT_FROM = pyproject.toml setup.py $(LAUNCHER) $(EMULATOR)

# The tests start hundreds of interpreters, and without stored bytecode each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-spills check lint docs wheel test-packaging sanitized test-sanitized
.DELETE_ON_ERROR:

demo: .venv/installed
	$(BIN)/warpkiln demo

test: lint
	$(PYTEST) --ignore tests/packaging -m 'not spills' $(PYTEST_OPTIONS)

test-spills: .venv/installed-for-tests
	$(PYTEST) tests/algorithms -m spills $(PYTEST_OPTIONS)

# What most changes can break, in under 90 seconds on two cores.
QUICK = tests/test_layout.py tests/store tests/driver tests/runtime tests/tuning tests/bundles/test_loading.py \
	tests/compilers/test_cache.py tests/compilers/test_nvrtc.py tests/auditing/test_report.py \
	tests/simulator/test_scope.py tests/algorithms/test_protocol.py --ignore tests/runtime/test_host_functions.py

check: lint
	$(PYTEST) -q -r fE -m 'not gpu' $(QUICK) $(PYTEST_OPTIONS)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed .venv/group-docs
	$(BIN)/mkdocs build --strict --site-dir build/site

# zig links against glibc 2.28 on any host, and puts its own C++ library inside the emulator's.
MACHINE = $(shell uname -m)
ZIG = "$(CURDIR)/$(BIN)/python-zig"
# These replace the interpreter's own flags, which suit its own compiler. Debian keeps pyconfig.h under /usr/include.
WHEEL_FLAGS = -target $(MACHINE)-linux-gnu.2.28 -O2 -g0 -DNDEBUG -fwrapv
WHEEL_C = CC='$(ZIG) cc' CFLAGS='$(WHEEL_FLAGS) -idirafter /usr/include' LDSHARED='$(ZIG) cc -shared'
WHEEL_CXX = CXX='$(ZIG) c++' CXXFLAGS='$(WHEEL_FLAGS)' LDCXXSHARED='$(ZIG) c++ -shared'
# zig's runtime would stand in for glibc's maths and never choose the FMA instructions, so gcc's takes its place.
# -Bsymbolic keeps another library from replacing operator new with one whose exceptions the emulator cannot catch.
WHEEL_LINKING = LDFLAGS="-s -rtlib=none $$(gcc -print-libgcc-file-name) -Wl,-Bsymbolic"

wheel: dist/.built

# The wheel is made from the source distribution, and both go to dist/.
dist/.built: .venv/group-wheel Makefile MANIFEST.in README.md setup.py $(shell find src/warpkiln -type f ! -name '*.pyc' ! -name '*.so')
	rm -rf build/wheel dist
	$(WHEEL_C) $(WHEEL_CXX) $(WHEEL_LINKING) $(BIN)/python -m build --outdir build/wheel
	PATH="$(CURDIR)/$(BIN):$$PATH" auditwheel repair --only-plat --plat manylinux_2_28_$(MACHINE) --wheel-dir dist build/wheel/*.whl
	mv build/wheel/*.tar.gz dist
	touch $@

test-packaging: wheel .venv/installed-for-tests
	WARPKILN_TEST_WHEEL=$$(echo dist/*.whl) $(PYTEST) tests/packaging $(PYTEST_OPTIONS)

SANITIZERS = -fsanitize=address,undefined -fno-sanitize-recover=all -g1 -shared -fPIC -fvisibility=hidden \
	-Wall -Wextra -Wno-missing-field-initializers $(CPPFLAGS)
# The emulator is tens of times slower here, so its longest runs are left out, and so are second warp sizes.
SANITIZED_TESTS = tests/runtime tests/driver/test_stream*.py tests/tuning/test_dispatch.py tests/frameworks/test_tensors.py \
	$(addprefix tests/algorithms/test_,sequences.py functions.py scalars.py) tests/simulator/test_faults.py \
	tests/emulator --ignore tests/emulator/test_algorithms.py -k 'not (warp64 or too_many_bytes or wrong_phase)'

sanitized: build/sanitized/_native.so build/sanitized/_core.so

build/sanitized/_native.so: $(LAUNCHER) | .venv/created
	mkdir -p $(@D)
	gcc -O1 $(SANITIZERS) -I"$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
		$(filter %.c,$^) -o $@

# Optimising would take minutes. The emulator makes the misaligned accesses that a kernel asks for when it is not checking.
build/sanitized/_core.so: $(EMULATOR)
	mkdir -p $(@D)
	g++ -std=c++20 $(SANITIZERS) -fno-sanitize=alignment -D_GLIBCXX_ASSERTIONS -ffp-contract=off -Wno-dangling-else \
		$(filter %.cpp,$^) -o $@

# Python leaves memory allocated when it exits, and the simulator has its own stack for signals.
ASAN = detect_leaks=0:use_sigaltstack=0:malloc_context_size=2:quarantine_size_mb=16

# The tests import a copy of the package that has those two libraries. Python's own allocator would hide overruns.
test-sanitized: sanitized .venv/installed-for-tests
	rm -rf build/sanitized/warpkiln
	cp -r src/warpkiln build/sanitized
	find build/sanitized/warpkiln -name '*.so' -delete
	cp build/sanitized/_native.so build/sanitized/warpkiln/native
	cp build/sanitized/_core.so build/sanitized/warpkiln/backends/emulator
	PYTHONPATH="$(CURDIR)/build/sanitized" PYTHONMALLOC=malloc ASAN_OPTIONS=$(ASAN) \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(PYTEST) --sanitized --capture=sys $(SANITIZED_TESTS) $(PYTEST_OPTIONS)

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

.venv/group-%: .venv/created pyproject.toml
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
