"""A file to read, with all that the caller said about it."""

import importlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from mercer.io.dataset import Layout
from mercer.io.errors import ReadError
from mercer.io.limits import MAX_LINE_LENGTH, check_memory
from mercer.io.options import ReadOptions

_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_BLOCK_LENGTH = 16 << 20
_MEMORY_PER_CHARACTER = 4


@dataclass
class Source:
    path: Path
    options: ReadOptions
    labelled: bool | None = None
    like: Layout | None = None
    chunk_bytes: int | None = None  # None asks for one piece
    whole_table: bool = False  # no column is a target
    labels: np.ndarray | None = None  # from the file that the option names
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def compressed(self) -> bool:
        return self.path.suffix.lower() in _COMPRESSORS

    @property
    def suffix(self) -> str:
        """The file's extension, before that of any compression."""
        return (self.path.with_suffix("") if self.compressed else self.path).suffix.lower()

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def binary(self) -> IO[bytes]:
        module = _COMPRESSORS.get(self.path.suffix.lower(), "io")
        return importlib.import_module(module).open(self.path, "rb")

    def text(self) -> IO[str]:
        return io.TextIOWrapper(self.binary(), self.options.encoding or "utf-8-sig")

    def blocks(self, stream: IO[str]) -> Iterator[str]:
        """The rest of the text, in runs of whole lines."""
        length = 0
        while block := stream.read(self.chunk_bytes or _BLOCK_LENGTH):
            block += next(lines(stream), "")
            length = len(block) + (0 if self.chunk_bytes else length)
            check_memory(
                _MEMORY_PER_CHARACTER * length, "The text is too large to read whole: its first part"
            )
            yield block


def lines(stream: IO[str]) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise ReadError(f"A line is too long: the limit is {MAX_LINE_LENGTH:,} characters.")
        yield line
