"""A toy three-body decay, after Williams, JINST 5 (2010) P09004."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.threads import threaded_map

# m(X) = 1 and m(a) = m(b) = m(c) = 0.1.
_DAUGHTER_SQUARED = 0.01
_TOTAL = 1.03
_LOWEST, _HIGHEST = 0.04, 0.81
_GRID = 256
_TRIES = 1 << 15
MAX_EVENTS = 100_000_000


class _Resonance(NamedTuple):
    pair: int  # 0, 1, 2 for ab, ac, bc
    spin: int
    mass: float
    width: float
    magnitude: float
    degrees: float


_RESONANCES = (
    _Resonance(0, 0, 0.3, 0.025, 0.0890, 87.9),
    _Resonance(0, 2, 0.6, 0.05, 1.045, -151.5),
    _Resonance(1, 1, 0.4, 0.04, 0.5450, -45.7),
    _Resonance(1, 0, 0.7, 0.1, 0.9343, -32.3),
    _Resonance(2, 1, 0.35, 0.01, 0.1839, -120.0),
    _Resonance(2, 0, 0.75, 0.02, 0.2762, 56.9),
)
_VIOLATING = _RESONANCES[2]


def dalitz(n: int, *, phase: float = 0.0, rng: RngLike = None) -> Sample:
    """`n` decays X→abc through six resonances, as the squared masses m2ab, m2ac and m2bc.

    `phase`, in degrees, shifts the spin-1 resonance in ac: the model's CP violation.

    >>> dalitz(1000, phase=10, rng=1)
    Sample(1,000 events; columns m2ab, m2ac, m2bc)
    """
    count, seed = whole_number("n", n, 1, MAX_EVENTS), Seed.of(rng)
    if not math.isfinite(phase):
        raise InputError(f"phase={phase!r} must be a finite number of degrees.")
    ceilings = _ceilings(phase)
    cumulative = np.cumsum(ceilings)
    side = (_HIGHEST - _LOWEST) / _GRID

    def accepted(batch: int) -> Floats:
        generator = seed.generator(f"dalitz {batch}")
        cells = np.searchsorted(cumulative, np.sort(generator.random(_TRIES)) * cumulative[-1])
        ab, ac = _LOWEST + side * (np.divmod(cells, _GRID) + generator.random((2, _TRIES)))
        keep: Array = is_allowed(ab, ac) & (
            generator.random(_TRIES) * ceilings[cells] < density(ab, ac, phase)
        )
        rows = generator.permutation(np.flatnonzero(keep))
        return np.column_stack([ab[rows], ac[rows], _TOTAL - ab[rows] - ac[rows]])

    events = np.empty((count, 3))
    filled = batches = 0
    while filled < count:
        more = range(batches, batches + 1 + (count - filled) // _TRIES)
        for batch in threaded_map(accepted, more, "Generating"):
            taken = batch[: count - filled]
            events[filled : filled + len(taken)] = taken
            filled += len(taken)
        batches = more.stop
    return Sample(events, columns=("m2ab", "m2ac", "m2bc"))


def is_allowed(ab: Floats, ac: Floats) -> Array:
    """Whether these squared masses lie inside the kinematic boundary."""
    q2, p2 = _momenta_squared(ab)
    inside: Array = (_TOTAL - ab - 2 * ac) ** 2 < 16 * p2 * q2
    return inside


def density(ab: Floats, ac: Floats, phase: float = 0.0) -> Floats:
    """|M|², not normalised, and continued smoothly past the boundary."""
    amplitude = couplings(phase) @ waves(ab, ac)
    return np.asarray(amplitude.real**2 + amplitude.imag**2)


def couplings(phase: float = 0.0) -> Array:
    """Of the `waves`."""
    angles = [r.degrees + (phase if r is _VIOLATING else 0.0) for r in _RESONANCES]
    sizes = [resonance.magnitude for resonance in _RESONANCES]
    return np.append(1.0, sizes * np.exp(1j * np.radians(angles)))


def waves(ab: Floats, ac: Floats) -> Array:
    """The flat term and the six resonances, along the axis before the last."""
    bc = np.maximum(_TOTAL - ab - ac, _LOWEST)
    squares, differences = (ab, ac, bc), (bc - ac, ab - bc, ac - ab)
    terms = [np.ones(ab.shape, complex)]
    for resonance in _RESONANCES:
        s, d = squares[resonance.pair], differences[resonance.pair]
        q2, p2 = _momenta_squared(s)
        angular = (1.0, d, d * d - 16 * p2 * q2 / 3)[resonance.spin]
        barrier = np.maximum(q2, 0) / (resonance.mass**2 / 4 - _DAUGHTER_SQUARED)
        width = resonance.width * barrier**resonance.spin * np.sqrt(barrier / s) * resonance.mass
        terms.append(angular / (resonance.mass**2 - s - 1j * resonance.mass * width))
    return np.stack(terms, axis=-2)


def _momenta_squared(s: Floats) -> tuple[Floats, Floats]:
    """Of a daughter and of the bachelor, in the frame of the pair."""
    return s / 4 - _DAUGHTER_SQUARED, (1 - _DAUGHTER_SQUARED - s) ** 2 / (4 * s) - _DAUGHTER_SQUARED


@lru_cache(maxsize=8)
def _ceilings(phase: float) -> Floats:
    """An upper limit of the density in each cell of the grid that touches the allowed region."""
    nodes = np.linspace(_LOWEST, _HIGHEST, 2 * _GRID + 1)
    ab, ac = np.meshgrid(nodes, nodes, indexing="ij")

    def largest_around(values: Floats, margin: int) -> Floats:
        padded = np.pad(values, margin)
        steps = range(3 + 2 * margin)
        rows = np.max([padded[step : step + 2 * _GRID : 2] for step in steps], axis=0)
        return np.asarray(np.max([rows[:, step : step + 2 * _GRID : 2] for step in steps], axis=0))

    # Nodes are less than half the narrowest resonance's width apart: a peak hides under 25%.
    highest = 1.3 * largest_around(density(ab, ac, phase), 0)
    return (highest * largest_around(is_allowed(ab, ac), 2)).ravel()
