PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
READY := .venv/.ready
# The last release: `make test-upgrade` upgrades from it, and `make bench` compares with it.
RELEASE := 61ebc6926e1fc40e113628641f189618fcb3d6bb
RELEASED := .venv/released/$(RELEASE)
MEASURED := .venv/measured

.PHONY: test test-quick lint test-chaos test-debian test-gitops test-install test-node test-pipelines test-upgrade demo demo-kafka sandbox picture chaos bench fuzz generate lock

# Less work for the tests' programs: Go collects garbage less often, etcd does not wait for the disk, and each of the
# hundreds of tagwake commands finds its source compiled. The benchmark keeps the defaults.
THRIFTY := GOGC=400 ETCD_UNSAFE_NO_FSYNC=true PYTHONDONTWRITEBYTECODE=

# Most tests wait for servers, so it takes four processes, each with servers of its own, to keep two cores busy.
# Files go in their own order. xdist's, by number of tests, would leave the longest single tests until last.
test: lint
	$(THRIFTY) $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# All that needs no server.
test-quick: lint
	$(BIN)/pytest tests/unit $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A short run of the fault suite, and the tests of faults and large loads. Each takes both cores.
test-chaos: $(READY)
	$(THRIFTY) $(BIN)/pytest -m chaos tests/integration $(ARGS)

# Groups, migrations, checks, and rollouts on Kafka, which wait for Jobs, scrapes and takeovers.
test-pipelines: $(READY)
	$(THRIFTY) $(BIN)/pytest --numprocesses 3 --dist loadfile -m "pipeline and not chaos" tests/integration $(ARGS)

# Argo CD and Gitea, in a network that has only loopback. It needs user namespaces, and no root.
test-gitops: $(READY)
	$(THRIFTY) $(BIN)/python -m tools.sandbox.isolated $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m gitops tests/integration/gitops $(ARGS)

# docker-registry, promtool, buildah and debootstrap come from apt, which the other targets do not need.
# The last two build the image, as root or through sudo.
test-debian: $(READY)
	$(BIN)/pytest -m debian $(ARGS)

# The wheel, and the last commit by its git URL, each in a fresh environment with no extras.
test-install: $(READY)
	$(BIN)/pytest -m install tests/packaging $(ARGS)

# Containers on a real kubelet. pytest runs as root in the node's namespaces, so it must write no cache here.
test-node: $(READY)
	$(BIN)/python -m tools.sandbox.node $(BIN)/pytest -p no:cacheprovider -m node tests/node $(ARGS)

# The last release comes from git's history, which the other targets do not need.
test-upgrade: $(READY) $(RELEASED)/.ready
	RELEASED_TAGWAKE="$(CURDIR)/$(RELEASED)/venv/bin/tagwake" $(BIN)/pytest -m upgrade tests/upgrade $(ARGS)

demo: $(READY)
	$(BIN)/python -m tools.demo

demo-kafka: $(READY)
	$(BIN)/python -m tools.demo --kafka

sandbox: $(READY)
	$(BIN)/python -m tools.playground $(ARGS)

picture: $(READY)
	$(BIN)/python -m tools.picture

chaos: $(READY)
	$(BIN)/python -m tools.chaos $(ARGS)

# This checkout is installed as the release is, so that neither compiles its source or imports a development tool.
bench: $(READY) $(RELEASED)/.ready
	rm -rf $(MEASURED)
	$(BIN)/python -m hatchling build --target wheel --directory $(MEASURED)/dist
	$(UV) venv --quiet --python $(BIN)/python $(MEASURED)/venv
	$(UV) pip install --quiet --python $(MEASURED)/venv --compile-bytecode --require-hashes -r requirements/runtime.txt
	$(UV) pip install --quiet --python $(MEASURED)/venv --compile-bytecode --no-deps $(MEASURED)/dist/*.whl
	$(UV) pip install --quiet --python $(BIN)/python --require-hashes -r requirements/bench.txt
	$(BIN)/python -m tools.bench --tagwake "$(CURDIR)/$(MEASURED)/venv/bin/tagwake" \
		--released "$(CURDIR)/$(RELEASED)/venv/bin/tagwake" $(ARGS)

fuzz: $(READY)
	$(UV) pip install --quiet --python $(BIN)/python --require-hashes -r requirements/fuzz.txt
	$(BIN)/python -m tools.fuzz $(ARGS)

generate: $(READY)
	$(BIN)/python -m tools.generate

LOCK := $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock: $(UV)
	$(LOCK) pyproject.toml --all-extras -o requirements/runtime.txt
	$(LOCK) pyproject.toml --group dev -c requirements/runtime.txt -o requirements/dev.txt
	$(LOCK) --group build -c requirements/dev.txt -o requirements/build.txt
	$(LOCK) --group bench -c requirements/dev.txt -o requirements/bench.txt
	$(LOCK) --group fuzz -c requirements/dev.txt -o requirements/fuzz.txt

$(UV):
	@echo "Creating .venv and installing uv"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements/uv.txt

$(READY): pyproject.toml requirements/dev.txt | $(UV)
	@echo "Installing dependencies"
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements/dev.txt
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	@touch $@

# A commit never changes, so it is installed once.
$(RELEASED)/.ready: | $(READY)
	@git cat-file -e "$(RELEASE)^{commit}" 2>/dev/null || { \
		echo "The released commit $(RELEASE) is not here. Use a git clone; if it is shallow, run: git fetch --unshallow" >&2; \
		exit 1; }
	@echo "Installing the released commit"
	rm -rf $(@D) && mkdir -p $(@D)/source
	git archive $(RELEASE) | tar -x -C $(@D)/source
	cd $(@D)/source && "$(CURDIR)/$(BIN)/python" -m hatchling build --target wheel
	$(UV) venv --quiet --python $(BIN)/python $(@D)/venv
	$(UV) pip install --quiet --python $(@D)/venv --compile-bytecode --require-hashes -r $(@D)/source/requirements/runtime.txt
	$(UV) pip install --quiet --python $(@D)/venv --compile-bytecode --no-deps $(@D)/source/dist/*.whl
	rm -rf $(@D)/source
	@touch $@
