"""Read data files as people save them, and save and load models. Each format's library loads on first use."""

from mercer.io.atomic import atomic_write
from mercer.io.dataset import Dataset, Layout
from mercer.io.errors import Fix, ModelFileError, ReadError
from mercer.io.model_file import load, load_metadata, save
from mercer.io.options import ReadOptions
from mercer.io.reading import read, read_array, read_chunks

__all__ = [
    "Dataset",
    "Fix",
    "Layout",
    "ModelFileError",
    "ReadError",
    "ReadOptions",
    "atomic_write",
    "load",
    "load_metadata",
    "read",
    "read_array",
    "read_chunks",
    "save",
]
