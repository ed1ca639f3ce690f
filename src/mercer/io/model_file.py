"""The model file: a zip archive of one JSON document and NumPy arrays."""

import contextlib
import errno
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from mercer import __version__
from mercer.io.atomic import atomic_write
from mercer.io.errors import ModelFileError

FORMAT = "mercer-model"
VERSION = 2
_DOCUMENT = "model.json"
# What comes of building a model from a tree with missing or unsuitable nodes.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def save(model: Any, path: str | os.PathLike[str], metadata: dict[str, Any] | None = None) -> None:
    """Write a model, fitted or not. If this fails, an existing file stays as it was.

    Parameters
    ----------
    model : estimator or kernel
        Any of Mercer's, a fitted search, or a ``Pipeline`` of those and scikit-learn's usual steps.
    path : path
    metadata : dict, optional
        Plain JSON to keep beside the model, for `load_metadata`.

    Raises
    ------
    ModelFileError
        If the model holds a Python function or an object of another library. The message says where.
    """
    from mercer.io.encoding import Encoder

    encoder = Encoder()
    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, "metadata": metadata or {}}
    document["model"] = encoder.encode(model, type(model).__name__)
    try:
        text = json.dumps(document, allow_nan=False, default=_plain)
    except (TypeError, ValueError) as error:
        raise ModelFileError(f"The metadata is not plain JSON: {error}.") from None
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        # ZipInfo's fixed date makes the file depend on the model alone.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for number, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"arrays/{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.getinfo(_DOCUMENT).comment = _seal(archive)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or ``mercer fit`` wrote. No code in the file is run.

    Raises
    ------
    ModelFileError
        If the file is no Mercer model, is damaged, or comes from a newer release.
    """
    from mercer.io.decoding import Decoder

    with _opened(path) as (document, archive):
        return Decoder(lambda number: _read_array(archive, number), document["version"]).decode(document["model"])


def load_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The ``metadata`` that was given to `save`, without reading the model."""
    with _opened(path) as (document, _):
        return dict(document["metadata"])


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], zipfile.ZipFile]]:
    with open(path, "rb") as stream:
        start = stream.read(30 + len(_DOCUMENT))
        try:
            if not (start.startswith(b"PK") and (start.endswith(_DOCUMENT.encode()) or len(start) < 40)):
                raise ModelFileError("This is not a Mercer model file." if start else "The file is empty.")
            with _damage(Exception):
                archive = zipfile.ZipFile(stream)
                _check_sizes(archive.infolist(), os.fstat(stream.fileno()).st_size)
                document = json.loads(archive.read(_DOCUMENT))
            # A sealed file is as `save` wrote it. Any error but a refusal is then Mercer's own, and is shown as it is.
            is_sealed = archive.getinfo(_DOCUMENT).comment == _seal(archive)
            with archive, _damage(() if is_sealed else _MALFORMED):
                yield _checked(document), archive
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)}: {error}") from error.__cause__


@contextlib.contextmanager
def _damage(symptoms: Any) -> Iterator[None]:
    """Put these exceptions down to the file. The parsers of zip, JSON and array headers raise almost any kind."""
    try:
        yield
    except (ModelFileError, MemoryError):
        raise
    except symptoms as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # a failing disk, and not a wild offset
            raise
        raise ModelFileError(f"The model file is truncated or damaged ({error}).") from error


def _seal(archive: zipfile.ZipFile) -> bytes:
    """A checksum of the members' checksums. A program that edits a member mends only that member's own."""
    return b"%08x" % zlib.crc32(b"".join(b"%08x" % member.CRC for member in archive.infolist()))


def _check_sizes(members: list[zipfile.ZipInfo], n_bytes: int) -> None:
    """Members are stored, not compressed, so a small file cannot ask for much memory."""
    if any(one.compress_type != zipfile.ZIP_STORED or one.compress_size != one.file_size for one in members):
        raise ValueError("a part is declared as compressed")
    if sum(one.file_size for one in members) > n_bytes:
        raise ValueError("its parts are declared larger than the whole")


def _checked(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError("This is not a Mercer model file.")
    if document["version"] > VERSION:
        raise ModelFileError(
            f"The file has format version {document['version']}, from a newer Mercer "
            f"({document.get('written_by')}). This is Mercer {__version__}, which reads up to version "
            f"{VERSION}: upgrade it."
        )
    return document


def _read_array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    with _damage(Exception), archive.open(member := archive.getinfo(f"arrays/{number}.npy")) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - stream.tell():
            raise ValueError(f"array {number} does not have its declared size")
        stream.seek(0)  # reading every byte in order is what checks the member's checksum
        return np.lib.format.read_array(stream, allow_pickle=False)
