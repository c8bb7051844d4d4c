"""From a cost to a fit: its minimum, its errors, and whether it can be trusted."""

from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.fitting.costs import ModelCost, changes_along
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.model import Model
from fivesigma.fitting.regularity import expected_root
from fivesigma.fitting.result import Fit, curvature_from_root, fit_of

_FADED = 1e-12  # of a rate
_EDGE_ERRORS = 3.0  # how near an event may be to an edge that floats


def solved(given: Problem, start: Floats) -> Fit:
    problem = given.fixing(_idle(given, start, ~given.is_free & (start == 0)))
    found = problem.thorough_minimum(start)
    theta, cost, notes = found.theta, found.cost, tuple[str, ...]()
    is_pressed = problem.is_free & (theta[:, None] == problem.limits).any(axis=1)
    idle = _idle(problem, theta, is_pressed & (theta == 0)) & problem.is_free
    if idle.any():
        names = ", ".join(np.array(problem.names)[idle])
        notes += (f"A yield is zero, so these are not measured: {names}.",)
    regular = theta.copy()
    if found.floored is not None:  # the information is infinite where the rate is zero
        is_pressed[found.floored], regular[found.floored] = True, max(theta[found.floored], 0)
        notes += (f"Any lower {problem.names[found.floored]} would make the rate negative.",)
    measured = replace(problem, cost=cost, is_free=problem.is_free & ~idle)
    problems = _problems(problem, found, idle | is_pressed)
    with np.errstate(all="ignore"):
        root, moves = _observed(measured, found, start)
    if not problems and (root is None or is_pressed.any()):
        root = expected_root(measured, regular, moves)
    root = np.zeros((len(theta), 0)) if root is None else root
    measured = replace(measured, curvature=curvature_from_root(root, theta))
    if cost.is_weighted and root.size and not problems:
        root = _sandwich(measured, theta, root, moves, bool(is_pressed.any()))
    problems = problems or _on_an_edge(measured, found, root)
    covariance = root @ root.T
    is_unknown = idle | (problem.is_free & bool(problems))
    covariance[is_unknown, is_unknown] = np.nan
    problem = replace(measured, is_free=problem.is_free)
    return fit_of(problem, theta, found.value, covariance, problems, notes, is_pressed)


def _observed(problem: Problem, found: Minimum, start: Floats) -> tuple[Floats | None, Floats]:
    """The root of the covariance if there is a Hessian, and small moves of all free parameters."""
    moves: Floats = np.zeros((len(found.theta), 0))
    root: Floats | None = moves
    if found.descent is not None and (here := found.descent.expansion) is not None:
        root, moves = found.descent.root, here.small_moves(problem.is_free & (here.steps > 0))
    elif found.descent is None and problem.is_free.any() and isinstance(found.cost, ModelCost):
        root, moves = None, np.diag(problem.first_steps(start))[:, problem.is_free]
    if found.floored is not None:
        moves = np.column_stack(
            [moves, np.eye(len(moves))[found.floored] * 1e-3 / problem.cost.scale]
        )
    return root, moves


def _sandwich(
    problem: Problem, theta: Floats, root: Floats, moves: Floats, is_pressed: bool
) -> Floats:
    """The root of the covariance with weights, from the one that ignores them."""
    cost, units = problem.cost, np.abs(moves).max(axis=1, keepdims=True).clip(1e-300)
    assert isinstance(cost, ModelCost)
    mixing = np.linalg.lstsq(moves / units, root / units)[0]
    scores = changes_along(cost.rows, theta, moves, problem.limits) @ mixing
    factors, directions = np.linalg.eigh(cost.score_variance(scores))
    # On a limit, the events that would show the variance are the missing ones.
    return np.asarray(root @ directions * np.sqrt(factors.clip(1 if is_pressed else 0)))


def _idle(problem: Problem, theta: Floats, is_zero: Array) -> Array:
    """The parameters that belong only to components without events."""
    is_idle, cost = np.zeros(len(theta), bool), problem.cost
    if isinstance(cost, ModelCost) and cost.model.yields and is_zero.any():
        owners = list(zip(cost.model.yield_indices, cost.model.indices, strict=True))
        for index, own in sorted(owners, key=lambda owner: not is_zero[owner[0]]):
            is_idle[own] = is_zero[index]
    return is_idle


def _problems(problem: Problem, found: Minimum, is_excused: Array) -> tuple[str, ...]:
    with np.errstate(all="ignore"):
        if fault := found.cost.fault(found.theta) or _improper(found):
            return (fault,)
    here = None if found.descent is None else found.descent.expansion
    lost = (
        [] if here is None else [problem.names[k] for k in here.without_effect if not is_excused[k]]
    )
    if lost and found.is_converged:
        return (
            f"the data do not determine {', '.join(lost)}; fix any parameter that only scales the "
            "density or marks its edge, and give the others limits or other starting values",
        )
    if here is not None and not here.is_resolved:
        return (
            "the data do not determine every parameter; fix any that another one can make up for",
        )
    if not found.is_converged:
        return (
            "the minimiser did not converge; give limits or other starting values, and fix any "
            "parameter that marks an edge of the density",
        )
    return ()


def _on_an_edge(problem: Problem, found: Minimum, root: Floats) -> tuple[str, ...]:
    """The last event alone then sets the curvature, and errors from that do not cover."""
    descent, cost, errors = found.descent, found.cost, np.linalg.norm(root, axis=1)
    if not isinstance(cost, ModelCost) or descent is None or descent.expansion is None:
        return ()
    reach = descent.expansion.reach
    if descent.root is None:  # at an edge the expected information is infinite
        errors = np.where(np.isfinite(reach), np.maximum(errors, reach), errors)
    for k in np.setdiff1d(np.flatnonzero(errors > 0.03 * reach), cost.model.yield_indices):
        for step in (_EDGE_ERRORS * errors[k], -_EDGE_ERRORS * errors[k]):
            moved = found.theta + step * (np.arange(len(errors)) == k)
            is_cut_off = _is_cut_off(cost, found.theta, moved.clip(*problem.limits.T))
            if is_cut_off and _has_an_edge(cost.model.nearby(found.theta), k):
                return (
                    f"{problem.names[k]} moves an edge of the density, where the likelihood gives "
                    "no errors; fix it, or smear the edge",
                )
    return ()


def _has_an_edge(model: Model, parameter: int) -> bool:
    """Unlike a polynomial, which a move may take below zero too."""
    return any(
        parameter in own and not model.integral(k).values.all()
        for k, own in enumerate(model.indices)
    )


def _is_cut_off(cost: ModelCost, theta: Floats, moved: Floats) -> bool:
    """Some events or bins lose all their rate, and not by fading out as beside a narrowed peak."""
    with np.errstate(all="ignore"):
        if (after := cost.rates(moved)[0]).all():
            return False
        before = cost.rates(theta)[0]
    is_seen = before > _FADED * before.max()
    lost, kept = is_seen & (after == 0), is_seen & (after != 0)
    return bool(0 < lost.sum() < kept.sum() and np.all(after[kept] > _FADED * before[kept]))


def _improper(found: Minimum) -> str | None:
    """A fit gains by values at which a density is negative, or is not normalised as declared."""
    if not isinstance(cost := found.cost, ModelCost):
        return None
    model, theta = cost.model, found.theta
    events = np.abs(theta[model.yield_indices]) * cost.scale if model.yields else [cost.size]
    for k, (shape, rule) in enumerate(zip(model.shapes, cost.rates.rules, strict=True)):
        if shape.law is not None:
            continue
        nodes = rule or model.nearby(theta).integral(k).rule
        values = shape.raw(nodes.points, theta[model.indices[k]])
        total, negative = (nodes.weights @ np.fmax(sign * values, 0) for sign in (1, -1))
        if negative * events[k] > total:
            return (
                "at the best values the density is negative where there are no events; limit its "
                "parameters, or use a shape that stays positive"
            )
        if rule is None and abs(total - 1) > 2e-3 + 5 * nodes.error(np.fmax(values, 0)):
            return (
                f"at the best values the density integrates to {total:.5g}; leave normalised=False"
            )
    return None
