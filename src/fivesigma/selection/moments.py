"""A first score for a classifier to start from: the low moments in which two samples differ.

A tree splits on one variable at a time, so it finds a changed correlation only by luck, and adds
up many small shifts badly. A network needs many events for either. Here every moment is measured
at once, and each counts as far as it stands out from the noise among its own kind.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from fivesigma.core.arrays import Array, Floats, slices

_KNOTS = np.linspace(-3, 3, 25)
# Combinations of the variables that vary less than this are constraints, or only interpolation.
_FLAT = 1e-3
_MOST_VALUES = 1 << 20  # of each sample
_ROWS_AT_ONCE = 1 << 14


class Moments:
    """Where two samples differ little, about the log of the ratio of their densities.

    With z the variables made Gaussian and uncorrelated, and f = (1, z, z² − 1), it is fᵀCf.
    """

    def __init__(self, points: Floats, is_signal: Array, weights: Floats) -> None:
        sides = (np.flatnonzero(is_signal), np.flatnonzero(~is_signal))
        rows = np.concatenate([x[:: len(x) * points.shape[1] // _MOST_VALUES + 1] for x in sides])
        points, is_signal, weights = points[rows], is_signal[rows], weights[rows]
        totals = np.bincount(is_signal, weights, 2).clip(1e-300)
        shares = weights / totals[is_signal.astype(int)]
        quantiles = np.quantile(points, special.ndtr(_KNOTS), axis=0, method="nearest")
        self._knots = [_distinct(column) for column in quantiles.T]
        gaussian = self._gaussian(points)
        self._centre = shares @ gaussian / 2
        gaussian -= self._centre
        values, vectors = np.linalg.eigh((gaussian.T * shares) @ gaussian / 2)
        kept = vectors[:, values > _FLAT]
        # Of all whitenings, the symmetric one leaves each variable most like itself.
        self._whitener = kept / np.sqrt(values[values > _FLAT]) @ kept.T
        terms = self._terms(points) * np.sqrt(shares)[:, None]
        differences = (terms.T * np.where(is_signal, 1, -1)) @ terms
        terms *= terms
        errors = np.sqrt(terms.T @ terms).clip(1e-12)
        variances = (errors**2 / (shares @ shares)).clip(0.1)
        self._matrix = np.zeros_like(errors)
        for kind in _kinds(points.shape[1]):
            pulls = _shrunk(differences[kind] / errors[kind])
            self._matrix[kind] = pulls * errors[kind] / variances[kind]

    def __call__(self, points: Floats) -> Floats:
        scores = np.zeros(len(points))
        for rows in slices(len(points), _ROWS_AT_ONCE) if self._matrix.any() else ():
            terms = self._terms(points[rows])
            scores[rows] = np.vecdot(terms @ self._matrix, terms)
        # Sums round differently with an event's place in the array, and equal events must tie.
        return scores.astype(np.float32).astype(float)

    def _gaussian(self, points: Floats) -> Floats:
        return np.transpose([np.interp(x, *k) for x, k in zip(points.T, self._knots, strict=True)])

    def _terms(self, points: Floats) -> Floats:
        z = (self._gaussian(points) - self._centre) @ self._whitener
        return np.column_stack([np.ones(len(z)), z, (z * z - 1) / 2**0.5])


def _distinct(quantiles: Floats) -> tuple[Floats, Floats]:
    values, inverse, counts = np.unique(quantiles, return_inverse=True, return_counts=True)
    return values, np.bincount(inverse, _KNOTS) / counts


def _kinds(count: int) -> Iterator[tuple[Array, Array]]:
    """The entries of C for means, widths, correlations, and widths that follow another variable."""
    each, one = np.arange(1, count + 1), np.zeros(count, int)
    yield one, each
    yield one, each + count
    if count > 1:
        i, j = np.add(np.triu_indices(count, 1), 1)
        yield i, j
        yield np.append(i, j), np.append(j, i) + count
        yield i + count, j + count


def _shrunk(pulls: Floats) -> Floats:
    """Their posterior means, if some share of them have true values of some spread, and the rest 0.

    The share and spread are fitted, so that one large pull is kept, and so are many small ones.
    All are 0 unless that fit is clearly better than noise.
    """
    sizes, counts = np.unique(np.abs(pulls).round(1), return_counts=True)
    shares = np.geomspace(0.5 / len(pulls), 0.999, 12)[:, None]
    spreads = np.geomspace(0.01, 100 + sizes[-1] ** 2, 24)

    def log_odds(share: Floats, spread: Floats, x: Floats) -> Floats:
        evidence = (x * x * spread / (1 + spread) - np.log1p(spread)) / 2
        return np.asarray(special.logit(share) + evidence)

    odds = log_odds(shares[..., None], spreads[:, None], sizes)
    gains = np.logaddexp(0, odds) @ counts + len(pulls) * np.log1p(-shares)
    i, j = np.unravel_index(gains.argmax(), gains.shape)
    chances = special.expit(log_odds(shares[i], spreads[j], pulls))
    return np.asarray((gains[i, j] > 2) * chances * pulls * spreads[j] / (1 + spreads[j]))
