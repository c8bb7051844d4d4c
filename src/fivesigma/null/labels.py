"""The random part of a null: one bit for each unit (an event, or a group of events).

A batch of states is a (draws, units) array of 0 and 1. Draw number i has a random stream of its
own, keyed by i, so that batch sizes and thread counts change nothing.
"""

import itertools
import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from fivesigma.core.arrays import Array, Floats, slices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_each

_STEP = np.uint64(0x9E3779B97F4A7C15)


class Labels(ABC):
    name: ClassVar[str]
    _has_fixed_total: ClassVar[bool]

    def __init__(self, observed: Array, mean: float) -> None:
        self.observed, self.mean = observed.astype(np.uint8), mean
        self.size = len(observed)
        variance = mean * (1 - mean)
        self.deviation = math.sqrt(variance)
        self.skewness = (1 - 2 * mean) / self.deviation
        self.excess_kurtosis = 1 / variance - 6

    @property
    @abstractmethod
    def log_count(self) -> float:
        """The logarithm of the number of states, all equally likely under the null."""

    @abstractmethod
    def every_state(self) -> Array: ...

    def draw(self, key: np.uint64, draws: slice) -> Array:
        states = np.empty((draws.stop - draws.start, self.size), np.uint8)

        def fill(part: slice) -> None:
            _draw(key, draws.start + part.start, self.mean, self._has_fixed_total, states[part])

        threaded_each(fill, slices(len(states), max(1, (1 << 20) // self.size)), "Drawing")
        return states

    def draw_tilted(self, key: np.uint64, first: int, fields: Floats) -> tuple[Array, Floats]:
        """States favoured by about exp(field · standardised state), and log(null/proposal)."""
        odds = np.clip(fields / np.float32(self.deviation), -20, 20)
        np.exp(odds, out=odds)
        states, log_proposal = np.empty(odds.shape, np.uint8), np.empty(len(odds))
        _draw_tilted(key, first, self.mean, self._has_fixed_total, odds, states, log_proposal)
        return states, -self.log_count - log_proposal

    def moved(
        self, key: np.uint64, first: int, states: Array, changes: float, nearby: bool = False
    ) -> Array:
        """After a symmetric step of about this many swaps or flips; half may be `nearby`."""
        out: Array = states.copy()
        _move(key, first, changes, self._has_fixed_total, nearby, out)
        return out


class Relabelling(Labels):
    """Which units form the smaller sample."""

    name = "permutation"
    _has_fixed_total = True

    def __init__(self, observed: Array) -> None:
        self.total = int(np.count_nonzero(observed))
        super().__init__(observed, self.total / len(observed))

    @property
    def log_count(self) -> float:
        rest = self.size - self.total
        return math.lgamma(self.size + 1) - math.lgamma(self.total + 1) - math.lgamma(rest + 1)

    def every_state(self) -> Array:
        chosen = np.array(list(itertools.combinations(range(self.size), self.total)))
        states = np.zeros((len(chosen), self.size), np.uint8)
        np.put_along_axis(states, chosen, 1, axis=1)
        return states


class SignFlips(Labels):
    """Which units keep their sign."""

    name = "multiplier"
    _has_fixed_total = False

    def __init__(self, size: int) -> None:
        super().__init__(np.ones(size, np.uint8), 0.5)

    @property
    def log_count(self) -> float:
        return self.size * math.log(2)

    def every_state(self) -> Array:
        return np.array(list(itertools.product((0, 1), repeat=self.size)), np.uint8)


@jit
def _mix(value: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@jit
def _stream(key: np.uint64, draw: int) -> np.uint64:
    return _mix(key + np.uint64(draw) * _STEP)


@jit
def _uniform(stream: np.uint64, position: int) -> float:
    return float(_mix(stream + np.uint64(position) * _STEP) >> np.uint64(11)) * 2.0**-53


@jit
def _draw(key: np.uint64, first: int, mean: float, fixed_total: bool, states: Array) -> None:
    # Independent bits, then random ones changed until the total is right. Both steps treat all
    # units alike, so every subset is equally likely; and both are far quicker than a shuffle.
    size = states.shape[1]
    words = np.empty(size // 8 + 1, np.uint64)
    noise = words.view(np.uint8)
    threshold = np.uint8(int(mean * 256))
    for draw in range(len(states)):
        stream, state = _stream(key, first + draw), states[draw]
        for word in range(len(words) if threshold else 0):
            words[word] = _mix(stream + np.uint64(word) * _STEP)
        excess = -int(mean * size + 0.5)
        for unit in range(size):
            state[unit] = noise[unit] < threshold
            excess += int(noise[unit] < threshold)
        position = len(words)
        while fixed_total and excess:
            unit = int(_uniform(stream, position) * size)
            position += 1
            if state[unit] == (excess > 0):
                state[unit] = excess < 0
                excess += 1 if excess < 0 else -1


@jit
def _draw_tilted(
    key: np.uint64,
    first: int,
    mean: float,
    fixed_total: bool,
    odds: Floats,
    states: Array,
    log_proposal: Floats,
) -> None:
    size = states.shape[1]
    noise, ones_ahead, zeros_ahead = np.empty(size), np.empty(size + 1), np.empty(size + 1)
    for draw in range(len(states)):
        stream, tilt = _stream(key, first + draw), odds[draw]
        for unit in range(size):
            noise[unit] = _uniform(stream, unit)
        needed, base = int(mean * size + 0.5), mean / (1 - mean)
        if fixed_total:
            for _ in range(3):  # the base odds at which the expected total is the needed one
                expected = 0.0
                for unit in range(size):
                    expected += base * tilt[unit] / (1 + base * tilt[unit])
                base *= needed / expected * (size - expected) / (size - needed)
            ones_ahead[size] = zeros_ahead[size] = 0.0
            for unit in range(size - 1, -1, -1):
                zero = 1 / (1 + base * tilt[unit])
                zeros_ahead[unit] = zeros_ahead[unit + 1] + zero
                ones_ahead[unit] = ones_ahead[unit + 1] + base * tilt[unit] * zero
        product, total = 1.0, 0.0
        for unit in range(size):
            one, zero = base * tilt[unit], 1.0
            if fixed_total:  # steer by how the ones still needed compare with those expected
                one *= needed * zeros_ahead[unit]
                zero = (size - unit - needed) * ones_ahead[unit]
            chosen = noise[unit] * (one + zero) < one
            states[draw, unit] = chosen
            needed -= chosen
            product *= (one if chosen else zero) / (one + zero)
            if product < 1e-200:
                product, total = 1.0, total + math.log(product)
        log_proposal[draw] = total + math.log(product)


@jit
def _move(
    key: np.uint64, first: int, changes: float, fixed_total: bool, nearby: bool, states: Array
) -> None:
    size = states.shape[1]
    ones = np.empty(size + 1, np.int64)
    for draw in range(len(states)):
        stream, state = _stream(key, first + draw), states[draw]
        count = 0
        for unit in range(size if fixed_total else 0):
            ones[count] = unit
            count += state[unit]
        for change in range(1 + int(2 * (changes - 0.5) * _uniform(stream, 0))):
            unit = int(_uniform(stream, 3 * change + 1) * size)
            if not fixed_total:
                state[unit] ^= 1
                continue
            slot = int(_uniform(stream, 3 * change + 2) * count)
            # On any scale. Where units are in order, only such swaps can still move a few events
            # that have reached the end of a large sample.
            reach = 4 * _uniform(stream, 3 * change + 3) - 2
            if nearby and -1 < reach < 1:
                unit = ones[slot] + (int(size**reach) if reach > 0 else -int(size**-reach))
            if 0 <= unit < size and not state[unit]:
                state[ones[slot]], state[unit], ones[slot] = 0, 1, unit
