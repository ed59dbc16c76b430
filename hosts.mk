# The two hosts of an exported graph (docs/graph.md). They need more than Python, so `make test`
# leaves them out.

HOSTS := build/hosts
# ONNX Runtime's headers and library. Name an unpacked release, or micromamba fetches conda-forge's.
ONNXRUNTIME ?= $(HOSTS)/onnxruntime
CAMERA := --pipeline photo.yaml --sensor examples/camera_loop.yaml
CHECK_HOSTS := $(BIN)/pytest -q -rP --show-capture stdout tests/hosts/check_hosts.py

.PHONY: cpp-demo web-demo test-cpp test-web

cpp-demo: $(HOSTS)/loop $(HOSTS)/camera.onnx
	$(BIN)/python examples/camera_loop_cpp.py $^ - $(HOSTS)/live.y4m
	@echo "Wrote $(HOSTS)/live.y4m"

web-demo: examples/web/node_modules $(HOSTS)/for-gpu.onnx $(HOSTS)/clip.raw
	@echo "Open http://127.0.0.1:8000 and drop $(wordlist 2,3,$^) on it."
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory examples/web 8000

test-cpp: $(HOSTS)/loop .venv/.dev
	$(CHECK_HOSTS) -k cpp

test-web: examples/web/node_modules .venv/.dev
	$(CHECK_HOSTS) -k web

.venv/.export: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q -e '.[export]'
	touch $@

$(HOSTS)/for-gpu.onnx: CAMERA += --accelerator
$(HOSTS)/camera.onnx $(HOSTS)/for-gpu.onnx: .venv/.export $(wildcard models/*.onnx pipelines/*.yaml isp_sdk/graph/*.py isp_sdk/stages/*.py isp_sdk/tools/export/*.py)
	mkdir -p $(HOSTS)
	$(BIN)/isp export $(CAMERA) --camera nv12 --temporal -o $@

$(HOSTS)/clip.raw: examples/camera_loop.py | .venv/.export
	mkdir -p $(HOSTS)
	PYTHONPATH=examples $(BIN)/python -c "import camera_loop; camera_loop.record('$@', 16)"

$(HOSTS)/onnxruntime:
	micromamba create -q -y -p $(abspath $@) -c conda-forge 'onnxruntime-cpp=*=*cpu'

# A release keeps its headers in include/, and conda-forge further down.
$(HOSTS)/loop: examples/cpp/loop.cpp examples/cpp/camera.hpp | $(ONNXRUNTIME)
	mkdir -p $(HOSTS)
	$(CXX) -std=c++17 -O1 -Wall -Wextra $< -o $@ \
		-isystem $(ONNXRUNTIME)/include -isystem $(ONNXRUNTIME)/include/onnxruntime/core/session \
		-L $(ONNXRUNTIME)/lib -Wl,-rpath,$(abspath $(ONNXRUNTIME))/lib -lonnxruntime

examples/web/node_modules: examples/web/package.json
	npm install --prefix examples/web --no-audit --no-fund --no-package-lock
	touch $@
