"""Ways to damage a sparse matrix, and ways to hold the same values in odd memory."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

FAR = 1 << 30


def edited(matrix, **changes):
    """SciPy checks little in its constructors, and nothing afterwards."""
    for name, change in changes.items():
        setattr(matrix, name, change(getattr(matrix, name)))
    return matrix


def put(at, value):
    def change(array):
        array[at] = value
        return array

    return change


def keyed(X, key):
    matrix = sp.dok_array(X)
    matrix._dict[key] = 1.0
    return matrix


def compressed_faults(name, make):
    return {
        f"{name}-{fault}": (lambda X, changes=changes: edited(make(X), **changes), cause)
        for fault, changes, cause in [
            ("from-1", {"indices": lambda a: a + 1}, "counted from 1"),
            ("far", {"indices": put(-1, FAR)}, f"index {FAR}"),
            ("negative", {"indices": put(0, -1)}, "negative"),
            ("wraps", {"indices": lambda a: a + np.int64(1 << 32)}, "outside the range"),
            ("float-indices", {"indices": lambda a: a + 0.5}, "integers"),
            ("few-indices", {"indices": lambda a: a[:-1]}, "indices for"),
            ("few-data", {"data": lambda a: a[:-1]}, "indices for"),
            ("deep-data", {"data": lambda a: a[..., None]}, "data must be"),
            ("short-indptr", {"indptr": lambda a: a[:-1]}, "indptr has"),
            ("late-start", {"indptr": put(0, 1)}, "indptr must run"),
            ("late-end", {"indptr": put(-1, FAR)}, "indptr must run"),
            ("falling", {"indptr": put(1, FAR)}, "never decrease"),
            ("falling-to-nothing", {"indptr": lambda a: put(1, FAR)(0 * a)}, "never decrease"),
        ]
    }


DAMAGE = {
    **compressed_faults("csr", sp.csr_array),
    **compressed_faults("csc", sp.csc_matrix),
    **compressed_faults("bsr", lambda X: sp.bsr_array(X, blocksize=(2, 1))),
    "bsr-blocks": (lambda X: edited(sp.bsr_array(X), data=lambda a: np.ones((len(a), 97, 1))), "do not fill"),
    "coo-far": (lambda X: edited(sp.coo_array(X), row=put(0, FAR)), "row index"),
    "coo-negative": (lambda X: edited(sp.coo_matrix(X), col=put(0, -1)), "negative column"),
    "coo-few": (lambda X: edited(sp.coo_array(X), col=lambda a: a[:-1]), "for each"),
    "dia-few": (lambda X: edited(sp.dia_array(X), data=lambda a: a[:1]), "offset for each"),
    "dia-repeated": (lambda X: edited(sp.dia_array(X), offsets=lambda a: 0 * a), "distinct"),
    "lil-far": (lambda X: edited(sp.lil_array(X), rows=put(0, [*range(1, X.shape[1]), FAR])), "column index"),
    "lil-long": (lambda X: edited(sp.lil_array(X), data=put(-1, [1.0] * 999)), "one length"),
    "lil-few": (lambda X: edited(sp.lil_array(X), rows=lambda a: a[:-1]), "one length"),
    "dok-far": (lambda X: keyed(X, (0, FAR)), "DOK"),
    "dok-negative": (lambda X: keyed(X, (-1, 0)), "DOK"),
}


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    moved[...] = array
    return moved


def field(array):
    """A column of packed records, whose stride is no multiple of its item size."""
    records = np.zeros(array.shape, [("value", array.dtype), ("flag", "u1")])
    records["value"] = array
    return records["value"]


def read_only(array):
    return np.broadcast_to(array.copy(), array.shape)


VIEWS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "inner": lambda a: np.concatenate([a, a], axis=-1)[..., : a.shape[-1]],
    "unaligned": unaligned,
    "field": field,
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read-only": read_only,
}


def halves(X):
    """Each value as two entries, in falling order, under a flag that says otherwise."""
    matrix = sp.csr_array(X)
    order = np.lexsort((-matrix.indices, matrix.tocoo().row)).repeat(2)
    twice = sp.csr_array((matrix.data[order] / 2, matrix.indices[order], 2 * matrix.indptr), X.shape)
    twice.has_canonical_format = True
    return twice


def flagged(matrix):
    matrix.has_canonical_format = True
    return matrix


def with_far_diagonal(X):
    more = {"data": lambda a: np.r_[a, a[:1] + 1], "offsets": lambda a: np.r_[a, np.int64(1 << 32)]}
    return edited(sp.dia_array(X), **more)


SPARSE_LAYOUTS = {
    **{kind: lambda X, kind=kind: sp.csr_array(X).asformat(kind) for kind in ("csc", "coo", "bsr", "lil", "dok")},
    **{
        f"csr-{name}": lambda X, view=view: edited(sp.csr_array(X), data=view, indices=view, indptr=view)
        for name, view in VIEWS.items()
        if name not in ("fortran", "inner")
    },
    "csc-swapped": lambda X: edited(sp.csc_matrix(X), data=VIEWS["swapped"], indices=VIEWS["swapped"]),
    "coo-strided": lambda X: edited(sp.coo_array(X), data=VIEWS["reversed"], row=VIEWS["strided"]),
    "mixed-indices": lambda X: edited(sp.csr_array(X), indices=np.uint8, indptr=np.int64),
    "spare-room": lambda X: edited(sp.csr_array(X), data=lambda a: np.r_[a, np.nan], indices=lambda a: np.r_[a, FAR]),
    "csr-stale-flag": halves,
    "csc-stale-flag": lambda X: flagged(halves(X.T).T),
    "coo-stale-flag": lambda X: flagged(halves(X).tocoo()),
    "dia-far": with_far_diagonal,
}
DENSE_LAYOUTS = VIEWS | {
    "frame": lambda X: pd.DataFrame(unaligned(X), copy=False) if X.ndim == 2 else X,
}


@pytest.fixture(scope="session")
def damages():
    """By name, a function from an array without zeros to a damaged matrix, and words of the error that it earns."""
    return DAMAGE


@pytest.fixture(scope="session")
def views():
    """By name, a function from an array to an equal one."""
    return VIEWS


@pytest.fixture(scope="session")
def dense_layouts():
    return DENSE_LAYOUTS


@pytest.fixture(scope="session")
def sparse_layouts():
    """By name, a function from an array to an equal sparse matrix."""
    return SPARSE_LAYOUTS
