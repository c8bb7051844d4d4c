"""Fisher's discriminant, and its extension to unequal covariances."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import paired_samples
from fivesigma.core.sample import Sample
from fivesigma.core.threads import threaded_map, workers
from fivesigma.selection.populations import Domain, as_points, as_sample, is_density, populations

_VALUES_PER_TASK = 1 << 17
# A combination of variables that varies less than this, relatively, is a constraint.
_FLAT = 1e-11


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Call it on events for their scores: log(signal/background), if both were Gaussian.

    With d = x − centre, a score is constant + direction·d + dᵀ curvature d.
    """

    direction: Floats
    curvature: Floats | None
    centre: Floats
    constant: float
    columns: tuple[str, ...] | None

    def __call__(self, events: Any) -> Floats:
        return self.of_points(as_points(events, len(self.centre), self.columns))

    def of_points(self, points: Floats) -> Floats:
        def scores(rows: slice) -> Floats:
            offsets = points[rows] - self.centre
            bent = 0.0 if self.curvature is None else np.vecdot(offsets @ self.curvature, offsets)
            return np.asarray(offsets @ self.direction + bent + self.constant)

        return np.concatenate(list(threaded_map(scores, _chunks(points), "Scoring")))


def fisher_discriminant(
    signal: Any, background: Any, *, quadratic: bool = False, domain: Domain = None
) -> Discriminant:
    """The linear combination of the variables that best separates two samples' means.

    It is blind to a difference of widths; `quadratic=True` gives each sample its own covariance.
    Each is a sample, with weights of either sign, or a density as in `performance`. For honest
    efficiencies, score other events than these, or use `train_classifier`.

    >>> generator = np.random.default_rng(0)
    >>> signal, background = generator.normal(size=(2, 100_000, 2))
    >>> fisher_discriminant(signal + [2, 0], background).direction.round(1).clip(0)
    array([2., 0.])
    """
    is_exact = is_density(signal) or is_density(background)
    if is_exact:
        signal, background = map(
            as_sample, populations(domain, signal=signal, background=background)
        )
    first, second = paired_samples(signal, background)
    with workers():
        (high, own), (low, other) = _moments(first), _moments(second)
    sizes = (1.0, 1.0) if is_exact else (first.effective_size, second.effective_size)
    pooled = (sizes[0] * own + sizes[1] * other) / sum(sizes)
    if np.any(pooled.diagonal() < 0):
        raise InputError("negative weights leave a variance below zero; use more events.")
    is_constant = pooled.diagonal() <= (4 * np.spacing(np.abs(high))) ** 2
    units = np.where(is_constant, np.inf, np.sqrt(pooled.diagonal()))
    if np.any(is_constant & ~np.isclose(high, low, rtol=1e-12, atol=0)):
        raise InputError(
            "a column is constant in each sample, and differs between them; leave out the label."
        )
    values, vectors = np.linalg.eigh(pooled / np.outer(units, units))
    if values[0] < -1e-8 or not values[-1] > 0:
        raise InputError(
            "the covariance is not positive; look for constant columns or cancelling weights."
        )
    is_real = values > _FLAT * values[-1]
    whitener = vectors[:, is_real] / np.sqrt(values[is_real]) / units[:, None]
    centre, half = (high + low) / 2, (high - low) / 2 @ whitener
    if not quadratic:
        return Discriminant(whitener @ (2 * half), None, centre, 0.0, first.columns)
    matrices = [whitener.T @ each @ whitener for each in (own, other)]
    if min(np.linalg.eigvalsh(each)[0] for each in matrices) < _FLAT:
        raise InputError(
            "one sample's covariance is singular, as when a column is constant in it; use "
            "Fisher's linear discriminant."
        )
    tight, loose = np.linalg.inv(matrices)
    logs = [np.linalg.slogdet(each)[1] for each in matrices]
    constant = (half @ (loose - tight) @ half + logs[1] - logs[0]) / 2
    curvature = whitener @ (loose - tight) @ whitener.T / 2
    return Discriminant(
        whitener @ (tight + loose) @ half, curvature, centre, float(constant), first.columns
    )


def _chunks(points: Floats) -> list[slice]:
    return slices(len(points), _VALUES_PER_TASK // points.shape[1] + 1)


def _moments(sample: Sample) -> tuple[Floats, Floats]:
    """The mean and covariance, in one pass about a point near the mean."""
    points, shares = sample.values, None if sample.weights is None else sample.shares
    origin = np.median(points[:: len(points) // 1000 + 1], axis=0)

    def sums(rows: slice) -> Floats:
        offsets = points[rows] - origin
        if shares is None:
            return np.vstack([np.ones(len(offsets)) @ offsets, offsets.T @ offsets]) / len(points)
        return np.vstack([shares[rows] @ offsets, (offsets.T * shares[rows]) @ offsets])

    total = np.sum(list(threaded_map(sums, _chunks(points), "Summing")), axis=0)
    return origin + total[0], total[1:] - np.outer(total[0], total[0])
