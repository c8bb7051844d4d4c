"""What one detector says of each track: the log density of its reading for each species."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError
from fivesigma.selection.populations import Domain, Population, Sampled, as_points, populations


@dataclass(frozen=True)
class Likelihoods:
    """`values` are the readings, or without `sources` the log densities themselves."""

    values: Floats
    shape: tuple[int, ...]  # (species, …)
    sources: tuple[Population, ...] = ()

    @property
    def has_samples(self) -> bool:
        return any(each.sample for each in self.sources)

    def halved(self, rng: np.random.Generator) -> Likelihoods:
        """With a random half of each control sample."""
        halves = (each.half(rng) if isinstance(each, Sampled) else each for each in self.sources)
        return replace(self, sources=tuple(halves))

    def logs(self, rows: slice | None = None) -> Floats:
        """Zero for a track without a reading. With `rows`, the shape is (species, those)."""
        if not self.sources:
            return self.values if rows is None else self.values.reshape(self.shape[0], -1)[:, rows]
        points = self.values[rows or slice(None)]
        is_read, logs = ~np.isnan(points).any(axis=1), np.zeros((self.shape[0], len(points)))
        if is_read.any():
            logs[:, is_read] = [each.log_density(points[is_read]) for each in self.sources]
        return logs.reshape(self.shape) if rows is None else logs


def likelihoods(
    sources: dict[str, Any], readings: Any, is_log: bool, domain: Domain
) -> Likelihoods:
    if readings is None:
        logs = _given_logs(sources, is_log)
        return Likelihoods(logs, logs.shape)
    found = populations(domain, **sources)
    points = as_points(readings, found[0].dimensions, found[0].columns, allow_missing=True)
    tracks = () if np.isscalar(readings) else (len(points),)
    return Likelihoods(points, (len(found), *tracks), tuple(found))


def _given_logs(sources: dict[str, Any], is_log: bool) -> Floats:
    if any(callable(source) or hasattr(source, "cdf") for source in sources.values()):
        raise InputError("these densities are distributions; give the tracks' readings too.")
    arrays = [as_numbers(source, "densities") for source in sources.values()]
    if len({each.shape for each in arrays}) > 1:
        raise InputError(
            "each species needs one density for each track; for control samples, give readings."
        )
    values = np.array(arrays)
    is_missing = np.isnan(values)
    if (
        np.any(is_missing.any(axis=0) != is_missing.all(axis=0))
        or np.any(values == np.inf)
        or (not is_log and np.any(values < 0))
    ):
        raise InputError(
            "densities must be finite and not negative (for logarithms give log=True), or NaN "
            "for all species."
        )
    with np.errstate(divide="ignore"):
        return np.where(is_missing, 0.0, values if is_log else np.log(values))
