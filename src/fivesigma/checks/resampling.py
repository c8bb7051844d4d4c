"""The bootstrap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.errors import InputError, fraction, whole_number
from fivesigma.core.functions import UserStatistic
from fivesigma.core.pairing import checked_sample
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.core.threads import threaded_map
from fivesigma.null.blocks import run_blocks
from fivesigma.null.checkpoint import Block

_ROWS_PER_TASK = 1 << 17
# With more units than this, the jackknife leaves out random blocks, which gives the same skewness.
_JACKKNIFE_BLOCKS = 400
_DRAWS_PER_BLOCK = 250
_MAX_DRAWS = 10_000_000


class Ends(NamedTuple):
    lower: Any
    upper: Any


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bootstrap(Tabulated):
    """Each value is a number, or an array if the statistic returns one."""

    statistic: Any
    variance: Any
    bias: Any
    percentile: Ends
    bca: Ends  # corrected for bias and skewness: the one to quote
    cl: float
    distribution: Floats
    seed: int
    notes: tuple[str, ...]

    @property
    def error(self) -> Any:
        return self.variance**0.5

    def table(self) -> tuple[str, Rows]:
        def text(value: Any) -> str:
            return ", ".join(f"{x:.6g}" for x in np.ravel(value))

        rows = [
            ("statistic", text(self.statistic)),
            ("error", text(self.error)),
            ("bias", text(self.bias)),
        ]
        for name, interval in (("BCa", self.bca), ("percentile", self.percentile)):
            rows.append(
                (name, f"{text(interval.lower)} to {text(interval.upper)}, at {self.cl:.2%}")
            )
        rows += [("draws", f"{len(self.distribution):,}"), ("seed", str(self.seed))]
        return "Bootstrap", rows + [("note", note) for note in self.notes]


def bootstrap(
    a: Any,
    statistic: Callable[..., Any],
    *,
    n: int = 1999,
    cl: float = 0.6827,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Bootstrap:
    """How well is `statistic(a)` known? Redraws the events with replacement, `n` times.

    The function gets an (n,) or (n, D) array and, if the events are weighted, `weights` by name.
    Events must be independent, so groups are redrawn whole. The statistic should be smooth in
    the events: a maximum is not. Efron, J. Amer. Statist. Assoc. 82 (1987) 171.

    >>> result = bootstrap(np.arange(100), np.mean, rng=1)
    >>> round(result.error), result.bca.lower < 49.5 < result.bca.upper
    (3, True)
    """
    count, seed = whole_number("n", n, 20, _MAX_DRAWS), Seed.of(rng)
    cl = fraction("cl", cl)
    resampler = _Resampler(checked_sample(a, "a"), UserStatistic(statistic))
    estimate = resampler.value(np.arange(resampler.size))

    def job(part: slice) -> Block:
        values = resampler.values(resampler.redrawn(part, seed), estimate.shape)
        return Block(part.start, part.stop, values)

    with running_on(executor):
        parts = run_blocks(job, slices(count, _DRAWS_PER_BLOCK), "Resampling")
    draws = np.concatenate([part.values for part in parts])
    tails = np.array([1 - cl, 1 + cl]) / 2
    blocks = min(resampler.units, _JACKKNIFE_BLOCKS)
    jackknife = resampler.values(resampler.thinned(blocks, seed), estimate.shape)
    flat = (array.reshape(len(array), -1).T for array in (draws, jackknife))
    bca = np.array(
        [_bca(x, d, j, tails) for x, d, j in zip(estimate.ravel(), *flat, strict=True)]
    ).T
    notes = []
    if np.any((draws == estimate).mean(axis=0) > 0.3):
        notes.append("Many draws equal the estimate, so the intervals may not cover; see the docs.")
    if count * tails[0] < 10:
        notes.append(f"n={count} draws are too few for cl={cl}; raise n.")

    def plain(values: Floats) -> Any:
        return values.reshape(estimate.shape) if estimate.shape else float(values.item())

    return Bootstrap(
        statistic=plain(estimate),
        variance=plain(draws.var(axis=0, ddof=1)),
        bias=plain(draws.mean(axis=0) - estimate),
        percentile=Ends(*map(plain, np.quantile(draws, tails, axis=0))),
        bca=Ends(*map(plain, bca)),
        cl=cl,
        distribution=draws,
        seed=seed.value,
        notes=tuple(notes),
    )


def _bca(estimate: float, draws: Floats, jackknife: Floats, tails: Floats) -> Floats:
    below = ((draws < estimate).sum() + (draws <= estimate).sum()) / (2 * len(draws))
    bias = special.ndtri(np.clip(below, 0.5 / len(draws), 1 - 0.5 / len(draws)))
    influence = jackknife.mean() - jackknife
    norm = np.linalg.norm(influence)
    acceleration = ((influence / norm) ** 3).sum() / 6 if norm > 0 else 0.0
    shifted = bias + special.ndtri(tails)
    levels = special.ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-3))
    return np.asarray(np.quantile(draws, levels))


class _Resampler:
    def __init__(self, sample: Sample, function: UserStatistic) -> None:
        values, self._function, self.size = sample.values, function, len(sample)
        self._events = np.ascontiguousarray(values[:, 0] if values.shape[1] == 1 else values)
        self._weights, self._is_grouped = sample.weights, sample.groups is not None
        ids = np.arange(self.size) if sample.groups is None else sample.groups
        _, self._unit, self._sizes = np.unique(ids, return_inverse=True, return_counts=True)
        self.units = len(self._sizes)
        if self.units < 2 or not values.shape[1]:
            raise InputError("the bootstrap needs numbers for at least 2 independent events.")

    def value(self, rows: Indices) -> Floats:
        weights = {} if self._weights is None else {"weights": self._weights[rows]}
        return self._function.numbers(self._events.take(rows, axis=0, mode="clip"), **weights)

    def values(self, selections: Iterator[Indices], shape: tuple[int, ...]) -> Floats:
        values = [self.value(rows) for rows in selections]
        if odd := [value.shape for value in values if value.shape != shape]:
            raise InputError(f"the statistic returned shape {shape}, and then {odd[0]}.")
        return np.array(values)

    def redrawn(self, draws: slice, seed: Seed) -> Iterator[Indices]:
        def draw(part: slice) -> Indices:
            shape = (part.stop - part.start, self.units)
            return seed.numbered("bootstrap", part.start).integers(self.units, size=shape)

        parts = slices(draws.stop, _ROWS_PER_TASK // self.units + 1, draws.start)
        for chunk in threaded_map(draw, parts, "Drawing"):
            for units in chunk:
                if self._is_grouped:
                    yield np.repeat(
                        np.arange(self.size), np.bincount(units, minlength=self.units)[self._unit]
                    )
                else:
                    yield units

    def thinned(self, blocks: int, seed: Seed) -> Iterator[Indices]:
        block = (seed.generator("jackknife").permutation(self.units) % blocks)[self._unit]
        return (np.flatnonzero(block != left_out) for left_out in range(blocks))
