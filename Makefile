# ONNX Runtime has no build for Python 3.15.
PYTHON ?= python3.14
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest
# uv installs no bytecode. Unless Python may cache it, each of the tests' subprocesses compiles PyTorch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: check demo programs test test-fpga test-main weights

demo: .venv/base
	$(BIN)/partsight demo

# With --jobs 2, the checks and then the FPGA tests, which use one core each, run beside the other tests.
test: test-main check test-fpga

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test-main: .venv/dev .venv/pyniryo programs
	$(PYTEST) --numprocesses 2 --dist loadfile --ignore tests/fpga --durations 10

test-fpga: .venv/dev programs
	$(PYTEST) tests/fpga

weights: .venv/dev
	$(BIN)/python -m partsight.training "$(POOL)" build/weights

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# pip takes minutes to unpack PyTorch.
.venv/dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --editable ".[dev,fpga,inventree,mesh,robot,train,web]"
	touch .venv/base $@

# The reference client for one test. It is GPL, so it stays off the path of everything else.
.venv/pyniryo: | .venv/dev
	$(INSTALL) --no-deps --target $@ pyniryo==1.2.5

# The tests drive real browsers, a real broker and a second Verilog simulator, and shape Kannada.
PACKAGES := chromium chromium-driver firefox-esr mosquitto iverilog fonts-knda libfribidi0
programs:
	@(PATH="$$PATH:/usr/sbin"; for name in chromium chromedriver firefox-esr mosquitto iverilog; do command -v $$name >/dev/null || exit 1; done) \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq -y --no-install-recommends $(PACKAGES) >/dev/null; } \
	|| { echo "The tests need some programs. On Debian: sudo apt-get install $(PACKAGES)"; exit 1; }
