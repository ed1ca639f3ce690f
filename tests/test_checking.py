import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from mercer._contract.checking import checked_rows, checked_rows_and_targets

GOOD = np.arange(6.0).reshape(3, 2)
NAMED = pd.DataFrame(GOOD, columns=["a", "b"])
ROWS = [
    *(GOOD.astype(dtype) for dtype in ("f8", "f4", "f2", int, complex, object)),
    *(GOOD[0], GOOD[:0], GOOD[:, :1], GOOD[None], np.asfortranarray(GOOD), GOOD.tolist()),
    *(GOOD * np.nan, GOOD + np.inf, np.ma.masked_less(GOOD, 1)),
    *(sp.csr_array(GOOD), sp.csr_matrix(GOOD, dtype="f4"), sp.csc_array(GOOD), sp.csr_array(GOOD * np.nan)),
    *(pd.DataFrame(GOOD, columns=names) for names in ([0, 1], ["b", "a"], ["a", "a"], ["a", 1])),
    *(NAMED.astype(kinds) for kinds in (int, "f4", {"a": int}, {"a": int, "b": "f4"}, {"a": "Int64"}, {"a": bool})),
    *(NAMED * np.nan, NAMED[:0], NAMED[["a"]], NAMED),
]


def outcome(check, before, *arguments, **options):
    """What a check returns or raises, and what it leaves on the model."""
    model = BaseEstimator()
    validate_data(model, before)
    try:
        result = check(model, *arguments, **options)
    except (TypeError, ValueError, Warning) as error:
        return repr(error)
    arrays = result if isinstance(result, tuple) else [result]
    layouts = [(repr(array), array.dtype, sp.issparse(array) or array.flags.c_contiguous) for array in arrays]
    return layouts, repr(sorted(vars(model).items()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("before", [GOOD, NAMED], ids=["array", "named"])
@pytest.mark.parametrize("options", [{}, {"accept_sparse": "csr"}, {"order": "C", "ensure_all_finite": False}])
def test_the_short_cut_changes_nothing(before, options):
    for X in ROWS:
        for reset in (True, False):
            given = {"reset": reset, **options}
            assert outcome(checked_rows, before, X, **given) == outcome(validate_data, before, X, **given)
        for y in ([1, 2, 3], ["a", "b", "c"], [1.5, 2, np.nan], [1, 2], [[1], [2], [3]], [None, 1, 2]):
            for target in (np.array(y), pd.Series(y)):
                ours = outcome(checked_rows_and_targets, before, X, target, **options)
                assert ours == outcome(validate_data, before, X, target, **options)
