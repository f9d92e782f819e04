PYTHON ?= python3
BIN := .venv/bin
GGUF := .cache/smollm2-f32.gguf
EMBEDDER := .cache/minilm-f32.gguf

.PHONY: demo demo-embeddings test test-long test-cluster test-engines test-runtimes test-kubernetes test-gpu lint format bench

demo: $(GGUF) ## Race llama.cpp against Ollama on the CPU
	$(BIN)/deadheat run examples/demo.toml

demo-embeddings: $(EMBEDDER) ## The same two engines, on embeddings
	$(BIN)/deadheat run examples/embeddings.toml

test: lint ## Everything but the longest races, Ray and the real engines
	$(BIN)/python -m compileall -q deadheat engines loadgen reports # The tests start hundreds of processes.
	$(BIN)/pytest -q -n 4 --dist worksteal

test-long: .venv/.installed ## Whole races and simulations, against doubles
	$(BIN)/pytest -q -n 3 --dist worksteal -m long

test-cluster: .venv/.installed ## Races on a Ray cluster on this machine
	$(BIN)/pytest -q -m cluster

test-engines: $(GGUF) $(EMBEDDER) ## A short race of the demo's two engines
	$(BIN)/pytest -q -m real_engines

test-runtimes: .venv/.installed test-kubernetes ## The runtimes other than a process and Docker, on the real systems
	tests/runtimes/hpc/with-systems.sh $(BIN)/python $(BIN)/pytest -q -n 3 --dist loadgroup -m runtimes tests/runtimes

test-kubernetes: .venv/.installed ## The Kubernetes part of that, on a one-node cluster that it starts and ends
	tests/runtimes/pods/with-cluster.sh $(BIN)/python $(BIN)/pytest -q -n 3 -m kubernetes tests/runtimes

# It needs the Python that holds torch and may have no network, so it does not use .venv. 77 means that there is no GPU.
test-gpu: ## Our readings against a real NVIDIA card, and a short race on it
	@$(PYTHON) tests/gpu/requirements.py || { test $$? = 77; exit; }; \
	$(PYTHON) -m pytest -q -m gpu --confcutdir tests/gpu tests/gpu

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: .venv/.installed ## Race the load generator against a server that knows the truth
	$(BIN)/python -m bench $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "deadheat needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[demo,dev]'
	touch $@

$(EMBEDDER): | .venv/.installed
	$(BIN)/python examples/bert_to_gguf.py sentence-transformers/all-MiniLM-L6-v2 $@

$(GGUF): | .venv/.installed
	$(BIN)/python examples/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct $@
