"""Plain draws from the null, or all of its states where they are few."""

import math

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.progress import progress
from fivesigma.null.scan import Scan
from fivesigma.null.statistic import Tail

# Every draw is counted, but only this many are kept for the result.
KEPT_DRAWS = 1_000_000
# Listing the states takes memory: no more labels than this.
_LISTED_LABELS = 1 << 28


class Draws:
    """A run of draws that can be extended. Draw i is the same however it is reached."""

    def __init__(self, scan: Scan) -> None:
        self._scan, self._statistic = scan, scan.statistic
        self._key = scan.seed.key("draws")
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
            self._add(self._statistic.evaluate(states[part]))
        pvalue = max(self.reached, 1) / self.count
        return Tail(pvalue, math.log(pvalue), 0.0, "exact", self.count)

    def extend(self, total: int) -> Tail:
        with progress("Resampling", max(0, total - self.count)) as advance:
            for batch in slices(total, self._statistic.batch, self.count):
                self._add(self._statistic.drawn(self._key, batch))
                advance(batch.stop - batch.start)
        pvalue = (1 + self.reached) / (1 + self.count)
        rel_error = math.sqrt((1 - pvalue) / (pvalue * self.count))
        return Tail(pvalue, math.log(pvalue), rel_error, "sampled", self.count, not self.reached)

    def _add(self, values: Floats) -> None:
        if self.count < KEPT_DRAWS:
            self._kept.append(values)
        self.count += len(values)
        self.reached += int(self._scan.reached(values).any(axis=1).sum())
