PYTHON ?= python3
VENV   ?= .venv
BIN    := $(VENV)/bin

VERSION := $(shell sed -n 's/^VERSION = "\(.*\)"/\1/p' proto/muster_proto/version.py)
IMAGE   ?= $(if $(REGISTRY),$(REGISTRY)/)muster:$(VERSION)
BUILDER ?= docker build
HELM    ?= helm

.PHONY: demo test lint generate check-generated bench soak image charts check-packages

demo: $(VENV)/.demo
	@exec $(BIN)/muster demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=3 --dist=loadfile $(ARGS)

lint: $(VENV)/.dev check-generated
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m tests.bench $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m tests.soak $(ARGS)

image:
	$(BUILDER) --file deploy/Dockerfile --tag $(IMAGE) $(if $(BASE),--build-arg BASE=$(BASE)) .

# The packaged charts have IMAGE as their default image.
charts:
	@copies=$$(mktemp -d) && trap 'rm -r "$$copies"' EXIT && for chart in hub member; do \
		cp -RL deploy/$$chart "$$copies" && \
		sed 's|^image: ""|image: "$(IMAGE)"|' deploy/$$chart/values.yaml >"$$copies/$$chart/values.yaml" && \
		$(HELM) package "$$copies/$$chart" --destination dist || exit 1; \
	done

# The wheel is of the working tree, and the git URL of the last commit. Older pips need its host.
check-packages: $(VENV)/.dev
	@away=$$(mktemp -d) && trap 'rm -rf "$$away"' EXIT && \
	$(BIN)/python -m build --outdir "$$away" >/dev/null && \
	for source in "file://$$(ls "$$away"/*.whl)" "git+file://localhost$(CURDIR)"; do \
		echo "Checking $$source" && \
		$(PYTHON) -m venv --clear "$$away/venv" && \
		"$$away/venv/bin/pip" install --quiet -c constraints.txt "muster-fleet[demo] @ $$source" && \
		(cd "$$away" && venv/bin/muster demo --once) || exit 1; \
	done

# Writes the code for the .proto files under the folder $(1).
protoc = PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc -Imuster_proto=proto
generate-into = \
	$(protoc) --python_out=$(1) --mypy_out=quiet:$(1) proto/*.proto && \
	$(protoc) --grpc_python_out=$(1) --mypy_grpc_out=quiet:$(1) $$(grep -l '^service' proto/*.proto)

generate: $(VENV)/.dev
	$(call generate-into,proto)
	$(BIN)/python docs/generate.py docs

check-generated: $(VENV)/.dev
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(call generate-into,$$fresh) && \
	for file in "$$fresh"/muster_proto/* proto/muster_proto/*_pb2*; do \
		name=muster_proto/$${file##*/}; \
		cmp "$$fresh/$$name" "proto/$$name" || { echo "Run: make generate"; exit 1; }; \
	done && $(BIN)/python docs/generate.py "$$fresh" && for page in "$$fresh"/*.md; do \
		cmp "$$page" "docs/$${page##*/}" || { echo "Run: make generate"; exit 1; }; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[demo]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[demo,dev]'
	@touch $@ $(VENV)/.demo
