"""The far tail by multilevel splitting, which needs nothing of a statistic but its values.

A population of labellings climbs through rising levels of the score. At each, those below are
replaced by copies of those above, and all are stirred by swaps that stay above the level. The
p-value is the product of the surviving fractions. The population lives on separate islands, and
the scatter between them is the error.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from fivesigma.core.arrays import Array, Floats, slices
from fivesigma.core.progress import progress
from fivesigma.null.scan import Scan
from fivesigma.null.spectral import LOG_BOUND, allowed_error
from fivesigma.null.statistic import Tail

_ISLANDS = 16
_PILOT_POPULATION = 128
_SURVIVING = 0.3
_TARGET_ACCEPTANCE = 0.3
# Below this, swaps with nearby units join in. They mix worse, as long as others get through.
_STUCK_ACCEPTANCE = 0.1
_MOVES = 8
_MAX_MOVES = 64
# How far past the bound the pilot must get for the bound to be safe: many times its error.
_PILOT_MARGIN = 8.0
_MAX_LABELS = 1 << 29


class _Climb:
    def __init__(self, scan: Scan, population: int, name: str) -> None:
        self._scan, self._labels = scan, scan.statistic.labels
        self._rng, self._key = scan.seed.generator(name), scan.seed.key(f"{name} moves")
        self._per_island = population // _ISLANDS
        self._states = self._labels.draw(self._key, slice(0, self._per_island * _ISLANDS))
        self._changes = max(1.0, self._labels.size * self._labels.mean / 4)
        self.evaluations, self._level = 0, -math.inf
        self._scores = self._score(self._states)
        self.log_islands = np.zeros(_ISLANDS)
        self.has_arrived = self._is_stuck = False

    @property
    def log_estimate(self) -> float:
        return float(logsumexp(self.log_islands) - math.log(_ISLANDS))

    @property
    def rel_error(self) -> float:
        return float(np.exp(self.log_islands - self.log_estimate).std(ddof=1) / _ISLANDS**0.5)

    def run(self, log_floor: float, expected_depth: float) -> None:
        """Climb until the observed score, the floor, or a level that nothing passes."""
        with progress("Far tail", expected_depth) as advance:
            while not self.has_arrived and self.log_estimate > log_floor:
                before = self.log_estimate
                level = self._next_level()
                if level is None:
                    return
                self._select(level)
                self.has_arrived = level == math.inf
                if not self.has_arrived:
                    self._stir(level, _MOVES)
                advance(before - self.log_estimate)

    def _score(self, states: Array) -> Floats:
        """Infinite for states that reach the observation."""
        statistic = self._scan.statistic
        self.evaluations += len(states)
        values = np.vstack(
            [statistic.evaluate(states[part]) for part in slices(len(states), statistic.batch)]
        )
        scores = self._scan.member_scores(values).max(axis=1)
        return np.where(self._scan.reached(values).any(axis=1), np.inf, scores)

    def _next_level(self) -> float | None:
        for _ in range(_MAX_MOVES // _MOVES):
            alive = np.sort(self._scores[np.repeat(self.log_islands > -np.inf, self._per_island)])
            # Levels lie in gaps between scores, so that rounding never splits a tie.
            finite = np.minimum(alive, 1e300)
            gaps = np.flatnonzero(np.diff(finite) > 1e-4 * np.abs(finite[:-1]))
            if alive[int((1 - _SURVIVING) * len(alive))] == math.inf:
                return math.inf
            if len(gaps):
                gap = gaps[np.abs(gaps - (1 - _SURVIVING) * len(alive)).argmin()]
                return float(alive[gap] / 2 + alive[gap + 1] / 2)
            self._stir(self._level, _MOVES)
        return None

    def _select(self, level: float) -> None:
        self._level = level
        for island, members in enumerate(slices(len(self._states), self._per_island)):
            above = members.start + np.flatnonzero(self._scores[members] >= level)
            if not len(above):
                self.log_islands[island] = -math.inf
                continue
            self.log_islands[island] += math.log(len(above) / self._per_island)
            parents = np.resize(self._rng.permutation(above), self._per_island)
            self._states[members] = self._states[parents]
            self._scores[members] = self._scores[parents]

    def _stir(self, level: float, moves: int) -> None:
        alive = np.flatnonzero(np.repeat(self.log_islands > -np.inf, self._per_island))
        for _ in range(moves):
            tried = self._labels.moved(
                self._key, self.evaluations, self._states[alive], self._changes, self._is_stuck
            )
            scores = self._score(tried)
            accepted = scores >= level
            self._states[alive[accepted]] = tried[accepted]
            self._scores[alive[accepted]] = scores[accepted]
            self._is_stuck |= self._changes == 1 and bool(accepted.mean() < _STUCK_ACCEPTANCE)
            step = math.exp(2 * (accepted.mean() - _TARGET_ACCEPTANCE))
            self._changes = float(np.clip(self._changes * step, 1.0, self._labels.size / 2))


def splitting_tail(scan: Scan, rel_error: float | None, max_draws: int) -> Tail:
    """Without a `rel_error`, the error is that allowed to the asymptotic null at the same depth."""
    pilot = _Climb(scan, _PILOT_POPULATION * 2, "pilot")
    pilot.run(LOG_BOUND - _PILOT_MARGIN, _PILOT_MARGIN - LOG_BOUND)
    spent, depth = pilot.evaluations, -pilot.log_estimate
    if depth > _PILOT_MARGIN - LOG_BOUND:
        return Tail.from_log(LOG_BOUND, 0.0, "splitting", spent, is_bound=True)
    rel_error = rel_error or allowed_error(-depth)
    per_member = pilot.evaluations / (_PILOT_POPULATION * 2)
    affordable = min(max_draws / per_member, _MAX_LABELS / scan.statistic.labels.size)
    population = min(4 * max(depth, 1.0) / rel_error**2, affordable)
    climb = _Climb(scan, int(max(population, 2 * _PILOT_POPULATION)), "splitting")
    climb.run(LOG_BOUND - _PILOT_MARGIN, depth)
    tail = Tail.from_log(
        climb.log_estimate, climb.rel_error, "splitting", spent + climb.evaluations
    )
    return tail if climb.has_arrived else replace(tail, is_bound=True)
