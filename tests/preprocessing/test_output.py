"""Every transformer names its columns and can give a DataFrame."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import clone, config_context
from sklearn.datasets import load_iris

from mercer.cluster import KMeans
from mercer.decomposition import PCA, FukunagaKoontz, KernelPCA, RobustPCA
from mercer.feature_selection import RFE
from mercer.linear_model import RidgeClassifier
from mercer.preprocessing import Scaler, TableEncoder, transformer_for

TABLE, SPECIES = (part.iloc[50:] for part in load_iris(return_X_y=True, as_frame=True))
TRANSFORMERS = [
    Scaler(),
    TableEncoder(),
    PCA(2),
    KernelPCA(2),
    RobustPCA(),
    FukunagaKoontz(2),
    KMeans(3, random_state=0),
    RFE(RidgeClassifier(), n_features_to_select=2),
]


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda one: type(one).__name__)
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_holds_the_matrix_under_its_names(transformer, library):
    matrix = clone(transformer).fit(TABLE, SPECIES).transform(TABLE)
    own = clone(transformer).set_output(transform=library).fit(TABLE, SPECIES)
    with config_context(transform_output=library):
        by_setting = clone(transformer).fit(TABLE, SPECIES).transform(TABLE)
    for frame in (own.transform(TABLE), by_setting):
        assert type(frame).__module__.startswith(library)
        assert list(frame.columns) == own.get_feature_names_out().tolist()
        np.testing.assert_allclose(frame.to_numpy(), matrix, atol=1e-12)
        assert library == "polars" or frame.index.equals(TABLE.index)


def test_each_encoded_column_is_named_for_what_it_holds():
    table = pd.DataFrame(
        {
            "town": ["York", None, "Leeds", "York"],
            "age": [1.0, 2.0, np.nan, 6.0],
            "seen": pd.to_datetime(["2024-01-04", "2024-01-05", None, "2024-01-25"]),
            "note": ["red hat", "red", "hat", "hat"],
        }
    )
    encoder = TableEncoder({"note": "words"}, "none", dense=True).set_output(transform="pandas")
    frame = encoder.fit_transform(table)
    names = "age age_missing town_missing town_Leeds town_York seen seen_missing seen_week_cos seen_week_sin"
    assert list(frame) == [*names.split(), "note_hat", "note_red"]
    assert frame.loc[2, ["age", "age_missing", "town_Leeds", "seen_missing", "note_hat"]].tolist() == [3, 1, 1, 1, 1]
    assert frame["seen_week_cos"][0] == pytest.approx(1)  # a Thursday, as 1 January 1970 was
    assert encoder.get_feature_names_out(list("abcd"))[:3].tolist() == ["b", "b_missing", "a_missing"]


def test_a_scaler_refuses_columns_in_another_order_and_forgets_old_names():
    scaler = Scaler().fit(TABLE)
    with pytest.raises(ValueError, match="in that order"):
        scaler.transform(TABLE.iloc[:, ::-1])
    assert scaler.fit(np.ones((3, 1, 2))).get_feature_names_out().tolist() == ["x0", "x1"]


def test_the_tuners_transformer_stays_sparse_under_a_global_setting():
    X = sp.random(20, 5, 0.3, "csr", random_state=0)
    with config_context(transform_output="pandas"):
        assert sp.issparse(clone(transformer_for(X)).fit_transform(X))
