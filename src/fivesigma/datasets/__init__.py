"""Toy models."""

from fivesigma.datasets.toy_dalitz import dalitz

__all__ = ["dalitz"]
