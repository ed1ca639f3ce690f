"""The default score of a model that wraps others, and so may be a classifier or a regressor."""

from typing import Any

from sklearn.base import is_classifier


class ScoredByKind:
    predict: Any

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor."""
        from sklearn.metrics import accuracy_score, r2_score

        return (accuracy_score if is_classifier(self) else r2_score)(y, self.predict(X), sample_weight=sample_weight)
