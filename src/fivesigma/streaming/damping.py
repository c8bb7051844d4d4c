"""Files whose weights are damped as they are read, as `energy_test` damps them in memory."""

from collections.abc import Iterator

import numpy as np

from fivesigma.core.sample import Sample, annotated
from fivesigma.io.lazy import Files
from fivesigma.streaming.survey import Survey
from fivesigma.twosample.damping import Damping, find_damping


class DampedFiles(Files):
    def __init__(self, files: Files, damping: Damping) -> None:
        vars(self).update(vars(files))
        self._given, self._damping, self.weights = files, damping, files.weights or "damping"

    def pieces(self, index: int, with_numbers: bool = False) -> Iterator[Sample | int]:
        for piece in self._given.pieces(index, with_numbers):
            if isinstance(piece, int):
                yield piece
            else:
                factors = self._damping(piece.values.T)
                weights = factors if piece.weights is None else factors * piece.weights
                yield annotated(piece, weights=weights)


def damping_of(parts: list[Sample], surveys: tuple[Survey, Survey]) -> Damping | None:
    """From the part of each sample that is in memory."""
    a, b = parts
    stand_for = (surveys[0].count / len(a), surveys[1].count / len(b))
    return find_damping(np.hstack([a.values.T, b.values.T]), (a.shares, b.shares), stand_for)
