PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-bounds lint docs bench

demo: $(VENV)/installed
	mkdir -p build
	$(BIN)/python -c "from sklearn.datasets import load_digits; load_digits(as_frame=True).frame.to_csv('build/digits.csv', index=False)"
	$(BIN)/mercer fit build/digits.csv --image-shape 8x8 --out build/digits.mercer --report build/digits.html

# Each test process gets one BLAS thread, or they would fight over the cores.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile
COMPILED = bayes cluster decomposition dual filters gate kernels linalg linear_model svm

test: $(VENV)/installed-test
	$(PYTEST)

# The families that have compiled code, with every access to an array checked.
test-bounds: $(VENV)/installed-test
	MERCER_BOUNDS_CHECKS=1 $(PYTEST) $(addprefix tests/,$(COMPILED))

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/installed-dev
	$(BIN)/mkdocs build --strict --quiet

bench: $(VENV)/installed-bench
	$(BIN)/python benchmarks/svm.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
