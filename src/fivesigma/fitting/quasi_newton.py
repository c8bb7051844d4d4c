"""Descent from a point that is known to be close, with a known curvature: for toys and scans."""

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.fitting.costs import WORST, Cost

_ITERATIONS = 60
# The expected distance to the minimum at which to stop, in units of the cost.
_CLOSE_ENOUGH = 2e-6
_STEP = 1e-4  # of the differences, in standard deviations
# With a smaller pivot in the curvature, the differences follow the correlations. Steps along the
# axes are faster otherwise, as they leave the other components' values as they are.
_CORRELATED = 0.1


def by_bfgs(
    cost: Cost, start: Floats, limits: Floats, free: Indices, curvature: Floats
) -> tuple[Floats, float] | None:
    """Parameters that press on a limit are held there. None if this does not get there."""
    units = curvature.diagonal()[free] ** -0.5
    known = 2 * curvature[free][:, free] * units * units[:, None]
    try:
        return _descended(cost, start, limits, free, units, known)
    except np.linalg.LinAlgError:
        return None


def _descended(
    cost: Cost, start: Floats, limits: Floats, free: Indices, units: Floats, known: Floats
) -> tuple[Floats, float] | None:
    root = np.linalg.cholesky(known / 2)
    is_correlated = root.diagonal().min() < _CORRELATED
    probes = _STEP * units * (np.linalg.inv(root) if is_correlated else np.eye(len(free)))
    low, high = limits[free].T
    theta, value, hessian = start.copy(), cost(start), known
    moved: Floats = np.zeros(0)
    earlier = moved
    for _ in range(_ITERATIONS if value < WORST else 0):
        here = theta[free]
        tried = np.where((here + probes.diagonal() > high)[:, None], here - probes, here + probes)
        tried = np.minimum(np.maximum(tried, low), high) if is_correlated else tried
        rises = np.empty(len(free))
        for slot, theta[free] in enumerate(tried):
            rises[slot] = cost(theta) - value
        theta[free], offsets = here, (tried - here) / units
        # The differences are one-sided, so what the curvature adds to them is taken off.
        rises -= (offsets @ hessian * offsets).sum(axis=1) / 2
        gradient = np.linalg.solve(offsets, rises) if is_correlated else rises / offsets.diagonal()
        if len(moved) and (gained := moved @ (change := gradient - earlier)) > 1e-12:
            pushed = hessian @ moved
            hessian = (
                hessian
                + change[:, None] * (change / gained)
                - pushed[:, None] * (pushed / (moved @ pushed))
            )
        is_held = ((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0))
        step = _newton_step(hessian, gradient, is_held)
        # Updates can make the Hessian too stiff, so the known one must agree.
        if (
            abs(gradient @ step) < 2 * _CLOSE_ENOUGH
            and abs(gradient @ _newton_step(known, gradient, is_held)) < 50 * _CLOSE_ENOUGH
        ):
            return theta, value
        for attempt in range(8):
            theta[free] = np.minimum(np.maximum(here + 0.3**attempt * step * units, low), high)
            if (lower := cost(theta)) < value:
                break
        else:
            return None
        value, moved, earlier = lower, (theta[free] - here) / units, gradient
    return None


def _newton_step(hessian: Floats, gradient: Floats, is_held: Array) -> Floats:
    if not is_held.any():
        return -np.linalg.solve(hessian, gradient)
    step, is_loose = np.zeros(len(gradient)), ~is_held
    step[is_loose] = -np.linalg.solve(hessian[is_loose][:, is_loose], gradient[is_loose])
    return step
