"""Plain draws from the null, or all of its states where they are few."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.null.blocks import Job, run_blocks, run_saved, shard_notes
from fivesigma.null.checkpoint import Block, Identity
from fivesigma.null.methods import Sampled
from fivesigma.null.scan import Scan
from fivesigma.null.statistic import Statistic, Tail

# Every draw is counted, but only this many are kept for the result.
KEPT_DRAWS = 1_000_000
# Listing the states takes memory: no more labels than this.
_LISTED_LABELS = 1 << 28
_SAVED_BLOCK = 256
_PROBES = 8


class Draws:
    """A run of draws that can be extended. Draw i is the same however it is reached."""

    def __init__(self, scan: Scan) -> None:
        self._scan, self._statistic = scan, scan.statistic
        self._kept: list[Floats] = []
        self.count = self.reached = 0

    @property
    def values(self) -> Floats:
        """Shape (draws, members)."""
        return np.concatenate(self._kept)[:KEPT_DRAWS]

    def can_enumerate(self, most: int) -> bool:
        labels = self._statistic.labels
        return labels.log_count <= math.log(min(most + 1.5, _LISTED_LABELS / labels.size))

    def enumerate(self) -> Tail:
        states = self._statistic.labels.every_state()
        for part in slices(len(states), self._statistic.batch):
            self._add(
                [_counted(self._statistic.evaluate(states[part]), self._scan.thresholds, part)]
            )
        pvalue = max(self.reached, 1) / self.count
        return Tail(pvalue, math.log(pvalue), 0.0, "exact", self.count)

    def extend(self, total: int) -> Tail:
        parts = slices(total, self._statistic.batch, self.count)
        return self._add(run_blocks(self._job(), parts, "Resampling"))

    def run(self, method: Sampled) -> Tail:
        if method.checkpoint is None:
            return self.enumerate() if self.can_enumerate(method.n) else self.extend(method.n)
        scan, statistic = self._scan, self._statistic
        best = int(scan.best(scan.observed()))
        identity = Identity(
            statistic.labels.name,
            scan.seed.value,
            min(statistic.batch, _SAVED_BLOCK),
            (statistic.observed() + statistic.offset).tolist(),
            statistic.drawn(scan.seed.key("probes"), slice(0, _PROBES)).ravel().tolist(),
            evidence_ratio=float(scan.evidence_ratios[best]),
            best=best,
        )
        tail = self._add(run_saved(self._job(), method, scan.seed, identity, "Resampling"))
        return replace(tail, notes=shard_notes(method))

    def _job(self) -> Job:
        return partial(_drawn, self._statistic, self._scan.seed.key("draws"), self._scan.thresholds)

    def _add(self, blocks: list[Block]) -> Tail:
        for block in blocks:
            self._kept.append(block.values)
            self.count += block.stop - block.start
            self.reached += block.reached
        return Tail.from_counts(self.reached, self.count)


def _drawn(statistic: Statistic, key: np.uint64, thresholds: Floats, draws: slice) -> Block:
    return _counted(statistic.drawn(key, draws), thresholds, draws)


def _counted(values: Floats, thresholds: Floats, draws: slice) -> Block:
    reached = int((values >= thresholds).any(axis=1).sum())
    return Block(
        draws.start, draws.stop, values[: len(values) * (draws.start < KEPT_DRAWS)], reached
    )
