PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLDEST = build/oldest

.PHONY: demo test test-bounds test-oldest test-avx2 test-generic lint docs bench

demo: $(VENV)/installed
	mkdir -p build
	$(BIN)/python -c "from sklearn.datasets import load_digits; load_digits(as_frame=True).frame.to_csv('build/digits.csv', index=False)"
	$(BIN)/mercer fit build/digits.csv --image-shape 8x8 --out build/digits.mercer --report build/digits.html

# Each test process gets one BLAS thread, or they would fight over the cores.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile
COMPILED = bayes cluster decomposition dual feature_selection filters gate kernel_ridge kernels linalg linear_model svm

test: $(VENV)/installed-test
	$(PYTEST)

# The families that have compiled code, with every access to an array checked.
test-bounds: $(VENV)/installed-test
	MERCER_BOUNDS_CHECKS=1 $(PYTEST) $(addprefix tests/,$(COMPILED))

# The next three compile everything that they use afresh, so each is one process on a slice of the tests.
VECTOR_TESTS = \
	tests/cluster/test_kmeans.py::test_every_step_is_scikit_learns \
	tests/kernels/test_matrix.py \
	tests/linalg/test_dense.py \
	tests/linalg/test_symmetric.py \
	tests/svm/test_drop_in.py::test_fits_agree_with_libsvm
LIBRARY_TESTS = \
	tests/cli/test_writing.py \
	$(addprefix tests/io/test_,arff.py columns.py formats.py models.py text_tables.py typed_tables.py) \
	tests/model_selection/test_search.py \
	tests/preprocessing/test_tables.py \
	tests/qp/test_solve.py \
	tests/report \
	tests/svm/test_drop_in.py::test_scikit_learns_own_tests

# With the oldest release that pyproject.toml allows of each dependency.
test-oldest: $(OLDEST)/installed
	OPENBLAS_NUM_THREADS=1 $(OLDEST)/bin/pytest -q --disable-warnings $(LIBRARY_TESTS)

test-avx2: $(VENV)/installed-test
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q $(VECTOR_TESTS)

test-generic: $(VENV)/installed-test
	NUMBA_CPU_NAME=generic OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q $(VECTOR_TESTS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# This also runs the worked examples and the page on plots, to draw their pictures.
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

$(OLDEST)/installed: pyproject.toml .ci/oldest.py
	$(PYTHON) -m venv --clear $(OLDEST)
	$(PYTHON) .ci/oldest.py > $(OLDEST)/floors.txt
	$(OLDEST)/bin/pip install --quiet --no-compile --constraint $(OLDEST)/floors.txt --editable . hypothesis openpyxl pytest
	touch $@
