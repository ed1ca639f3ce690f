"""Parquet files of numbers, as runs of row groups."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from mercer._conventions.spelling import natural_order


class ParquetTable:
    """A file, or a folder of them. Every column is a feature, but for the target, the weights and a saved index."""

    def __init__(self, path: Any, target: Any, weights: Any) -> None:
        path = Path(path).absolute()  # a worker's own folder may be another
        self.files = sorted(path.glob("[!_.]*"), key=natural_order) if path.is_dir() else [path]
        if not self.files or any(file.is_dir() for file in self.files):
            raise ValueError(f"{path} must hold Parquet files directly, with no partitions.")
        schema = _metadata(self.files[0]).schema.to_arrow_schema()
        named = [*(target if isinstance(target, list | tuple) else [target]), *([] if weights is None else [weights])]
        if not all(isinstance(name, str) and name in schema.names for name in named):
            raise ValueError(f"With Parquet files, y and sample_weight must name some of the columns {schema.names}.")
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.target, self.weights = target, weights
        self.features = [name for name in schema.names if name not in named and name not in index]
        self.columns = [*self.features, *dict.fromkeys(named)]
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
        if others := [name for name in self.features if not any(is_a(schema.field(name).type) for is_a in kinds)]:
            raise ValueError(f"The columns {others} of {path} do not hold numbers. Encode them first.")
        if not self.features:
            raise ValueError(f"{path} has no features, only a target.")

    def runs(self, enough: int) -> Iterator[tuple[int, Callable[[], tuple[Any, ...]]]]:
        """For each run of about ``enough`` rows: its first row's number, and what reads its X, y and weights."""
        first = 0
        for file in self.files:
            metadata, groups, length = _metadata(file), [], 0
            if missing := set(self.columns) - set(metadata.schema.names):
                raise ValueError(f"{file} lacks the columns {sorted(missing)}, which {self.files[0].name} has.")
            for group in range(metadata.num_row_groups):
                groups.append(group)
                length += metadata.row_group(group).num_rows
                if length >= enough or (length and group + 1 == metadata.num_row_groups):
                    yield first, functools.partial(self._read, file, groups)
                    first, groups, length = first + length, [], 0
        if not first:
            raise ValueError(f"The Parquet files in {self.files[0].parent} have no rows.")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"files": []}  # a task needs only its own

    def _read(self, file: Path, groups: list[int]) -> tuple[Any, ...]:
        with pyarrow.parquet.ParquetFile(file) as opened:
            table = opened.read_row_groups(groups, self.columns, use_threads=False)
        if gaps := [name for name in self.columns if table[name].null_count]:
            raise ValueError(f"The columns {gaps} of {file} have missing values.")

        def values(names: Any) -> np.ndarray:
            # Calling itself would make a cycle, which keeps the table until the next full collection.
            if isinstance(names, str):
                return table[names].to_numpy()
            return np.column_stack([table[name].to_numpy() for name in names])

        return values(self.features), values(self.target), self.weights and values(self.weights)


def _metadata(file: Path) -> Any:
    try:
        return pyarrow.parquet.read_metadata(file)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{file} is not a Parquet file: {error}") from None
