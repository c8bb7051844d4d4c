"""Intervals from the likelihood's shape alone: its curvature, or its profile."""

import contextlib
import math
from typing import Any

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import FitError, InputError, fraction
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.regularity import weight_factor
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.fitting.weak import WeakPeak
from fivesigma.intervals.result import Interval

ONE_SIGMA = 0.6827
_PRECISION = 2e-4  # in standard deviations
_DOUBLINGS = 30
# A scan that gets this much below the fit's minimum has found a better one.
_BETTER = 0.05
_AT_LIMIT = "The interval reaches a limit, where its coverage is only approximate."


def sigmas(cl: float) -> float:
    return float(-special.ndtri((1 - fraction("cl", cl)) / 2))


class Profile:
    """−2Δ ln L against one parameter, with the others fitted again at each value.

    For a weak `peak`, each of those fits searches the whole range for it.
    """

    def __init__(self, fit: Fit, name: str, peak: WeakPeak | None = None) -> None:
        self.fit, self.index, self.peak = fit, fit.index(name), peak
        self.problem = fit.problem if peak is None else peak.problem
        self.minimise = Problem.minimum if peak is None else peak.minimum
        self.name = name
        self.estimate = fit.values[name]
        self.limits = self.problem.limits[self.index]
        assert fit.problem.curvature is not None
        error = fit.errors[name]
        self.unit = error if error > 0 else fit.problem.curvature[self.index, self.index] ** -0.5
        self.is_tested = np.arange(len(fit.values)) == self.index
        self.conditional = self.problem.fixing(self.index)
        self._minima = {self.estimate: Minimum(fit.theta, fit.minimum, fit.problem.cost)}

    def minimum(self, value: float) -> Minimum | None:
        """None where the model cannot give the data at all."""
        if value not in self._minima:
            nearest = min(self._minima, key=lambda known: abs(known - value))
            for origin in dict.fromkeys([self.estimate if self.peak else nearest, self.estimate]):
                start = np.where(self.is_tested, value, self._minima[origin].theta)
                try:
                    self._minima[value] = self.minimise(self.conditional, start)
                    break
                except FitError as error:
                    failure = f"the fit with {self.name} held at {value:g} failed: {error}."
            else:
                with np.errstate(all="ignore"):
                    if self.conditional.cost.fault(start):
                        return None
                raise FitError(failure)
        return self._minima[value]

    def __call__(self, value: float) -> float:
        if (found := self.minimum(value)) is None:
            return math.inf
        if found.value < self.fit.minimum - _BETTER and self.peak is None:
            raise FitError(
                f"a better minimum lies near {self.name}={value:g}; start the fit there."
            )
        return max(self._rise(found), 0.0)

    def _rise(self, found: Minimum) -> float:
        return (found.value - self.fit.minimum) / weight_factor(
            self.fit, self.is_tested, found.theta
        )

    def crossing(self, side: int, sigma: float) -> float:
        """Where it first reaches sigma², or the limit."""
        from scipy.optimize import brentq

        inner, limit = self.estimate, float(self.limits[max(side, 0)])
        for doubling in range(_DOUBLINGS):
            outer = self.clipped(self.estimate + side * sigma * self.unit * 0.55 * 2**doubling)
            if self(outer) >= sigma**2:
                precision = _PRECISION * abs(outer - self.estimate) / sigma
                return float(
                    brentq(lambda x: min(self(x), 1e4) ** 0.5 - sigma, inner, outer, xtol=precision)
                )
            if (inner := outer) == limit:
                break
        return limit

    def outlying(self, side: int) -> list[float]:
        """Where a weak peak might be instead: the range's end, then the other minima inwards."""
        if self.peak is None or not self.peak.is_searched[self.index]:
            return []
        end = self.peak.ranges[self.index, max(side, 0)]
        count = int(np.clip(abs(end - self.estimate) / self.unit, 24, 500))
        values = np.linspace(end, self.estimate, count).tolist()
        rises = np.array([*map(self, values)])
        is_lowest = (rises[1:-1] < rises[:-2]) & (rises[1:-1] <= rises[2:])
        return [values[0], *(values[1 + k] for k in np.flatnonzero(is_lowest))]

    def clipped(self, value: float) -> float:
        return float(np.clip(value, *self.limits))

    def scan(self, lower: float, upper: float) -> Floats:
        """What was evaluated, and a little more for the plot."""
        for end in filter(math.isfinite, (lower, upper)):
            for reach in (0.25, 0.75, 1.3, 1.6):
                with contextlib.suppress(FitError):  # these are no part of the interval
                    self.minimum(self.clipped(self.estimate + reach * (end - self.estimate)))
        return np.array(sorted((x, self._rise(found)) for x, found in self._minima.items()))


def profile_interval(fit: Any, name: str, *, cl: float = ONE_SIGMA) -> Interval:
    """The values that the profile likelihood accepts, by Wilks' theorem, as MINOS gives them.

    `fit` may also be a Minuit object. It assumes many events, and no limit nearby: `interval`
    checks that. For weighted events the likelihood ratio is scaled to the fit's errors.

    >>> from scipy import stats
    >>> from fivesigma import fit
    >>> result = profile_interval(fit(stats.expon(scale=1), [1.0] * 20), "scale")
    >>> round(result.lower, 2), round(result.upper, 2)
    (0.81, 1.26)
    """
    return from_profile(Profile(checked_fit(fit), name), cl)


def from_profile(profile: Profile, cl: float) -> Interval:
    sigma = sigmas(cl)
    lower, upper = (profile.crossing(side, sigma) for side in (-1, 1))
    scan = profile.scan(lower, upper)
    return Interval(
        name=profile.name,
        estimate=profile.estimate,
        lower=lower,
        upper=upper,
        cl=cl,
        method="profile likelihood",
        scan=scan,
        critical=np.array([[scan[0, 0], sigma**2], [scan[-1, 0], sigma**2]]),
        notes=(_AT_LIMIT,) * any(x in profile.limits and math.isfinite(x) for x in (lower, upper)),
    )


def hessian_interval(fit: Any, name: str, *, cl: float = ONE_SIGMA) -> Interval:
    """The estimate ± a multiple of its error: right only if the likelihood is a parabola.

    It is refused where it would cross one of the parameter's limits.

    >>> from scipy import stats
    >>> from fivesigma import fit
    >>> round(hessian_interval(fit(stats.expon(scale=1), [1.0] * 100), "scale").upper, 2)
    1.1
    """
    checked, sigma = checked_fit(fit), sigmas(cl)
    low, high = checked.problem.limits[checked.index(name)]
    estimate, error = checked.values[name], checked.errors[name]
    if not low < estimate - sigma * error < estimate + sigma * error < high:
        raise InputError(
            f"{name} is too near a limit for its error to give an interval; use fs.interval."
        )
    pulls = np.linspace(-1.6, 1.6, 17) * sigma
    return Interval(
        name=name,
        estimate=estimate,
        lower=estimate - sigma * error,
        upper=estimate + sigma * error,
        cl=cl,
        method="Hessian",
        scan=np.column_stack([estimate + pulls * error, pulls**2]),
        critical=np.column_stack([estimate + pulls[[0, -1]] * error, [sigma**2] * 2]),
    )
