"""`compare`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fivesigma.comparing.columns import Column, choose_columns
from fivesigma.comparing.comparison import Comparison, Variable
from fivesigma.comparing.mapping import map_of
from fivesigma.comparing.overlay import overlay
from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import checked_sample, dropped_notes, paired_samples
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.threads import threaded_map, workers
from fivesigma.null.methods import Method, Sampled, check_method
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample.chi2 import chi2_test
from fivesigma.twosample.energy import energy_test
from fivesigma.twosample.setup import KernelChoice
from fivesigma.twosample.univariate import ad_test

# How the false-alarm rate is shared out. The variables divide theirs equally.
_SHARES = {"variables": 0.5, "joint": 0.4, "map": 0.1}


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
) -> Comparison:
    """Do two ntuples differ: in which variables, where, and by how much?

    Tests each variable (Anderson–Darling, or χ² for discrete and text columns), then the
    continuous ones jointly with `energy_test`, whose options these are, and maps them with
    `locate`. The verdict is Bonferroni's, so it holds however the variables are correlated.

    `columns` defaults to those in both samples, less run and event numbers and any on which the
    samples' cuts split. The notes list what was left out.

    >>> generator = np.random.default_rng(0)
    >>> a, b = ({"pt": generator.exponential(size=800), "eta": generator.normal(size=800)} for _ in "ab")
    >>> b["pt"] *= 1.5
    >>> result = compare(a, b, rng=1)
    >>> result.variables[0].name, result.sigma > 5
    ('pt', True)
    """
    check_method(method)
    seed = Seed.of(rng)
    first, second = checked_sample(a, "a"), checked_sample(b, "b")
    if first.columns is None or second.columns is None:  # arrays are matched by position
        first, second = paired_samples(first, second)
    asked = (
        None if columns is None else [columns] if isinstance(columns, str) else [*map(str, columns)]
    )
    if asked is not None and len(set(asked)) < len(asked):
        raise InputError(f"a column is named twice in {asked}.")
    chosen, notes = choose_columns(first, second, asked)
    shared: dict[str, Any] = {"method": method, "exchangeable": exchangeable, "rng": seed.value}
    geometry: dict[str, Any] = {"kernel": kernel, "scale": scale, "engine": engine}
    joint = location = None
    with workers():
        if continuous := [column for column in chosen if column.categories is None]:
            pair = (
                _carrying(first, {column.name: column.a for column in continuous}),
                _carrying(second, {column.name: column.b for column in continuous}),
            )
            joint = energy_test(*pair, **geometry, **shared)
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
        notes=(*dropped_notes(first, second), *notes),
        seed=seed.value,
        settings={
            "columns": [column.name for column in chosen],
            **(joint or variables[0].result).settings,
        },
    )


def _carrying(sample: Sample, table: dict[str, Array]) -> Sample:
    """New columns for the same events."""
    is_same = tuple(table) == sample.names and all(
        np.shares_memory(column[:1], sample.values[:1, index])
        for index, column in enumerate(table.values())
    )
    events = sample.values if is_same else table  # spares a copy
    return Sample(events, columns=list(table), weights=sample.weights, groups=sample.groups)


def _variable(column: Column, a: Sample, b: Sample, options: dict[str, Any]) -> Variable:
    """With its p-value not yet corrected."""
    shift = None
    if column.categories is None:
        result = ad_test(
            _carrying(a, {column.name: column.a}), _carrying(b, {column.name: column.b}), **options
        )
        shift = _shift(column, a, b)
    else:
        x, y = np.split(column.categories.codes, [len(a)])
        edges = np.arange(len(column.categories.labels) + 1) - 0.5
        result = chi2_test(
            _carrying(a, {column.name: x}), _carrying(b, {column.name: y}), bins=edges, **options
        )
    size = float(result.effect_size or 0.0)
    return Variable(
        column.name,
        result.pvalue,
        result.log_pvalue,
        result.is_bound,
        size,
        shift,
        result,
        overlay(column, a, b),
    )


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
    def evidence(result: Result, share: float, source: str) -> _Evidence:
        rel_error = result.pvalue_error / result.pvalue
        return _Evidence(result.log_pvalue - math.log(share), result.is_bound, rel_error, source)

    share = (1.0 if joint is None else _SHARES["variables"]) / len(variables)
    candidates = [evidence(variables[0].result, share, f"the variable {variables[0].name}")]
    if joint is not None and map_pvalue is not None:
        candidates.append(evidence(joint, _SHARES["joint"], "the joint test"))
        candidates.append(_Evidence(math.log(map_pvalue / _SHARES["map"]), False, 0.0, "the map"))
    best = min(candidates, key=lambda candidate: candidate.log_pvalue)
    return best if best.log_pvalue < 0 else _Evidence(0.0, False, 0.0, best.source)
