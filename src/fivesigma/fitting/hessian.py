"""Checking the covariance of a cost that shows only its value, such as a Minuit object's."""

import itertools

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.fitting.costs import Cost

_STEP = 0.05  # in standard deviations
_PASSES = 8
_AGREEMENT = 0.05


def confirmed(
    cost: Cost, theta: Floats, covariance: Floats, limits: Floats
) -> tuple[Floats, Floats] | None:
    """The minimum and a root of its covariance, mended until the cost agrees with both.

    Minuit takes its differences along the axes, so with strong correlations its errors can be
    several times too small, even where it calls them accurate. None if they cannot be checked.
    """
    errors = np.sqrt(covariance.diagonal().clip(0))
    free = np.flatnonzero(errors)
    values, vectors = np.linalg.eigh(covariance[free][:, free] / np.outer(*[errors[free]] * 2))
    root = np.zeros((len(theta), len(free)))
    root[free] = errors[free, None] * vectors * np.sqrt(np.abs(values).clip(1e-14))
    for _ in range(_PASSES):
        gaps = np.abs(limits - theta[:, None]).min(axis=1)
        if np.any(2 * _STEP * np.abs(root).max(axis=1, initial=0) > gaps):
            return None
        gradient, hessian = _derivatives(cost, theta, root)
        values, vectors = np.linalg.eigh(hessian)
        if np.abs(values - 1).max(initial=0) < _AGREEMENT and gradient @ gradient < 0.01:
            return theta, root
        mixing = vectors / np.sqrt(np.abs(values).clip(1e-4))
        root = root @ mixing
        moved = (theta - root @ (gradient @ mixing)).clip(*limits.T)
        theta = moved if cost(moved) < cost(theta) else theta
    return None


def _derivatives(cost: Cost, theta: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Of half the cost, along the columns of `root`."""
    value, moves = cost(theta), _STEP * root.T
    up, down = (np.array([cost(theta + sign * move) - value for move in moves]) for sign in (1, -1))
    bends = np.diag(up + down)
    for i, k in itertools.combinations(range(len(moves)), 2):
        both = cost(theta + moves[i] + moves[k]) + cost(theta - moves[i] - moves[k]) - 2 * value
        bends[i, k] = bends[k, i] = (both - bends[i, i] - bends[k, k]) / 2
    return (up - down) / (4 * _STEP), bends / (2 * _STEP**2)
