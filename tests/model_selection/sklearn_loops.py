"""A pytest plugin that runs scikit-learn's tests of its loops and of RFE on Mercer's."""

import sklearn.feature_selection
import sklearn.model_selection

import mercer.feature_selection
import mercer.model_selection

LOOPS = "cross_val_predict cross_val_score cross_validate learning_curve permutation_test_score validation_curve"
SWAPS = {name: getattr(mercer.model_selection, name) for name in LOOPS.split()}
SWAPS |= {name: getattr(mercer.feature_selection, name) for name in ("RFE", "RFECV")}


def pytest_pycollect_makemodule():
    for name, ours in SWAPS.items():
        setattr(sklearn.feature_selection if name.startswith("RFE") else sklearn.model_selection, name, ours)
