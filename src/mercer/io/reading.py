"""From a path to its format's reader."""

import contextlib
import importlib
import itertools
import os
import re
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mercer._conventions.pixels import IMAGE_SUFFIXES
from mercer.io import arrays
from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import Fix, ReadError
from mercer.io.finishing import finish, starts_with_names
from mercer.io.options import ReadOptions
from mercer.io.source import Source

CHUNK_BYTES = 16 << 20
_SUFFIXES = {
    "arff": ".arff",
    "hdf5": ".h5 .hdf5",
    "idx": ".idx",
    "images": " ".join([".tar .tgz .zip", *IMAGE_SUFFIXES]),
    "libsvm": ".libsvm .svm .svmlight",
    "mat": ".mat",
    "npy": ".npy",
    "npz": ".npz",
    "parquet": ".parquet .pq",
    "video": ".avi .mp4 .m4v .mov .mkv .webm .mpg .mpeg .wmv",
    "xlsx": ".xlsx .xlsm .xls .xlsb .ods",
}
_FIRST_BYTES = {
    "mat": rb"MATLAB \d\.\d MAT",
    "hdf5": rb"\x89HDF",
    "npy": rb"\x93NUMPY",
    "parquet": rb"PAR1\x15",
    "idx": rb"\x00\x00[\x08\x09\x0b-\x0e][\x01-\x04]",
}
_LIBSVM_LINE = re.compile(r"[-+\d.,eE]+(\s+qid:\d+)?(\s+\d+:[-+.\w]+)+(\s|$)")
_VARIABLE_FORMATS = ("mat", "hdf5", "npy", "npz", "idx")
_DECODERS = re.compile(
    r"_?(gzip|zlib|bz2|lzma|zipfile|tarfile|h5py|PIL|av|python_calamine|pyo3_runtime|xml|scipy\.io|"
    r"scipy\.sparse\._matrix_io|numpy\.lib\._?(format|npyio)\w*|pyarrow\._?(csv|parquet))\b"
)


def read(
    path: str | os.PathLike[str], *, labelled: bool | None = None, like: Layout | None = None, **options: Any
) -> Dataset:
    """Read the samples in a file, or in a folder of images.

    Parameters
    ----------
    path : path
    labelled : bool, optional
        By default the target is found if there is one; in a table it is the last column, unless a name such
        as "label" marks another. True insists on a target. False takes one only where the file marks it or
        ``target`` names it. Rows without a target value are dropped, unless this is False, or is left out
        while ``like`` is given.
    like : Layout, optional
        The ``layout`` of the training data. The features then have its columns, order and kinds, the
        target is read if the file has it, and the options given in training hold where this file fits them.
    **options
        See `ReadOptions`. None stands for an option's default.

    Returns
    -------
    Dataset

    Raises
    ------
    ReadError
        If the file is faulty or ambiguous. The message names the option that settles an ambiguity.
    """
    (data,) = _as_remembered(path, Source(Path(path), ReadOptions(**options), labelled, like or {}))
    return data


def read_chunks(
    path: str | os.PathLike[str], like: Layout, *, chunk_bytes: int = CHUNK_BYTES, **options: Any
) -> Iterator[Dataset]:
    """Read a file for prediction piece by piece, keeping every row and the order of rows.

    Text tables, LIBSVM text, Parquet and ``.npy`` may be larger than memory; other formats come as one piece.

    Parameters
    ----------
    path : path
    like : Layout
        The ``layout`` of the training data.
    chunk_bytes : int
        About how much of the file goes into a piece.
    **options
        See `ReadOptions`.

    Yields
    ------
    Dataset
        Each note comes once, with the first piece that it concerns.
    """
    source = Source(Path(path), ReadOptions(**options), None, like or {}, chunk_bytes)
    if source.options.labels is not None:
        raise ReadError(f"{os.fspath(path)}: A file of labels cannot be read in pieces.")
    told: set[str] = set()
    for data in _as_remembered(path, source):
        data.notes = [note for note in data.notes if note not in told]
        told.update(data.notes)
        yield data


def table_extent(path: str | os.PathLike[str], **options: Any) -> tuple[int, int] | None:
    """About how many rows a text or Parquet table has, and how many bytes unpacked. None for any other format."""
    source, n_rows, n_bytes = Source(Path(path), ReadOptions(**options)), 0, 0
    with _naming(path):
        if (name := _format(source)) == "parquet":
            from pyarrow.parquet import read_metadata

            files = source.path.glob("[!_.]*") if source.path.is_dir() else [source.path]
            for metadata in map(read_metadata, filter(Path.is_file, files)):
                n_rows, n_bytes = n_rows + metadata.num_rows, n_bytes + 8 * metadata.num_rows * metadata.num_columns
        elif name == "table":
            with source.binary() as stream:
                while block := stream.read(CHUNK_BYTES):
                    n_rows, n_bytes = n_rows + (block.count(b"\n") or block.count(b"\r")), n_bytes + len(block)
    return (n_rows, n_bytes) if n_bytes else None


def read_apart(
    path: str | os.PathLike[str], *, labelled: bool, chunk_bytes: int = CHUNK_BYTES, **options: Any
) -> Iterator[Dataset]:
    """A table's pieces, each with the layout that it alone shows. Unless ``labelled``, every column is a feature."""
    options |= {} if labelled else {"target": None}
    source = Source(Path(path), ReadOptions(**options), labelled, chunk_bytes=chunk_bytes, is_one_array=not labelled)
    return _as_remembered(path, source)


def read_array(path: str | os.PathLike[str], **options: Any) -> np.ndarray:
    """Read one array in its own shape: a signal, a matrix, an image or a clip.

    Parameters
    ----------
    path : path
    **options
        See `ReadOptions`; ``variable`` chooses among several arrays.

    Returns
    -------
    ndarray of float64
        A single row or column comes as a vector, an image file as (height, width[, 3]), and a folder of
        images or a video with the images along the first axis.
    """
    source = Source(Path(path), ReadOptions(**options), labelled=False, is_one_array=True)
    with _naming(path):
        if (name := _format(source)) in _VARIABLE_FORMATS:
            return arrays.one_array(source, _reader(name).variables(source))
        (data,) = _reader(name).datasets(source)
        if name in ("images", "video"):
            return data.images().squeeze()
        if name == "libsvm":
            return data.features.toarray()
        for column, kind in data.layout["columns"].items():
            if kind in ("text", "date"):
                raise ReadError(f"Column {column!r} does not hold numbers.", Fix("drop", column, "to leave it out"))
        return np.atleast_1d(data.features.to_numpy(float, copy=True).squeeze())


def _as_remembered(path: str | os.PathLike[str], source: Source) -> Iterator[Dataset]:
    """The pieces of the first reading that fits the training data. If none does, the plainest one's error."""
    failures, n_done = [], 0
    for remembered in source.readings():
        trial = replace(source, options=replace(source.options, **remembered), notes=[])
        try:
            with _naming(path):
                may_have_names = remembered.get("header") == 0 and not source.is_alike("header")
                for data in itertools.islice(_datasets(trial), n_done, None):
                    if may_have_names and not n_done and starts_with_names(data):
                        raise ReadError("The first row may hold column names.", Fix("header", 1), Fix("header", 0))
                    n_done += 1
                    yield data
            return
        except ReadError as error:
            asked = {fix.option for fix in error.fixes} - {"separator"}
            if n_done and "encoding" not in asked:  # Only an encoding can change without moving the rows.
                raise
            failures.append((any(map(source.remembered, asked)), len(remembered), error))
    raise min(failures, key=lambda failure: failure[:2])[2]


def _datasets(source: Source) -> Iterator[Dataset]:
    name = _format(source)
    if source.options.labels is not None:
        source.labels = _read_labels(Path(source.options.labels), source.options.encoding)
    if name in _VARIABLE_FORMATS:
        pieces = arrays.datasets(source, _reader(name).variables(source), matlab=name == "mat")
    else:
        pieces = _reader(name).datasets(source)
    empty = True
    for data in pieces:
        if data.features.shape[0]:
            empty = False
            yield finish(data, source)
    if empty:
        raise ReadError("There are no rows of data.")


def _read_labels(path: Path, encoding: str | None) -> np.ndarray:
    with _naming(path):
        source = Source(path, ReadOptions(encoding=encoding), labelled=False, is_one_array=True)
        if (name := _format(source)) in _VARIABLE_FORMATS:
            return arrays.only_vector(_reader(name).variables(source))
        (data,) = _reader(name).datasets(source)
        if data.features.shape[1] != 1 or not hasattr(data.features, "iloc"):
            raise ReadError(f"A file of labels has one column, and this has {data.features.shape[1]:,}.")
        return data.features.iloc[:, 0].to_numpy()


def _reader(name: str) -> Any:
    """A module with ``datasets(source)``, or for formats that hold named arrays ``variables(source)``."""
    module = {"table": "delimited", "npz": "npy"}.get(name, name)
    return importlib.import_module(f"mercer.io.formats.{module}")


def _format(source: Source) -> str:
    if source.path.is_dir():
        return "parquet" if source.suffix == ".parquet" or any(source.path.glob("*.parquet")) else "images"
    if not source.path.is_file():
        raise ReadError("This is a pipe or device, not a file." if source.path.exists() else "There is no such file.")
    if not source.size:
        raise ReadError("The file is empty.")
    if source.options.format:
        return source.options.format
    with source.binary() as stream:
        start = stream.read(16)
    named = [name for name, pattern in _FIRST_BYTES.items() if re.match(pattern, start)]
    named += [name for name, suffixes in _SUFFIXES.items() if source.suffix in suffixes.split()]
    if named:
        return named[0]
    with source.text() as stream:
        lines = [line.strip() for line in stream.read(1 << 16).splitlines()]
    lines = [line for line in lines if line and line[0] not in "#%"][:100]
    if lines and lines[0].lower().startswith("@relation"):
        return "arff"
    # A line may be a label alone. Times of day, as in "1 10:30 5", are no index and value.
    pairs = [line.split("#")[0] for line in lines if len(line.split()) > 1]
    libsvm = [line for line in pairs if _LIBSVM_LINE.match(line) and ":" in line.split()[-1]]
    return "libsvm" if 2 * len(libsvm) >= len(pairs) > 0 else "table"


@contextlib.contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Put the file's name before any cause, and report what a format's library raises as a `ReadError`."""
    try:
        yield
    except ReadError as error:
        error.cause = f"{os.fspath(path)}: {error.cause}"
        raise
    except UnicodeError as error:
        raise ReadError(
            f"{os.fspath(path)}: This is not text in the encoding {getattr(error, 'encoding', 'given')}.",
            Fix("encoding", "cp1252", "or the encoding that it was saved in"),
        ) from error
    except BaseException as error:
        if not _is_damage(error):
            raise
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise ReadError(f"{os.fspath(path)}: The file is damaged or cannot be read ({reason}).") from error


def _is_damage(error: BaseException) -> bool:
    """On a damaged file a decoder raises nearly anything, so what counts is where the error comes from."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    called = itertools.takewhile(lambda module: not module.startswith("mercer."), reversed(modules))
    home = type(error).__module__
    is_parquets = home.startswith(("pyarrow", "json")) and "mercer.io.formats.parquet" in modules
    if isinstance(error, OSError) or is_parquets or _DECODERS.match(home):
        return True
    is_fault = isinstance(error, Exception) and not isinstance(error, MemoryError | ImportError)
    return is_fault and any(map(_DECODERS.match, called))
