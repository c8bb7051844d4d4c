"""Toy models."""

from fivesigma.datasets.amplitudes import dalitz_model
from fivesigma.datasets.toy_dalitz import dalitz

__all__ = ["dalitz", "dalitz_model"]
