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
from fivesigma.fitting.costs import MinuitCost
from fivesigma.fitting.regularity import asymptotic_error
from fivesigma.fitting.result import checked_fit
from fivesigma.intervals.profile import ONE_SIGMA, Profile, from_profile, sigmas
from fivesigma.intervals.result import Interval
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

    Toys are used near a limit and for few events. They make a Neyman construction with
    likelihood-ratio ordering, with the other parameters at their best values for each one tried
    (Feldman and Cousins, Phys. Rev. D 57 (1998) 3873). `method` forces either way.

    >>> from fivesigma import Model, Sum, Toys, fit
    >>> count = Sum({"n": Model(lambda x: 1.0, domain=[(0, 1)])})
    >>> result = interval(fit(count, []), "n", cl=0.9, rng=1)
    >>> result.lower, 2.2 < result.upper < 2.7
    (0.0, True)
    """
    check_method(method, (Toys, Asymptotic))
    profile, seed = Profile(checked_fit(fit), name), Seed.of(rng)
    if isinstance(method, Asymptotic) or (method is None and _is_regular(profile, sigmas(cl))):
        return from_profile(profile, cl)
    needed = math.ceil(_FEWEST_BEYOND / (2 * special.ndtr(-sigmas(cl)))) - 2
    toys = method or Toys(int(np.clip(_BEYOND / (1 - cl), 999, _MOST_TOYS)))
    if toys.n < needed or toys.shard is not None:
        raise InputError(
            f"cl={cl} needs method=fs.Toys(n) with n of {needed:,} or more, and no shard."
        )
    with running_on(executor):
        return _Construction(profile, cl, toys, seed).interval()


def _is_regular(profile: Profile, sigma: float) -> bool:
    fit = profile.fit
    if fit.problem.cost.is_weighted or isinstance(fit.problem.cost, MinuitCost):
        return True  # neither can make toys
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
        free = replace(profile.fit.problem, cost=found.cost)
        throw, index = found.cost.thrower(found.theta), profile.index

        def toy(rng: np.random.Generator) -> float:
            problem = free.on(throw(rng))
            held = problem.fixing(index).minimum(found.theta)
            loose = replace(problem, cost=held.cost)
            rise = held.value - loose.minimum(held.theta).value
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
        for step in range(_OUTWARD_STEPS):
            outer = profile.clipped(profile.estimate + reach * 1.3**step)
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
