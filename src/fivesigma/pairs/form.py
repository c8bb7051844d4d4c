"""The centred kernel K̃_ij = K_ij − u_i − u_j, over pairs of events from different groups."""

import numpy as np

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.errors import InputError
from fivesigma.core.residence import beside
from fivesigma.core.sums import column_dots, weighted_squares, weighted_sums
from fivesigma.core.threads import threaded_map
from fivesigma.pairs.engine import Engine

MAX_GROUPED_PAIRS = 50_000_000


class CentredForm:
    """Centred on `measure`, which sums to 1: Σ_j measure_j K̃_ij = 0.

    For equal measures this is U-centring, which makes zᵀK̃z proportional to the energy statistic.
    `field` is K̃ `observed`, found in double precision in the same pass as the centring.
    `inner` is for points that each stand for several events: the kernel between two of those,
    and the share of such pairs that are not an event with itself.
    """

    def __init__(
        self,
        engine: Engine,
        measure: Floats,
        groups: Indices | None = None,
        observed: Floats | None = None,
        inner: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.engine = engine
        self._grouped = None if groups is None else _GroupedPairs(engine, groups)
        vectors = np.column_stack([measure] if observed is None else [measure, observed])
        products = engine.apply(vectors)
        means = self._less_grouped(products[:, :1].copy(), vectors[:, :1])[:, 0]
        own_share = measure if groups is None else np.bincount(groups, measure)[groups]
        if inner is not None:
            means = means + inner[0] * inner[1] * measure
            own_share = own_share * (1 - inner[1])
        # Solves u_i (1 − 2 own_share_i) = means_i − Σ_j measure_j u_j.
        gain = 1 / np.maximum(1 - 2 * own_share, 0.25)
        self.offsets: Floats = gain * (means - (measure * gain) @ means / (1 + measure @ gain))
        self._diagonal = 2 * self.offsets
        if inner is not None:
            self._diagonal = self._diagonal + inner[1] * (inner[0] - 2 * self.offsets)
        if self._grouped is not None:
            self._grouped.centre(self.offsets)
        del means, gain  # each is as large as the sample
        self.field = self._centred(products[:, 1:], vectors[:, 1:]).ravel()

    @property
    def rounding(self) -> Floats:
        """For each event, about how far rounding can move its entries in a batch of products."""
        engine = self.engine
        own = np.abs(engine.close_pair_values()) * (1e-9 if engine.skips_diagonal else 1.0)
        if engine.allows_single:
            return 3e-6 * (np.abs(2 * self.offsets) + own)
        # A mesh reproduces how the kernel changes across the events to about 1e-6.
        change = np.ptp(engine.kernel([engine.spread, 2 * engine.spread]))
        return np.asarray(1e-11 * (np.abs(2 * self.offsets) + own) + 3e-6 * change)

    def apply(self, vectors: Floats) -> Floats:
        vectors = self._usable(vectors)
        return self._centred(self.engine.apply(vectors), vectors)

    def quadratic(self, vectors: Floats) -> Floats:
        vectors = self._usable(vectors)
        size, count = vectors.shape
        linear = np.stack([np.ones(size), self.offsets])

        def sums(rows: slice) -> Floats:
            squares = weighted_squares(self._diagonal[rows], vectors[rows, :])
            return np.vstack([weighted_sums(linear[:, rows], vectors[rows, :]), squares])

        step = max(64, (1 << 19) // count) if isinstance(vectors, np.ndarray) else size
        plain, offset, squares = np.sum(list(threaded_map(sums, slices(size, step))), axis=0)
        total: Floats = self.engine.quadratic(vectors) + squares - 2 * plain * offset
        if self._grouped is not None:
            total -= column_dots(vectors, self._grouped.apply(vectors))
        return total

    def _usable(self, vectors: Floats) -> Floats:
        return vectors if self.engine.allows_single else vectors.astype(float, copy=False)

    def subset_sums(self, subsets: Indices) -> Floats:
        """zᵀK̃z for the indicator z of each row of events: quick where the rows are short."""
        count = subsets.shape[1]
        first, second = (subsets[:, side].ravel() for side in np.triu_indices(count, 1))
        pairs = self.engine.pairs(first, second).reshape(len(subsets), -1).sum(axis=1)
        sums: Floats = 2 * (pairs - (count - 1) * self.offsets[subsets].sum(axis=1))
        return sums

    def _less_grouped(self, products: Floats, vectors: Floats) -> Floats:
        if self._grouped is not None and vectors.size:
            products -= self._grouped.apply(vectors)
        return products

    def _centred(self, products: Floats, vectors: Floats) -> Floats:
        sides = np.stack([self.offsets, np.ones(len(self.offsets))])
        totals = weighted_sums(sides, vectors)[::-1].copy()
        products -= beside(products, sides).T @ beside(products, totals)
        products += beside(products, self._diagonal[:, None]) * vectors
        return self._less_grouped(products, vectors)


class _GroupedPairs:
    """The kernel between events of the same group, as a sparse matrix."""

    def __init__(self, engine: Engine, groups: Indices) -> None:
        from scipy import sparse

        sizes = np.bincount(groups)
        if (count := int((sizes * (sizes - 1)).sum()) // 2) > MAX_GROUPED_PAIRS:
            raise InputError(
                f"the groups hold {count:,} pairs of events, and the limit is "
                f"{MAX_GROUPED_PAIRS:,}; groups should be event IDs, with a few rows each."
            )
        order = np.argsort(groups, kind="stable")
        later = np.cumsum(sizes)[groups[order]] - np.arange(len(order)) - 1
        left = np.repeat(np.arange(len(order)), later)
        right = left + 1 + np.arange(count) - np.repeat(np.cumsum(later) - later, later)
        first, second = order[left], order[right]
        values = engine.pairs(first, second) if count else np.zeros(0)
        self._upper = sparse.coo_array((values, (first, second)), shape=(len(groups),) * 2)

    def centre(self, offsets: Floats) -> None:
        self._upper.data -= offsets[self._upper.row] + offsets[self._upper.col]

    def apply(self, vectors: Floats) -> Floats:
        upper = self._upper.astype(vectors.dtype, copy=False)
        products: Floats = (upper @ vectors + upper.T @ vectors).reshape(vectors.shape)
        return products
