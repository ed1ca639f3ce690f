import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mercer.kernels.matrix import MatrixGram


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@given(seed=st.integers(0, 999), size=st.integers(1, 200), count=st.integers(1, 300), is_sorted=st.booleans())
def test_a_block_holds_the_values_that_numpy_picks(dtype, seed, size, count, is_sorted):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(size, size)).astype(dtype)
    rows, columns = rng.integers(size, size=7), rng.integers(size, size=count)
    columns = np.sort(columns) if is_sorted else columns
    block = MatrixGram(matrix, dtype).block(rows, columns, dtype)
    np.testing.assert_array_equal(block[:, :count], matrix[np.ix_(rows, columns)])
