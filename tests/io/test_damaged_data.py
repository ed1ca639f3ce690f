"""A damaged data file gets a `ReadError`, and a fault in Mercer does not."""

import contextlib
import gzip
import importlib
import lzma
import shutil
import struct
import zlib

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from PIL import Image
from sklearn.datasets import dump_svmlight_file

from mercer.io import ReadError, read

X, Y = np.random.default_rng(0).normal(size=(6, 4)).round(2), np.arange(6) % 2
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(word=list("pqrpqr"), y=Y)
PICTURE = Image.fromarray(np.arange(60, dtype=np.uint8).reshape(4, 5, 3))
MATLAB = {"X": X, "y": Y, "s": {"name": "abc", "c": np.array([1, "b"], object)}, "A": scipy.sparse.eye_array(2)}


def hdf5(path, userblock_size=0):
    with h5py.File(path, "w", userblock_size=userblock_size) as file:
        file.create_dataset("X", data=X, compression="gzip")
        file["set/y"] = Y


def matlab_7_3(path):
    hdf5(path, 512)
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + path.read_bytes()[128:])


def archive(path):
    (folder := path.parent / "pictures/cat").mkdir(parents=True, exist_ok=True)
    PICTURE.save(folder / "1.png")
    PICTURE.save(folder / "2.bmp")
    shutil.move(shutil.make_archive(folder, {".zip": "zip", ".tgz": "gztar"}[path.suffix], folder.parent), path)


def clip(path):
    av = pytest.importorskip("av")
    with av.open(path, "w") as video:
        track = video.add_stream("mpeg4", 10)
        track.width = track.height = 16
        for frame in (av.VideoFrame.from_image(PICTURE), None):
            video.mux(track.encode(frame))


WRITERS = {
    "t.mat": lambda path: scipy.io.savemat(path, MATLAB, do_compression=True),
    "v4.mat": lambda path: scipy.io.savemat(path, {"X": X, "y": Y}, format="4"),
    "v73.mat": matlab_7_3,
    "t.h5": hdf5,
    "t.npy": lambda path: np.save(path, X),
    "t.npz": lambda path: np.savez_compressed(path, X=X, y=Y),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, scipy.sparse.csr_array(X)),
    "t.idx": lambda path: path.write_bytes(struct.pack(">3i", 0x802, 2, 3) + bytes(6)),
    "t.libsvm": lambda path: dump_svmlight_file(X, Y, str(path), query_id=Y),
    "t.csv": lambda path: FRAME.to_csv(path, index=False),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_csv().encode(), mtime=0)),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(FRAME.to_csv().encode())),
    "t.arff": lambda path: path.write_text("@relation r\n@attribute a real\n@attribute y {p,q}\n@data\n1,p\n{1 q}\n"),
    "t.parquet": FRAME.to_parquet,
    "t.xlsx": FRAME.to_excel,
    "t.zip": archive,
    "t.tgz": archive,
    "t.mp4": clip,
} | {f"t.{suffix}": PICTURE.save for suffix in ("png", "jpg", "tif", "ppm", "gif", "webp")}


def damaged(content, count):
    random = np.random.default_rng(0)
    for turn, position in enumerate(random.integers(len(content), size=count)):
        yield content[:position] + (random.bytes(1) + content[position + 1 :] if turn % 4 else b"")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    read(path)
    n_read = 0
    for content in [b"\1", *damaged(path.read_bytes(), 16)]:
        path.write_bytes(content)
        with contextlib.suppress(ReadError):
            n_read += bool(read(path))
    assert n_read < 17


def test_parquet_parts_that_disagree_are_refused(tmp_path):
    (folder := tmp_path / "t.parquet").mkdir()
    FRAME.to_parquet(folder / "1.parquet")
    FRAME.assign(a="text").to_parquet(folder / "2.parquet")
    with pytest.raises(ReadError, match="types"):
        read(folder)


@pytest.mark.parametrize(
    ("name", "module", "function"),
    [
        ("t.mat", "formats.mat", "_from_scipy"),
        ("t.h5", "formats.hdf5", "usable"),
        ("t.npz", "arrays", "_numbers"),
        ("t.png", "formats.images", "_flattened"),
        ("t.libsvm", "formats.libsvm", "_dataset"),
        ("t.csv", "reading", "finish"),
    ],
)
def test_a_fault_of_mercers_is_not_called_damage(tmp_path, monkeypatch, name, module, function):
    WRITERS[name](path := tmp_path / name)
    faults = {
        TypeError: lambda *_: len(None),
        KeyError: lambda *_: FRAME["absent"],
        ValueError: lambda *_: np.stack([X, Y]),
    }
    for kind, fault in faults.items():
        monkeypatch.setattr(importlib.import_module(f"mercer.io.{module}"), function, fault)
        with pytest.raises(kind) as caught:
            read(path)
        assert caught.type is kind


def matlab_crashes(content):
    """Changes on which SciPy's reader crashes, or takes gigabytes."""
    doubles, row = struct.pack("<2I", 9, X.nbytes), struct.pack("<4I", 5, 8, 1, 2)
    return {
        "unknown type": content.replace(doubles, struct.pack("<2I", 100, X.nbytes)),
        "array for values": content.replace(doubles, struct.pack("<2I", 14, X.nbytes)),
        "unknown type of text": content.replace(b"\x10\0\3\0abc", b"\0\0\3\0abc"),
        "no imaginary part": content.replace(struct.pack("<3I", 6, 8, 6), struct.pack("<3I", 6, 8, 0x806)),
        "text of no shape": content.replace(struct.pack("<3I", 5, 8, 1), struct.pack("<3I", 5, 0, 1)),
        "huge inner cell": content.replace(row, struct.pack("<4I", 5, 8, 1 << 30, 2)),
    }


@pytest.mark.parametrize("compressed", [False, True])
def test_a_matlab_file_that_would_crash_scipy_is_refused(tmp_path, compressed):
    scipy.io.savemat(path := tmp_path / "t.mat", {"all": MATLAB})
    for content in matlab_crashes(path.read_bytes()).values():
        packed = zlib.compress(content[128:])
        path.write_bytes(content[:128] + struct.pack("<2I", 15, len(packed)) + packed if compressed else content)
        with pytest.raises(ReadError, match=r"damaged, in the variable|too large"):
            read(path)
