"""How many events of each species a sample holds."""

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import FitError
from fivesigma.fitting.costs import Cost
from fivesigma.fitting.minimising import Problem


class _Mixture(Cost):
    title = "the species' numbers"

    def __init__(self, likelihoods: Floats, weights: Floats) -> None:
        self._likelihoods, self._weights, self.size = likelihoods, weights, weights.sum()

    def __call__(self, theta: Floats) -> float:
        return 2 * float(
            theta.sum() - self._weights @ np.log(np.fmax(theta @ self._likelihoods, 1e-300))
        )


def fitted_amounts(likelihoods: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The most likely number of each species, and its covariance. Shape (species, tracks)."""
    count, tracks = likelihoods.shape
    weights = (
        np.ones(tracks)
        if weights is None
        else np.asarray(weights) * (weights.sum() / (weights @ weights))
    )

    def scores(amounts: Floats) -> Floats:
        return np.asarray(likelihoods / np.fmax(amounts @ likelihoods, 1e-300))

    start = np.full(count, weights.sum() / count)
    information = (scores(start) * np.abs(weights)) @ scores(start).T
    values = np.linalg.eigvalsh(information)
    if not weights.sum() > 0 or values[0] < 1e-10 * values[-1]:
        raise FitError(
            "these tracks cannot tell the species apart, so their numbers cannot be fitted."
        )
    limits = np.tile([0, np.inf], (count, 1))
    problem = Problem(
        _Mixture(likelihoods, weights),
        tuple(map(str, range(count))),
        limits,
        np.ones(count, bool),
        information,
    )
    amounts = problem.minimum(start).theta
    each = scores(amounts)
    inverse = np.linalg.pinv((each * weights) @ each.T)
    return amounts, inverse @ ((each * weights**2) @ each.T) @ inverse
