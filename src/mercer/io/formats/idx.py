"""IDX, the format of MNIST. The labels are found beside the images, by name."""

import dataclasses
import math
import re

import numpy as np

from mercer.io.errors import ReadError
from mercer.io.limits import check_declared
from mercer.io.source import Source
from mercer.io.variables import Variable, held

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def variables(source: Source) -> dict[str, Variable]:
    found = {"images": held(_array(source), stacked=True)}
    name = re.sub(r"idx\d", "idx1", source.path.name.replace("images", "labels"))
    if source.options.labels is None and name != source.path.name and source.path.with_name(name).is_file():
        found["labels"] = held(_array(dataclasses.replace(source, path=source.path.with_name(name))))
        source.note(f"Found the labels in {name}.")
    return found


def _array(source: Source) -> np.ndarray:
    with source.binary() as stream:
        start = stream.read(4)
        sides = stream.read(4 * start[3]) if len(start) == 4 else b""
        if not sides or start[:2] != b"\0\0" or start[2] not in _TYPES or len(sides) < 4 * start[3]:
            raise ReadError(f"{source.path.name} is not an IDX file.")
        shape = np.frombuffer(sides, ">u4").tolist()
        check_declared(shape, "The array", source.size)
        dtype = np.dtype(_TYPES[start[2]])
        values = stream.read(size := math.prod(shape) * dtype.itemsize)
        if not size or len(values) < size or stream.read(1):
            raise ReadError(f"{source.path.name} is truncated or too long for its declared shape {tuple(shape)}.")
    return np.frombuffer(values, dtype).reshape(shape)
