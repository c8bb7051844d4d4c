"""Does an interval cover as often as it claims?"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, finite_number, fraction, whole_number
from fivesigma.core.functions import parameters
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.fitting.parameters import check_known, checked_limits
from fivesigma.fitting.result import checked_fit
from fivesigma.fitting.solving import solved
from fivesigma.intervals.profile import ONE_SIGMA, profile_interval
from fivesigma.null.methods import MAX_DRAWS
from fivesigma.null.toys import ToyRun


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Coverage(Tabulated):
    """`ends` has each toy's interval, and `pulls` its (estimate − truth)/error."""

    name: str
    truth: float
    cl: float
    ends: Floats
    pulls: Floats
    n_failed: int
    seed: int
    notes: tuple[str, ...]

    @property
    def rate(self) -> float:
        return float(np.mean((self.ends[:, 0] <= self.truth) & (self.truth <= self.ends[:, 1])))

    @property
    def error(self) -> float:
        """Of the rate, if it is truly `cl`."""
        return math.sqrt(self.cl * (1 - self.cl) / len(self.ends))

    def table(self) -> tuple[str, Rows]:
        verdict = "too low" if self.rate < self.cl - 3 * self.error else "enough"
        below, above = np.mean(self.ends[:, 1] < self.truth), np.mean(self.ends[:, 0] > self.truth)
        rows = [
            ("coverage", f"{self.rate:.1%} ± {self.error:.1%}, for {self.cl:.1%}: {verdict}"),
            ("misses", f"{below:.1%} lie below the truth, and {above:.1%} above"),
            ("pulls", f"mean {np.nanmean(self.pulls):.2f}, width {np.nanstd(self.pulls):.2f}"),
            ("toys", f"{len(self.ends):,}"),
            ("seed", str(self.seed)),
        ]
        return f"Coverage of {self.name} = {self.truth:.6g}", rows + [
            ("note", n) for n in self.notes
        ]


def coverage(
    fit: Any,
    name: str,
    interval: Callable[..., Any] = profile_interval,
    *,
    truth: Mapping[str, float] | None = None,
    cl: float = ONE_SIGMA,
    n: int = 1000,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Coverage:
    """Repeat this fit on `n` toys, and count how often `interval(fit, name, cl=cl)` covers.

    Toys are made at the fitted values, except for those given in `truth`.

    >>> from scipy import stats
    >>> from fivesigma import fit
    >>> result = coverage(fit(stats.expon(scale=1), [1.0] * 50), "scale", n=100, rng=1)
    >>> abs(result.rate - 0.6827) < 3 * result.error
    True
    """
    checked, seed, cl = checked_fit(fit), Seed.of(rng), fraction("cl", cl)
    problem, count = checked.problem, whole_number("n", n, 10, MAX_DRAWS)
    if not callable(interval):
        raise InputError(f"interval={interval!r} must be a function, such as fs.profile_interval.")
    check_known(truth or {}, problem.names)
    values = {**checked.values, **{key: finite_number(key, x) for key, x in (truth or {}).items()}}
    checked_limits(
        dict(zip(problem.names, map(tuple, problem.limits.tolist()), strict=True)), values
    )
    theta, true_value = np.array(list(values.values())), values[problem.names[checked.index(name)]]
    throw, takes_rng = problem.cost.thrower(theta), "rng" in parameters(interval)
    start = np.where(problem.is_free, theta, checked.theta)

    def toy(generator: np.random.Generator) -> list[float]:
        refit = checked_fit(solved(problem.on(throw(generator)), start))
        ends = interval(refit, name, cl=cl, **({"rng": generator} if takes_rng else {}))
        return [
            ends.lower,
            ends.upper,
            (refit.values[name] - true_value) / (refit.errors[name] or math.nan),
        ]

    with running_on(executor):
        run = ToyRun(toy, seed)
        rows = run.extend(count)
    return Coverage(
        name=name,
        truth=true_value,
        cl=cl,
        ends=rows[:, :2],
        pulls=rows[:, 2],
        n_failed=run.n_failed,
        seed=seed.value,
        notes=run.notes,
    )
