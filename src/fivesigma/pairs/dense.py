"""The exact engine: tiles of the upper triangle, each multiplied by all vectors at once."""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.jit import jit
from fivesigma.core.spreading import has_executor, spread
from fivesigma.core.sums import column_dots
from fivesigma.core.threads import threaded_map
from fivesigma.pairs.distances import squares_between
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.kernels import Kernel

# Up to this many events the single-precision tiles are kept (40 MB).
_CACHED_EVENTS = 4200
_SPREAD_EVENTS = 10_000
_SHARES, _TILES_PER_SHARE = 16, 2000
_TILE_ROWS = 512
_TILE_COLUMNS = 2048
# Kernel values are made this many at a time, to stay in the level-2 cache.
_PATCH = 1 << 16

Tile = tuple[slice, slice]


class Dense(Engine):
    name = "dense"
    skips_diagonal = True

    def __init__(self, points: Floats, kernel: Kernel, spread: float) -> None:
        super().__init__(points, kernel, spread)
        self.vector_cost = 0.005 * self.size**2
        self._cache: dict[tuple[int, int], Floats] = {}

    @cached_property
    def _tiles(self) -> list[Tile]:
        height = int(np.clip(self.size // 512 * 64, 256, _TILE_ROWS))
        return [
            (rows, columns)
            for rows in slices(self.size, height)
            for columns in slices(self.size, _TILE_COLUMNS, rows.start)
        ]

    def _summed(self, work: Callable[[list[Tile]], Floats]) -> Floats:
        """Over all tiles: here, or in shares on the executor."""
        if not has_executor() or self.size < _SPREAD_EVENTS:
            return work(self._tiles)
        count = max(_SHARES, len(self._tiles) // _TILES_PER_SHARE)
        return reduce(np.add, spread(lambda share: work(self._tiles[share::count]), range(count)))

    @cached_property
    def offsets(self) -> Floats:
        """A rough centring, since an outlier's distances would swamp single precision."""
        if self.is_well_scaled:
            return np.zeros(self.size)
        from_middle = squares_between(np.median(self.points, axis=1, keepdims=True), self.points)[0]
        softened = self.kernel.of_squared(from_middle + self.spread**2)
        return softened - self.kernel(2**0.5 * self.spread) / 2

    def apply(self, vectors: Floats) -> Floats:
        def products(tile: Tile) -> tuple[Floats, Floats]:
            rows, columns = tile
            values = self._values(tile, vectors.dtype.type)
            if vectors.shape[1] <= 2:
                across, down = _both_ways(values, vectors[rows].T.copy(), vectors[columns].T.copy())
                return across.T, down.T
            return values @ vectors[columns], values.T @ vectors[rows]

        def sums(tiles: list[Tile]) -> Floats:
            out = np.zeros(vectors.shape, vectors.dtype)
            for (rows, columns), (across, down) in zip(
                tiles, threaded_map(products, tiles), strict=True
            ):
                out[rows] += across
                out[columns] += down
            return out

        return self._summed(sums)

    def quadratic(self, vectors: Floats) -> Floats:
        def half_sum(tile: Tile) -> Floats:
            rows, columns = tile
            values = self._values(tile, vectors.dtype.type)
            return column_dots(vectors[rows], values @ vectors[columns])

        zeros = np.zeros(vectors.shape[1])
        return 2 * self._summed(lambda tiles: sum(threaded_map(half_sum, tiles), zeros))

    def _values(self, tile: Tile, dtype: type) -> Floats:
        """K on one tile, zero on and below the diagonal."""
        rows, columns = tile
        keep = dtype == np.float32 and self.size <= _CACHED_EVENTS
        if keep and (rows.start, columns.start) in self._cache:
            return self._cache[rows.start, columns.start]
        others = np.ascontiguousarray(self.points[:, columns])
        precision = dtype if self.is_well_scaled else np.float64
        out: Floats = np.empty((rows.stop - rows.start, others.shape[1]), dtype)
        for part in slices(rows.stop, max(1, _PATCH // others.shape[1]), rows.start):
            squares = squares_between(self.points[:, part], others, precision)
            if (stretch := self.kernel.stretch) is not None:
                squares *= np.outer(stretch[part], stretch[columns])
            lead = part.start - columns.start
            if lead >= 0:  # a user's kernel need not be finite for an event with itself
                np.fill_diagonal(squares[:, lead:], self.spread**2)
            target = out[part.start - rows.start : part.stop - rows.start]
            values = np.ascontiguousarray(self.kernel.of_squared(squares))
            _store(values, self.offsets[part], self.offsets[columns], lead, target)
        if keep:
            self._cache[rows.start, columns.start] = out
        return out


@jit
def _both_ways(values: Floats, left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """For one or two vectors, BLAS spends longer packing the tile than multiplying it."""
    across, down = np.zeros_like(left), np.zeros_like(right)
    for i in range(len(values)):
        for v in range(len(left)):
            row, own, others, sums = values[i], left[v, i], right[v], down[v]
            total = across[v, i]
            for j in range(len(row)):
                total += row[j] * others[j]
                sums[j] += row[j] * own
            across[v, i] = total
    return across, down


@jit
def _store(values: Floats, row_offsets: Floats, offsets: Floats, lead: int, out: Floats) -> None:
    negligible = np.finfo(out.dtype).tiny * 1e12  # its products would be subnormal, and slow
    for i in range(len(values)):
        source, target, own = values[i], out[i], row_offsets[i]
        for j in range(len(source)):
            value = source[j] - own - offsets[j]
            target[j] = value if abs(value) > negligible else 0.0
        target[: max(0, lead + i + 1)] = 0.0
