"""A file to read, with all that the caller said about it."""

import functools
import importlib
import io
import itertools
import math
import re
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from mercer._machine.threads import check_cancelled, parallel_map, thread_count
from mercer.io.dataset import Layout
from mercer.io.errors import ReadError
from mercer.io.limits import MAX_LINE_LENGTH, check_memory
from mercer.io.options import ReadOptions

Parsed = TypeVar("Parsed")

_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
BLOCK_LENGTH = 2 << 20
_MEMORY_PER_CHARACTER = 4
# A reading that fits may still be wrong about these, so the training file's are tried first.
_ASSUMED = ("header", "sheet", "samples", "dates")
# A file shows these itself, so the training file's are a last resort.
_SHOWN = ("format", "separator", "decimal", "encoding")
# Nothing shows these to be wrong for a square matrix or for 1.250, so they hold only for files from the same program.
_UNCHECKED = ("samples", "decimal")


@dataclass
class Source:
    path: Path
    options: ReadOptions
    labelled: bool | None = None
    like: Layout = field(default_factory=Layout)  # empty for training data
    chunk_bytes: int | None = None  # None asks for one piece
    is_one_array: bool = False  # the file is read as a plain array, so no column is a target
    labels: np.ndarray | None = None  # from the file that the option names
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.options.missing = list(dict.fromkeys([*self.options.missing, *self.like.get("missing", [])]))
        self.options.case = self.options.case or self.remembered("case")

    def to_remember(self) -> dict[str, Any]:
        """The options for the layout."""
        chosen = {name: getattr(self.options, name) for name in (*_ASSUMED, *_SHOWN, "case", "variable")}
        chosen = {name: value for name, value in chosen.items() if value is not None}
        return chosen | {f"{name} for": self._sign(name) for name in (*_UNCHECKED, "header") if name in chosen}

    def remembered(self, option: str) -> Any:
        """The option as it was given in training, unless the caller gives it now."""
        is_given = getattr(self.options, option, None) is not None
        return None if is_given else self.like.get("options", {}).get(option)

    def readings(self) -> Iterator[dict[str, Any]]:
        """Each choice among the remembered options, the likeliest first."""
        known = {name: value for name in (*_ASSUMED, *_SHOWN) if (value := self.remembered(name)) is not None}
        known = {name: value for name, value in known.items() if name not in _UNCHECKED or self.is_alike(name)}
        for used in itertools.product(*((name in _ASSUMED, name in _SHOWN) for name in known)):
            yield dict(itertools.compress(known.items(), used))

    def is_alike(self, option: str) -> bool:
        return self.remembered(f"{option} for") == self._sign(option)

    def _sign(self, option: str) -> str | int:
        """What files from one program share: for arrays the extension, and for text the first line."""
        if option == "samples" or not self.path.is_file():
            return self.suffix
        with open(self.path, "rb") as stream:
            return zlib.crc32(stream.readline(BLOCK_LENGTH).rstrip())

    @property
    def for_early_model(self) -> bool:
        """Whether the model is from before layouts had options, and so learned from files as they were read then."""
        return "target" in self.like and "options" not in self.like

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @functools.cached_property
    def _zipped(self) -> str | None:
        """The name of the file in a zip archive that holds just one."""
        if self.path.suffix.lower() != ".zip" or not self.path.is_file():
            return None
        with zipfile.ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)|/$", name)]
        return names[0] if len(names) == 1 else None

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() in _COMPRESSORS or bool(self._zipped)

    @property
    def suffix(self) -> str:
        """The file's extension, before that of any compression."""
        return Path(self._zipped or (self.path.stem if self.compressed else self.path.name)).suffix.lower()

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def binary(self) -> IO[bytes]:
        if self._zipped:
            with zipfile.ZipFile(self.path) as archive:
                return archive.open(self._zipped)
        module = _COMPRESSORS.get(self.path.suffix.lower(), "io")
        return importlib.import_module(module).open(self.path, "rb")

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.binary(), self.options.encoding or "utf-8-sig")

    def blocks(self, stream: IO[str], block_length: int = BLOCK_LENGTH) -> Iterator[str]:
        """The rest of the text, in runs of whole lines."""
        length = 0
        while block := stream.read(min(self.chunk_bytes or block_length, block_length)):
            block += next(bounded_lines(stream), "")
            length = len(block) + (0 if self.chunk_bytes else length)
            check_memory(_MEMORY_PER_CHARACTER * length, "The text is too large to read whole: its first part")
            yield block

    def pieces(self, parse: Callable[[str], Parsed], blocks: Iterator[str]) -> Iterator[list[Parsed]]:
        """The parsed blocks of each piece. Threads take turns to read while the others parse."""
        lock = threading.Lock()
        parsed: list[Any] = []
        length = 0

        def work(_: int) -> None:
            nonlocal length
            while True:
                with lock:
                    check_cancelled()
                    if length >= (self.chunk_bytes or math.inf) or not (block := next(blocks, "")):
                        return
                    length, position = length + len(block), len(parsed)
                    parsed.append(None)
                parsed[position] = parse(block)

        while True:
            parsed, length = [], 0
            parallel_map(work, range(thread_count()))
            if not parsed:
                return
            yield parsed


def bounded_lines(stream: IO[str]) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise ReadError(f"A line is too long: the limit is {MAX_LINE_LENGTH:,} characters.")
        yield line
