# A thin front over the CMake presets. Each target installs what it needs; docs/building.md has more.

PREFIX ?= /usr/local
VENV ?= .venv
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 1200
FORMATS ?= armnn onnx tflite tosa ulna npy

TOOLS := $(abspath $(VENV))/bin
FRAMEWORKS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ulna/frameworks
LANGUAGE_CACHE := $(dir $(FRAMEWORKS))language
IN_BUILD := PYTHONPATH="$(CURDIR)/build/test/python" "$(TOOLS)/python"
SOURCES = git ls-files -z --cached --others --exclude-standard '*.cpp' '*.hpp' '*.c' '*.h'
# Those that have much code for AArch64 alone.
ARM_SOURCES := $(addprefix backends/cpu/kernels/,aarch64 isa.cpp generic/byte_dots.cpp generic/float_dots.cpp generic/short_dots.cpp)

# Clones in different folders then share compiled objects.
export CCACHE_BASEDIR ?= $(CURDIR)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)
ifdef ULNA_MODELS
override ULNA_MODELS := $(abspath $(ULNA_MODELS))
export ULNA_MODELS
endif

# Each build and test run already uses every core.
.NOTPARALLEL:
.PHONY: release-configure release build-deps deps dev demo install wheel aarch64-configure aarch64 armv7 manylinux sdist packages lint format clean \
        test test-asan test-tsan test-aarch64 test-armv7 test-arm-kernels test-old-x86 test-oclgrind test-slow test-all \
        test-clang test-damaged test-damaged-models fuzz \
        bench bench-arm bench-kernels bench-options bench-cache bench-delegate bench-dynamic bench-opencl bench-tosa bench-models \
        bench-operators bench-scale bench-language language-tools frameworks demo-model

release-configure: build-deps
	cmake --preset release --log-level=WARNING

release: release-configure
	cmake --build build/release

build-deps:
	@scripts/apt.sh requirements/debian-build.txt

deps:
	@scripts/apt.sh requirements/debian-build.txt requirements/debian-dev.txt
	@scripts/venv.sh "$(VENV)" requirements/dev.txt --no-deps
	@scripts/venv.sh "$(VENV)/tosa" requirements/tosa.txt --no-deps

dev: deps
	cmake --preset test --log-level=WARNING -DPython_EXECUTABLE="$(TOOLS)/python"
	cmake --build build/test

# The shell reads these from the environment, unexpanded, so any file name is safe.
$(foreach file,MODEL INPUT LABELS,$(eval override export $(file) := $$(value $(file))))
# The demo's own model takes pixels from 0 to 1, unless ARGS says otherwise or INPUT is no picture.
DEMO_PIXELS = $(if $(filter --pixels% --mean% --std% %.npy %.txt %.csv,$(ARGS) $(INPUT)),,--pixels unit)
demo: release-configure
	cmake --build build/release --target $(if $(findstring opencl,$(ARGS))$(findstring gles,$(ARGS)),all,ulna_cli)
ifdef MODEL
	@build/release/bin/ulna run "$$MODEL" $${INPUT:+"$$INPUT"} $${LABELS:+--labels "$$LABELS"} $(ARGS) || { \
	  echo 'With make, flags go in ARGS, as in: make demo MODEL=... INPUT=... ARGS="--pixels imagenet"' >&2; \
	  exit 1; }
else
	build/release/bin/ulna run examples/demo/digits.onnx "$${INPUT:-examples/demo/digit.png}" \
	  --labels examples/demo/labels.txt --top 3 $(DEMO_PIXELS) $(ARGS)
endif

# The pkg-config file finds its prefix by itself, so one build serves any.
install: release
	cmake --install build/release --prefix "$(PREFIX)"

wheel: deps
	"$(TOOLS)/pip" wheel --no-deps --no-build-isolation --wheel-dir dist .

aarch64-configure: build-deps
	@scripts/apt.sh requirements/debian-aarch64.txt
	@scripts/sysroot.sh arm64 build/sysroot requirements/debian-sysroot.txt
	cmake --preset aarch64 --log-level=WARNING

aarch64: aarch64-configure
	cmake --build build/aarch64

armv7: build-deps
	@scripts/apt.sh requirements/debian-armv7.txt
	@scripts/sysroot.sh armhf build/sysroot-armhf requirements/debian-sysroot.txt
	cmake --preset armv7 --log-level=WARNING
	cmake --build build/armv7

manylinux: deps aarch64-configure
	scripts/wheels.sh x86_64 $(PYTHONS)
	scripts/wheels.sh aarch64 $(PYTHONS)

sdist: deps
	@scripts/venv.sh build/manylinux/tools requirements/packaging.txt
	build/manylinux/tools/bin/python -m build --sdist --outdir dist .

packages: release aarch64 armv7 manylinux sdist
	cpack --config build/release/CPackConfig.cmake -B dist
	cpack --config build/aarch64/CPackConfig.cmake -B dist
	cpack --config build/armv7/CPackConfig.cmake -B dist

test: dev
	ctest --test-dir build/test --parallel $(JOBS) --output-on-failure --no-tests=error
	$(IN_BUILD) -m pytest -q -m "not slow and not emulated" --seeds=build/seeds $(ARGS)

test-asan test-tsan: test-%: deps
	cmake --preset $* --log-level=WARNING
	cmake --build build/$*
	ctest --test-dir build/$* --parallel $(JOBS) --output-on-failure --no-tests=error

# The tests leave their small models there.
build/seeds:
	$(MAKE) test

test-damaged: deps build/seeds
	cmake --preset asan --log-level=WARNING
	cmake --build build/asan --target damaged_copies
	build/asan/tests/fuzz/damaged_copies 5000 build/findings build/seeds

test-damaged-models: dev
	build/test/tests/fuzz/damaged_copies 5000 build/findings "$${ULNA_MODELS:?name a folder of models}"

fuzz: deps build/seeds
	@scripts/apt.sh requirements/debian-clang.txt
	cmake --preset fuzz --log-level=WARNING
	cmake --build build/fuzz
	printf '%s\n' $(FORMATS) | xargs -P $(JOBS) -I FORMAT scripts/fuzz.sh FORMAT $(FUZZ_SECONDS)

test-clang: build-deps
	@scripts/apt.sh requirements/debian-clang.txt
	cmake --preset clang --log-level=WARNING
	cmake --build build/clang --target ulna_cli
	build/clang/bin/ulna compare examples/demo/digits.onnx

test-aarch64: dev aarch64
	"$(TOOLS)/python" scripts/check_loops.py build/test build/aarch64
	ctest --test-dir build/aarch64 --parallel $(JOBS) --output-on-failure --no-tests=error
	$(IN_BUILD) -m pytest -q -m "emulated and not armv7" $(ARGS)

test-armv7: dev armv7
	ctest --test-dir build/armv7 --parallel $(JOBS) --output-on-failure --no-tests=error
	$(IN_BUILD) -m pytest -q -m armv7 $(ARGS)

test-arm-kernels: aarch64-configure
	cmake --build build/aarch64 --target cpu_test
	ctest --test-dir build/aarch64 -R '^cpu@' --parallel $(JOBS) --output-on-failure --no-tests=error

test-old-x86: dev
	@scripts/apt.sh requirements/debian-aarch64.txt
	printf '%s\n' qemu64 Haswell | xargs -P $(JOBS) -I CPU \
	  qemu-x86_64 -cpu CPU build/test/tests/cpu_test --gtest_brief=1

# Oclgrind only prints what it finds, and aborts if two threads launch kernels at once.
test-oclgrind: dev
	@scripts/apt.sh requirements/debian-oclgrind.txt
	ULNA_TEST_WORK=100000 oclgrind --data-races --check-api --log build/oclgrind.log \
	  build/test/tests/devices_test --gtest_brief=1 --gtest_filter=-*FailuresAreErrors:*ThreadsShareAPlan:*LongLoops*:*AGrid*
	! grep . build/oclgrind.log

test-slow: dev
	@scripts/apt.sh requirements/debian-browser.txt
	@scripts/venv.sh "$(VENV)/heavy" requirements/heavy.txt
	@scripts/venv.sh "$(VENV)/applications" requirements/applications.txt --no-deps
	$(IN_BUILD) -m pytest -q -m slow $(ARGS)

test-all: test test-asan test-damaged test-tsan test-clang test-aarch64 test-armv7 test-old-x86 test-oclgrind test-slow

# clang-tidy needs the headers that the build generates.
lint: dev aarch64-configure
	$(SOURCES) | xargs -0 clang-format-19 --dry-run --Werror
	"$(TOOLS)/ruff" format --check
	"$(TOOLS)/ruff" check
	"$(TOOLS)/mypy"
	"$(TOOLS)/python" scripts/tidy.py --jobs $(JOBS)
	"$(TOOLS)/python" scripts/tidy.py --jobs $(JOBS) --build build/aarch64 $(ARM_SOURCES)

format: deps
	$(SOURCES) | xargs -0 clang-format-19 -i
	"$(TOOLS)/ruff" format

bench: dev
	$(IN_BUILD) bench/compare.py $(ARGS)

bench-kernels: dev
	build/test/bin/ulna_bench_kernels $(ARGS)

bench-options: dev
	$(IN_BUILD) bench/options.py $(ARGS)

bench-cache: dev
	$(IN_BUILD) bench/cache.py $(ARGS)

bench-delegate: dev
	$(IN_BUILD) bench/delegate.py $(ARGS)

bench-arm: deps aarch64-configure
	cmake --preset test --log-level=WARNING -DPython_EXECUTABLE="$(TOOLS)/python"
	cmake --build build/test --target ulna_arm_counter
	cmake --build build/aarch64 --target ulna_arm_run
	"$(TOOLS)/python" bench/arm.py $(ARGS)

bench-dynamic: dev
	$(IN_BUILD) bench/dynamic.py $(ARGS)

bench-opencl: dev
	build/test/bin/ulna_bench_opencl
	$(IN_BUILD) bench/opencl.py $(ARGS)

bench-operators: dev
	$(IN_BUILD) bench/operators.py $(ARGS)

bench-scale: dev
	$(IN_BUILD) bench/scale.py $(ARGS)

bench-tosa: dev
	$(IN_BUILD) bench/tosa.py $(ARGS)

# llama.cpp is compiled here, for this processor.
language-tools: deps
	@CMAKE_ARGS="-DLLAVA_BUILD=OFF -DGGML_NATIVE=ON" scripts/venv.sh "$(LANGUAGE_CACHE)/tools" requirements/language.txt
	@scripts/venv.sh "$(LANGUAGE_CACHE)/optimum" requirements/optimum.txt --no-deps --upgrade \
	  --target "$(LANGUAGE_CACHE)/optimum/packages"

bench-language: dev language-tools
	PYTHONPATH="$(CURDIR)/build/test/python" "$(LANGUAGE_CACHE)/tools/bin/python" bench/language.py $(ARGS)

frameworks: deps
	@scripts/venv.sh "$(FRAMEWORKS)" requirements/frameworks.txt

bench-models: frameworks
	"$(FRAMEWORKS)/bin/python" bench/make_models.py $(ARGS)
	"$(FRAMEWORKS)/bin/python" bench/export_gpt2.py

demo-model: frameworks
	"$(FRAMEWORKS)/bin/python" examples/demo/train.py

clean:
	rm -rf build dist
