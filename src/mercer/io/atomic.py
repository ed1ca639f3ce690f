"""Replace a file whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str], mode: str = "wb") -> Iterator[IO[Any]]:
    """Open a file that takes the place of ``path`` only if the block ends without an error.

    Parameters
    ----------
    path : path
        A link is followed, and an existing file's permissions are kept. A device or pipe is written directly.
    mode : {"wb", "w"}
        Text is UTF-8, with line ends as they are written.
    """
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, mode, **text) as stream:
            yield stream
        return
    final = Path(path).resolve()
    draft = final.with_name(f".{final.name[:50]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, mode.replace("w", "x"), **text) as stream:
            if final.exists():
                shutil.copymode(final, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, final)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.filename == str(draft):
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
        raise
