"""Fits that were made with iminuit, and what of them can be taken over."""

from typing import Any

import numpy as np

from fivesigma.core.errors import InputError
from fivesigma.fitting.result import Fit, check_minuit

# Errors this much smaller than the data's own show that a cost had more in it.
_TIGHTER = 0.8
_REMEDY = (
    "which a fit to these data alone would drop. Give that Minuit object to fs.profile_interval "
    "or fs.likelihood_ratio_test, or its fit to fs.gof_test as fs.Callbacks; for starting values "
    "only, give start=minuit.values.to_dict()."
)


def check_start(minuit: Any) -> None:
    """Refuses one of iminuit's sums of costs that has a constraint among them."""
    from iminuit.cost import CostSum, NormalConstraint

    check_minuit(minuit)
    cost = minuit.fcn._fcn
    if isinstance(cost, CostSum) and any(isinstance(each, NormalConstraint) for each in cost):
        raise InputError(f"the Minuit object's cost has a constraint, {_REMEDY}")


def check_nothing_dropped(minuit: Any, fit: Fit) -> None:
    """Any other cost shows a constraint, or a second sample, only by what it knows."""
    from iminuit.cost import Cost, CostSum

    cost, problem = minuit.fcn._fcn, fit.problem
    if not (fit.valid and minuit.accurate) or (
        isinstance(cost, Cost) and not isinstance(cost, CostSum)
    ):
        return
    assert problem.curvature is not None
    # Minuit knows nothing of the weights' variance.
    plain = np.sqrt(np.linalg.inv(problem.curvature).diagonal() * problem.cost.scale)
    for name, error in zip(problem.names, plain, strict=True):
        if name not in minuit.parameters or name in (*fit.fixed, *fit.at_limit):
            continue
        own, shift = minuit.errors[name], abs(fit.values[name] - minuit.values[name])
        # A fit of the same events with less in it, such as a binned one, may differ by this much.
        allowed = error + 4 * max(own**2 - error**2, 0) ** 0.5
        is_same = all(minuit.fixed[n] == (n in fit.fixed) for n in minuit.parameters)
        if is_same and (own < _TIGHTER * min(error, fit.errors[name]) or shift > allowed):
            raise InputError(
                f"the Minuit object has {name} = {minuit.values[name]:.4g} ± {own:.2g}, and these "
                f"data give {fit.values[name]:.4g} ± {fit.errors[name]:.2g}. So its cost has a "
                f"constraint or other data, {_REMEDY}"
            )
