"""The bootstrap."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fivesigma.checks.units import Units, with_copies_grouped
from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.errors import InputError, fraction, whole_number
from fivesigma.core.functions import UserStatistic, parameters
from fivesigma.core.pairing import checked_sample
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.null.blocks import run_blocks
from fivesigma.null.checkpoint import Block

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
    paired: bool = False,
    n: int = 1999,
    cl: float = 0.6827,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Bootstrap:
    """How well is `statistic(a)` known? Redraws the events with replacement, `n` times.

    The function gets an (n,) or (n, D) array and, if the events are weighted, `weights` by name.
    Events must be independent, so groups and copies are redrawn whole. The statistic should be
    smooth in the events: a maximum is not. Efron, J. Amer. Statist. Assoc. 82 (1987) 171.

    As in scipy, a tuple `(x, y, ...)` holds several samples, for `statistic(x, y, ...)`. Each is
    redrawn by itself, unless they are `paired` row by row. Their weights come as `weights_a`,
    `weights_b`, and so on.

    >>> result = bootstrap(np.arange(100), np.mean, rng=1)
    >>> round(result.error), result.bca.lower < 49.5 < result.bca.upper
    (3, True)
    """
    count, seed = whole_number("n", n, 20, _MAX_DRAWS), Seed.of(rng)
    cl = fraction("cl", cl)
    function, samples = UserStatistic(statistic), _samples(a, statistic)
    evaluator, grouped = _Evaluator(samples, function), with_copies_grouped(samples, bool(paired))
    units = Units(grouped, bool(paired))
    estimate = evaluator.value([np.arange(len(sample)) for sample in samples])

    def job(part: slice) -> Block:
        values = evaluator.values(units.redrawn(part, seed), estimate.shape)
        return Block(part.start, part.stop, values)

    with running_on(executor):
        parts = run_blocks(job, slices(count, _DRAWS_PER_BLOCK), "Resampling")
    draws = np.concatenate([part.values for part in parts])
    tails = np.array([1 - cl, 1 + cl]) / 2
    jackknives = (evaluator.values(units.thinned(s, seed), estimate.shape) for s in units.strata)
    influence = np.concatenate([(x.mean(axis=0) - x) * (1 - 1 / len(x)) for x in jackknives])
    flat = (array.reshape(len(array), -1).T for array in (draws, influence))
    bca = np.array(
        [_bca(x, d, j, tails) for x, d, j in zip(estimate.ravel(), *flat, strict=True)]
    ).T
    notes = [note for sample in grouped for note in sample.notes]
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


def _bca(estimate: float, draws: Floats, influence: Floats, tails: Floats) -> Floats:
    below = ((draws < estimate).sum() + (draws <= estimate).sum()) / (2 * len(draws))
    bias = special.ndtri(np.clip(below, 0.5 / len(draws), 1 - 0.5 / len(draws)))
    norm = np.linalg.norm(influence)
    acceleration = ((influence / norm) ** 3).sum() / 6 if norm > 0 else 0.0
    shifted = bias + special.ndtri(tails)
    levels = special.ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 1e-3))
    return np.asarray(np.quantile(draws, levels))


def _samples(given: Any, statistic: Callable[..., Any]) -> list[Sample]:
    """A sequence may hold samples or rows. It is samples if the function takes that many."""
    is_nested = isinstance(given, tuple | list) and all(hasattr(x, "__len__") for x in given)
    if is_nested and given:
        required = [
            name
            for name, each in parameters(statistic).items()
            if each.default is each.empty and name != "axis" and not name.startswith("weights")
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        has_arrays = not any(isinstance(x, tuple | list) for x in given)
        if len(required) == len(given) or (has_arrays and (type(given) is tuple or not required)):
            if len(given) > len(ascii_lowercase):
                raise InputError(f"{len(given):,} samples are too many; give rows as one array.")
            return [
                checked_sample(x, name) for x, name in zip(given, ascii_lowercase, strict=False)
            ]
    return [checked_sample(given, "a")]


class _Evaluator:
    def __init__(self, samples: list[Sample], function: UserStatistic) -> None:
        if not all(sample.names for sample in samples):
            raise InputError("the bootstrap needs numbers, and a sample has only text.")
        self._function = function
        self._events = [
            np.ascontiguousarray(s.values[:, 0] if len(s.names) == 1 else s.values) for s in samples
        ]
        names = ["weights"] if len(samples) == 1 else [f"weights_{x}" for x in ascii_lowercase]
        self._weights = {
            name: np.ones(len(sample)) if sample.weights is None else sample.weights
            for name, sample in zip(names, samples, strict=False)
            if any(each.weights is not None for each in samples)
        }

    def value(self, rows: list[Indices]) -> Floats:
        pairs = zip(self._weights.items(), rows, strict=False)
        weights = {name: values[own] for (name, values), own in pairs}
        arrays = (
            x.take(own, axis=0, mode="clip") for x, own in zip(self._events, rows, strict=True)
        )
        return self._function.numbers(*arrays, **weights)

    def values(self, selections: Iterator[list[Indices]], shape: tuple[int, ...]) -> Floats:
        values = [self.value(rows) for rows in selections]
        if odd := [value.shape for value in values if value.shape != shape]:
            raise InputError(f"the statistic returned shape {shape}, and then {odd[0]}.")
        return np.array(values)
