# `make arm` runs the packed engine on emulated Arm CPUs. It takes several minutes, so `make test`
# leaves it out. It needs Debian 12 with the qemu-user package, and installs nothing outside build/.
ARM := $(CURDIR)/build/arm
ARM_APT := -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User=$(shell id -un) \
	-o Dir::State=$(ARM)/apt -o Dir::State::status=/dev/null -o Dir::Cache=$(ARM)/apt -o Debug::NoLocking=1

.PHONY: arm

arm: .venv/.dev $(ARM)/ready
	$(BIN)/python tests/kernels/on_arm.py $(ARM)/root

$(ARM)/ready: arm.mk constraints.txt | $(BIN)/pip
	rm -rf $(ARM)
	mkdir -p $(ARM)/apt/lists/partial $(ARM)/apt/archives/partial
	apt-get $(ARM_APT) -qq update
	apt-get $(ARM_APT) -qq --download-only --no-install-recommends install python3.11 libstdc++6 libgomp1
	for package in $(ARM)/apt/archives/*.deb; do dpkg-deb -x $$package $(ARM)/root; done
	$(BIN)/pip install -q -c constraints.txt --target $(ARM)/root/wheels --only-binary :all: \
		--python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
		lazy-loader numba opencv-python-headless protobuf pydantic PyYAML
	touch $@
