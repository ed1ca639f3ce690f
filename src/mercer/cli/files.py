"""The files that subcommands write, and the checks that come before any work."""

import contextlib
import csv
import functools
import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import IO, Any

from mercer.spreadsheets import inert

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_CELLS_AT_ONCE = 1 << 20


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse an output that would replace an input or another output, or that cannot be written."""
    sources = [path for path in inputs if path and path.exists()]
    targets = [path for path in outputs if path]
    for position, path in enumerate(targets):
        folder = path.resolve().parent
        if path.exists() and any(
            path.samefile(source) or path.resolve().is_relative_to(source.resolve()) for source in sources
        ):
            raise ValueError(f"{path} is an input, and would be overwritten. Choose another name.")
        if any(path.resolve() == other.resolve() for other in targets[:position]):
            raise ValueError(f"{path} is named for two outputs.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file to write.")
        if not path.exists() or path.is_file():
            if not folder.is_dir():
                raise ValueError(f"{path} cannot be written: there is no folder {folder}.")
            if not os.access(folder, os.W_OK):
                raise ValueError(f"{path} cannot be written: the folder is read-only.")
    if (redirected := _redirected_file()) and any(os.path.samestat(redirected, path.stat()) for path in sources):
        raise ValueError("Standard output is one of the input files. Send it elsewhere.")


def _redirected_file() -> os.stat_result | None:
    with contextlib.suppress(OSError):
        status = os.fstat(sys.stdout.fileno())
        return status if stat.S_ISREG(status.st_mode) else None
    return None


def check_suffix(path: Path | None, suffixes: Sequence[str]) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise ValueError(f"{path} must end in {' or '.join(suffixes)}.")


def named_after(data: Path, ending: str) -> Path:
    """A file in the current folder, named like the input without its extensions."""
    name = re.sub(r"\.(gz|bz2|xz)$", "", data.resolve().name)
    return Path(Path(name).stem + ending)


def write_csv(path: Path | None, pieces: Iterable[dict[str, Any]]) -> None:
    """Write runs of rows, each given as named columns, to the file, whole or not at all, or to standard output."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from mercer.io import atomic_write
    from mercer.threads import parallel_map

    stream: IO[str]
    with atomic_write(path, "w") if path else contextlib.nullcontext(sys.stdout) as stream:
        for position, columns in enumerate(pieces):
            if not position:
                stream.write(",".join(map(_field, columns)) + "\n")
            step = _CELLS_AT_ONCE // len(columns) + 1
            for start in range(0, max(map(len, columns.values())), step):
                fields = parallel_map(_fields, (values[start : start + step] for values in columns.values()))
                lines = pc.binary_join_element_wise(*fields, pa.scalar(",", pa.large_string()))
                stream.write("\n".join(lines.to_pylist()) + "\n")
        stream.flush()


def _fields(values: Any) -> Any:
    """A column as Arrow strings. Arrow spells numbers far faster than Python, but its writer would quote all text."""
    import numpy as np
    import pyarrow as pa

    column = np.asarray(values)
    # Whole floats may be class labels, which keep the spelling that the header gives them.
    if column.dtype.kind in "iu" or (column.dtype.kind == "f" and (column != np.rint(column)).any()):
        native = np.promote_types(column.dtype, np.float32 if column.dtype.kind == "f" else np.uint8)
        return pa.array(column.astype(native, copy=False)).cast(pa.large_string())
    return pa.array(map(functools.cache(_field), column.tolist()), pa.large_string())


def _field(value: Any) -> str:
    csv.writer(line := io.StringIO()).writerow([inert(value)])
    return line.getvalue().removesuffix("\r\n")


def write_plot(path: Path, draw: Callable[[Any], Any], size: tuple[float, float] = (7.4, 4.6)) -> None:
    """Save what ``draw(figure)`` draws."""
    from matplotlib.figure import Figure

    from mercer.io import atomic_write

    figure = Figure(figsize=size, layout="constrained")
    draw(figure)
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=150)
