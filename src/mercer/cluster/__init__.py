"""k-means clustering, and the classifier built on it."""

from mercer.cluster.estimators import KMeans, KMeansClassifier

__all__ = ["KMeans", "KMeansClassifier"]
