PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
SAMPLE := demo/drawn-sample

# Each folder or file gets a collection of its own. Recipes read DATA from the environment, so any path is safe.
DATA ?= $(SAMPLE)
export DATA
COLLECTION = "demo/$$(basename "$$DATA")-$$(realpath "$$DATA" | cksum | cut -c1-4).sky"

.PHONY: demo test lint

demo: .venv/installed $(filter $(SAMPLE),$(DATA))
	@test -e "$$DATA" || { echo "$$DATA: no such file or folder." >&2; exit 1; }
	@$(BIN)/skyseek index "$$DATA" -o $(COLLECTION)
	@$(if $(filter no,$(REGIONS)),:,$(BIN)/skyseek index "$$DATA" -o $(COLLECTION) --regions) || echo "Going on with scenes alone." >&2
	@$(BIN)/skyseek serve $(COLLECTION) --port $(PORT)

test: lint .venv-servers/installed
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(SAMPLE): | .venv/installed
	rm -rf $@.partial && $(BIN)/skyseek -q sample $@.partial --mosaic && mv $@.partial $@

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[video]"
	$(BIN)/python -m compileall -q retrieval indexer webui
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -e ".[dev]"
	touch $@

# Servers for the tests, apart from the product: Milvus Lite brings faiss-cpu, which would overwrite faiss-gpu.
.venv-servers/installed:
	$(PYTHON) -m venv .venv-servers
	.venv-servers/bin/pip install "milvus-lite>=3.2" pymilvus "moto[s3]" flask flask-cors
	touch $@
