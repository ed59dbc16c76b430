# The two hosts of an exported graph (docs/graph.md). They need more than Python, so `make test`
# leaves them out.

HOSTS := build/hosts
# ONNX Runtime's headers and library. Name an unpacked release, or micromamba fetches conda-forge's.
ONNXRUNTIME ?= $(HOSTS)/onnxruntime
export HOST_OPTIONS := --pipeline hybridevs.yaml --sensor simulated-hybridevs --size 600x400
HOST_INPUTS := $(HOSTS)/camera.onnx $(HOSTS)/frame.raw
CHECK_HOSTS := $(BIN)/pytest -q -rP --show-capture stdout tests/hosts/check_hosts.py

.PHONY: cpp-demo web-demo test-cpp test-web

cpp-demo: $(HOSTS)/develop $(HOST_INPUTS)
	$^ $(HOSTS)/frame.ppm
	@echo "Wrote $(HOSTS)/frame.ppm"

web-demo: examples/web/node_modules $(HOST_INPUTS)
	@echo "Open http://127.0.0.1:8000 and drop $(HOST_INPUTS) on it."
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory examples/web 8000

test-cpp: $(HOSTS)/develop $(HOST_INPUTS) .venv/.dev
	$(CHECK_HOSTS)::test_the_cpp_program

test-web: examples/web/node_modules $(HOST_INPUTS) .venv/.dev
	$(CHECK_HOSTS)::test_the_web_page

.venv/.export: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e '.[export]'
	touch $@

$(HOSTS)/camera.onnx: .venv/.export $(wildcard models/*.onnx pipelines/*.yaml isp_sdk/graph/*.py isp_sdk/api/graphs/*.py isp_sdk/tools/export/*.py)
	$(BIN)/isp export $(HOST_OPTIONS) --tile 512 -o $@

$(HOSTS)/frame.raw: examples/raw.dng | .venv/.export
	mkdir -p $(HOSTS)
	$(BIN)/python -c "import isp_sdk; isp_sdk.read('$<').samples.tofile('$@')"

$(HOSTS)/onnxruntime:
	micromamba create -q -y -p $(abspath $@) -c conda-forge 'onnxruntime-cpp=*=*cpu'

# A release keeps its headers in include/, and conda-forge further down.
$(HOSTS)/develop: examples/cpp/develop.cpp | $(ONNXRUNTIME)
	mkdir -p $(HOSTS)
	$(CXX) -std=c++17 -O1 -Wall -Wextra $< -o $@ \
		-isystem $(ONNXRUNTIME)/include -isystem $(ONNXRUNTIME)/include/onnxruntime/core/session \
		-L $(ONNXRUNTIME)/lib -Wl,-rpath,$(abspath $(ONNXRUNTIME))/lib -lonnxruntime

examples/web/node_modules: examples/web/package.json
	npm install --prefix examples/web --no-audit --no-fund --no-package-lock
	touch $@
