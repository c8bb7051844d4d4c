"""The trials factor of a scan under the large-sample null."""

import math

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats

_DRAWS = 4000


def log_union(
    log_pvalues: Floats, correlations: Floats, degrees: Floats, rng: np.random.Generator
) -> float:
    """log P(any member passes a level that it alone passes with these probabilities).

    The members' significances are taken as jointly Gaussian. Each draw is conditioned on one of
    them passing, so the error stays near 1% at any depth (Owen, Maximov and Chertkov).
    """
    count = len(log_pvalues)
    if count == 1 or log_pvalues.max() > -1e-9:
        return float(log_pvalues.max())
    levels = -special.ndtri_exp(log_pvalues)
    powers = _powers(levels, degrees)
    joint = np.sign(correlations) * np.abs(correlations) ** ((powers[:, None] + powers) / 2)
    values, vectors = np.linalg.eigh(joint)
    root = vectors * np.sqrt(np.maximum(values, 0))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    log_sum = float(special.logsumexp(log_pvalues))
    passing = rng.choice(count, _DRAWS, p=special.softmax(log_pvalues))
    heights = -special.ndtri_exp(log_pvalues[passing] - rng.standard_exponential(_DRAWS))
    draws = rng.standard_normal((_DRAWS, count)) @ root.T
    draws += (root @ root.T)[passing] * (heights - draws[np.arange(_DRAWS), passing])[:, None]
    passed = np.maximum((draws >= levels).sum(axis=1), 1)
    return float(np.clip(log_sum + math.log(np.mean(1 / passed)), log_pvalues.max(), 0.0))


def _powers(levels: Floats, degrees: Floats) -> Floats:
    """Significances are correlated as the statistics are, to a power between ½ and 1.

    It is ½ for one degree of freedom, where T is the square of a Gaussian, and 1 for many. In
    between it is ½(dz/dχ)², with z from χ² by the cube-root rule of Wilson and Hilferty.
    """
    spread = np.sqrt(2 / (9 * np.maximum(degrees, 1)))
    cube_root = np.maximum(1 - spread**2 + spread * levels, 0.1)
    powers: Floats = np.clip(1 / cube_root, 0.5, 1.0)
    return powers
