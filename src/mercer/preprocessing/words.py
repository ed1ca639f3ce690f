"""Free text as a column for each word, by scikit-learn's vectoriser."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

MAX_WORDS = 30_000
# Thai, Chinese and Japanese put no spaces between words, so there each character counts as one.
_UNSPACED = "\u0e01-\u0e4e\u3040-\u30ff\u3400-\u9fff"
# Python's \w leaves out the vowel marks of Indic scripts, Arabic and Hebrew.
_WORD = rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0980-\u0dff]){{2,}}"


class Vocabulary(NamedTuple):
    """A column's words, and the inverse document frequency of each. Saved models depend on `_vectoriser`'s settings."""

    words: list[str]
    weights: np.ndarray


def words_per_text(texts: pd.Series) -> float:
    """The mean number of words, not counting numbers, codes, or the parts of one address or file name."""
    pieces = (re.findall(rf"[{_UNSPACED}]|[^\s,;|{_UNSPACED}]+", str(text)) for text in texts)
    return float(np.mean([sum(bool(re.search(r"[^\W\d_]", piece)) for piece in text) for text in pieces]))


def learn_words(column: pd.Series, most: int) -> Vocabulary:
    texts = _texts(column)
    if not any(re.search(_WORD, text) for text in texts):
        return Vocabulary([], np.empty(0))
    vectoriser = _vectoriser(max_features=most).fit(texts)
    return Vocabulary(vectoriser.get_feature_names_out().tolist(), vectoriser.idf_)


def weigh_words(column: pd.Series, vocabulary: Vocabulary) -> Any:
    """A sparse row of unit length for each text, or of zeros if it has no known word."""
    if not vocabulary.words:
        return sp.csr_matrix((len(column), 0))
    vectoriser = _vectoriser(vocabulary=vocabulary.words)
    vectoriser.idf_ = vocabulary.weights
    return vectoriser.transform(_texts(column))


def _vectoriser(**settings: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(token_pattern=_WORD, sublinear_tf=True, **settings)


def _texts(column: pd.Series) -> list[str]:
    return column.astype("string").fillna("").tolist()
