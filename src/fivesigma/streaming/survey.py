"""The first pass over a sample's files: its totals, and a random part that fits in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.errors import InputError
from fivesigma.core.progress import progress
from fivesigma.core.sample import Sample, with_history
from fivesigma.core.seeds import Seed
from fivesigma.core.spreading import has_executor, spread
from fivesigma.core.threads import threaded_map
from fivesigma.io.lazy import Files
from fivesigma.streaming.extremes import Extremes

KEPT_EVENTS = 1 << 16


def each_file[Output](job: Callable[[int], Output], files: Files, label: str) -> Iterator[Output]:
    indices = range(len(files.files))
    if not has_executor():
        yield from threaded_map(job, indices, label)
        return
    with progress(label, len(indices)) as advance:
        for output in spread(job, indices):
            advance(1)
            yield output


@dataclass(frozen=True)
class Survey:
    count: int
    dropped: int
    mean: Floats
    scatter: Floats  # Σ(x − mean)², without weights
    weights: Floats  # Σw, Σw², and the largest |w|
    kept: Floats  # rows of a random key, the weight and the columns: those with the lowest keys
    extremes: Extremes

    def __add__(self, other: Survey) -> Survey:
        count, step = self.count + other.count, other.mean - self.mean
        share, kept = other.count / max(count, 1), np.vstack([self.kept, other.kept])
        return Survey(
            count,
            self.dropped + other.dropped,
            self.mean + step * share,
            self.scatter + other.scatter + step**2 * self.count * share,
            np.append(self.weights[:2] + other.weights[:2], max(self.weights[2], other.weights[2])),
            kept[_lowest(kept[:, 0])],
            self.extremes + other.extremes,
        )

    @property
    def effective_size(self) -> float:
        return float(self.weights[0] ** 2 / self.weights[1])

    def sample(self, columns: tuple[str, ...], is_weighted: bool) -> Sample:
        rows = self.kept[np.argsort(self.kept[:, 0])]
        part = Sample(rows[:, 2:], columns=columns, weights=rows[:, 1] if is_weighted else None)
        return with_history(part, self.dropped, {}, {})


def survey(files: Files, name: str, seed: Seed) -> Survey:
    zeros = np.zeros(len(files.columns))

    def nothing(dropped: int = 0) -> Survey:
        kept = np.zeros((0, 2 + len(zeros)))
        extremes = Extremes.of(kept[:, 2:], kept[:, 1])
        return Survey(0, dropped, zeros, zeros, np.zeros(3), kept, extremes)

    def of_file(index: int) -> Survey:
        rng = seed.numbered(f"survey {name}", index)
        parts = (
            nothing(piece) if isinstance(piece, int) else _of_piece(piece, rng)
            for piece in files.pieces(index)
        )
        return sum(parts, nothing())

    whole = reduce(Survey.__add__, each_file(of_file, files, f"Surveying {name}"))
    if whole.count < 2 or not whole.weights[0] > 0:
        raise InputError(
            f"sample {name} has {whole.count} events, of weight {whole.weights[0]:g}; check the "
            "cut."
        )
    return whole


def _of_piece(piece: Sample, rng: np.random.Generator) -> Survey:
    keys, values = rng.random(len(piece)), piece.values
    weights = np.broadcast_to(1.0, len(piece)) if piece.weights is None else piece.weights
    rows = _lowest(keys)
    with np.errstate(over="ignore", invalid="ignore"):  # a sentinel is dealt with by the scale
        mean = values.mean(axis=0)
        scatter = np.array([each.var() for each in values.T]) * len(piece)
    sums = np.array([weights.sum(), np.square(weights).sum(), np.abs(weights).max()])
    return Survey(
        len(piece),
        piece.dropped,
        mean,
        scatter,
        sums,
        np.column_stack([keys[rows], weights[rows], values[rows]]),
        Extremes.of(values, weights),
    )


def _lowest(keys: Floats) -> Indices | slice:
    return (
        np.argpartition(keys, KEPT_EVENTS)[:KEPT_EVENTS] if len(keys) > KEPT_EVENTS else slice(None)
    )
