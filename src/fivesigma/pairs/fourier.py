"""The engine for up to three dimensions: meshes where events are crowded, neighbours elsewhere.

Space is halved until each box is cheap one way or the other, so outliers, heavy tails and
tight clusters cost little. The log and distance kernels put their smooth part on a mesh, and
the short-range rest goes round again.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices, slices
from fivesigma.core.sums import column_dots, weighted_squares
from fivesigma.core.threads import threaded_map
from fivesigma.pairs.bands import Band
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.kernels import Gaussian, Kernel
from fivesigma.pairs.mesh import Mesh, Selection
from fivesigma.pairs.neighbours import Neighbours, tabulate

# This reproduces a Gaussian to about 1e-6.
_CELLS_PER_WIDTH = 3.0
# And this to about 3e-4, which is plenty for a null's eigenvalues or a map.
_ROUGH_CELLS_PER_WIDTH = 1.5
# The radius inside which a cusp is smoothed, in cells.
_CORE_CELLS = 7.0
_CELLS_PER_EVENT = {1: 0.25, 2: 4.0, 3: 16.0}  # by dimension
_LARGEST_MESH = 1 << 23
# In 1, 2 and 3 dimensions: the cost for each event below which no finer mesh would pay.
_NEIGHBOUR_FLOOR = {1: 60.0, 2: 400.0, 3: 3000.0}
_PIECE_COST = 2e5
# Batches of vectors are narrowed so that their meshes hold no more cells than this.
_BATCH_CELLS = 1 << 23


class Fourier(Engine):
    name = "fourier"

    def __init__(
        self, points: Floats, kernel: Kernel, spread: float, is_rough: bool = False
    ) -> None:
        super().__init__(np.ascontiguousarray(points), kernel, spread)
        self._cells_per_width = _ROUGH_CELLS_PER_WIDTH if is_rough else _CELLS_PER_WIDTH
        self.allows_single = self.is_well_scaled
        self._meshes: list[Mesh] = []
        self._direct: list[tuple[Neighbours, Floats]] = []
        self._tables: dict[Band, Floats] = {}
        self.vector_cost = 0.0
        self._plan(None, None, Band(kernel))
        self._batch = int(
            np.clip(_BATCH_CELLS // max([1] + [m.cells for m in self._meshes]), 1, 16)
        )

    def apply(self, vectors: Floats) -> Floats:
        parts = self._in_batches(self._apply, vectors)
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def quadratic(self, vectors: Floats) -> Floats:
        def sums(batch: Floats) -> Floats:
            return self._paired(column_dots, batch) - weighted_squares(self._own_terms, batch)

        return np.concatenate(self._in_batches(sums, vectors))

    def gram(self, vectors: Floats) -> Floats:
        total = self._paired(lambda left, right: left.T @ right, vectors)
        for part in slices(self.size, 1 << 15):
            total -= (vectors[part].T * self._own_terms[part]) @ vectors[part]
        return total

    def _in_batches(self, work: Callable[[Floats], Floats], vectors: Floats) -> list[Floats]:
        return list(
            threaded_map(
                lambda part: work(np.ascontiguousarray(vectors[:, part])),
                slices(vectors.shape[1], self._batch),
            )
        )

    def _apply(self, vectors: Floats) -> Floats:
        out = vectors * -self._own_terms[:, None].astype(vectors.dtype)
        for mesh, potential in self._each_mesh(lambda mesh: mesh.potential(vectors)):
            out[_rows(mesh.targets)] += potential
        for targets, potential in self._direct_potentials(vectors):
            out[targets] += potential
        return out

    def _paired(self, product: Callable[[Floats, Floats], Floats], vectors: Floats) -> Floats:
        """product(V, KV), diagonal included. Summing on the meshes spares interpolating back."""
        terms = [term for _, term in self._each_mesh(lambda mesh: product(*mesh.fields(vectors)))]
        terms += [product(vectors[rows], field) for rows, field in self._direct_potentials(vectors)]
        total: Floats = np.sum(terms, axis=0)
        return total

    def _each_mesh[Output](self, work: Callable[[Mesh], Output]) -> Iterator[tuple[Mesh, Output]]:
        return zip(self._meshes, threaded_map(work, self._meshes), strict=True)

    def _direct_potentials(self, vectors: Floats) -> Iterator[tuple[Selection, Floats]]:
        def potential(piece: tuple[Neighbours, Floats]) -> tuple[Selection, Floats]:
            values = piece[0].potential(vectors, piece[1])
            return piece[0].targets, values

        return threaded_map(potential, self._direct)

    @cached_property
    def _own_terms(self) -> Floats:
        """The diagonal that the meshes include."""
        if self.is_well_scaled and len(self._meshes) == 1 and self._meshes[0].targets is None:
            # They vary no more than the mesh errs, so their mean will do.
            some = np.arange(0, self.size, self.size // 2048 + 1)
            return np.broadcast_to(self._meshes[0].own_terms(some).mean(), self.size)
        own = np.zeros(self.size)
        for mesh, terms in self._each_mesh(lambda mesh: mesh.own_terms(mesh.targets)):
            own[_rows(mesh.targets)] += terms
        return own

    def _plan(self, targets: Selection, sources: Selection, rest: Band) -> None:
        """Choose how to sum what is left of the kernel, from sources to targets."""
        if targets is not sources:
            sources = self._within(sources, self._box(targets), rest.reach)
            if targets is not None and len(sources) == len(targets):
                sources = targets
        count = self.size if targets is None else len(targets)
        budget = min(_LARGEST_MESH, int(_CELLS_PER_EVENT[len(self.points)] * count) + 100_000)
        mesh = self._mesh(targets, sources, rest, budget)
        is_usable = mesh.cells <= 4 * _LARGEST_MESH and mesh.band.inner <= rest.reach / 2
        is_compact = is_usable and mesh.cells <= budget
        floor = _NEIGHBOUR_FLOOR[len(self.points)] * count
        if rest.reach < math.inf and not (is_compact and not mesh.band.inner and mesh.cost < floor):
            direct = Neighbours(self.points, self._all(targets), self._all(sources), rest.reach)
            is_crowded = direct.cost > max(floor, _PIECE_COST)
            if (
                is_crowded
                and not is_compact
                and np.ptp(self._box(targets), axis=0).max() > rest.reach
            ):
                for half in self._halves(targets):
                    self._plan(half, sources, rest)
                return
            if not is_usable or direct.cost <= mesh.cost + (floor if mesh.band.inner else 0):
                if rest not in self._tables:
                    self._tables[rest] = tabulate(rest, rest.reach)
                self._direct.append((direct, self._tables[rest]))
                self.vector_cost += direct.cost
                return
        self._meshes.append(mesh)
        self.vector_cost += mesh.cost
        if mesh.band.inner:
            self._plan(targets, sources, Band(self.kernel, outer=mesh.band.inner))

    def _mesh(self, targets: Selection, sources: Selection, rest: Band, budget: int) -> Mesh:
        box = self._box(sources)
        mesh_of = partial(Mesh, self.points, targets, sources, box)
        if isinstance(self.kernel, Gaussian):
            cell = self.kernel.width / self._cells_per_width
            # A small mesh costs nothing, and a wide kernel's differences need the extra digits.
            is_small = np.max(box[1] - box[0]) < 12 * cell or self.kernel.width > self.spread / 2
            return mesh_of(cell / 2 if is_small else cell, rest)
        longest = np.max(box[1] - box[0])
        if longest == 0:  # all at one point: one node holds the whole kernel
            return mesh_of(1.0, rest)
        # As fine as the events pay for, on a ladder, so that boxes share their tables.
        cells = (2 ** (step / 4) for step in itertools.count(math.ceil(4 * math.log2(longest)), -1))
        meshes = (mesh_of(cell, replace(rest, inner=_CORE_CELLS * cell)) for cell in cells)
        return next(mesh for mesh, finer in itertools.pairwise(meshes) if finer.cells > budget)

    def _all(self, events: Selection) -> Indices:
        return np.arange(self.size) if events is None else events

    def _at(self, events: Selection) -> Floats:
        return self.points if events is None else self.points.take(events, axis=1)

    def _box(self, events: Selection) -> tuple[Floats, Floats]:
        positions = self._at(events)
        return positions.min(axis=1), positions.max(axis=1)

    def _within(self, events: Selection, box: tuple[Floats, Floats], reach: float) -> Indices:
        positions = self._at(events)
        near = (positions >= box[0][:, None] - reach) & (positions <= box[1][:, None] + reach)
        return _chosen(events, np.asarray(near.all(axis=0)))

    def _halves(self, events: Selection) -> tuple[Indices, Indices]:
        positions = self._at(events)
        longest = positions[np.ptp(positions, axis=1).argmax()]
        lowest, highest = longest.min(), longest.max()
        low, high = np.quantile(longest[:: max(1, len(longest) // 4096)], [0.01, 0.99])
        # A long, thin tail comes off in one cut; halving would take twenty.
        cut = np.clip(lowest / 2 + highest / 2, 2 * low - high, 2 * high - low)
        upper = longest > cut if cut < highest else longest >= cut
        return _chosen(events, upper), _chosen(events, ~upper)


def _chosen(events: Selection, mask: Array) -> Indices:
    return np.flatnonzero(mask) if events is None else events[mask]


def _rows(events: Selection) -> Indices | slice:
    return slice(None) if events is None else events
