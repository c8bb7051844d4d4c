"""The second pass: each kernel's sums over all pairs, added up piece by piece."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.sample import Sample
from fivesigma.io.lazy import Files
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.fourier import Fourier
from fivesigma.pairs.landmark import Landmark
from fivesigma.pairs.metric import FAR
from fivesigma.streaming.lattice import Lattice
from fivesigma.streaming.survey import each_file

_ROWS = 1 << 17
_MOST_OUTSIDE = 4_000_000


@dataclass(frozen=True)
class Frame:
    """From a file's columns to points in the metric."""

    middle: Floats
    matrix: Floats  # (directions, columns)
    kept: int  # the events are flat in the other directions
    thin: float
    spread: float

    def points(self, values: Floats) -> Floats:
        limit = FAR * self.spread / np.abs(self.matrix).max(axis=0).clip(1e-280)
        points = self.matrix @ (values - self.middle).clip(-limit, limit).T
        if self.kept < len(points) and np.abs(points[self.kept :]).max() > 10 * self.thin:
            raise InputError(
                "a column follows from the others for all but a few events; leave it out."
            )
        return np.ascontiguousarray(points[: self.kept])


def _charged(files: Files, index: int, frame: Frame) -> Iterator[tuple[Floats, Floats]]:
    """Points, and for each its weight and the square of that, or just 1."""
    for piece in files.pieces(index):
        for first in range(0, len(piece) if isinstance(piece, Sample) else 0, _ROWS):
            assert isinstance(piece, Sample)
            rows = slice(first, first + _ROWS)
            points = frame.points(piece.values[rows])
            yield (
                points,
                np.ones((points.shape[1], 1))
                if piece.weights is None
                else piece.weights[rows, None] ** [1, 2],
            )


def lattice_grams(
    sides: tuple[Files, Files], frame: Frame, lattice: Lattice, engines: list[Engine]
) -> list[Floats]:
    """For each kernel VᵀKV, diagonal included, where V's columns are a's w and w², then b's."""
    columns, strays = [], []
    for side, files in enumerate(sides):

        def of_file(index: int, files: Files = files) -> tuple[Floats, list[tuple[Floats, Floats]]]:
            sums, outside = lattice.empty(1 + bool(files.weights)), []
            for points, charges in _charged(files, index, frame):
                rows = lattice.deposit(points, charges, sums)
                outside.append((points[:, rows], charges[rows]))
            return sums, outside

        total = lattice.empty(2)
        for sums, outside in each_file(of_file, files, "Summing"):
            total += sums
            strays += [
                (points, np.kron(np.eye(2)[side], charges * np.ones(2)))
                for points, charges in outside
            ]
            if sum(len(charges) for _, charges in strays) > _MOST_OUTSIDE:
                raise InputError(
                    "the tails are too long to stream; use the columns' logarithms, or a wider "
                    "kernel."
                )
        columns.append(total)
    on_nodes = np.hstack(columns)
    is_used = on_nodes.any(axis=1)
    points = np.hstack([lattice.nodes[:, is_used], *(points for points, _ in strays)])
    vectors = np.vstack([on_nodes[is_used], *(charges for _, charges in strays)])
    return [
        Fourier(points, each.kernel, each.spread).gram(vectors) + vectors.T @ vectors
        for each in engines
    ]


def landmark_grams(sides: tuple[Files, Files], frame: Frame, engines: list[Engine]) -> list[Floats]:
    bases = [
        (each.kernel, each.spread, each.basis) for each in engines if isinstance(each, Landmark)
    ]
    ranks = [basis.landmarks.shape[1] for *_, basis in bases]
    features = []
    for files in sides:

        def of_file(index: int, files: Files = files) -> Floats:
            total = np.zeros((sum(ranks), 2))
            for points, charges in _charged(files, index, frame):
                total += np.vstack(
                    [
                        Landmark(points, *each, keeps_values=False).projected(charges)
                        for each in bases
                    ]
                )
            return total

        features.append(sum(each_file(of_file, files, "Summing")))
    return [part.T @ part for part in np.split(np.hstack(features), np.cumsum(ranks)[:-1])]
