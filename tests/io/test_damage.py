"""A damaged model file is refused, and nothing else is called damage."""

import copy
import errno
import json
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

from mercer.io import ModelFileError, decoding, load, load_metadata, save
from mercer.linear_model import Ridge
from mercer.svm import SVC

X = np.random.default_rng(0).normal(size=(12, 3))
# The long array is more than zipfile reads at once, so its header is parsed before its checksum is known.
VALUES = {"long": np.arange(600.0).reshape(5, 120), "empty": np.zeros((0, 2), np.int32), "number": 0.25}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mercer"


def described(values):
    return {
        name: (np.shape(value), np.asarray(value).dtype, np.asarray(value).tobytes()) for name, value in values.items()
    }


def test_a_file_cut_at_any_position_is_refused(path):
    save(VALUES, path)
    with path.open("r+b") as stream:
        for length in reversed(range(path.stat().st_size)):
            stream.truncate(length)
            with pytest.raises(ModelFileError):
                load(path)


@pytest.mark.filterwarnings("ignore")
def test_any_flipped_bit_is_refused_or_changes_nothing(path):
    save(VALUES, path, {"n": 1})
    whole = path.read_bytes()
    numbers = range(first := whole.index(VALUES["long"].tobytes()), first + VALUES["long"].nbytes)
    with path.open("r+b", buffering=0) as stream:
        for position, byte in enumerate(whole):
            for bit in [position % 8] if position in numbers else range(8):
                stream.seek(position)
                stream.write(bytes([byte ^ 1 << bit]))
                try:
                    loaded = load(path)
                except ModelFileError:
                    continue
                assert described(loaded) == described(VALUES)
                assert load_metadata(path) == {"n": 1}
            stream.seek(position)
            stream.write(bytes([byte]))


def edited(node):
    """The tree with each node in turn left out or replaced."""
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        del (without := copy.copy(node))[key]
        yield without
        for other in (None, "text", [-1], *edited(node[key])):
            (changed := copy.copy(node))[key] = other
            yield changed


def test_an_edited_document_loads_or_is_refused(path):
    save([Ridge().fit(X, X[:, 0]), SVC().fit(sp.csr_array(X), np.arange(12) % 2), np.random.default_rng(0)], path)
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.infolist()}
    first, n_refused = next(iter(members)), 0
    for document in edited(json.loads(members[first])):
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in (members | {first: json.dumps(document)}).items():
                archive.writestr(member, content)
        try:
            load(path)
        except ModelFileError:
            n_refused += 1
    assert n_refused > 100


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("kind", [AttributeError, IndexError, TypeError, RuntimeError, ValueError, MemoryError])
def test_a_fault_of_mercers_is_not_called_damage(path, monkeypatch, kind):
    save(Ridge().fit(X, X[:, 0]), path)
    monkeypatch.setattr(decoding.Decoder, "_read_array", raising(kind()))
    with pytest.raises(kind) as caught:
        load(path)
    assert caught.type is kind


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_fault_of_the_machines_is_not_called_damage(path, monkeypatch, error):
    save(X, path)
    monkeypatch.setattr(np.lib.format, "read_array", raising(error))
    with pytest.raises(type(error)):
        load(path)
