"""How two samples are resampled: which null, and what each event's label is multiplied by."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices, slices
from fivesigma.core.errors import InputError
from fivesigma.core.jit import jit
from fivesigma.core.nuisance import nuisances_of
from fivesigma.core.pairing import check_effective_sizes
from fivesigma.core.sample import Sample, effective_size, pooled_ids
from fivesigma.core.threads import threaded_each
from fivesigma.null.labels import Labels, Relabelling, SignFlips
from fivesigma.null.methods import Method, Multiplier, Permutation
from fivesigma.null.statistic import Terms
from fivesigma.pairs.device import Device
from fivesigma.twosample import damping
from fivesigma.twosample.influence import Influence, find_influence

MIN_GROUPS = 2


@dataclass(frozen=True)
class Design:
    """Statistics are forms in v_i = amplitude_i × (the standardised label of i's unit)."""

    labels: Labels
    amplitudes: Floats
    measure: Floats  # on which kernels are centred
    groups: Indices | None
    is_plain: bool  # unweighted single events, relabelled
    effective_sizes: tuple[float, float]
    notes: tuple[str, ...] = ()
    influence: Influence | None = None  # of fitted parameters

    @property
    def marks_a(self) -> bool:
        """Whether a's events have positive charge. A relabelling marks the smaller sample."""
        return bool(self.labels.observed[0 if self.groups is None else self.groups[0]])

    def vectors(
        self, states: Array, dtype: type = np.float32, device: Device | None = None
    ) -> Floats:
        """Shape (events, draws). They are made on `Setup.device` if given, to spare transfers."""
        if device is not None:
            return self._on_device(states, dtype, device)
        out: Floats = np.empty((len(self.amplitudes), len(states)), dtype)

        def fill(rows: slice) -> None:
            units = np.arange(rows.start, rows.stop) if self.groups is None else self.groups[rows]
            scales: Floats = (self.amplitudes[rows] / self.labels.deviation).astype(dtype)
            _fill_vectors(states, units, scales, dtype(self.labels.mean), out[rows])

        threaded_each(fill, slices(len(out), max(64, (1 << 19) // len(states))), "Resampling")
        if self.influence is not None:
            out -= self.influence.taken(self.standardised(states).astype(dtype, copy=False))
        return out

    def _on_device(self, states: Array, dtype: type, device: Device) -> Floats:
        assert self.groups is None
        assert self.influence is None
        scales, mean = self.amplitudes[:, None] / self.labels.deviation, self.labels.mean
        one, zero = (device.put(((label - mean) * scales).astype(dtype)) for label in (1, 0))
        # Taking the rows lays them out one after another, as the tiles will want them.
        bits = device.xp.take(device.put(states.view(bool)).T, device.put(self.units), axis=0)
        out: Floats = device.xp.where(bits, one, zero)
        return out

    def standardised(self, states: Array) -> Floats:
        """Shape (units, draws)."""
        return np.asarray(
            (states.T - np.float32(self.labels.mean)) / np.float32(self.labels.deviation)
        )

    @property
    def units(self) -> Indices:
        """Each event's unit."""
        return np.arange(len(self.amplitudes)) if self.groups is None else self.groups

    def terms(self, field: Floats) -> Terms:
        """Of Σ amplitude × field, for sign flips."""
        positive, negative = np.max(
            [typical_sizes(self.amplitudes), typical_sizes(self.unit_sums(self.amplitudes))], axis=0
        )
        lowest = min(positive * field.min(), -negative * field.max())
        values = self.unit_sums(self.amplitudes * field)
        if self.influence is not None:
            values = values - self.influence.returned(field)
        return Terms(values, float(lowest))

    def observed_vector(self) -> Floats:
        return self.vectors(self.labels.observed[None], np.float64)[:, 0]

    def unit_sums(self, values: Floats) -> Floats:
        return values if self.groups is None else np.bincount(self.groups, values).astype(float)


def typical_sizes(charges: Floats) -> tuple[float, float]:
    """Of the positive charges and of the negative ones: Σa²/Σ|a|."""
    positive, negative = (
        float(side @ side / max(side.sum(), 1e-300))
        for side in (charges.clip(0), (-charges).clip(0))
    )
    return positive, negative


@jit
def _fill_vectors(states: Array, units: Indices, scales: Floats, mean: float, out: Floats) -> None:
    column = np.empty((64, len(states)), np.uint8)
    for first in range(0, len(units), 64):  # a transposition, a cache line at a time
        count = min(64, len(units) - first)
        for draw in range(len(states)):
            for i in range(count):
                column[i, draw] = states[draw, np.uint64(units[first + i])]
        for i in range(count):
            one, zero = (1 - mean) * scales[first + i], -mean * scales[first + i]
            row, bits = out[first + i], column[i]
            for draw in range(len(states)):
                row[draw] = one if bits[draw] else zero


@jit
def add_charges(
    states: Array, units: Indices, sizes: Floats, mean: float, cells: Indices, out: Floats
) -> None:
    """For each draw, add size × (label − mean) of each event to its cell."""
    for draw in range(len(states)):
        state, totals = states[draw], out[draw]
        for i in range(len(cells)):
            totals[np.uint32(cells[i])] += sizes[i] * (state[np.uint64(units[i])] - mean)


def choose_design(
    a: Sample, b: Sample, points: Floats | None, method: Method | None, exchangeable: bool
) -> Design:
    design = _resampled(a, b, points, method, exchangeable)
    nuisances = [*nuisances_of(a.weights), *nuisances_of(b.weights)]
    is_blind = any(nuisance.covariance is None for nuisance in nuisances)
    # Exchangeable events may be permuted whatever their weights were fitted to.
    if not is_blind and (not nuisances or isinstance(design.labels, Relabelling)):
        return design
    if design.is_plain:
        amplitude = (1 / len(a) + 1 / len(b)) * design.labels.deviation / math.sqrt(2)
        amplitudes = np.broadcast_to(amplitude, len(a) + len(b))
        design = replace(design, is_plain=False, amplitudes=amplitudes)
    parts = (design.observed_vector(), design.amplitudes, design.measure, design.unit_sums)
    note = "The null allows for the shapes that floated in the fit that gave the weights."
    notes = (note,) * any(nuisance.covariance is not None for nuisance in nuisances)
    return replace(design, influence=find_influence(a, b, *parts), notes=design.notes + notes)


def _resampled(
    a: Sample, b: Sample, points: Floats | None, method: Method | None, exchangeable: bool
) -> Design:
    is_weighted = any(s.weights is not None and np.ptp(s.weights) > 0 for s in (a, b))
    if is_weighted and not exchangeable and isinstance(method, Permutation):
        raise InputError(
            "permuting weighted events gives wrong p-values unless both samples' weights follow "
            "the same distribution; leave method=None, or declare exchangeable=True."
        )
    separate, shared = _group_numbers(a, b)
    if isinstance(method, Permutation) or (exchangeable and not isinstance(method, Multiplier)):
        return _relabelled(a, b, is_weighted, separate, shared is not separate)
    # Groups of different sizes, or with rows in both samples, need not be exchangeable.
    are_alike = shared is separate and (shared is None or np.ptp(np.bincount(shared)) == 0)
    if is_weighted or not are_alike or isinstance(method, Multiplier):
        return _flipped(a, b, points, shared)
    return _relabelled(a, b, False, separate, False)


def _relabelled(
    a: Sample, b: Sample, is_weighted: bool, groups: Indices | None, were_shared: bool
) -> Design:
    size = len(a) + len(b)
    units_a = len(a) if groups is None else int(groups[: len(a)].max()) + 1
    in_a = np.zeros(size if groups is None else int(groups.max()) + 1, bool)
    in_a[:units_a] = True
    labels = Relabelling(in_a if 2 * units_a <= len(in_a) else ~in_a)
    sizes = (a.effective_size, b.effective_size)
    check_effective_sizes(sizes)
    if not is_weighted and groups is None:
        # T = gain × zᵀK̃z, for z the indicator of either sample.
        gain = (size - 1) * (size - 2) / (2 * len(a) * (len(a) - 1) * len(b) * (len(b) - 1))
        amplitude, measure = (
            np.broadcast_to(value, size) for value in (math.sqrt(gain) * labels.deviation, 1 / size)
        )
        return Design(labels, amplitude, measure, None, True, sizes)
    weights = np.concatenate([a.shares * len(a), b.shares * len(b)])
    amplitudes = weights * (1 / len(a) + 1 / len(b)) * labels.deviation / math.sqrt(2)
    note = "IDs found in both samples were relabelled as separate groups."
    notes = (note,) if were_shared else ()
    return Design(labels, amplitudes, weights / size, groups, False, sizes, notes)


def _flipped(a: Sample, b: Sample, points: Floats | None, groups: Indices | None) -> Design:
    weights = (a.shares * len(a), b.shares * len(b))
    notes: tuple[str, ...] = ()
    if points is not None and (gentler := damping.damped(points, weights)) is not None:
        weights = gentler
        notes = (damping.NOTE,)
    first, second = (w / w.sum() for w in weights)
    sizes = (effective_size(first), effective_size(second))
    check_effective_sizes(sizes)
    amplitudes = np.concatenate([first, -second]) / math.sqrt(2)
    measure = np.concatenate([first * sizes[0], second * sizes[1]]) / sum(sizes)
    labels = SignFlips(len(amplitudes) if groups is None else int(groups.max()) + 1)
    return Design(labels, amplitudes, measure, groups, False, sizes, notes)


def _group_numbers(a: Sample, b: Sample) -> tuple[Indices | None, Indices | None]:
    """Each event's group, counted from 0: with the samples kept apart, and with shared IDs joined.

    None where every event is alone; the same array twice where no ID is shared.
    """
    if a.groups is None and b.groups is None:
        return None, None
    (ids_a, in_a), (ids_b, in_b) = (
        np.unique(np.arange(len(s)) if s.groups is None else s.groups, return_inverse=True)
        for s in (a, b)
    )
    for name, ids in (("a", ids_a), ("b", ids_b)):
        if len(ids) < MIN_GROUPS:
            raise InputError(
                f"sample {name}: every event has the same ID in groups, which leaves nothing to "
                "resample; give IDs that differ between independent events."
            )
    numbers = np.concatenate([in_a, len(ids_a) + in_b])
    separate = None if len(ids_a) + len(ids_b) == len(numbers) else numbers
    if a.groups is None or b.groups is None:
        return separate, separate
    ids, joined = np.unique(pooled_ids(ids_a, ids_b), return_inverse=True)
    return separate, separate if len(ids) == len(joined) else joined[numbers]
