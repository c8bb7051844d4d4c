"""Columns that describe the files and not the events, and so would tell any two samples apart."""

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.names import find_name, is_bookkeeping
from fivesigma.core.rounding import MAX_DISCRETE_VALUES
from fivesigma.core.sample import Sample

_COUNTER_ROWS = 20
# Whole numbers are a counter if none is repeated where chance would repeat this many.
_MISSING_TIES = 9
# With different cuts, a sign that tells the samples apart this well is the cut in another form.
_FOLLOWS_THE_CUT = 0.9
_GLANCED_EVENTS, _SIGN_CHANGES = 5000, 6


def splitting_columns(a: Sample, b: Sample) -> set[str]:
    """Those in a condition that one sample was read with, and that none of the other passes."""
    return {
        name
        for own, other in ((a, b), (b, a))
        for text, condition in own.cut.items()
        if text not in other.cut and not condition.keeps_any(other.table)
        for name in condition.columns
    }


def reason_to_leave_out(
    name: str, x: Array, y: Array, a: Sample, b: Sample, splitting: set[str]
) -> str | None:
    """For a column that the user did not ask for. `x` and `y` are its values in `a` and `b`."""
    if name.casefold() in splitting:
        return "a cut splits on it"
    if len(a.names) + len(a.text) == 1:
        return None
    for sample, values in ((a, x), (b, y)):
        is_copy = any(
            used is not None and used[0] == values[0] and np.array_equal(used, values)
            for used in (sample.weights, sample.groups)
        )
        if is_copy or sample.weighted_by.get(find_name(name, sample.weighted_by) or ""):
            return "used for weights or groups"
        if _sets_the_sign(values, sample):
            return "it decides the weights' sign"
    if is_bookkeeping(name) or _are_counters(x, y):
        return "run or event numbers"
    if not all(map(is_bookkeeping, splitting)) and _is_opposite_sign(x, y, a, b):
        return "it follows the cut"
    return None


def _are_counters(x: Array, y: Array) -> bool:
    """Whatever the column is called."""
    if x.dtype.kind != "f" or min(len(x), len(y)) < _COUNTER_ROWS:
        return False
    if not all(np.all(np.rint(z) == z) for z in (x[:100], y[:100], x, y)):
        return False
    return any(map(_never_repeats, (x, y))) or all(np.all(z[1:] > z[:-1]) for z in (x, y))


def _never_repeats(values: Array) -> bool:
    if len(np.unique(values[:100])) < len(values[:100]) or not np.isfinite(values).all():
        return False
    gaps = np.diff(np.sort(values))
    return bool(gaps.min() >= 1 and np.sum(0.5 / gaps) >= _MISSING_TIES)


def _is_opposite_sign(x: Array, y: Array, a: Sample, b: Sample) -> bool:
    """Such as the other muon's charge. A flag of 0 and 1 may be a dead trigger, and is tested."""
    if x.dtype.kind != "f" or not all(np.all(np.abs(z) == abs(x[0])) for z in (x, y)):
        return False
    return bool(abs(a.shares @ (x > 0) - b.shares @ (y > 0)) > _FOLLOWS_THE_CUT)


def _sets_the_sign(values: Array, sample: Sample) -> bool:
    """As the mass does of sWeights. With them it has negative ranges, and so no distribution."""
    if sample.weights is None or values.dtype.kind != "f":
        return False
    step = len(values) // _GLANCED_EVENTS + 1
    is_negative = np.asarray(sample.weights)[::step] < 0
    if min(is_negative.sum(), (~is_negative).sum()) < _COUNTER_ROWS:
        return False
    glanced = values[::step]
    # Both orders of the ties, so that the order of the rows tells nothing.
    orders = (np.lexsort((key, glanced)) for key in (is_negative, ~is_negative))
    is_varied = len(np.unique(glanced)) > MAX_DISCRETE_VALUES
    return is_varied and all(np.diff(is_negative[k]).sum() <= _SIGN_CHANGES for k in orders)
