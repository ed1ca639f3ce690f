"""What the peers need to run our searches. joblib's workers import it."""

import importlib

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import euclidean_distances

PEER_CACHE_MB = 4000


def cauchy(A, B, gamma):
    return 1 / (1 + gamma * euclidean_distances(A, B, squared=True))


class Aocl(BaseEstimator):
    """Lets GridSearchCV drive AOCL-DA, whose own classes have no set_params."""

    def __init__(self, model="SVC", C=1.0, gamma=1.0):
        self.model, self.C, self.gamma = model, C, gamma

    def fit(self, X, y):
        kind = getattr(importlib.import_module("aoclda.svm"), self.model)
        self.fitted_ = kind(C=self.C, gamma=self.gamma, cache_size=PEER_CACHE_MB)
        self.fitted_.fit(np.asfortranarray(X), y)
        return self

    def score(self, X, y):
        return self.fitted_.score(np.asfortranarray(X), y)
