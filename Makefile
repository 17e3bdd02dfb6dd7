# Each target installs what it lacks, and says so. CMake does the building.
BUILD ?= build
WERROR ?= OFF
FUZZ_SECONDS ?= 300
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
SAMEBITS_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/samebits
SAMEBITS_LLAMA_TOOLS ?= $(wildcard $(SAMEBITS_CACHE)/llama-tools/bin)
export WERROR SAMEBITS_CACHE
# With it, every test process would compile torch and transformers from source.
unexport PYTHONDONTWRITEBYTECODE
MAKEFLAGS += --no-print-directory

python_bin = $(SAMEBITS_CACHE)/venv/bin
comma = ,

# $(call configure,FOLDER,CMAKE_OPTIONS)
configure = cmake -S . -B $(1) -DSB_WERROR=$(WERROR) -DCMAKE_RULE_MESSAGES=OFF $(2) >/dev/null

# $(call compile,FOLDER,CMAKE_OPTIONS)
compile = $(call configure,$(1),$(2)) && \
          echo "Building in $(1)" && cmake --build $(1) --parallel $(JOBS) >/dev/null

# $(call run_tests,FOLDER,PYTEST_OPTIONS)
run_tests = (cd $(1) && ctest --output-on-failure --no-tests=error --parallel $(JOBS)) && \
            SAMEBITS_BUILD=$(1) SAMEBITS_LLAMA_TOOLS=$(SAMEBITS_LLAMA_TOOLS) \
            $(python_bin)/pytest -q --numprocesses $(JOBS) --dist loadfile $(2)

# $(call sanitize,NAME,SANITIZERS,MORE_OF_THE_MARKER_EXPRESSION)
sanitize = $(call compile,$(BUILD)/$(1),-DSB_TESTS=ON -DCMAKE_C_COMPILER=clang -DSB_SANITIZE=$(2)) && \
           $(call run_tests,$(BUILD)/$(1),-m 'not real_model and not slow $(3)')

.PHONY: all demo test sanitize fuzz lint bench wheel deb test-deb test-packages clean

all:
	@scripts/install build
	@$(call compile,$(BUILD))

demo: all
	@scripts/install demo
	@SAMEBITS_BUILD=$(BUILD) bench/feynman --demo

test:
	@scripts/install test
	@$(call compile,$(BUILD),-DSB_TESTS=ON)
	@scripts/test-portability $(BUILD)
	@$(call run_tests,$(BUILD))

sanitize:
	@scripts/install sanitize
	@$(call sanitize,asan,address$(comma)undefined)
	@$(call sanitize,tsan,thread,and threaded)

fuzz:
	@scripts/install sanitize
	@$(call configure,$(BUILD)/fuzz,-DSB_TESTS=ON -DSB_FUZZ=ON -DCMAKE_C_COMPILER=clang \
	    -DSB_SANITIZE=address$(comma)undefined)
	@echo "Building in $(BUILD)/fuzz"
	@cmake --build $(BUILD)/fuzz --parallel $(JOBS) --target fuzzers >/dev/null
	@SAMEBITS_BUILD=$(BUILD)/fuzz PYTHONPATH=tests/python $(python_bin)/python tests/fuzz/run.py \
	    --seconds $(FUZZ_SECONDS) --jobs $(JOBS) $(FUZZ_TARGETS)

lint:
	@scripts/install lint
	@$(call configure,$(BUILD),-DSB_TESTS=ON)
	@scripts/lint $(BUILD) $(python_bin)

bench: all
	@scripts/install bench
	@SAMEBITS_BUILD=$(BUILD) $(SAMEBITS_CACHE)/bench-venv/bin/python -m bench.speed.against_llama_cpp \
	    --chart $(BUILD)/speed.svg --save $(BUILD)/speed.json

wheel:
	@scripts/install wheel
	@rm -f dist/samebits-*.whl
	@scripts/build-wheel $(SAMEBITS_CACHE)/wheel-venv/bin dist

deb: all
	@scripts/install deb
	@rm -f $(BUILD)/samebits_*.deb dist/samebits_*.deb
	@cd $(BUILD) && cpack >/dev/null
	@mkdir -p dist && mv $(BUILD)/samebits_*.deb dist && ls dist/samebits_*.deb

test-deb: deb
	@scripts/install test
	@SAMEBITS_BUILD=$(BUILD) SAMEBITS_TEST_DEB=$$(ls dist/samebits_*.deb) \
	    $(python_bin)/pytest -q tests/python/test_package_install.py

test-packages: wheel test-deb
	@scripts/test-package "$(CURDIR)"/dist/samebits-*.whl
	@scripts/test-package "git+file://$(CURDIR)"

clean:
	rm -rf $(BUILD)
