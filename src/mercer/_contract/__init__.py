"""scikit-learn's contract: arguments, input arrays and fitted attributes, checked before any work."""
