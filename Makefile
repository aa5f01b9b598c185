# Each target does its own set-up. Paddle has no build for Python 3.14 or 3.15, and PaddleSeg needs
# NumPy 1, which ends at 3.12. So .venv has that version, whatever the default is.
PYTHON ?= $(shell for python in python3.12 "$$(pyenv prefix 3.12 2>/dev/null)/bin/python3.12"; do \
	"$$python" -c '' 2>/dev/null && echo "$$python" && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
# Paddle for the CPU would overwrite the files of a CUDA build.
PADDLE = $(if $(wildcard $(VENV)/lib/*/site-packages/paddlepaddle_gpu-*),gpu,cpu)
DEMO := output/demo/$(shell date +%Y%m%d-%H%M%S)
LOGDIR ?= output
PORT ?= 8040

.PHONY: help install demo board test lint docs lock benchmark peers

help:
	@echo "make demo       train on generated scenes, score them and draw pictures"
	@echo "make board      show the runs under LOGDIR=$(LOGDIR) in VisualDL"
	@echo "make test       run the tests (ARGS go to pytest)"
	@echo "make lint       run ruff and mypy"
	@echo "make docs       build the API reference into site/"
	@echo "make lock       write constraints.txt with the newest versions that fit"
	@echo "make benchmark  measure the speed beside the peers (ARGS=--help lists the options)"
	@echo "make install    only set up $(VENV)"

install: $(VENV)/.installed

$(BIN)/pip .venv-peers/bin/pip:
	$(if $(PYTHON),,$(error Paddle needs Python 3.12. See docs/install.md, or name one: make PYTHON=/path/to/python))
	$(PYTHON) -m venv $(@:/bin/pip=)

# A server has no libGL, which OpenCV's usual build needs; the headless build is the same without it.
$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install -c constraints.txt -e ".[$(PADDLE),onnx,dev]"
	$(BIN)/python -c "import cv2" 2>/dev/null || $(BIN)/python -m pip install --force-reinstall \
		--no-deps $$($(BIN)/python -m pip freeze | sed -n 's/^opencv-python==/opencv-python-headless==/p')
	touch $@

demo: install
	$(BIN)/python tools/train.py -c configs/quick_start.yml --save_dir $(DEMO) $(ARGS)
	$(BIN)/python -c "from ppseg_repro.data.scenes import GeneratedScenes; \
		GeneratedScenes(mode='test').write('$(DEMO)/scenes')"
	$(BIN)/python tools/predict.py --model_path $(DEMO)/best_model \
		--image_path $(DEMO)/scenes/images --save_dir $(DEMO)/edges --also mask overlay
	$(BIN)/python tools/eval_bsds.py --pred $(DEMO)/edges --gt $(DEMO)/scenes/truth --nms \
		--save_dir $(DEMO)/scores
	@echo "Pictures are in $(DEMO)/edges. 'make board' shows the training curves."

board: install
	$(BIN)/ppseg-repro board --logdir "$(LOGDIR)" --port $(PORT)

# Idle OpenMP threads must sleep, or they take the cores from the other process.
test: install
	KMP_BLOCKTIME=0 $(BIN)/python -m pytest -n auto --maxprocesses 2 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: install
	$(BIN)/mkdocs build

# Paddle is left out: the extras choose its build and its version.
lock: | $(BIN)/pip
	$(BIN)/python -m pip install uv
	$(BIN)/uv pip compile pyproject.toml --extra cpu --extra onnx --extra dev --universal \
		--python-version 3.12 --no-emit-package paddlepaddle --no-annotate --upgrade --quiet \
		--system-certs --custom-compile-command "make lock" --output-file constraints.txt

benchmark: install
	$(BIN)/python -m benchmarks $(ARGS)

peers: .venv-peers/.installed

.venv-peers/.installed: pyproject.toml | .venv-peers/bin/pip
	.venv-peers/bin/python -m pip install "pip>=25.1"
	.venv-peers/bin/python -m pip install --group peers
	touch $@
