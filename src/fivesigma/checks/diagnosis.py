"""Naming the shape of a histogram of p-values, after Barlow's section 3.

Each fault is modelled as Prob(χ², 1) of a pull that is not a unit Gaussian, and fitted.
"""

import math
from typing import Literal

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats

Diagnosis = Literal["flat", "low", "high", "spike", "masked"]

MEANINGS: dict[Diagnosis, str] = {
    "flat": "flat, as it should be",
    "low": "piled up at low p: the prediction is wrong, or the errors are too small",
    "high": "piled up at high p: the errors are too large, or the test is conservative",
    "spike": "flat but for a spike near zero: background, or non-Gaussian tails",
    "masked": "a hump in the middle: a wrong prediction, masked by inflated errors",
}


def diagnose(edges: Floats, counts: Floats) -> Diagnosis:
    """For a histogram that is known not to be flat."""
    pulls = -special.ndtri(edges / 2)

    def shares(shift: Floats | float, width: Floats | float) -> Floats:
        shift, width = np.asarray(shift)[..., None], np.asarray(width)[..., None]
        beyond = special.ndtr((shift - pulls) / width) + special.ndtr((-shift - pulls) / width)
        return np.asarray(np.diff(beyond))

    def best(models: Floats, parameters: float) -> float:
        """The largest log likelihood, less Schwarz's penalty."""
        fits = np.log(np.maximum(models, 1e-12)) @ counts
        return float(fits.max()) - parameters * math.log(counts.sum()) / 2

    steps = np.linspace(0.02, 1, 50)
    fractions = np.geomspace(0.002, 0.9, 60)[:, None, None]
    spikes = shares(np.array([3.0, 4.0, 8.0]), np.ones(3))
    shift, width = np.meshgrid(2 * steps, 0.85 * steps)
    is_hump = shift > 1.05 * width
    scores: dict[Diagnosis, float] = {
        "low": max(best(shares(0.0, 1 / steps), 1), best(shares(5 * steps**2, 1.0), 1)),
        "high": best(shares(0.0, steps), 1),
        "spike": best((1 - fractions) * shares(0.0, 1.0) + fractions * spikes, 1),
        "masked": best(shares(shift[is_hump], width[is_hump]), 2),
    }
    return max(scores, key=lambda name: scores[name])
