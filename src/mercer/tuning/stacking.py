"""Smooth losses of held-out answers, and the weights of an average of models that make that loss least.

Answers have the shape (n_models, n_rows, n_scores): a score for each class, or one prediction. A count of mistakes
would be too noisy to choose by, so classes are judged by the log loss of softmax(a · scores), at the best a.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from mercer.tuning.calibration import doubted_targets

_EVENNESS = 30  # in units of log likelihood: how much evidence it takes to prefer one model to an even average
_LEAST_WEIGHT = 0.1
_WILD = 2  # spans of the middle 90% of the targets; for normal ones, 6.6 standard deviations
_NEWTON_STEPS = 12
_TINY = 1e-300


class Judge:
    """``truth`` holds the rows' values, or with ``n_classes`` their classes as positions among the scores."""

    def __init__(self, truth: np.ndarray, n_classes: int = 0) -> None:
        self.classifies, self.n_rows = n_classes > 0, len(truth)
        self.truth = doubted_targets(truth, n_classes) if n_classes else truth
        self.name = "log loss" if n_classes else "RMSE"

    def losses(self, answers: np.ndarray, optimisms: Any = 0.0) -> np.ndarray:
        """A model's optimism is the log likelihood that it gains on each row by having learned its metric there."""
        if not self.classifies:
            return np.sqrt(np.mean((answers[..., 0] - self.truth) ** 2, axis=1)) * np.exp(optimisms)
        scores = self._in_units(answers)
        return self._log_loss(self._sharpnesses(scores)[:, None, None] * scores)[0] / self.n_rows + optimisms

    def wild_rows(self, answers: np.ndarray) -> np.ndarray:
        """Which rows every model misses by far. Their squared errors would drown the differences between the models.

        The span is that of the distinct targets, so that among mostly zeros the other values are not all wild.
        """
        if self.classifies:
            return np.zeros(self.n_rows, bool)
        span = np.ptp(np.quantile(np.unique(self.truth), [0.05, 0.95])) or np.inf
        is_wild = np.abs(answers[..., 0] - self.truth).min(axis=0) > _WILD * span
        return is_wild & (is_wild.mean() <= 0.1)  # More than a few are the rule, as where a trend is missed.

    def prefers(self, answers: np.ndarray, rival: np.ndarray) -> bool:
        """Whether one model's answers make the rows likelier than another's, by a factor of e at least."""
        losses = self.losses(np.array([answers, rival]))
        own, other = self.n_rows * (losses if self.classifies else np.log(losses + _TINY))
        return bool(own < other - 1)

    def weights(self, answers: np.ndarray, optimisms: np.ndarray) -> np.ndarray:
        """They sum to 1. A model that would add little gets none, since each costs time at every prediction."""
        weights, kept = np.zeros(len(answers)), np.arange(len(answers))
        while (found := self._best_weights(answers[kept], self.n_rows * optimisms[kept])).min() < _LEAST_WEIGHT:
            kept = kept[found > max(found.min(), _LEAST_WEIGHT / 4)]
        weights[kept] = found
        return weights

    def _best_weights(self, answers: np.ndarray, charges: np.ndarray) -> np.ndarray:
        """The variables are the weights times a common factor, which for classes is the sharpness."""
        if len(answers) == 1:
            return np.ones(1)
        start = np.full(len(answers), 1 / len(answers))
        if self.classifies:
            scores = self._in_units(answers, alike=True)
            start *= self._sharpnesses(scores.mean(axis=0, keepdims=True))
        else:
            residuals = (answers[..., 0] - self.truth) / (self.losses(answers).min() + _TINY)
            products = residuals @ residuals.T / self.n_rows

        def objective(factors: np.ndarray) -> tuple[float, np.ndarray]:
            total = factors.sum()
            shares = factors / total
            pulls = min(_EVENNESS, self.n_rows / 4) * shares + charges
            value, slopes = (pulls + charges) @ shares / 2, (pulls - pulls @ shares) / total
            if self.classifies:
                loss, gaps = self._log_loss(np.einsum("m,mrs->rs", factors, scores)[None])
                return value + loss[0], slopes + np.einsum("mrs,rs->m", scores, gaps[0])
            square = shares @ products @ shares + 1e-12
            slopes += self.n_rows * (products @ shares / square - 1) / total
            return value + self.n_rows / 2 * np.log(square), slopes

        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(1e-9 * start[0], None)] * len(start)).x
        return found / found.sum()

    def _in_units(self, answers: np.ndarray, alike: bool = False) -> np.ndarray:
        gaps = np.ptp(answers, axis=2, keepdims=True).mean(axis=(0, 1) if alike else 1, keepdims=True)
        return answers / np.where(gaps, gaps, 1)

    def _log_loss(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each model's total, and its slope along each logit."""
        chances = softmax(logits, axis=2)
        return -np.einsum("rs,mrs->m", self.truth, np.log(chances + _TINY)), chances - self.truth

    def _sharpnesses(self, scores: np.ndarray) -> np.ndarray:
        """By Newton's method, for all the models at once. The loss is convex, and no step may go far."""
        found = np.ones(len(scores))
        for _ in range(_NEWTON_STEPS):
            chances = softmax(found[:, None, None] * scores, axis=2)
            gaps = chances - self.truth
            means = np.vecdot(chances, scores)
            bends = (np.vecdot(chances, scores**2) - means**2).sum(axis=1) + 1e-12
            before, found = found, np.clip(found - np.einsum("mrs,mrs->m", gaps, scores) / bends, found / 4, 4 * found)
            if np.allclose(before, found, rtol=1e-2):
                break
        return found
