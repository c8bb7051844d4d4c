"""The far tail of a search, from toys that have a signal put in and are weighted back."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.seeds import Seed
from fivesigma.discovery.formulas import wilks_log_tail
from fivesigma.discovery.nesting import Nesting
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.regularity import expected_covariance
from fivesigma.fitting.starts import resolving
from fivesigma.null.methods import Tilted
from fivesigma.null.spectral import LOG_BOUND, within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

FIRST_TOYS, _MORE_TOYS = 199, 999
# Toys that must reach the data: to stop there, and to make more plain ones worth while.
_ENOUGH, _SOME = 60, 10
_FIRST_TILTED, _MOST_TILTED = 400, 10_000
_GROSS_MARGIN = 10.0
_MOST_SIGNALS, _SIGNAL_STEPS = 256, 3
# The error this far from the null to a signal gives its significance, for few events as for many.
_PART_WAY = 0.2


def is_gross(q: float, ndf: int, trials: int) -> bool:
    """So far past 10σ that no toy is needed to say so."""
    return wilks_log_tail(q, ndf, True) + math.log(trials) < LOG_BOUND - _GROSS_MARGIN


def staged_tail(
    counted: Callable[[int], Tail],
    tilted: Callable[[float], Tail],
    is_past_bound: bool,
    method: Tilted | None,
) -> Tail:
    """From `counted(n)`, of n plain toys; or, if few reach the data, `tilted(rel_error)`."""
    rel_error, tail = (method or Tilted()).rel_error, counted(FIRST_TOYS)
    if is_past_bound and tail.is_bound:
        return Tail.from_log(LOG_BOUND, 0.0, "asymptotic", is_bound=True)
    if (reached := tail.pvalue * (1 + FIRST_TOYS) - 1) < _SOME:
        return within_bound(tilted(rel_error))
    if method is not None:
        return counted(max(_MORE_TOYS, int((1 / tail.pvalue - 1) / rel_error**2)))
    return tail if reached >= _ENOUGH else counted(_MORE_TOYS)


def weighted_tail(
    toy: Callable[[np.random.Generator], float], rel_error: float, seed: Seed, purpose: str
) -> tuple[Tail, int]:
    """With how many toys failed. Each gives its log weight, or −∞ if it falls short of the data."""
    run, total = ToyRun(toy, seed, purpose), _FIRST_TILTED
    while True:
        weights = run.extend(total)[:, 0]
        if weights.max() == -math.inf:
            return Tail.from_counts(0, _FIRST_TILTED), run.n_failed
        scaled = np.exp(weights - weights.max())
        error = float(scaled.std() / scaled.mean()) / total**0.5
        if error <= rel_error or total >= _MOST_TILTED * (0.1 / rel_error) ** 2:
            log_pvalue = weights.max() + math.log(scaled.mean())
            return Tail.from_log(log_pvalue, error, "tilted", total), run.n_failed
        total = int(total * np.clip(1.1 * (error / rel_error) ** 2, 1.25, 4))


def signals(problem: Problem, nesting: Nesting, null: Floats, starts: Floats, q: float) -> Floats:
    """Values of the parameters whose typical data have this q, and the same fit of the null.

    There is one for each start, each in a direction of its own if several parameters are tested.
    """
    is_tested, fitted = nesting.is_tested, problem.fixing(nesting.is_lost)
    low, high = problem.limits[is_tested].T
    inwards = 1.0 * (null[is_tested] == low) - (null[is_tested] == high)
    if not nesting.is_lost.any():
        starts = np.tile(null, (1 if len(low) == 1 else 64, 1))
    bases = np.where(nesting.is_lost, starts[:_MOST_SIGNALS], null)
    normals = np.random.default_rng(0).normal(size=(len(bases), len(low)))
    found, reach = [], 10 * (q + 1) * 1e3 * problem.steps
    for base, normal in zip(np.vstack([bases] * 2), np.vstack([normals, -normals]), strict=True):
        theta = base
        for _ in range(_SIGNAL_STEPS):
            covariance = expected_covariance(fitted, base + _PART_WAY * (theta - base))
            tested = covariance[np.ix_(is_tested, is_tested)]
            values, vectors = np.linalg.eigh(tested)
            shift = vectors * values.clip(0) ** 0.5 @ normal * (q / (normal @ normal)) ** 0.5
            if np.any(shift * inwards < 0) and (len(low) == 1 or np.all(shift * inwards <= 0)):
                break
            moved = covariance[:, is_tested] @ np.linalg.pinv(tested) @ shift
            if not np.all(np.abs(moved) <= reach):  # no slope to follow, as for c² at c = 0
                break
            theta = (base + moved).clip(*problem.limits.T)
        else:
            found.append(theta)
    return np.array(found)


def tilted_ratio_tail(
    problem: Problem,
    null: Floats,
    thetas: Floats,
    is_reached: Callable[[Problem], bool],
    rel_error: float,
    seed: Seed,
) -> tuple[Tail, int]:
    """Toys come from all `thetas`, and weigh the null's likelihood over the mean of theirs."""
    problem = replace(problem, cost=resolving(problem.cost, thetas))
    throwers = [problem.cost.thrower(theta) for theta in thetas]

    def toy(rng: np.random.Generator) -> float:
        thrown = problem.on(throwers[rng.integers(len(thetas))](rng))
        if not is_reached(thrown):
            return -math.inf
        with np.errstate(all="ignore"):
            gains = (thrown.cost(null) - np.array([thrown.cost(theta) for theta in thetas])) / 2
        return math.log(len(thetas)) - float(np.logaddexp.reduce(gains))

    return weighted_tail(toy, rel_error, seed, "tilted")
