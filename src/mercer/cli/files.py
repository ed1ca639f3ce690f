"""The names of the files that subcommands write, checked before any work, and the saving of a plot."""

import contextlib
import os
import re
import stat
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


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
    with contextlib.suppress(OSError):  # Standard output need not have a descriptor.
        output = os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(output.st_mode) and any(os.path.samestat(output, path.stat()) for path in sources):
            raise ValueError("Standard output is one of the input files. Send it elsewhere.")


def check_suffix(path: Path | None, suffixes: Sequence[str]) -> Path | None:
    if path and path.suffix.lower() not in suffixes:
        *others, last = suffixes
        raise ValueError(f"{path} must end in {', '.join(others)}{' or ' if others else ''}{last}.")
    return path


def named_after(data: Path, ending: str) -> Path:
    """A file in the current folder, named like the input without its extensions."""
    name = re.sub(r"\.(gz|bz2|xz)$", "", data.resolve().name)
    return Path(Path(name).stem + ending)


def write_plot(path: Path, draw: Callable[[Any], Any], size: tuple[float, float]) -> None:
    """Save what ``draw(figure)`` draws."""
    from matplotlib.figure import Figure

    from mercer.io import atomic_write

    figure = Figure(figsize=size, layout="constrained")
    draw(figure)
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=150)
