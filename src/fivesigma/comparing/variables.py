"""The tests of one variable."""

import math
from dataclasses import replace

import numpy as np

from fivesigma.comparing.columns import Categories, Column
from fivesigma.comparing.comparison import Variable
from fivesigma.comparing.overlay import overlay
from fivesigma.core.arrays import Array, Floats
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample, annotated
from fivesigma.twosample import chi2, univariate
from fivesigma.twosample.call import Call
from fivesigma.twosample.pulls import ChiSquare

# A continuous variable's false-alarm rate goes to Anderson–Darling and to χ², which sees narrow
# features. If it has missing values, their rate takes a share first.
_SMOOTH, _BINNED, _MISSING = 0.7, 0.3, 0.3
_EVENTS_PER_BIN = 40
_MAX_BINS = 50
_FEWEST_PRESENT = 5
_RATE_TEST = "χ² test of the missing values"

Shared = list[tuple[Result, float]]


def tested_variable(column: Column, call: Call) -> Variable:
    """With its p-value corrected for its own tests, but not yet for the number of variables."""
    if column.categories is not None:
        return _variable(column, call, [(_of_categories(column, call), 1.0)])
    present = np.isfinite(column.a), np.isfinite(column.b)
    if all(rows.all() for rows in present):
        return _variable(column, call, _of_values(_holding(call, column)))
    flagged = replace(column, categories=_states(np.concatenate([column.a, column.b])))
    rate = replace(_of_categories(flagged, call), test=_RATE_TEST)
    if not all(map(_has_enough, (call.a, call.b), present, strict=True)):
        return _variable(flagged, call, [(rate, 1.0)])
    rest = _holding(call, column, present)
    results = [(result, share * (1 - _MISSING)) for result, share in _of_values(rest)]
    values = Column(column.name, *rest.one_variable(), None)
    return _variable(values, rest, [*results, (rate, _MISSING)])


def _states(values: Floats) -> Categories:
    codes = np.isfinite(values) + 2 * np.isposinf(values) + 3 * np.isneginf(values)
    used, codes = np.unique(codes, return_inverse=True)
    return Categories(tuple(("missing", "present", "inf", "-inf")[k] for k in used), codes)


def _has_enough(sample: Sample, rows: Array) -> bool:
    shares = sample.shares[rows]
    groups = len(shares) if sample.groups is None else len(np.unique(sample.groups[rows]))
    is_many = shares.sum() > 0 and shares.sum() ** 2 >= _FEWEST_PRESENT * shares @ shares
    return bool(is_many and groups >= _FEWEST_PRESENT)


def _holding(call: Call, column: Column, rows: tuple[Array | None, ...] = (None, None)) -> Call:
    a, b = (
        annotated(sample, notes=()).with_columns({column.name: values}, kept)
        for sample, values, kept in zip((call.a, call.b), (column.a, column.b), rows, strict=True)
    )
    return replace(call, a=a, b=b)


def _of_categories(column: Column, call: Call) -> Result:
    assert column.categories is not None
    x, y = np.split(column.categories.codes, [len(call.a)])
    edges = np.arange(len(column.categories.labels) + 1) - 0.5
    return chi2.of_events(ChiSquare, _holding(call, replace(column, a=x, b=y)), edges)


def _of_values(given: Call) -> Shared:
    call = given.unweighted()
    pooled = np.concatenate(call.one_variable())
    smooth = univariate.of_values(call, "ad", *call.one_variable(), counts_strays=True)
    if smooth.method == "counted":
        smooth = replace(smooth, test="Count of stray events")
    binned = chi2.of_events(ChiSquare, call, _quantile_edges(pooled, call))
    return [(smooth, _SMOOTH), (binned, _BINNED)]


def _variable(column: Column, call: Call, results: Shared) -> Variable:
    log_pvalues = [result.log_pvalue - math.log(share) for result, share in results]
    best, log_pvalue = results[int(np.argmin(log_pvalues))][0], min(0.0, *log_pvalues)
    sized = [results[0][0], *(result for result, _ in results if result.test == _RATE_TEST)]
    return Variable(
        name=column.name,
        pvalue=math.exp(log_pvalue),
        log_pvalue=log_pvalue,
        is_bound=best.is_bound,
        effect_size=max(result.effect_size or 0.0 for result in sized),
        effect_limit=max(result.effect_limit or 0.0 for result in sized),
        shift=_shift(column, call.a, call.b) if column.categories is None else None,
        result=best,
        overlay=overlay(column, call.a, call.b),
    )


def _quantile_edges(pooled: Floats, call: Call) -> Floats:
    events = min(call.a.effective_size, call.b.effective_size)
    count = int(np.clip(events // _EVENTS_PER_BIN, 3, _MAX_BINS))
    inner = np.unique(np.sort(pooled)[np.arange(1, count) * len(pooled) // count])
    largest = np.finfo(float).max
    return np.concatenate([[-largest], inner[np.abs(inner) < largest], [largest]])


def _shift(column: Column, a: Sample, b: Sample) -> float:
    x, y = (values - column.a[0] for values in (column.a, column.b))
    unit = max(np.abs(x).max(), np.abs(y).max()) or 1.0  # squares of raw values can overflow
    x, y = x / unit, y / unit
    deviation = math.sqrt((x.var() + y.var()) / 2)
    return float((a.shares @ x - b.shares @ y) / deviation) if deviation else 0.0
