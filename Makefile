PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV_VERSION := $(shell sed -n 's/^uv==\([^ ]*\).*/\1/p' requirements/dev.txt)
# The CUDA major version that `make test-gpu` installs CuPy for: 12 or 13.
CUDA ?= 12
# The processes that `make test` uses. Many of its tests wait for servers, and each starts several of its own.
JOBS ?= 3
DOCKER ?= docker
TAG ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
GPU_VENV := .venv-cuda$(CUDA)
FLOORS_VENV := .venv-floors
KERNEL_PEERS_VENV := .venv-kernel-peers

export AWS_EC2_METADATA_DISABLED := true
# uv installs no bytecode. If none may be kept, each of Ray's many processes compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-floors test-gpu test-released test-gitops test-faults test-exits fuzz test-hosts test-pods test-cluster test-kueue test-cuda-image test-upgrade
.PHONY: node-images images push release kind lint format bench bench-circuits bench-kernels bench-gpu bench-scale bench-hosts schemas lock lock-floors
.PRECIOUS: %/bin/uv

demo: $(VENV)/.demo
	$(BIN)/qdp run examples/digits.yaml --ray local --workers 2
	$(BIN)/qdp verify out/digits
	$(BIN)/qdp inspect out/digits

PYTEST := $(BIN)/pytest --numprocesses=$(JOBS) --dist=loadscope --no-loadscope-reorder
test: $(VENV)/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow $(ARGS)

FLOORS_TESTS := tests/cli/test_floors.py tests/cluster/test_private.py::test_it_listens_on_loopback_and_wants_its_token
FLOORS_TESTS += $(addprefix tests/inputs/test_,csv.py parquet.py late_rows.py text_filters.py)
FLOORS_TESTS += $(addprefix tests/inputs/test_columns.py::test_,images_become_grey_and_may_be_scaled an_images_shape_follows_its_orientation)
FLOORS_TESTS += tests/engines/test_mps.py tests/format/test_snapshots.py::test_a_stored_output_of_format_2_still_opens
FLOORS_TESTS += $(addprefix tests/api/test_measure.py::test_,columns_keep_the_order_given shots_follow_the_seed_and_the_rows_number)
FLOORS_TESTS += tests/api/test_sklearn.py tests/results/test_chain_pairs.py::test_layers_with_small_bonds
FLOORS_TESTS += tests/api/test_sparse.py tests/spec tests/storage/test_stores.py tests/api/test_kernel.py::test_the_command_draws_the_matrix_by_label
# Numba's cache is kept apart, since each version of Numba discards the kernels that another has compiled.
test-floors: $(FLOORS_VENV)/.floors
	NUMBA_CACHE_DIR=$(abspath $(FLOORS_VENV))/numba $(FLOORS_VENV)/bin/pytest $(FLOORS_TESTS) $(ARGS)

GPU_TESTS := $(addprefix tests/,engines circuits maps tasks api dataset/test_batches.py dataset/test_devices.py)
test-gpu: $(GPU_VENV)/.cuda$(CUDA)
	$(GPU_VENV)/bin/qdp doctor --device cuda
	$(GPU_VENV)/bin/pytest -m gpu $(GPU_TESTS) $(ARGS)

NODE_IMAGES := pause minio kuberay operator worker-cpu
FETCH_MINIO := $(BIN)/python -c 'from tools.programs import program; program("minio")'
IN_SANDBOX := $(BIN)/python -m tests.rig.sandbox $(BIN)/pytest --timeout=1500

test-released: $(VENV)/.dev
	$(BIN)/pytest tests/e2e/test_released.py $(ARGS)

test-gitops: $(VENV)/.dev
	$(BIN)/pytest tests/gitops $(ARGS)

test-faults: $(VENV)/.dev
	QDP_SCHEDULES=1000 $(BIN)/pytest tests/faults $(ARGS)

fuzz: $(VENV)/.dev
	QDP_FUZZ_SECONDS=600 $(BIN)/pytest -s tests/inputs/test_fuzz.py tests/circuits/test_fuzz.py

test-exits: $(VENV)/.dev
	$(BIN)/python -m tests.exits $(ARGS)

test-hosts: $(VENV)/.dev
	$(FETCH_MINIO)
	$(IN_SANDBOX) tests/e2e/test_hosts.py $(ARGS)

node-images: $(VENV)/.dev
	$(BIN)/python -m tests.rig.images $(NODE_IMAGES)

test-cluster: test-hosts test-pods

test-pods: node-images
	$(IN_SANDBOX) tests/e2e/test_pods.py $(ARGS)

test-kueue: node-images
	$(BIN)/python -m tests.rig.images kueue
	$(IN_SANDBOX) tests/e2e/test_kueue.py $(ARGS)

test-cuda-image: node-images
	$(BIN)/python -m tests.rig.images worker-cuda12
	$(IN_SANDBOX) tests/e2e/test_cuda_image.py $(ARGS)

test-upgrade: node-images
	$(BIN)/python -m tests.rig.images first-operator first-worker-cpu
	$(IN_SANDBOX) tests/e2e/test_upgrade.py $(ARGS)

# The platform that the images are for, such as linux/amd64 or linux/arm64. By default it is this machine's.
PLATFORM ?=
COMMA := ,
ARCHITECTURE = $(if $(PLATFORM),$(word 2,$(subst /, ,$(PLATFORM))),$(shell uname -m))
CPU_NAME ?= $(if $(filter amd64 x86_64,$(ARCHITECTURE)),x86-64-v3,generic)
BUILD_IMAGE = $(DOCKER) build $(if $(PLATFORM),--platform $(PLATFORM)) $(BUILD_ARGS)
BUILD = $(BUILD_IMAGE) --build-arg CPU_NAME=$(CPU_NAME) --build-arg COMMIT=$(shell git describe --always --dirty --abbrev=40 --exclude='*')

images:
	$(if $(REGISTRY),,$(error Name your registry: make images REGISTRY=registry.example.com/team))
	$(if $(filter-out linux/%,$(PLATFORM))$(findstring $(COMMA),$(PLATFORM)),$(error Name one platform: PLATFORM=linux/amd64 or PLATFORM=linux/arm64))
	$(BUILD) -f Dockerfile.worker -t $(REGISTRY)/qdp-worker:$(TAG) .
	$(BUILD) -f Dockerfile.worker --build-arg VARIANT=cpu -t $(REGISTRY)/qdp-worker-cpu:$(TAG) .
	$(BUILD_IMAGE) -f Dockerfile.operator -t $(REGISTRY)/qdp-operator:$(TAG) .

push:
	$(if $(REGISTRY),,$(error Name your registry: make push REGISTRY=registry.example.com/team))
	$(foreach name,worker worker-cpu operator,$(DOCKER) push $(REGISTRY)/qdp-$(name):$(TAG) &&) true

# It pushes nothing. The packages come last, so that no chart names an image that failed to build.
release: $(VENV)/.demo
	$(if $(REGISTRY),,$(error Name your registry: make release REGISTRY=registry.example.com/team))
	$(BIN)/uv pip install --quiet --python $(VENV) -c requirements/dev.txt hatchling py-rattler
	$(BIN)/python -m tools.release check '$(REGISTRY)' '$(TAG)'
	$(MAKE) images
	$(BIN)/python -m tools.release package '$(REGISTRY)' '$(TAG)'

kind: $(VENV)/.demo
	$(BIN)/uv pip install --quiet --python $(VENV) -c requirements/dev.txt py-rattler
	$(BUILD) -f Dockerfile.worker --build-arg VARIANT=cpu -t localhost/qdp-worker-cpu:kind .
	$(BUILD_IMAGE) -f Dockerfile.operator -t localhost/qdp-operator:kind .
	$(BIN)/python -m tools.kind localhost/qdp-worker-cpu:kind localhost/qdp-operator:kind

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(VENV)/.dev
	$(BIN)/uv pip install --quiet --python $(VENV) -r requirements/bench.txt
	$(BIN)/python -m benchmarks $(ARGS)

bench-circuits: $(VENV)/.dev
	$(BIN)/uv pip install --quiet --python $(VENV) -r requirements/bench.txt
	$(BIN)/python -m benchmarks.circuits $(ARGS)

bench-kernels: $(VENV)/.dev $(KERNEL_PEERS_VENV)/.peers
	$(BIN)/python -m benchmarks.matrices $(ARGS)

bench-gpu: $(GPU_VENV)/.cuda$(CUDA)
	$(GPU_VENV)/bin/uv pip install --quiet --python $(GPU_VENV) -c requirements/bench.txt qumat-qdp
	$(GPU_VENV)/bin/qdp doctor --device cuda
	$(GPU_VENV)/bin/python -m benchmarks.gpu $(ARGS)

bench-scale bench-hosts: export QDP_BENCH_WRITE := 1
bench-scale: $(VENV)/.dev
	$(BIN)/python -m benchmarks.model
	$(BIN)/python -m benchmarks.job_memory
	$(BIN)/python -m benchmarks.inputs
	$(BIN)/python -m benchmarks.operator_load
	$(BIN)/python -m benchmarks.ray_paths
	$(BIN)/python -m benchmarks.many_shards

bench-hosts: $(VENV)/.dev
	$(FETCH_MINIO)
	$(BIN)/python -m tests.rig.sandbox $(BIN)/python -m benchmarks.hosts

schemas: $(VENV)/.dev
	$(BIN)/python -m tools.generate

COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
READERS := --extra hdf5 --extra images --extra sparse
lock: lock-floors
	$(COMPILE) --extra ray-data --extra serve --extra plot --extra sklearn --extra operator $(READERS) --group test --group peers --group lint --group build -o requirements/dev.txt $(ARGS)
	$(COMPILE) --extra ray -c requirements/dev.txt -o requirements/demo.txt $(ARGS)
	$(filter-out pyproject.toml,$(COMPILE)) --group bench -c requirements/dev.txt -o requirements/bench.txt $(ARGS)
	$(filter-out pyproject.toml,$(COMPILE)) requirements/kernel-peers.in -o requirements/kernel-peers.txt $(ARGS)
	$(COMPILE) --extra cuda12 --group test -o requirements/cuda12.txt $(ARGS)
	@# CuPy's [ctk] extra pins another cuBLAS than PyTorch does. PyTorch brings the toolkit that CuPy needs.
	echo 'cupy-cuda13x>=14' | $(COMPILE) - --group test --group peers -c requirements/dev.txt -o requirements/cuda13.txt $(ARGS)
	$(COMPILE) --extra serve $(READERS) --group backend -c requirements/dev.txt -o requirements/worker-cpu.txt $(ARGS)
	$(COMPILE) --extra serve $(READERS) --extra cuda12 --group backend -c requirements/worker-cpu.txt -o requirements/worker-cuda12.txt $(ARGS)
	$(filter-out pyproject.toml,$(COMPILE)) --group operator-image --group backend -c requirements/dev.txt -o requirements/operator.txt $(ARGS)

# Only wheels count, and the oldest releases have none for newer Pythons.
lock-floors: $(BIN)/uv
	$(filter-out --universal,$(COMPILE)) --python-platform linux --resolution lowest-direct --only-binary :all: --extra ray --extra plot --extra sklearn $(READERS) --group floors -o requirements/floors.txt --upgrade

%/bin/uv:
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet uv==$(UV_VERSION)

# Installs the lock file that the stamp is named for, then this checkout.
define install
$(@D)/bin/uv pip install --quiet --python $(@D) -r $<
$(@D)/bin/uv pip install --quiet --python $(@D) --no-deps --editable .
touch $@
endef

$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: requirements/%.txt pyproject.toml | $(BIN)/uv
	$(install)

$(FLOORS_VENV)/.floors: requirements/floors.txt pyproject.toml | $(FLOORS_VENV)/bin/uv
	$(install)

$(GPU_VENV)/.cuda$(CUDA): requirements/cuda$(CUDA).txt pyproject.toml | $(GPU_VENV)/bin/uv
	$(install)

# These peers cannot be installed beside the versions in requirements/dev.txt.
$(KERNEL_PEERS_VENV)/.peers: requirements/kernel-peers.txt | $(KERNEL_PEERS_VENV)/bin/uv
	$(@D)/bin/uv pip install --quiet --python $(@D) -r $<
	touch $@
