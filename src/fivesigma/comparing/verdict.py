"""`compare`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fivesigma.comparing.columns import Column, choose_columns, usable_tables
from fivesigma.comparing.comparison import Comparison, Variable
from fivesigma.comparing.mapping import map_of
from fivesigma.comparing.overlay import overlay
from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import checked_sample, dropped_notes, paired_samples
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.threads import threaded_map
from fivesigma.null.methods import Method, Sampled, check_method
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample.chi2 import chi2_test
from fivesigma.twosample.energy import energy_test
from fivesigma.twosample.setup import KernelChoice
from fivesigma.twosample.univariate import ad_test

# How the false-alarm rate is shared out. The variables divide theirs equally.
_SHARES = {"variables": 0.5, "joint": 0.4, "map": 0.1}


# A continuous variable divides its own between Anderson–Darling and χ², which sees narrow features.
_SMOOTH_AND_BINNED: tuple[float, ...] = (0.7, 0.3)
_EVENTS_PER_BIN = 40
_MAX_BINS = 50


class _Evidence(NamedTuple):
    """A p-value over its share of the false-alarm rate."""

    log_pvalue: float
    is_bound: bool
    rel_error: float
    source: str


def compare(
    a: Any,
    b: Any,
    *,
    columns: Sequence[str] | None = None,
    kernel: KernelChoice = None,
    scale: ScaleLike = "std",
    method: Method | None = None,
    engine: EngineName | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Comparison:
    """Do two ntuples differ: in which variables, where, and by how much?

    Tests each variable (Anderson–Darling and χ²; discrete and text ones by χ² alone), then the
    continuous ones jointly with `energy_test`, whose options these are, and maps them with
    `locate`. The verdict is Bonferroni's, so it holds however the variables are correlated.

    `columns` defaults to those in both samples, less run and event numbers and any on which the
    samples' cuts split. The notes list what was left out.

    >>> generator = np.random.default_rng(0)
    >>> a = {"pt": generator.exponential(1.0, 800), "eta": generator.normal(size=800)}
    >>> b = {"pt": generator.exponential(1.5, 800), "eta": generator.normal(size=800)}
    >>> result = compare(a, b, rng=1)
    >>> result.variables[0].name, result.sigma > 5
    ('pt', True)
    """
    check_method(method)
    if isinstance(method, Sampled) and method.checkpoint is not None:
        raise InputError(
            "compare runs many tests; for a checkpoint use energy_test, or another one."
        )
    seed = Seed.of(rng)
    asked = (
        None if columns is None else [columns] if isinstance(columns, str) else [*map(str, columns)]
    )
    if asked is not None and len(set(asked)) < len(asked):
        raise InputError(f"a column is named twice in {asked}.")
    a, b, unused = usable_tables(a, b, asked)
    first, second = checked_sample(a, "a"), checked_sample(b, "b")
    if first.columns is None or second.columns is None:  # arrays are matched by position
        first, second = paired_samples(first, second)
    chosen, notes = choose_columns(first, second, asked)
    shared: dict[str, Any] = {"method": method, "exchangeable": exchangeable, "rng": seed.value}
    geometry: dict[str, Any] = {"kernel": kernel, "scale": scale, "engine": engine}
    joint = location = None
    with running_on(executor):
        if continuous := [column for column in chosen if column.categories is None]:
            pair = (
                first.with_columns({column.name: column.a for column in continuous}),
                second.with_columns({column.name: column.b for column in continuous}),
            )
            joint = energy_test(pair[0], pair[1], **geometry, **shared)
            geometry |= {
                "method": method if isinstance(method, Sampled) else None,
                "exchangeable": exchangeable,
            }
            location, map_notes = map_of(*pair, geometry, seed)
            notes += [*joint.notes, *map_notes]
        tested = list(
            threaded_map(lambda c: _variable(c, first, second, shared), chosen, "Testing variables")
        )
    variables = _ranked(tested)
    map_pvalue = None if location is None else location.pvalue
    verdict = _verdict(variables, joint, map_pvalue)
    pvalue = max(math.exp(verdict.log_pvalue), math.ulp(0.0))
    return Comparison(
        statistic=None if joint is None else joint.statistic,
        pvalue=pvalue,
        log_pvalue=verdict.log_pvalue,
        pvalue_error=pvalue * verdict.rel_error,
        is_bound=verdict.is_bound,
        decided_by=verdict.source,
        n_a=len(first),
        n_b=len(second),
        effective_n_a=first.effective_size,
        effective_n_b=second.effective_size,
        variables=variables,
        joint=joint,
        map_pvalue=map_pvalue,
        location=location,
        notes=(*dropped_notes(first, second), *unused, *notes),
        seed=seed.value,
        settings={
            "columns": [column.name for column in chosen],
            **(joint or variables[0].result).settings,
        },
    )


def _variable(column: Column, a: Sample, b: Sample, options: dict[str, Any]) -> Variable:
    """With its p-value corrected for its own tests, but not yet for the number of variables."""
    shift = None
    if column.categories is None:
        first = a.with_columns({column.name: column.a})
        second = b.with_columns({column.name: column.b})
        results = [ad_test(first, second, **options)]
        results.append(chi2_test(first, second, bins=_quantile_edges(column, a, b), **options))
        shares, shift = _SMOOTH_AND_BINNED, _shift(column, a, b)
    else:
        x, y = np.split(column.categories.codes, [len(a)])
        first, second = a.with_columns({column.name: x}), b.with_columns({column.name: y})
        edges = np.arange(len(column.categories.labels) + 1) - 0.5
        results, shares = [chi2_test(first, second, bins=edges, **options)], (1.0,)
    log_pvalues = [r.log_pvalue - math.log(share) for r, share in zip(results, shares, strict=True)]
    best, log_pvalue = results[int(np.argmin(log_pvalues))], min(0.0, *log_pvalues)
    return Variable(
        name=column.name,
        pvalue=math.exp(log_pvalue),
        log_pvalue=log_pvalue,
        is_bound=best.is_bound,
        effect_size=float(results[0].effect_size or 0.0),
        shift=shift,
        result=best,
        overlay=overlay(column, a, b),
    )


def _quantile_edges(column: Column, a: Sample, b: Sample) -> Array:
    count = int(np.clip(min(a.effective_size, b.effective_size) // _EVENTS_PER_BIN, 3, _MAX_BINS))
    glance = np.concatenate([x[:: (len(a) + len(b)) // 20_000 + 1] for x in (column.a, column.b)])
    inner = np.unique(np.quantile(glance, np.arange(1, count) / count))
    largest = np.finfo(float).max
    return np.concatenate([[-largest], inner[np.abs(inner) < largest], [largest]])


def _shift(column: Column, a: Sample, b: Sample) -> float:
    x, y = (values - column.a[0] for values in (column.a, column.b))
    unit = max(np.abs(x).max(), np.abs(y).max())  # squares of raw values can overflow
    x, y = x / unit, y / unit
    deviation = math.sqrt((x.var() + y.var()) / 2)
    return float((a.shares @ x - b.shares @ y) / deviation) if deviation else 0.0


def _ranked(variables: list[Variable]) -> tuple[Variable, ...]:
    """With Holm's correction. Among those past a bound, the larger effect comes first."""
    ordered = sorted(variables, key=lambda variable: (variable.log_pvalue, -variable.effect_size))
    corrected, log_pvalue = [], -math.inf
    for rank, variable in enumerate(ordered):
        log_pvalue = min(0.0, max(log_pvalue, variable.log_pvalue + math.log(len(ordered) - rank)))
        corrected.append(
            replace(
                variable, log_pvalue=log_pvalue, pvalue=max(math.exp(log_pvalue), math.ulp(0.0))
            )
        )
    return tuple(corrected)


def _verdict(
    variables: tuple[Variable, ...], joint: Result | None, map_pvalue: float | None
) -> _Evidence:
    top, share = variables[0], 1.0 if joint is None else _SHARES["variables"]
    error = top.result.pvalue_error / top.result.pvalue
    candidates = [
        _Evidence(top.log_pvalue - math.log(share), top.is_bound, error, f"the variable {top.name}")
    ]
    if joint is not None and map_pvalue is not None:
        log_pvalue = joint.log_pvalue - math.log(_SHARES["joint"])
        error = joint.pvalue_error / joint.pvalue
        candidates.append(_Evidence(log_pvalue, joint.is_bound, error, "the joint test"))
        candidates.append(_Evidence(math.log(map_pvalue / _SHARES["map"]), False, 0.0, "the map"))
    best = min(candidates, key=lambda candidate: candidate.log_pvalue)
    return best if best.log_pvalue < 0 else _Evidence(0.0, False, 0.0, best.source)
