"""Machine code on disk. Whatever is wrong with a file, the function is compiled again.

Numba's own cache has an index of numbered files. Two processes can give one number to different code, and nothing
checks what is read. Here a file's name says which code it holds, a checksum says that it is whole, and a rename puts
it in place, so there is nothing for writers to agree on.
"""

import contextlib
import glob
import hashlib
import itertools
import os
import pickle
from pathlib import Path
from typing import Any

import numba
from numba.core import bytecode, caching, config, serialize
from numba.core.runtime import rtsys

_CHECKSUM_BYTES = 32


class CodeCache(caching.FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._source = repr(self._impl.locator.get_source_stamp())

    def _entry(self, signature: Any, codegen: Any) -> tuple[Path, Any]:
        """The file for a signature on this CPU, and the start of its checksum.

        The source counts in the checksum alone, so that newer code replaces the file of older code.
        """
        key = repr((self._index_key(signature, codegen), numba.__version__, vars(config)["BOUNDSCHECK"]))
        checksum = hashlib.sha256(key.encode())
        file = Path(self.cache_path, f"{self._impl.filename_base}.{checksum.hexdigest()[:12]}.nbc")
        checksum.update(self._source.encode())
        return file, checksum

    def _read(self, signature: Any, codegen: Any) -> Any:
        file, checksum = self._entry(signature, codegen)
        try:
            content = memoryview(file.read_bytes())
            checksum.update(content[_CHECKSUM_BYTES:])
            if checksum.digest() != content[:_CHECKSUM_BYTES]:
                return None
            stored_signature, code = pickle.loads(content[_CHECKSUM_BYTES:])
        except (OSError, ImportError, AttributeError):  # the last two for a class that has moved
            return None
        return code if stored_signature == signature else None  # different types can print alike

    def has_entries(self) -> bool:
        return any(Path(self.cache_path).glob(f"{glob.escape(self._impl.filename_base)}.*.nbc"))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would import its whole compiler here, which takes a third of a second.
        rtsys.initialize(context)
        if code := self._read(signature, context.codegen()):
            return self._impl.rebuild(context, code)
        # Numba tells symbols of one name apart by a count. Code from several processes is linked together, and
        # must not share counts.
        bytecode.FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(6)))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        file, checksum = self._entry(signature, compiled.codegen)
        content = serialize.dumps((signature, self._impl.reduce(compiled)))
        checksum.update(content)
        with contextlib.suppress(OSError):
            self._impl.locator.ensure_cache_path()
            with self._cache_file._open_for_write(file) as stream:
                stream.write(checksum.digest() + content)
