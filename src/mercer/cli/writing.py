"""Writing a table in the format that its file's name gives."""

import contextlib
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t"}
_JSON = (".json", ".jsonl", ".ndjson")
_BINARY = (".xlsx", ".parquet", ".pq", ".npy", ".npz")
_COMPRESSED = (".gz", ".bz2", ".xz")
TABLE_SUFFIXES = (*_SEPARATORS, *_JSON, *_BINARY, *_COMPRESSED)
# Another program would take CSV under one of these names for a damaged file.
_NOT_WRITTEN = (
    *(".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".mat", ".h5", ".hdf", ".hdf5", ".nc", ".arff", ".libsvm"),
    *(".feather", ".arrow", ".ipc", ".orc", ".avro", ".pkl", ".pickle", ".joblib", ".mercer"),
    *(".sav", ".dta", ".sas7bdat", ".rds", ".rda", ".rdata", ".db", ".sqlite", ".sqlite3", ".duckdb", ".sql"),
    *(".html", ".htm", ".xml", ".yaml", ".yml", ".toml", ".md", ".tex", ".pdf", ".doc", ".docx"),
    *(".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".svg"),
    *(".zip", ".tar", ".tgz", ".7z", ".rar", ".zst", ".lz4"),
)


def check_table_name(path: Path | None) -> Path | None:
    """Refuse the name of a format that is not written. A name that gives no format gets CSV."""
    suffix, compression = _suffixes(path)
    if suffix in _NOT_WRITTEN or (compression and suffix in _BINARY):
        raise ValueError(
            f"{path} names a format, {suffix}{compression}, that tables are not written in. End the name in "
            ".csv, .tsv, .json or .jsonl, which .gz, .bz2 or .xz may follow, or in .xlsx, .parquet, .npy or .npz."
        )
    return path


def write_table(path: Path | None, pieces: Iterable[dict[str, Any]], *, header: bool = True) -> None:
    """Write runs of rows, each given as named columns, to the file, whole or not at all, or to standard output.

    Without ``header``, CSV, TSV and workbooks have no row of names.
    """
    from mercer.cli import table_formats as formats
    from mercer.io import atomic_write

    check_table_name(path)
    suffix, compression = _suffixes(path)
    batches = formats.batches_of(pieces)
    with contextlib.ExitStack() as stack:
        stream: IO[Any] = sys.stdout
        if path:
            stream = stack.enter_context(atomic_write(path, "wb" if compression or suffix in _BINARY else "w"))
        if compression:
            stream = stack.enter_context(io.TextIOWrapper(_compressing(stream, compression), "utf-8", newline=""))
        if suffix == ".xlsx":
            formats.write_xlsx(stream, batches, header)
        elif suffix in (".parquet", ".pq"):
            formats.write_parquet(stream, batches)
        elif suffix in (".npy", ".npz"):
            (formats.write_npy if suffix == ".npy" else formats.write_npz)(stream, batches)
        elif suffix in _JSON:
            (formats.write_json if suffix == ".json" else formats.write_json_lines)(stream, batches)
        else:
            formats.write_delimited(stream, batches, _SEPARATORS.get(suffix, ","), header)
        stream.flush()


def _suffixes(path: Path | None) -> tuple[str, str]:
    """Those of the format and of the compression, either of which may be empty."""
    name = Path(path.name.lower() if path else "")
    return (Path(name.stem).suffix, name.suffix) if name.suffix in _COMPRESSED else (name.suffix, "")


def _compressing(stream: IO[bytes], compression: str) -> Any:
    import bz2
    import gzip
    import lzma

    if compression == ".gz":  # its header would record the draft's name, and the time
        return gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0)
    return (bz2.BZ2File if compression == ".bz2" else lzma.LZMAFile)(stream, "wb")
