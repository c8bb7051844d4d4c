"""Toy experiments: each with a random stream of its own, and thrown again if it fails."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.errors import FitError, InputError
from fivesigma.core.seeds import Seed
from fivesigma.null.blocks import run_blocks, run_saved, shard_notes
from fivesigma.null.checkpoint import Block, Identity
from fivesigma.null.methods import Sampled
from fivesigma.null.statistic import Tail

Toy = Callable[[np.random.Generator], ArrayLike]

_BLOCK = 16
_ATTEMPTS = 12
# Totals of toys, and how many must reach the observation to stop there.
_STAGES = ((199, 30), (999, 0))
# Two fits of the same events differ by about this much, in a statistic of order one.
_TIE = 1e-4


@dataclass(frozen=True)
class _Thrower:
    toy: Toy
    seed: Seed
    purpose: str
    retried: type[Exception]

    def __call__(self, toys: slice) -> Block:
        rows, failures = [], []
        for index in range(toys.start, toys.stop):
            for attempt in range(_ATTEMPTS):
                try:
                    row = self.toy(self.seed.numbered(self.purpose, index, attempt))
                    rows.append(np.atleast_1d(np.asarray(row, float)))
                    break
                except self.retried as error:
                    if attempt == _ATTEMPTS - 1:
                        error.add_note(f"This happened in {_ATTEMPTS} toys running.")
                        raise
                    failures.append(repr(error)[:200])
        return Block(toys.start, toys.stop, np.array(rows), 0, len(failures), "".join(failures[:1]))


class ToyRun:
    """A run that can be extended. Toy i is the same however it is reached.

    A toy whose fit fails is replaced, since the data's own fit is known to have worked.
    """

    def __init__(
        self, toy: Toy, seed: Seed, purpose: str = "toy", retried: type[Exception] = FitError
    ) -> None:
        self._job, self._blocks = _Thrower(toy, seed, purpose, retried), list[Block]()

    @property
    def values(self) -> Floats:
        """One row for each toy."""
        return np.concatenate([block.values for block in self._blocks])

    @property
    def n_failed(self) -> int:
        return sum(block.failed for block in self._blocks)

    @property
    def notes(self) -> tuple[str, ...]:
        return failure_notes(self._blocks)

    def extend(self, total: int) -> Floats:
        parts = slices(total, _BLOCK, self._blocks[-1].stop if self._blocks else 0)
        self._blocks += run_blocks(self._job, parts, "Throwing toys")
        return self.values

    def run(self, method: Sampled, observed: Floats, shares: Floats | None = None) -> Floats:
        if method.checkpoint is None:
            return self.extend(method.n)
        seed, probes = self._job.seed, replace(self._job, purpose="probe")(slice(0, 2)).values
        identity = Identity(
            "toys",
            seed.value,
            _BLOCK,
            observed.tolist(),
            probes.ravel().tolist(),
            None if shares is None else shares.tolist(),
        )
        self._blocks = run_saved(self._job, method, seed, identity, "Throwing toys")
        return self.values

    def tail(self, observed: Floats, method: Sampled | None, shares: Floats | None = None) -> Tail:
        """Of the toys' first columns, with the trials factor if there are several."""
        shares = np.ones(len(observed)) / len(observed) if shares is None else shares
        if method is not None:
            tail = ranked_tail(observed, self.run(method, observed, shares), shares)
        for total, enough in _STAGES if method is None else ():
            tail = ranked_tail(observed, self.extend(total), shares)
            if tail.pvalue * (1 + total) > enough:
                break
        return replace(tail, notes=(*self.notes, *shard_notes(method)))


def local_pvalues(observed: Floats, values: Floats) -> Floats:
    """Of each column, for the observation (the first row) and for every toy among the others."""
    table = np.vstack([observed, values[:, : len(observed)]])
    if np.isnan(table).any():
        raise InputError("the statistic is NaN for the data or a toy; check the model's density.")
    pvalues = np.empty(table.shape)
    for k, column in enumerate(table.T):
        tie = _TIE * np.subtract(*np.quantile(column[np.isfinite(column)], [0.9, 0.1])) + 1e-12
        pvalues[:, k] = 1 - np.searchsorted(np.sort(column), column - tie) / len(column)
    return pvalues


def ranked_tail(observed: Floats, values: Floats, shares: Floats) -> Tail:
    """The p-value of the smallest p/share. The observation is ranked as one more toy."""
    scores = -np.log(local_pvalues(observed, values) / shares)
    if len(shares) > 1:  # each column has a toy at its top: the one furthest out comes first
        table = np.nan_to_num(np.vstack([observed, values[:, : len(observed)]]))
        middle, high = np.quantile(table, [0.5, 0.9], axis=0)
        heights = np.arcsinh((table - middle) / np.where(high > middle, high - middle, 1.0))
        is_top = scores >= scores.max(axis=0)
        scores = np.where(is_top & (heights > 0), scores.max() + heights, scores)
    best = scores.max(axis=1)
    return Tail.from_counts(int((best[1:] >= best[0] - 1e-9).sum()), len(values))


def failure_notes(blocks: list[Block]) -> tuple[str, ...]:
    if not (count := sum(block.failed for block in blocks)):
        return ()
    first = next(block.failure for block in blocks if block.failed)
    return (f"{count:,} toys failed and were thrown again; the first: {first}",)
