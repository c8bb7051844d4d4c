"""The outcome of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError, InputError
from fivesigma.core.renderers import renderer
from fivesigma.core.summary import with_error
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.fitting.costs import MinuitCost, ModelCost
from fivesigma.fitting.hessian import confirmed
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.model import Model
from fivesigma.fitting.parameters import check_known

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FitWarning(UserWarning):
    """A fit failed. Its result says why."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Tabulated):
    """`covariance` follows the order of `values`, with zeros for what was not fitted.

    `minimum` is −2 ln L or χ². `at_limit` names the parameters on a limit, or within half an
    error of one. If the fit is not `valid`, `problems` says why, and every call that takes a fit
    refuses it.
    """

    values: Mapping[str, float]
    errors: Mapping[str, float]
    covariance: Floats
    minimum: float
    fixed: tuple[str, ...]
    at_limit: tuple[str, ...]
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    problem: Problem

    @property
    def valid(self) -> bool:
        return not self.problems

    @property
    def theta(self) -> Floats:
        return np.array(list(self.values.values()))

    @property
    def model(self) -> Model:
        """At the fitted values. A test that is given this takes them as known, not as fitted."""
        cost = checked_fit(self).problem.cost
        if not isinstance(cost, ModelCost):
            raise InputError("this is a fit of points, which has no model of events.")
        return cost.model_at(self.theta)

    def index(self, name: str) -> int:
        """Of a fitted parameter."""
        check_known([name], self.problem.names)
        if name in self.fixed:
            raise InputError(f"{name} was fixed in this fit; name one that was fitted.")
        return self.problem.names.index(name)

    def plot(self, *, bins: int | None = None, axis: int = 0, ax: Axes | None = None) -> Axes:
        """The data and the model in one variable, above their pulls."""
        axes: Axes = renderer("plot.fit", "plot_fit")(self, bins=bins, axis=axis, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        rows = [("FAILED", problem) for problem in self.problems]
        for (name, value), limits in zip(self.values.items(), self.problem.limits, strict=True):
            if name in self.fixed:
                rows.append((name, f"{value:.6g} (fixed)"))
            elif value in limits:
                rows.append((name, f"{value:.6g} ± {self.errors[name]:.2g} (at a limit)"))
            else:
                near = " (near a limit)" * (name in self.at_limit)
                rows.append((name, with_error(value, self.errors[name]) + near))
        rows.append(("cost", f"{self.problem.cost.title}; {self.minimum:.3f} at the minimum"))
        return "Fit" if self.valid else "FAILED fit", rows + [("note", n) for n in self.notes]


def is_minuit(given: object) -> bool:
    return all(hasattr(given, name) for name in ("fcn", "fmin", "errordef"))


def check_minuit(minuit: Any) -> None:
    if not minuit.valid:
        raise FitError("this Minuit object has no valid minimum; run migrad until it has.")


def checked_fit(given: Any) -> Fit:
    """A valid fit, from a fit or a Minuit object."""
    if is_minuit(given):
        return _adopted(given)
    if not isinstance(given, Fit):
        raise InputError(f"fit={str(given)[:60]} must be what fs.fit returns, or a Minuit object.")
    if given.problems:
        raise FitError(f"this fit failed ({'; '.join(given.problems)}); mend it first.")
    return given


def _adopted(minuit: Any) -> Fit:
    check_minuit(minuit)
    names, theta = tuple(minuit.parameters), np.array(minuit.values)
    is_free, limits = ~np.array(minuit.fixed), np.array(list(minuit.limits), float)
    known = minuit.covariance
    covariance = np.diag(np.square(minuit.errors) * is_free) if known is None else np.array(known)
    cost, curvature = MinuitCost(minuit), curvature_of(covariance, theta)
    with np.errstate(all="ignore"):
        found = confirmed(cost, theta, covariance, limits)
    if found is not None:
        theta, root = found
        covariance, curvature = root @ root.T, curvature_from_root(root, theta)
    elif not minuit.accurate:
        raise FitError(
            "this Minuit object's covariance is not accurate, and could not be mended; fix any "
            "parameter that the data do not determine and run hesse, or use fs.fit."
        )
    return fit_of(Problem(cost, names, limits, is_free, curvature), theta, cost(theta), covariance)


def curvature_of(covariance: Floats, theta: Floats) -> Floats:
    """The inverse, with a guess from its size for a parameter that has no error."""
    errors = np.sqrt(np.abs(np.nan_to_num(covariance.diagonal(), posinf=0.0)))
    known = np.ix_(errors > 0, errors > 0)
    units = np.where(errors > 0, errors, np.where(theta != 0, 0.1 * np.abs(theta), 1.0))
    correlations = np.eye(len(theta))
    correlations[known] = np.nan_to_num(covariance / np.outer(units, units))[known]
    values, vectors = np.linalg.eigh(correlations)
    return np.asarray((vectors / values.clip(1e-14)) @ vectors.T / np.outer(units, units))


def curvature_from_root(root: Floats, theta: Floats) -> Floats:
    """As `curvature_of(root @ root.T, theta)`, which strong correlations would round away."""
    errors = np.sqrt((root * root).sum(axis=1))
    is_known = errors > 0
    curvature = np.diag(np.where(theta != 0, 0.1 * theta, 1.0) ** -2.0 * ~is_known)
    scaled = root[is_known] / errors[is_known, None]
    inverse = np.zeros(root.shape[::-1])
    inverse[:, is_known] = (
        np.linalg.inv(scaled) if len(scaled) == len(scaled.T) else np.linalg.pinv(scaled)
    ) / errors[is_known]
    return np.asarray(curvature + inverse.T @ inverse)


def fit_of(
    problem: Problem,
    theta: Floats,
    minimum: float,
    covariance: Floats,
    problems: tuple[str, ...] = (),
    notes: tuple[str, ...] = (),
    is_pressed: Array | bool = False,
) -> Fit:
    names, errors = np.array(problem.names, object), np.sqrt(np.abs(covariance.diagonal()))
    is_pressed = is_pressed | _is_near_limit(problem, theta, minimum, covariance)
    covariance.flags.writeable = False
    return Fit(
        values=dict(zip(problem.names, theta.tolist(), strict=True)),
        errors=dict(zip(problem.names, errors.tolist(), strict=True)),
        covariance=covariance,
        minimum=minimum,
        fixed=tuple(names[~problem.is_free]),
        at_limit=tuple(names[is_pressed & problem.is_free]),
        problems=problems,
        notes=notes,
        problem=problem,
    )


def _is_near_limit(problem: Problem, theta: Floats, minimum: float, covariance: Floats) -> Array:
    """Within half an error. The likelihood must agree, as a large error is seldom symmetric."""
    gaps, variances = problem.limits - theta[:, None], covariance.diagonal()
    is_near = (gaps == 0).any(axis=1)
    for index, side in np.argwhere((gaps != 0) & (4 * gaps**2 < variances[:, None])).tolist():
        alone = np.arange(len(theta)) == index
        for follows in (np.nan_to_num(covariance[index] / variances[index]), alone):
            moved = (theta + gaps[index, side] * follows).clip(*problem.limits.T)
            with np.errstate(all="ignore"):
                is_near[index] |= problem.cost(moved) < minimum + 1
    return np.asarray(is_near)
