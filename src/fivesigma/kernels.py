"""Kernels for the energy test: functions of the distance between two events."""

from fivesigma.pairs.kernels import Distance, Gaussian, LocalGaussian, Log

__all__ = ["Distance", "Gaussian", "LocalGaussian", "Log"]
