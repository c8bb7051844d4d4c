"""Descent from any start: Fisher's scoring in a trust region, and Newton's method at the end.

The region is measured in each parameter's reach, over which it acts linearly. So no step depends
on units or origins, and a weakly measured parameter is not thrown to where it has no effect.
"""

import math
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.fitting.costs import WORST, Cost
from fivesigma.fitting.expansion import Expansion

_ITERATIONS = 200
# What the cost may still have to gain: at the end, and where kinks or rounding stop all progress.
_CONVERGED, _STALLED = 2e-5, 0.02
_FLATTEST = 1e-3  # of the Hessian's eigenvalues, relative to the information's
_DAMPINGS = np.append(0, np.geomspace(0.1, 1e40, 411))[:, None]
_CORRECTIONS = 4


@dataclass(frozen=True)
class Descent:
    theta: Floats
    value: float
    is_converged: bool
    expansion: Expansion | None = None  # from a hundredth of an error away, at most
    root: Floats | None = None  # of the covariance, if there is a Hessian: root @ root.T

    @property
    def is_adrift(self) -> Array:
        """The parameters that do next to nothing here, as in a false minimum that lacks a tail."""
        if (here := self.expansion) is None:
            return np.zeros(len(self.theta), bool)
        return here.is_faint


def descend(cost: Cost, start: Floats, limits: Floats, steps: Floats) -> Descent:
    """Call under np.errstate. `steps` are for the first differences, and zero if fixed."""
    theta, value, radius, earlier = start, cost(start), 1.0, math.inf
    is_slow = False
    for _ in range(_ITERATIONS if value < WORST else 0):
        here = model = None  # the last scores, one for each event and parameter, go first
        here = Expansion(cost, theta, limits, steps)
        if not here.loose:
            return Descent(theta, value, True, here, here.basis)
        steps, model = here.steps, _Quadratic(here, None)
        trial, _, gain = model.step(max(radius, 1))
        # The information is the Hessian only for many events of the right model.
        is_slow = gain < 3 + 0.01 * cost.size and (is_slow or gain > 0.2 * earlier)
        if (earlier := gain) < _CONVERGED or is_slow:
            model = _Quadratic(here, here.hessian() if here.is_resolved else None)
            trial, _, gain = model.step(max(radius, 1))
        if gain < _CONVERGED:
            if (lower := cost(trial)) < value + 1e-9 * (1 + abs(value)) ** 0.5:
                theta, value = trial, lower
            theta, lower, radius, is_open = model.beyond(theta, value, max(radius, 1))
            if lower == value and model.stays(theta):
                return Descent(theta, value, is_open, here, model.root)
            value = lower
            continue
        theta, lower, radius = model.advanced(value, radius)
        if not lower < value - 1e-7:
            if not is_slow:
                model = _Quadratic(here, here.hessian() if here.is_resolved else None)
            is_open = (
                model.beyond(theta, lower, max(radius, 1))[3] or model.step(math.inf)[2] < _STALLED
            )
            return Descent(theta, lower, gain < _STALLED and is_open, here, model.root)
        value = lower
    return Descent(theta, value, False)


class _Quadratic:
    """The cost's change is 2 gradient·y + y·y, for theta's change `_basis` @ y."""

    def __init__(self, here: Expansion, hessian: Floats | None) -> None:
        self._here, self._basis, self._gradient = here, here.basis, here.gradient
        self._mixing: Floats | None = None
        self.root: Floats | None = None
        self._falling: list[Floats] = []
        self._last: tuple[float, tuple[Floats, Floats, float]] | None = None
        if hessian is not None:
            values, vectors = np.linalg.eigh(hessian)
            self._mixing = vectors / np.sqrt(np.maximum(np.abs(values), _FLATTEST))
            self._basis, self._gradient = here.basis @ self._mixing, here.gradient @ self._mixing
            self.root = self._basis if values[0] > _FLATTEST else None
            if values[0] < -_FLATTEST:
                self._falling = [size * self._basis[:, 0] for size in (1, -1, 0.1, -0.1)]
        self._reaches = self._basis / here.reach[:, None]

    def _length(self, moves: Floats) -> float:
        scaled = self._reaches @ moves
        return math.sqrt(scaled @ scaled)

    def step(self, radius: float) -> tuple[Floats, Floats, float]:
        """The best point within the region and the limits, the moves to it, and their gain."""
        if self._last is not None and self._last[0] == radius:
            return self._last[1]
        moves: Floats = -self._gradient
        inverse = None
        if self._length(moves) > radius:
            _, sizes, vectors = np.linalg.svd(self._reaches, full_matrices=False)
            factors = 1 / (1 + _DAMPINGS * (sizes / sizes[0]) ** 2)
            lengths = factors**2 @ (sizes * (vectors @ moves)) ** 2
            inverse = (
                vectors.T * factors[min((lengths > radius**2).sum(), len(lengths) - 1)] @ vectors
            )
            moves = inverse @ moves
        trial: Floats = self._here.theta + self._basis @ moves
        low, high = self._here.limits.T
        if (trial < low).any() or (trial > high).any():
            trial, moves = self._within_limits(moves, inverse)
        self._last = radius, (trial, moves, float(-moves @ (2 * self._gradient + moves)))
        return self._last[1]

    def _within_limits(self, wanted: Floats, inverse: Floats | None) -> tuple[Floats, Floats]:
        """A parameter lands on a limit only from within its error: a yield of zero is a trap."""
        theta, errors = self._here.theta, np.linalg.norm(self._basis, axis=1)
        gaps = self._here.limits.T - theta
        low, high = np.where(np.abs(gaps) < errors, self._here.limits.T, theta + 0.9 * gaps)
        inverse = np.eye(len(wanted)) if inverse is None else inverse
        moves, ends = np.zeros(len(wanted)), dict[int, float]()
        aim = wanted
        while True:  # go as far as the first limit, hold that parameter, and aim again
            now, change = theta + self._basis @ moves, self._basis @ (aim - moves)
            shares = np.nan_to_num((np.where(change < 0, low, high) - now) / change, nan=1.0)
            shares[[*ends, *np.flatnonzero(change == 0)]] = 1
            index = int(shares.argmin())
            moves = moves + np.clip(shares[index], 0, 1) * (aim - moves)
            if shares[index] >= 1:
                break
            ends[index] = low[index] if change[index] < 0 else high[index]
            held = list(ends)
            rows = self._basis[held] / errors[held, None]
            missing = (np.array([*ends.values()]) - theta[held]) / errors[held] - rows @ wanted
            aim = wanted + inverse @ rows.T @ np.linalg.lstsq(rows @ inverse @ rows.T, missing)[0]
        trial = (theta + self._basis @ moves).clip(low, high)
        trial[list(ends)] = list(ends.values())
        return trial, moves

    def advanced(self, value: float, radius: float) -> tuple[Floats, float, float]:
        """A lower point if there is one, its cost, and the next radius."""
        cost = self._here.cost
        for _ in range(25):
            trial, moves, gain = self.step(radius)
            lower, length = cost(trial), self._length(moves)
            if value - lower < 0.5 * gain:
                trial, lower = self._corrected(trial, lower, moves)
            if value - lower > 0.05 * gain > 0:
                break
            if gain < 1e-7:
                return self._here.theta, value, radius
            radius = min(radius, length) / 4
        else:
            return self._here.theta, value, radius
        ratio = (value - lower) / gain
        # Far from the minimum, the scores' own squares overstate the curvature.
        while ratio > 1.4 and 0 < length < radius:
            further = (2 * trial - self._here.theta).clip(*self._here.limits.T)
            if (further[:, None] == self._here.limits)[trial != further].any():
                break
            if not (lowest := cost(further)) < lower:
                break
            trial, lower, length = further, lowest, 2 * length
        if ratio < 0.25:
            return trial, lower, min(radius, length) / 2
        return trial, lower, radius * (2.5 if ratio > 0.7 and length > 0.7 * radius else 1)

    def _corrected(self, trial: Floats, lower: float, moves: Floats) -> tuple[Floats, float]:
        """Back into a valley that curves away (Transtrum and Sethna's geodesic acceleration)."""
        here, length = self._here, self._length(moves)
        moves = moves if self._mixing is None else self._mixing @ moves
        for _ in range(_CORRECTIONS):
            change = here.basis @ here.off_course(moves, trial)
            if not np.linalg.norm(change / here.reach) < length:
                break
            moved = (trial + change).clip(*here.limits.T)
            if not (lowest := here.cost(moved)) < lower:
                break
            trial, lower = moved, lowest
        return trial, lower

    def stays(self, trial: Floats) -> bool:
        """Whether this step leaves the same parameters on their limits."""
        here = self._here
        return np.array_equal(trial[:, None] == here.limits, here.theta[:, None] == here.limits)

    def beyond(
        self, theta: Floats, value: float, radius: float
    ) -> tuple[Floats, float, float, bool]:
        """Where the region has nothing to gain: any lower point off a saddle or further out.

        With its cost and radius, and whether the way on is open. It is where a parameter's best
        value is infinite, and it is not at the edge of a density.
        """
        here, is_open = self._here, True
        for move in self._falling:
            trial = (here.theta + move).clip(*here.limits.T)
            if (lower := here.cost(trial)) < value - 1e-3:
                return trial, lower, radius, True
        wider = radius
        while self._length(self._gradient) > wider and self._gradient @ self._gradient > _CONVERGED:
            trial, moves, _ = self.step(wider := 10 * wider)
            if (lower := here.cost(trial)) < value - 10 * _CONVERGED:
                return trial, lower, wider, True
            if moves @ moves > 1e-3:
                is_open = lower < value + 1 + 10 * float(moves @ moves)
                break
        return theta, value, radius, is_open
