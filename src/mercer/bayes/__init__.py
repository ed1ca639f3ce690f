"""Bayes decisions: for densities that are given, and for Gaussians fitted from data."""

from mercer.bayes.covariance import Covariance
from mercer.bayes.gaussian import GaussianBayes
from mercer.bayes.regions import UniformBall, UniformPolygon
from mercer.bayes.rule import BayesRule, Estimate, Region

__all__ = ["BayesRule", "Covariance", "Estimate", "GaussianBayes", "Region", "UniformBall", "UniformPolygon"]
