"""From a cost to a fit: its minimum, its errors, and whether it can be trusted."""

import contextlib
import itertools
from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError
from fivesigma.fitting.costs import ModelCost
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.regularity import expected_covariance
from fivesigma.fitting.result import Fit, curvature_of, fit_of

# With correlations this close to 1, the scores are checked for being this close to dependent.
_SUSPECT, _DEGENERATE = 2e-3, 1e-5
# A parameter is on its limit if the cost there is within this of the minimum.
_PRESSED = 2e-4
_STUCK = 0.02


def solved(given: Problem, start: Floats, may_restart: bool = True) -> Fit:
    problem = given.fixing(_idle(given, start, ~given.is_free & (start == 0)))
    notes = tuple[str, ...]()
    found = _onto_limits(problem, problem.by_minuit(start))
    is_pressed = problem.is_free & (found.theta[:, None] == problem.limits).any(axis=1)
    idle = _idle(problem, found.theta, is_pressed & (found.theta == 0)) & problem.is_free
    if idle.any():
        notes += (
            "A yield is zero, so these are not measured: "
            f"{', '.join(np.array(problem.names)[idle])}.",
        )
    if is_pressed.any():  # the others' convergence is judged with these out of the way
        found = replace(problem, cost=found.cost).fixing(is_pressed | idle).by_minuit(found.theta)
    covariance, cost = found.covariance, found.cost
    curvature = curvature_of(covariance, found.theta)
    measured = replace(problem, cost=cost, curvature=curvature).fixing(idle)
    problems = _problems(measured.fixing(is_pressed), found, covariance)
    if is_pressed.any() and not problems:
        covariance = expected_covariance(measured, found.theta)
        measured = replace(measured, curvature=curvature_of(covariance, found.theta))
        # Next to a limit Minuit's own variable has no slope, so it may have stopped short.
        better = found
        with contextlib.suppress(FitError):
            better = measured.minimum(found.theta)
        if may_restart and better.value < found.value - _STUCK / 20:
            return solved(given, better.theta, may_restart=False)
        if better.value < found.value - _STUCK:
            problems = ("the minimiser stuck at a limit; try other starting values",)
    if cost.is_weighted and measured.is_free.any() and not problems:
        covariance = _sandwich(measured, found.theta, covariance, is_pressed.any())
    covariance[idle, idle] = np.nan
    problem = replace(measured, is_free=problem.is_free)
    return fit_of(problem, found.theta, found.value, covariance, problems, notes)


def _sandwich(problem: Problem, theta: Floats, plain: Floats, is_expected: bool) -> Floats:
    """The covariance with weights, from the one that ignores them."""
    cost, free = problem.cost, np.ix_(problem.is_free, problem.is_free)
    assert isinstance(cost, ModelCost)
    errors = np.sqrt(plain[free].diagonal())
    values, vectors = np.linalg.eigh(plain[free] / np.outer(errors, errors))
    root = errors[:, None] * vectors * np.sqrt(values.clip(0))
    variance = cost.score_variance(cost.slopes(theta, problem.steps, problem.limits))
    factors, directions = np.linalg.eigh(root.T @ variance @ root)
    if is_expected:  # on a limit, the events that would show the variance are the missing ones
        factors = factors.clip(1)
    covariance = plain.copy()
    covariance[free] = (root @ directions * factors.clip(0)) @ (root @ directions).T
    return covariance


def _onto_limits(problem: Problem, found: Minimum) -> Minimum:
    """Minuit only creeps towards a limit, so a parameter that presses on one is put there."""
    minuit, theta, value = found.minuit, found.theta, found.value
    if minuit is None or (minuit.valid and not minuit.fmin.has_parameters_at_limit):
        return found
    # Where the cost is too flat for Minuit, its errors say nothing.
    units = np.broadcast_to(found.units, len(theta))
    errors = units * np.array(minuit.errors) * (1 if minuit.valid else np.inf)
    for index, side in itertools.product(np.flatnonzero(problem.is_free), (0, 1)):
        moved = theta.copy()
        moved[index] = problem.limits[index, side]
        if abs(moved[index] - theta[index]) < errors[index]:
            with np.errstate(all="ignore"):
                pressed = found.cost(moved)
            # One that has no effect, such as an absent peak's position, stays where it is.
            is_there = abs(moved[index] - theta[index]) <= 1e-9 * units[index]
            if pressed <= value + _PRESSED and (pressed != value or is_there):
                theta, value = moved, pressed
    return replace(found, theta=theta, value=value)


def _idle(problem: Problem, theta: Floats, is_zero: Array) -> Array:
    """The parameters that belong only to components without events."""
    is_idle, cost = np.zeros(len(theta), bool), problem.cost
    if isinstance(cost, ModelCost) and cost.model.yields:
        owners = list(zip(cost.model.yield_indices, cost.model.indices, strict=True))
        for index, own in sorted(owners, key=lambda owner: not is_zero[owner[0]]):
            is_idle[own] = is_zero[index]
    return is_idle


def _problems(problem: Problem, found: Minimum, covariance: Floats) -> tuple[str, ...]:
    with np.errstate(all="ignore"):
        if fault := found.cost.fault(found.theta):
            return (fault,)
    if found.minuit is None:
        return ()
    if not found.minuit.valid:
        return (
            "the minimiser did not converge; give limits or other starting values, and fix any "
            "parameter that marks an edge of the density",
        )
    if found.minuit.accurate and _is_measured(problem, found, covariance):
        return ()
    return (
        "the data do not determine every parameter; fix any that only scales the density, or "
        "that another one can make up for",
    )


def _is_measured(problem: Problem, found: Minimum, covariance: Floats) -> bool:
    """Rounding alone can give Minuit a curvature, so it is tried out."""
    errors, cost = np.sqrt(covariance.diagonal().clip(0))[problem.is_free], found.cost
    if not np.all((errors > 0) & np.isfinite(errors)):
        return False
    correlations = covariance[np.ix_(problem.is_free, problem.is_free)] / np.outer(errors, errors)
    with np.errstate(all="ignore"):
        for step in np.diag(100 * problem.steps)[problem.is_free]:
            ends = [(found.theta + sign * step).clip(*problem.limits.T) for sign in (1, -1)]
            rises = [abs(cost(theta) - found.value) for theta in ends]  # 0.01, if all is well
            is_clipped = (ends[0] - ends[1]).max() < step.max()
            if max(rises) < 1e-4 or min(rises) > 2 or (min(rises) < 1e-7 and not is_clipped):
                return False
    if np.linalg.eigvalsh(correlations)[0] > _SUSPECT:
        return True
    scores = cost.slopes(found.theta, problem.steps, problem.limits)
    sizes = np.linalg.svd(scores / np.linalg.norm(scores, axis=0).clip(1e-300), compute_uv=False)
    return len(sizes) == len(errors) and bool(sizes[-1] > _DEGENERATE)
