"""The sizes past which a file is refused, before memory is spent on it."""

import math
from collections.abc import Sequence

from mercer._machine.memory import usable_memory
from mercer.io.errors import ReadError

MAX_SPARSE_FEATURES = 10_000_000
MAX_TABLE_COLUMNS = 100_000
MAX_LINE_LENGTH = 64 << 20
# Deflate cannot pack more than 1,032 bytes into one, so no honest array is past both of these.
_VALUES_PER_BYTE = 2_000
_ALWAYS_CREDIBLE = 10_000_000


def check_declared(shape: Sequence[int], what: str, file_size: int | None = None) -> None:
    """Refuse an array that a file of this size cannot hold, or that cannot fit in memory as float64."""
    n_values = math.prod(max(int(length), 1) for length in shape)
    size = " x ".join(f"{length:,}" for length in shape)
    if file_size is not None and n_values > max(_ALWAYS_CREDIBLE, _VALUES_PER_BYTE * file_size):
        raise ReadError(f"{what} is declared as {size} values, too large for a file of {file_size:,} bytes.")
    check_memory(8 * n_values, f"{what} is too large: {size} values")


def check_memory(n_bytes: int, what: str) -> None:
    if n_bytes > usable_memory():
        raise ReadError(
            f"{what} would need {n_bytes / 2**30:,.1f} GB, and this process may use {usable_memory() / 2**30:,.1f} GB."
        )


def check_width(n_features: int, limit: int) -> None:
    if n_features > limit:
        raise ReadError(f"There are {n_features:,} columns, too many: the limit is {limit:,}.")
