"""The graph of each event's k nearest neighbours, as a kernel."""

from functools import cached_property
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices, slices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_each, threaded_map
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.kernels import Gaussian

# In units of the events' spread: enough to break ties at random, and to change nothing else.
_JITTER = 1e-9
_QUERIES_PER_TASK = 4096
_DRAWS_PER_TASK = 128


class Graph(Engine):
    """K_ij is ½ for each of "j is a neighbour of i" and "i is a neighbour of j"."""

    name = "neighbours"
    skips_diagonal = True

    def __init__(self, points: Floats, k: int, spread: float, rng: np.random.Generator) -> None:
        from scipy.spatial import KDTree

        super().__init__(points, Gaussian(1.0), 1.0)
        self.k = k
        self.vector_cost = 0.3 * self.size * k
        positions = points.T + _JITTER * spread * rng.random(points.T.shape)
        tree = KDTree(positions, 16, balanced_tree=False, compact_nodes=False)
        # In the tree's order, neighbours are close in memory too.
        self.order: Indices = tree.indices
        self.ranks = np.empty(self.size, np.int32)
        self.ranks[self.order] = np.arange(self.size)
        self.neighbours = np.empty((self.size, k), np.int32)  # rows and entries are ranks

        def query(part: slice) -> None:
            rows = self.order[part]
            found = np.asarray(tree.query(positions[rows], k + 1)[1])
            is_self = found == rows[:, None]
            is_self[~is_self.any(axis=1), -1] = True
            self.neighbours[part] = self.ranks[found[~is_self]].reshape(-1, k)

        step = _QUERIES_PER_TASK if len(points) < 8 else _QUERIES_PER_TASK // 16
        threaded_each(query, slices(self.size, step), "Finding neighbours")

    @cached_property
    def _matrix(self) -> Any:
        from scipy import sparse

        starts = np.arange(0, self.neighbours.size + 1, self.k)
        halves = np.full(self.neighbours.size, 0.5, np.float32)
        directed = sparse.csr_array((halves, self.neighbours.flatten(), starts), (self.size,) * 2)
        directed.sort_indices()
        return directed + directed.T

    def apply(self, vectors: Floats) -> Floats:
        return np.asarray(
            (self._matrix @ vectors.take(self.order, axis=0)).take(self.ranks, axis=0)
        )

    def pairs(self, first: Indices, second: Indices) -> Floats:
        return np.asarray(self._matrix[self.ranks[first], self.ranks[second]], float)

    def mixed_edges(self, states: Array) -> Floats:
        """For each row of labels, how many edges join unlike events."""

        def count(part: slice) -> Floats:
            return _mixed_edges(states[part], self.ranks, self.neighbours)

        return np.concatenate(
            list(threaded_map(count, slices(len(states), _DRAWS_PER_TASK), "Resampling"))
        )


@jit
def _mixed_edges(states: Array, ranks: Indices, neighbours: Indices) -> Floats:
    """With each event's labels for 128 draws as the bits of two words, so one XOR does 64."""
    draws, size = states.shape
    words = np.zeros((size, 2), np.uint64)
    packed = np.zeros(size, np.uint64)
    for half in range((draws + 63) // 64):
        packed[:] = 0
        for bit in range(min(64, draws - 64 * half)):
            state = states[64 * half + bit]
            for i in range(size):
                packed[i] |= np.uint64(state[i]) << np.uint64(bit)
        for i in range(size):
            words[ranks[i], half] = packed[i]
    totals = np.zeros(128)
    edges, k = neighbours.reshape(-1), neighbours.shape[1]
    unlike = np.empty((2, 255), np.uint64)
    for first in range(0, len(edges), 255):  # a byte can count this many
        count = min(255, len(edges) - first)
        row, column = divmod(first, k)
        for edge in range(count):
            other = np.uint32(edges[np.uint64(first + edge)])
            unlike[0, edge], unlike[1, edge] = (
                words[row, 0] ^ words[other, 0],
                words[row, 1] ^ words[other, 1],
            )
            row, column = (row + 1, 0) if column + 1 == k else (row, column + 1)
        for half in range(2):
            for bit in range(8):
                counters = np.uint64(0)
                for edge in range(count):
                    counters += (unlike[half, edge] >> np.uint64(bit)) & np.uint64(
                        0x0101010101010101
                    )
                for byte in range(8):
                    totals[64 * half + 8 * byte + bit] += (
                        counters >> np.uint64(8 * byte)
                    ) & np.uint64(255)
    return totals[:draws]
