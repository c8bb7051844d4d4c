"""A cost around one point, in coordinates in which its information is the unit matrix.

Differences of the cost itself lose a direction that is a thousand times flatter than the others.
So what is differenced is each event's, bin's or point's own term, and where parameters are strongly
correlated it is differenced again along the combinations that are not.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fivesigma.core.arrays import Array, Floats, slices
from fivesigma.fitting.costs import Cost

# A difference should change the terms by about this many standard deviations, and be this straight.
_STEP = 1e-3
_FAINT = 1e-7
_TRIES = 14
# The smallest eigenvalue of the scores' correlations that differences along the axes resolve.
_RESOLVED = 1e-6
_PASSES = 4
# The steps of the Hessian, in standard deviations. Two in a row must agree.
_BENDING_STEPS = (0.1, 0.01, 0.001)


class _Slope(NamedTuple):
    values: Floats
    reach: float  # how far the parameter goes before its slopes change by their own size
    step: float


class Expansion:
    """The columns of `basis` are independent moves of one standard deviation. Use np.errstate.

    `gradient` and `hessian` are of half the cost, along those. A parameter is left out if it
    presses on a limit, or has no effect here.
    """

    def __init__(self, cost: Cost, theta: Floats, limits: Floats, steps: Floats) -> None:
        """`steps` are first guesses, and zero for a fixed parameter."""
        self.cost, self.theta, self.limits, self.steps = cost, theta, limits, steps.copy()
        self.terms = cost.terms(theta)
        self._first, self._second, self._weights = cost.response(self.terms)
        size = self._norm(self.terms)  # with which rounding grows
        self._unit, self._rounding = 1 + 1e-8 * size, 1e-12 * (1 + size + cost.size**0.5)
        self.loose, self.without_effect = list[int](), list[int]()
        self.reach = np.full(len(theta), np.inf)
        slopes = np.empty((np.count_nonzero(steps), len(self.terms)))
        for index in steps.nonzero()[0].tolist():
            if (found := self._along_axis(index)) is None:
                self.without_effect.append(index)
                continue
            slopes[len(self.loose)], self.reach[index], self.steps[index] = found
            is_low, is_high = theta[index] == limits[index]
            if not (is_low or is_high) or (found.values @ self._first > 0) == is_high:
                self.loose.append(index)
        self._slopes = slopes[: len(self.loose)]
        self._mixing, smallest, self._information = self._whitening(self._slopes)
        self.basis = np.zeros((len(theta), len(self.loose)))
        self.basis[self.loose] = self._mixing
        self.is_resolved = smallest > _RESOLVED or self._sharpen()
        self.gradient: Floats = self._slopes @ self._first @ self._mixing

    @property
    def is_faint(self) -> Array:
        """The parameters whose whole reach is worth well under a standard deviation."""
        is_faint = np.zeros(len(self.theta), bool)
        is_faint[self.without_effect] = True
        is_faint[self.loose] = self._information.diagonal() * self.reach[self.loose] ** 2 < 0.1
        return is_faint

    def _norm(self, values: Floats) -> float:
        return math.sqrt((values * self._weights) @ values)

    def _along_axis(self, index: int) -> _Slope | None:
        here, (low, high) = float(self.theta[index]), self.limits[index].tolist()
        step, smallest = float(self.steps[index]), 1e-12 * abs(here)
        has_shrunk = False
        bent_before: _Slope | None = None
        for _ in range(_TRIES):
            step = (here + min(max(step, smallest), (high - low) / 4)) - here
            side = (here - step < low) - (here + step > high)
            near, far = self.theta.copy(), self.theta.copy()
            near[index], far[index] = here + step * (side or 1), here + step * (2 * side or -1)
            change, bend = self.cost.terms(near) - self.terms, self.cost.terms(far) - self.terms
            bend += -2 * change if side else change
            change -= bend / 2
            change *= (side or 1) / step
            size, bent = self._norm(change) * step / self._unit, self._norm(bend) / self._unit
            if has_shrunk and (size + bent) * self._unit < self._rounding:
                break
            if not has_shrunk and size + bent < _FAINT:
                step *= 1e3
                continue
            if not math.isfinite(size + bent):
                step, has_shrunk = step * _STEP, True
                continue
            factor = _STEP / max(size, bent / (size + 1e-300))
            may_grow = not has_shrunk and step < (high - low) / 5
            if (factor > 0.1 or step < 2 * smallest) and (factor < 100 or not may_grow):
                reach = step * size / max(bent, 1e-12 * size)
                return _Slope(change, reach, step * min(factor, 100))
            # No step straightens a kink, but unlike rounding it gives the same slopes for each.
            if factor < 1 and bent < size < 0.1:
                if bent_before and 0.8 < self._norm(change) / self._norm(bent_before.values) < 1.25:
                    return bent_before
                bent_before = _Slope(change, 10 * step / size, step)
            step, has_shrunk = step * max(factor, _STEP), factor < 1
        return None

    def _whitening(self, slopes: Floats) -> tuple[Floats, float, Floats]:
        """With the smallest eigenvalue of the scores' correlations, and their information."""
        information = _products(slopes, self._weights)
        units = information.diagonal() ** -0.5
        if len(units) < 2:
            return np.diag(units), 1.0, information
        values, vectors = np.linalg.eigh(information * units * units[:, None])
        return units[:, None] * vectors / np.sqrt(np.maximum(values, 1e-14)), values[0], information

    def _sharpen(self) -> bool:
        """What only rounding or truncation put there does not come back with another step."""
        basis = self.basis
        for attempt in range(_PASSES):
            steps = np.minimum(_STEP * self._unit * (1, 0.4)[attempt % 2], self._room(basis))
            slopes = np.array(
                [
                    (self.cost.terms(self.theta + move) - self.cost.terms(self.theta - move))
                    / (2 * step)
                    for step, move in zip(steps, (basis * steps).T, strict=True)
                ]
            )
            if not (np.isfinite(slopes).all() and (slopes**2 @ self._weights).all()):
                break
            mixing, _, information = self._whitening(slopes)
            basis = basis @ mixing
            if np.abs(information - np.eye(len(steps))).max() < 0.02:
                self.basis, self._slopes, self._mixing = basis, slopes, mixing
                return True
        return False

    def _room(self, basis: Floats) -> Floats:
        """How far each move may go, in either direction, before it meets a limit."""
        gaps = np.abs(self.limits - self.theta[:, None]).min(axis=1)
        return np.asarray(np.fmin.reduce(0.99 * gaps[:, None] / np.abs(basis), axis=0))

    def small_moves(self, is_free: Array) -> Floats:
        """For other differences: along the basis, and along each free parameter that it lacks."""
        lacking = is_free & ~self.basis.any(axis=1)
        along = self.basis * np.minimum(_STEP, self._room(self.basis) + 1e-6)
        return np.hstack([along, np.diag(self.steps)[:, lacking]])

    def off_course(self, moves: Floats, theta: Floats) -> Floats:
        """The moves that would undo what a curved valley added to the terms, on the way there."""
        change = self.cost.terms(theta) - self.terms
        return np.asarray(moves - self._slopes @ (change * self._weights) @ self._mixing)

    def hessian(self) -> Floats | None:
        """None where the cost has kinks, or more rounding than curvature.

        The gradient's part is left out, so that a curved valley does not count as curvature.
        """
        count = len(self.loose)
        unexplained = self._first - self._weights * (self._mixing @ self.gradient @ self._slopes)

        def bend(move: Floats) -> float:
            ends = self.cost.terms(self.theta + move) + self.cost.terms(self.theta - move)
            return float(unexplained @ (ends - 2 * self.terms))

        steps, bends = np.minimum(1, 5 * self._room(self.basis)), np.empty((count, count))
        for k, move in enumerate(self.basis.T):
            # Only a move beyond the parameters' reach has a reason to need the smallest step.
            is_long = np.abs(move / self.reach).max() > 0.3
            tried = (steps[k] * size for size in _BENDING_STEPS[: 2 + is_long])
            for (step, coarse), (_, fine) in itertools.pairwise(
                (step, bend(step * move) / step**2) for step in tried
            ):
                if abs(coarse - fine) < 0.02 * max(1, abs(coarse)):
                    steps[k], bends[k, k] = step, coarse
                    break
            else:
                return None
        moves = (self.basis * steps).T
        for i, k in itertools.combinations(range(count), 2):
            own = bends[i, i] * steps[i] ** 2 + bends[k, k] * steps[k] ** 2
            bends[i, k] = bends[k, i] = (bend(moves[i] + moves[k]) - own) / (
                2 * steps[i] * steps[k]
            )
        if self._second is not None:
            bends += _products(self._mixing.T @ self._slopes, self._second)
        return bends if np.isfinite(bends).all() else None


def _products(rows: Floats, weights: Floats) -> Floats:
    """Of each row with each, in pieces that stay in the cache."""
    total = np.zeros((len(rows), len(rows)))
    for part in slices(len(weights), 1 << 14):
        total += (rows[:, part] * weights[part]) @ rows[:, part].T
    return total
