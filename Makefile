# make        builds build/bin/kernmill
# make demo   builds an example kernel, loads it and checks its result
# make test   runs every test
# make unit-asan  runs the unit tests and the fuzzers' seeds under ASan and UBSan
# make test-asan, test-tsan  run all tests under those, and the engine's under TSan
# make bench  measures: see docs/performance.md
# make lint   runs the formatters, linters and the type checker
# make wheel  builds a wheel for this machine, in dist/
# make dist   builds the release's wheel and tarball, which run on glibc 2.28, in dist/
# make dist-test  also installs and tries both
# make reference  renews docs/reference.md
# make tables prints the releases of Torch, CUDA and `kernels` that the tables lack
# Each installs what it needs.

VENV := build/venv
TOOLS := build/tools
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
DIST_FLAGS ?=
PYTEST_JOBS ?= -n 2
# The Torch of tests/requirements.txt.
DEMO_TORCH := 2.11

.PHONY: all venvs wheel dist dist-test reference demo test unit-test integration-test
.PHONY: tables unit-asan test-asan test-tsan lint format bench clean
.NOTPARALLEL:

all: build/build.ninja
	cmake --build build

build/build.ninja: scripts/install-packages.sh
	scripts/install-packages.sh build
	cmake -S . -B build -G Ninja -DCMAKE_UNITY_BUILD=ON $(CMAKE_FLAGS)
	@touch $@

$(TOOLS)/.ready: scripts/requirements.txt | build/build.ninja
	python3 -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet -r scripts/requirements.txt
	@touch $@

$(VENV)/.ready: tests/requirements.txt | build/build.ninja
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install -r tests/requirements.txt
	@touch $@

venvs: $(TOOLS)/.ready $(VENV)/.ready

wheel: all
	build/bin/kernmill wheel

dist: all
	scripts/install-packages.sh dist
	python3 scripts/dist/release.py $(DIST_FLAGS)

dist-test: dist $(VENV)/.ready
	KERNMILL_TEST_DIST=dist $(VENV)/bin/python -m pytest tests/integration/test_dist.py

reference: all
	build/bin/kernmill --reference >build/reference.md
	mv build/reference.md docs/reference.md

tables:
	python3 scripts/check_tables.py

demo: all $(VENV)/.ready
	build/bin/kernmill build examples/relu --backends cpu --torch $(DEMO_TORCH)
	$(VENV)/bin/python examples/demo.py

test: unit-test integration-test

unit-test: all
	cmake --build build --target unit_tests
	build/bin/unit_tests --gtest_brief=1

integration-test: all $(VENV)/.ready
	scripts/install-packages.sh test
	$(VENV)/bin/python -m pytest tests/integration $(PYTEST_JOBS) $(PYTEST_FLAGS)

# Not part of `test`: each compiles kernmill anew.
unit-asan: build/build.ninja
	scripts/install-packages.sh test
	CMAKE_FLAGS='$(CMAKE_FLAGS)' scripts/sanitize.sh units

test-asan: $(VENV)/.ready
	scripts/install-packages.sh test
	CMAKE_FLAGS='$(CMAKE_FLAGS)' scripts/sanitize.sh address $(PYTEST_FLAGS)

test-tsan: $(VENV)/.ready
	scripts/install-packages.sh test
	CMAKE_FLAGS='$(CMAKE_FLAGS)' scripts/sanitize.sh thread $(PYTEST_FLAGS)

lint: build/build.ninja $(TOOLS)/.ready $(VENV)/.ready
	$(TOOLS)/bin/python scripts/lint.py

format: $(TOOLS)/.ready
	$(TOOLS)/bin/python scripts/lint.py --fix

bench: all $(VENV)/.ready
	scripts/install-packages.sh bench
	python3 bench/scale.py
	$(VENV)/bin/python bench/audit.py
	$(VENV)/bin/python bench/packing.py
	$(VENV)/bin/python bench/loading.py
	$(VENV)/bin/python bench/farm.py --waiting 1000

clean:
	rm -rf build examples/*/build
