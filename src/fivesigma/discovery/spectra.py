"""Toy spectra for a bump hunt: plain, or leaning towards a peak for the far tail."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.errors import InputError
from fivesigma.core.seeds import Seed
from fivesigma.discovery.peaks import Peaks
from fivesigma.discovery.scanning import Spectrum
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned
from fivesigma.fitting.data import Counts
from fivesigma.fitting.fitter import binned_cost
from fivesigma.fitting.minimising import Problem
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

# Unbinned toys are made in bins this many to the narrowest width, and no fewer than this in all.
_BINS_PER_WIDTH, _FEWEST_BINS = 12, 1024
# With more events than this in a bin, toys stay binned, which loses under 0.1% of q.
_EVENTS_PER_BIN = 4
_TABLE_VALUES = 1 << 26
_LOWEST_RATIO = 0.1
_FIRST_TILTED, _MOST_TILTED = 400, 10_000
TIE = 1e-3


class Spectra:
    """Each spectrum that the background's fit at `theta` could have given."""

    def __init__(self, problem: Problem, theta: Floats, peaks: Peaks, span: Floats) -> None:
        cost = problem.cost
        assert isinstance(cost, ModelCost)
        self._problem, self._theta, self._peaks = problem, theta, peaks
        if isinstance(cost, Binned):
            self._edges, binned = cost.data.edges[0], cost
        else:
            count = max(_FEWEST_BINS, int(_BINS_PER_WIDTH * np.ptp(span) / peaks.widths.min()))
            self._edges = np.linspace(span[0], span[1], count + 1)
            binned = binned_cost(cost.model_at(theta), Counts([self._edges], np.ones(count), None))
        if len(peaks) * len(self._edges) > _TABLE_VALUES:
            raise InputError(
                f"{len(peaks):,} peaks in {len(self._edges):,} bins are too many; scan a part "
                "of the range."
            )
        self._shares = peaks.in_bins(self._edges)
        with np.errstate(all="ignore"):
            self._expected = binned.expected(theta).clip(1e-200)
        self._is_binned = binned is cost or cost.size > _EVENTS_PER_BIN * len(self._expected)
        self._toy_problem = replace(problem, cost=binned) if self._is_binned else problem
        # What of each peak the background's parameters cannot imitate, relative to the background.
        roots = np.sqrt(self._expected)
        vectors, sizes, _ = np.linalg.svd(
            binned.slopes(theta, problem.steps, problem.limits) * roots[:, None], False
        )
        basis, whole = vectors[:, sizes > 1e-9 * sizes.max(initial=0)], self._shares / roots
        self._contrasts = (whole - whole @ basis @ basis.T) / roots

    @property
    def skewness(self) -> Floats:
        """Of each peak's score: about one over the root of the background under it."""
        contrasts = self._contrasts.clip(-1e30, 1e30)
        return np.asarray(
            np.abs(contrasts**3 @ self._expected) / (contrasts**2 @ self._expected) ** 1.5
        )

    def observed(self) -> Spectrum:
        cost = self._problem.cost
        shapes: Callable[[Indices], Floats] = self._shares.__getitem__
        if isinstance(cost, Unbinned):
            shapes = partial(self._peaks.at, cost.rates.points[:, 0])
        return Spectrum(self._problem, self._theta, shapes, np.arange(len(self._peaks)))

    def plain(self, cells: Indices, rng: np.random.Generator) -> Spectrum:
        return self._of_counts(rng.poisson(self._expected), cells, rng)

    def _of_counts(self, counts: Indices, cells: Indices, rng: np.random.Generator) -> Spectrum:
        if self._is_binned:
            return Spectrum(
                self._toy_problem.on(counts.astype(float)),
                self._theta,
                self._shares.__getitem__,
                cells,
            )
        x = np.repeat(self._edges[:-1], counts)
        x = np.sort(x + (self._edges[1] - self._edges[0]) * rng.random(len(x)))
        return Spectrum(
            self._toy_problem.on(x[:, None]), self._theta, partial(self._peaks.at, x), cells
        )

    def tilted_tail(
        self, q: float, cells: Indices, rel_error: float, seed: Seed, purpose: str
    ) -> tuple[Tail, int]:
        """The chance that one of these peaks reaches q, and how many toys failed.

        Each toy has one of them put in, at about the strength that gives q, and is weighted by how
        much likelier that made it, over all the peaks that it might have had.
        """
        ratios = self._ratios(q, cells)
        logs, gains = np.log(ratios), (ratios - 1) @ self._expected

        def toy(rng: np.random.Generator) -> float:
            counts = rng.poisson(self._expected * ratios[rng.integers(len(cells))])
            spectrum = self._of_counts(counts, cells, rng)
            if spectrum.q[spectrum.highest(q)] < q - TIE:
                return -math.inf
            return math.log(len(cells)) - float(np.logaddexp.reduce(logs @ counts - gains))

        run, total = ToyRun(toy, seed, purpose), _FIRST_TILTED
        while True:
            weights = run.extend(total)[:, 0]
            if weights.max() == -math.inf:
                return Tail.from_counts(0, _FIRST_TILTED), run.n_failed
            scaled = np.exp(weights - weights.max())
            error = float(scaled.std() / scaled.mean()) / total**0.5
            if error <= rel_error or total >= _MOST_TILTED * (0.1 / rel_error) ** 2:
                log_pvalue = weights.max() + math.log(scaled.mean())
                return Tail.from_log(log_pvalue, error, "tilted", total), run.n_failed
            total = int(total * np.clip(1.1 * (error / rel_error) ** 2, 1.25, 4))

    def _ratios(self, q: float, cells: Indices) -> Floats:
        """Of the expected counts with each peak to those without."""
        contrasts = self._contrasts[cells].clip(-1e30, 1e30)
        strengths = np.sqrt(q / (contrasts**2 @ self._expected))[:, None]
        for _ in range(12):  # towards the strength whose typical spectrum has this q
            ratios = np.maximum(1 + strengths * contrasts, _LOWEST_RATIO)
            typical = 2 * (special.xlogy(ratios, ratios) - ratios + 1) @ self._expected
            strengths = strengths * (q / typical[:, None]) ** 0.6
        return np.asarray(ratios)
