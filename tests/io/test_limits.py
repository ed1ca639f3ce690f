"""Small files that declare more than they hold, and files past the documented limits."""

import gzip
import io
import struct
import zipfile
import zlib

import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse

from mercer.io import ReadError, limits, read

HUGE = (100_000, 100_000)


def npy_header():
    np.lib.format.write_array_header_1_0(
        stream := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": HUGE}
    )
    return stream.getvalue()


def npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("X.npy", npy_header())


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", (20_000, 10_000), "f8", chunks=(10, 10))


def mat(path):
    scipy.io.savemat(path, {"X": np.ones((3, 2))})
    path.write_bytes(path.read_bytes().replace(struct.pack("<2i", 3, 2), struct.pack("<2i", *HUGE)))


def sparse_mat(path):
    scipy.io.savemat(path, {"X": scipy.sparse.csc_array((2_000_000_000, 2))})


def xlsx(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path)


def png(path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">2I5B", *HUGE, 8, 0, 0, 0, 0)) + chunk(b"IDAT")
    )


WRITERS = {
    "t.npy": lambda path: path.write_bytes(npy_header()),
    "t.npy.gz": lambda path: path.write_bytes(gzip.compress(npy_header())),
    "t.npz": npz,
    "t.h5": hdf5,
    "t.mat": mat,
    "sparse.mat": sparse_mat,
    "t.idx": lambda path: path.write_bytes(struct.pack(">3i", 0x802, *HUGE)),
    "t.libsvm": lambda path: path.write_text("1 2000000000:1\n"),
    "t.xlsx": xlsx,
    "t.png": png,
    "wide.csv": lambda path: path.write_text("1," * 200_000 + "1\n"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_huge_shape_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name)
    with pytest.raises(ReadError, match=r"too (large|many)"):
        read(tmp_path / name)


def test_text_that_cannot_fit_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "usable_memory", lambda: 1 << 20)
    with pytest.raises(ReadError, match="too large to read whole"):
        read(write(gzip.compress(b"1,2\n" * 1_000_000), "t.csv.gz"))
