"""Intervals from toys, ordered by the likelihood ratio; and the choice between them and Wilks."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from fivesigma.core.errors import FitError, InputError
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.fitting.costs import MinuitCost, ModelCost
from fivesigma.fitting.regularity import asymptotic_error
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.fitting.solving import solved
from fivesigma.fitting.weak import WeakPeak, weak_peak
from fivesigma.intervals.profile import ONE_SIGMA, Profile, from_profile, sigmas
from fivesigma.intervals.result import Interval
from fivesigma.intervals.weighted import highest_yield
from fivesigma.null.methods import Asymptotic, Toys, check_method
from fivesigma.null.toys import ToyRun

# Toys expected beyond the critical value: by default, and at the least.
_BEYOND, _FEWEST_BEYOND = 100, 5
_MOST_TOYS = 100_000
# Two fits of the same events differ by less than this.
_TIE = 2e-4
_BISECTIONS = 3
_OUTWARD_STEPS = 24
# The profile is used while its error in log(1 − cl) is below this.
_ALLOWED_ERROR = 0.07
# Looking in a thousand places raises the critical value by less than this.
_TRIALS_SIGMA = 2.5
# A minimum this much below the fit's is another one.
_BETTER = 0.05


def interval(
    fit: Any,
    name: str,
    *,
    cl: float = ONE_SIGMA,
    method: Toys | Asymptotic | None = None,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Interval:
    """A confidence interval that covers: the profile likelihood's where that does, else from toys.

    Toys are used near a limit, for few events, and for a weak peak, which is looked for over its
    whole range. They make a Neyman construction with likelihood-ratio ordering, with the other
    parameters at their best values for each one tried (Feldman and Cousins, Phys. Rev. D 57 (1998)
    3873). `method` forces either way.

    >>> from fivesigma import Model, Sum, Toys, fit
    >>> count = Sum({"n": Model(lambda x: 1.0, domain=[(0, 1)])})
    >>> result = interval(fit(count, []), "n", cl=0.9, rng=1)
    >>> result.lower, 2.2 < result.upper < 2.7
    (0.0, True)
    """
    check_method(method, (Toys, Asymptotic))
    checked, seed = checked_fit(fit), Seed.of(rng)
    index, cost = checked.index(name), checked.problem.cost
    if isinstance(method, Asymptotic):
        return from_profile(Profile(checked, name), cl)
    peak = weak_peak(checked, index, sigmas(cl))
    if peak is not None and (better := _better_fit(checked, peak)) is not None:
        found = interval(better, name, cl=cl, method=method, rng=seed.value, executor=executor)
        note = f"The fit was in a local minimum. This is for the lowest, at {_values(better)}."
        return replace(found, notes=(note, *found.notes))
    profile = Profile(checked, name, peak)
    if method is None and (cost.is_weighted or isinstance(cost, MinuitCost)):
        return _without_toys(profile, cl)
    if method is None and peak is None and _is_regular(profile, sigmas(cl)):
        return from_profile(profile, cl)
    needed = math.ceil(_FEWEST_BEYOND / (2 * special.ndtr(-sigmas(cl)))) - 2
    fewest = 999 if peak is None else 299  # each of a weak peak's toys is a search
    toys = method or Toys(int(np.clip(_BEYOND / (1 - cl), fewest, _MOST_TOYS)))
    if toys.n < needed or toys.shard is not None:
        raise InputError(
            f"cl={cl} needs method=fs.Toys(n) with n of {needed:,} or more, and no shard."
        )
    with running_on(executor):
        return _Construction(profile, cl, toys, seed).interval()


def _values(fit: Fit) -> str:
    return ", ".join(f"{name}={x:.6g}" for name, x in fit.values.items() if name not in fit.fixed)


def _better_fit(fit: Fit, peak: WeakPeak) -> Fit | None:
    found = peak.minimum(peak.problem, fit.theta)
    if found.value > fit.minimum - _BETTER or isinstance(found.cost, MinuitCost):
        return None
    better = solved(replace(peak.problem, cost=found.cost), found.theta)
    return better if better.valid and better.minimum < fit.minimum - _BETTER else None


def _without_toys(profile: Profile, cl: float) -> Interval:
    fit, cost = profile.fit, profile.fit.problem.cost
    if profile.peak is not None and profile.peak.is_searched[profile.index]:
        raise InputError(
            f"this peak is so weak that an interval for {profile.name} needs toys, which weighted "
            "events and Minuit objects cannot make; fs.profile_interval gives the interval that "
            "holds if the peak is real."
        )
    found = from_profile(profile, cl)
    is_yield = isinstance(cost, ModelCost) and profile.index in cost.model.yield_indices
    if is_yield and (upper := highest_yield(fit, profile.index, cl)) > found.upper:
        return replace(found, upper=upper, method=f"{found.method}; widened for heavy weights")
    return found


def _is_regular(profile: Profile, sigma: float) -> bool:
    fit = profile.fit
    # The ordering feels a limit from twice as far as the interval reaches.
    is_near = np.abs(profile.limits - profile.estimate).min() < 2 * sigma * profile.unit
    if is_near or fit.at_limit:
        return False
    # Skewness moves both ends one way, which changes the coverage only at second order.
    error = asymptotic_error(fit.problem, fit.theta, profile.is_tested, sigma, two_sided=True)
    return error <= _ALLOWED_ERROR


class _Construction:
    def __init__(self, profile: Profile, cl: float, method: Toys, seed: Seed) -> None:
        self._profile, self._cl, self._method, self._seed = profile, cl, method, seed
        self._sigma = sigmas(cl)
        self._critical: dict[float, float] = {}
        self._runs: list[ToyRun] = []

    def interval(self) -> Interval:
        profile = self._profile
        lower, upper = self._end(-1), self._end(1)
        failed = sum(run.n_failed for run in self._runs)
        return Interval(
            name=profile.name,
            estimate=profile.estimate,
            lower=lower,
            upper=upper,
            cl=self._cl,
            method=f"Neyman construction; {self._method.n:,} toys at {len(self._runs)} values",
            scan=profile.scan(lower, upper),
            critical=np.array(sorted(self._critical.items())),
            n_failed=failed,
            seed=self._seed.value,
            notes=(f"{failed:,} toys failed and were thrown again.",) * bool(failed),
        )

    def _excess(self, value: float) -> float:
        """The significance with which toys reject this value, less the one allowed."""
        profile, observed, method = self._profile, self._profile(value), self._method
        if observed <= _TIE or (found := profile.minimum(value)) is None:
            return -self._sigma if observed <= _TIE else self._sigma
        free = replace(profile.problem, cost=found.cost)
        throw, index, minimise = found.cost.thrower(found.theta), profile.index, profile.minimise

        def toy(rng: np.random.Generator) -> float:
            problem = free.on(throw(rng))
            held = minimise(problem.fixing(index), found.theta)
            loose = replace(problem, cost=held.cost)
            rise = held.value - minimise(loose, held.theta).value
            if rise < _TIE and profile.estimate != value:  # a model even in it has no slope here
                nudged = np.where(profile.is_tested, profile.estimate, held.theta)
                with contextlib.suppress(FitError):
                    rise = max(rise, held.value - loose.minimum(nudged).value)
            return rise

        if method.checkpoint is not None:
            method = replace(method, checkpoint=f"{method.checkpoint}.{value:.8g}")
        self._runs.append(ToyRun(toy, self._seed))
        rises = self._runs[-1].run(method, np.array([observed]))[:, 0]
        self._critical[value] = float(np.quantile(rises, self._cl))
        pvalue = (1 + np.sum(rises >= observed - _TIE)) / (1 + len(rises))
        return float(-special.ndtri(pvalue / 2)) - self._sigma + 1e-9

    def _end(self, side: int) -> float:
        profile, limit = self._profile, float(self._profile.limits[max(side, 0)])
        inner, below = profile.estimate, -self._sigma
        reach = profile.crossing(side, 1.1 * self._sigma) - profile.estimate
        highest = (self._sigma + _TRIALS_SIGMA) ** 2
        for rank, value in enumerate(profile.outlying(side)):
            if profile(value) > highest:
                continue
            if (excess := self._excess(value)) <= 0:
                if not rank:
                    return limit
                inner, below, reach = value, excess, side * 1.5 * profile.unit
                break
            if not rank:  # at the range's end the toys hold the least peak, and reject the least
                highest = 1.5 * self._critical.get(value, highest)
        origin = inner
        for step in range(_OUTWARD_STEPS):
            outer = profile.clipped(origin + reach * 1.3**step)
            if math.isinf(outer):
                break
            if (above := self._excess(outer)) > 0:
                return self._between(inner, below, outer, above)
            if outer == limit:
                break
            inner, below = outer, above
        return limit

    def _between(self, inner: float, below: float, outer: float, above: float) -> float:
        """Counts make the excess jump, so the bracket is made to shrink from both ends."""
        for _ in range(_BISECTIONS + (inner == self._profile.estimate)):
            share = float(np.clip(below / (below - above) - 0.08 * (-below > above), 0.3, 0.75))
            middle = inner + share * (outer - inner)
            if (excess := self._excess(middle)) > 0:
                outer, above = middle, excess
            else:
                inner, below = middle, excess
        return inner + below / (below - above) * (outer - inner)
