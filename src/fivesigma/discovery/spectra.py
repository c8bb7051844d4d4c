"""Toy spectra for a bump hunt: plain, or leaning towards a peak for the far tail."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.errors import InputError
from fivesigma.core.seeds import Seed
from fivesigma.discovery.importance import weighted_tail
from fivesigma.discovery.peaks import Peaks
from fivesigma.discovery.scanning import Spectrum
from fivesigma.fitting.costs import Binned, Unbinned
from fivesigma.fitting.data import Counts
from fivesigma.fitting.fitter import binned_cost
from fivesigma.fitting.minimising import Problem
from fivesigma.null.statistic import Tail

# Toys are made in bins this many to the narrowest width, and no fewer than this in all.
_BINS_PER_WIDTH, _FEWEST_BINS = 12, 1024
_TABLE_VALUES = 1 << 26
_LOWEST_RATIO = 0.1
TIE = 1e-3


def fine_edges(peaks: Peaks) -> Floats:
    """Of bins that lose under 0.1% of q."""
    low, high = peaks.span
    count = max(_FEWEST_BINS, int(_BINS_PER_WIDTH * (high - low) / peaks.widths.min()))
    return np.linspace(low, high, count + 1)


def orthonormal(columns: Floats) -> Floats:
    """A basis of their span, whatever their units."""
    scaled = columns / np.linalg.norm(columns, axis=0).clip(1e-300)
    vectors, sizes, _ = np.linalg.svd(scaled, False)
    return np.asarray(vectors[:, sizes > 1e-6])


class Spectra:
    """Each spectrum that the background's fit at `theta` could have given, in bins of `edges`."""

    def __init__(self, problem: Problem, theta: Floats, peaks: Peaks) -> None:
        cost = problem.cost
        self._problem, self.theta, self._peaks = problem, theta, peaks
        if isinstance(cost, Binned):
            self.edges, self.counts, self._binned = cost.data.edges[0], cost.counts, cost
        else:
            assert isinstance(cost, Unbinned)
            self.edges = fine_edges(peaks)
            self.counts = np.histogram(cost.rates.points, self.edges)[0].astype(float)
            data = Counts([self.edges], self.counts, None)
            self._binned = binned_cost(cost.model_at(theta), data)
        if len(peaks) * len(self.edges) > _TABLE_VALUES:
            raise InputError(
                f"{len(peaks):,} peaks in {len(self.edges):,} bins are too many; scan a part "
                "of the range."
            )
        self.shares, self.expected = peaks.in_bins(self.edges), self.expected_at(theta)

    @property
    def centres(self) -> Floats:
        edges = self.edges.clip(*self._peaks.span)
        return np.asarray((edges[1:] + edges[:-1]) / 2)

    def expected_at(self, theta: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self._binned.expected(theta).clip(1e-200)

    def slopes(self, theta: Floats) -> Floats:
        """Of the log of what is expected, along each parameter that is free and off its limits."""
        limits = self._problem.limits
        steps = self._problem.steps * np.all(theta[:, None] != limits, axis=1)
        return self._binned.slopes(theta, steps, limits)

    @cached_property
    def _contrasts(self) -> Floats:
        """What of each peak the background cannot imitate, relative to the background."""
        roots = np.sqrt(self.expected)
        basis, whole = orthonormal(self.slopes(self.theta) * roots[:, None]), self.shares / roots
        return np.asarray((whole - whole @ basis @ basis.T) / roots)

    @property
    def skewness(self) -> Floats:
        """Of each peak's score: about one over the root of the background under it."""
        contrasts = self._contrasts.clip(-1e30, 1e30)
        return np.asarray(
            np.abs(contrasts**3 @ self.expected) / (contrasts**2 @ self.expected) ** 1.5
        )

    def observed(self) -> Spectrum:
        cost = self._problem.cost
        shapes: Callable[[Indices], Floats] = self.shares.__getitem__
        if isinstance(cost, Unbinned):
            shapes = partial(self._peaks.at, cost.rates.points[:, 0])
        return Spectrum(self._problem, self.theta, shapes, np.arange(len(self._peaks)))

    def plain(self, cells: Indices, rng: np.random.Generator) -> Spectrum:
        return self._of_counts(rng.poisson(self.expected), cells, rng)

    def _of_counts(self, counts: Indices, cells: Indices, rng: np.random.Generator) -> Spectrum:
        if self._binned is self._problem.cost:
            return Spectrum(
                self._problem.on(counts.astype(float)),
                self.theta,
                self.shares.__getitem__,
                cells,
            )
        x = np.repeat(self.edges[:-1], counts)
        x = np.sort(x + (self.edges[1] - self.edges[0]) * rng.random(len(x)))
        return Spectrum(self._problem.on(x[:, None]), self.theta, partial(self._peaks.at, x), cells)

    def tilted_tail(
        self, q: float, cells: Indices, rel_error: float, seed: Seed, purpose: str
    ) -> tuple[Tail, int]:
        """The chance that one of these peaks reaches q, and how many toys failed.

        Each toy has one of them put in, at about the strength that gives q, and is weighted by how
        much likelier that made it, over all the peaks that it might have had.
        """
        ratios = self._ratios(q, cells)
        logs, gains = np.log(ratios), (ratios - 1) @ self.expected

        def toy(rng: np.random.Generator) -> float:
            counts = rng.poisson(self.expected * ratios[rng.integers(len(cells))])
            spectrum = self._of_counts(counts, cells, rng)
            if spectrum.q[spectrum.highest(q)] < q - TIE:
                return -math.inf
            return math.log(len(cells)) - float(np.logaddexp.reduce(logs @ counts - gains))

        return weighted_tail(toy, rel_error, seed, purpose)

    def _ratios(self, q: float, cells: Indices) -> Floats:
        """Of the expected counts with each peak to those without."""
        contrasts = self._contrasts[cells].clip(-1e30, 1e30)
        strengths = np.sqrt(q / (contrasts**2 @ self.expected))[:, None]
        for _ in range(12):  # towards the strength whose typical spectrum has this q
            ratios = np.maximum(1 + strengths * contrasts, _LOWEST_RATIO)
            typical = 2 * (special.xlogy(ratios, ratios) - ratios + 1) @ self.expected
            strengths = strengths * (q / typical[:, None]) ** 0.6
        return np.asarray(ratios)
