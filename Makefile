# `make up` runs a cluster and `make test` runs the tests. Each installs what it needs first.
# Give flags with ARGS, as in `make up ARGS="--nodes 3"`. System packages need root, or SUDO=sudo.

# The system's Python is an optimized build, which the first on the path may not be.
ifeq ($(MAKECMDGOALS),bench)
VENV ?= .venv-system
PYTHON ?= /usr/bin/python3
endif
VENV ?= .venv
PYTHON ?= 3.11
TESTS ?=
export SUDO
# Without cached bytecode, every start of kubette compiles it anew and takes three times as long.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/$(VENV)/bin:$(CURDIR)/.tools/kubernetes/bin:$(CURDIR)/.tools/uv/bin:$(PATH):/usr/sbin

.PHONY: up test test-all test-clients test-cgroup2 test-faults test-machines fuzz lint tools lock startup growth endpoints bench

up: $(VENV)/installed
	@tools/install runtime
	@exec $(VENV)/bin/kubette up --data-dir .kubette $(ARGS)

# CI has 15 minutes on 2 cores, so of the tests that start real nodes or several machines, `test` runs only these.
SAMPLE = $(addprefix tests/cluster/test_,across_machines real_nodes real_storage redis restored_revisions shared_store) \
	$(addprefix tests/e2e/real/node/test_,isolation life_cycle volumes) \
	$(addprefix tests/e2e/real/network/test_,dns ingress policies services) tests/faults/test_survival
LONG = $(filter-out $(SAMPLE:=.py),$(wildcard $(patsubst %,tests/%/test_*.py,cluster cri faults e2e/real/*)))

test: tools
	@$(VENV)/bin/pytest --numprocesses=auto --dist=loadfile $(or $(TESTS),$(LONG:%=--ignore=%)) $(ARGS)

test-all:
	$(MAKE) test TESTS=tests

# Real clients and real nodes, which is what another Python's TLS, asyncio and system calls can break.
test-clients:
	$(MAKE) test TESTS="tests/clients tests/cli/test_up.py tests/cluster/test_real_*.py"

# Every fault on every machine of a cluster, and floods that outlast a node's grace period.
test-faults: tools
	FAULTS=all FLOOD_SECONDS=70 $(VENV)/bin/pytest --capture=no tests/faults $(ARGS)

# The black-box scenarios on etcd, with two servers and joined nodes.
test-machines: tools
	E2E_TARGET=machines $(VENV)/bin/pytest tests/e2e $(ARGS)

# The main job and the limits on cgroup v2, in an emulated machine. It has no network to install the wheel with.
CGROUP2_TESTS = tests/installed/test_main_job.py::test_real_containers[root-pulled] \
	tests/e2e/real/node/test_limits.py tests/node/oci/test_confinement.py tests/cluster/test_rootless_limits.py
test-cgroup2: tools
	@tools/install guest
	@$(VENV)/bin/python -m compileall -q src
	@$(VENV)/bin/pytest --collect-only $(CGROUP2_TESTS) >/dev/null
	tools/cgroup2-guest env KUBETTE_PROGRAM=$(abspath $(VENV))/bin/kubette \
		$(VENV)/bin/pytest --verbose --color=no --tb=short --timeout=900 $(CGROUP2_TESTS) $(ARGS)

# atheris stays out of requirements.lock, since it has no wheel for the newest Python.
fuzz: $(VENV)/installed
	env uv pip install --quiet --python $(VENV) --group fuzz
	$(VENV)/bin/python -m tests.fuzz $(ARGS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

tools: $(VENV)/installed
	@tools/install runtime tests

startup: tools
	$(VENV)/bin/python -m benchmarks.startup

bench: tools
	@tools/install bench
	$(VENV)/bin/python -m benchmarks.compare --chart docs/performance.svg $(ARGS)

growth: tools
	$(VENV)/bin/python -m benchmarks.growth $(ARGS)

endpoints: tools
	$(VENV)/bin/python -m benchmarks.endpoints $(ARGS)

lock:
	uv pip compile --quiet pyproject.toml --all-extras --group test --group lint --universal \
		--python-version 3.11 --no-header --no-annotate --output-file requirements.lock

$(VENV)/installed: requirements.lock pyproject.toml
	@tools/install uv
	env uv venv --quiet --allow-existing --python $(PYTHON) $(VENV)
	env uv pip sync --quiet --compile-bytecode --python $(VENV) requirements.lock
	env uv pip install --quiet --python $(VENV) --no-deps --editable .
	@touch $@
