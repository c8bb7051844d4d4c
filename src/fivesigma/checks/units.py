"""What the bootstrap redraws: independent units, each with its rows in one sample or several."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from fivesigma.core.arrays import Indices, slices
from fivesigma.core.errors import InputError
from fivesigma.core.repeats import with_many_repeats_grouped
from fivesigma.core.sample import Sample, annotated, pooled_ids
from fivesigma.core.seeds import Seed
from fivesigma.core.threads import threaded_map

Rows = list[Indices]  # of each sample

_ROWS_PER_TASK = 1 << 17
# With more units than this, the jackknife leaves out random blocks, which gives the same skewness.
_JACKKNIFE_BLOCKS = 400


class Units:
    """Those that lie in the same samples form a stratum, which keeps its size when redrawn."""

    def __init__(self, samples: Sequence[Sample], paired: bool) -> None:
        self._is_plain = len(samples) == 1 and samples[0].groups is None
        self._of_rows = _paired(samples) if paired else _separate(samples)
        if min(int(np.ptp(own)) for own in self._of_rows) == 0:
            raise InputError("the bootstrap needs numbers for at least 2 independent events.")
        self._count = 1 + max(int(own.max()) for own in self._of_rows)
        kinds = np.zeros(self._count, np.intp)
        for own in self._of_rows:
            kinds *= 2
            kinds[own] += 1
            kinds = np.cumsum(np.bincount(kinds) > 0)[kinds] - 1
        self.strata = [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]

    def redrawn(self, draws: slice, seed: Seed) -> Iterator[Rows]:
        def draw(part: slice) -> Indices:
            rng, count = seed.numbered("bootstrap", part.start), part.stop - part.start
            if len(self.strata) == 1:
                return np.asarray(rng.integers(self._count, size=(count, self._count)))
            return np.hstack([rng.choice(each, (count, len(each))) for each in self.strata])

        parts = slices(draws.stop, _ROWS_PER_TASK // self._count + 1, draws.start)
        for chunk in threaded_map(draw, parts, "Drawing"):
            for units in chunk:
                if self._is_plain:
                    yield [units]
                else:
                    yield self._rows(np.bincount(units, minlength=self._count))

    def thinned(self, stratum: Indices, seed: Seed) -> Iterator[Rows]:
        """Without each block of this stratum in turn."""
        count, blocks = min(len(stratum), _JACKKNIFE_BLOCKS), np.full(self._count, -1)
        blocks[stratum] = seed.generator("jackknife").permutation(len(stratum)) % count
        of_rows = [blocks[own] for own in self._of_rows]
        return ([np.flatnonzero(own != left) for own in of_rows] for left in range(count))

    def _rows(self, repeats: Indices) -> Rows:
        return [np.repeat(np.arange(len(own)), repeats[own]) for own in self._of_rows]


def with_copies_grouped(samples: Sequence[Sample], paired: bool) -> list[Sample]:
    if not paired:
        return [
            with_many_repeats_grouped(sample, None, side) for side, sample in enumerate(samples)
        ]
    if any(s.groups is not None or len(s) != len(samples[0]) for s in samples):
        return list(samples)
    rows = with_many_repeats_grouped(Sample(np.hstack([sample.values for sample in samples])))
    return [annotated(samples[0], groups=rows.groups, notes=rows.notes), *samples[1:]]


def _separate(samples: Sequence[Sample]) -> list[Indices]:
    """An ID that several samples have is one unit."""
    ids = [s.groups for s in samples if s.groups is not None]
    known = np.unique(reduce(pooled_ids, ids)) if ids else np.zeros(0)
    numbers, count = list[Indices](), len(known)
    for sample in samples:
        if sample.groups is None:
            numbers.append(count + np.arange(len(sample)))
            count += len(sample)
        else:
            numbers.append(np.searchsorted(known, pooled_ids(known, sample.groups)[len(known) :]))
    return numbers


def _paired(samples: Sequence[Sample]) -> list[Indices]:
    if len({len(sample) for sample in samples}) > 1:
        sizes = " and ".join(f"{len(sample):,}" for sample in samples)
        raise InputError(f"paired samples must have the same rows, and these have {sizes}.")
    grouped = [sample for sample in samples if sample.groups is not None]
    if any(not np.array_equal(s.groups, grouped[0].groups) for s in grouped):  # type: ignore[arg-type]
        raise InputError("paired samples must have the same groups; give them to one alone.")
    return _separate((grouped or samples)[:1]) * len(samples)
