"""`compare`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fivesigma.comparing.columns import Column, as_columns, chosen_columns, usable_tables
from fivesigma.comparing.comparison import Comparison, Variable
from fivesigma.comparing.mapping import map_of
from fivesigma.comparing.variables import tested_variable
from fivesigma.core.arrays import Array
from fivesigma.core.conversion import event_numbers
from fivesigma.core.errors import InputError
from fivesigma.core.names import unmatched_names
from fivesigma.core.pairing import (
    check_size,
    checked_sample,
    comparable,
    dropped_notes,
    left_out_notes,
    matched_samples,
)
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample, annotated
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.threads import threaded_map
from fivesigma.null.methods import Method, Sampled, check_method
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample.call import Call
from fivesigma.twosample.energy import energy_test
from fivesigma.twosample.setup import KernelChoice

# How the false-alarm rate is shared out. The variables divide theirs equally.
_SHARES = {"variables": 0.5, "joint": 0.4, "map": 0.1}
_NOTED_STRAYS = 5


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
    samples' cuts split. The notes list what was left out. A missing value is a category whose rate
    is tested, and a jagged column gives its length.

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
    *tables, unused = usable_tables(a, b, asked)
    given = _checked(tables[0], a, "a"), _checked(tables[1], b, "b")
    if given[0].columns is None or given[1].columns is None:  # arrays are matched by position
        given = matched_samples(*given)
    first, second, left_out = chosen_columns(*given, asked)
    check_size(first, "a")
    check_size(second, "b")
    first, second = comparable(first, second)
    call, chosen = Call(first, second, method, bool(exchangeable), seed), as_columns(first, second)
    left_out = unused | left_out
    notes = [*dropped_notes(first, second), *left_out_notes(left_out), *first.notes, *second.notes]
    shared: dict[str, Any] = {"method": method, "exchangeable": exchangeable, "rng": seed.value}
    geometry: dict[str, Any] = {"kernel": kernel, "scale": scale, "engine": engine}
    joint = location = None
    with running_on(executor):
        if continuous := [column for column in chosen if column.categories is None]:
            filled = {column.name: _filled(column) for column in continuous}
            pair = (
                first.with_columns({name: x for name, (x, _) in filled.items()}),
                second.with_columns({name: y for name, (_, y) in filled.items()}),
            )
            joint = energy_test(pair[0], pair[1], **geometry, **shared)
            geometry |= {
                "method": method if isinstance(method, Sampled) else None,
                "exchangeable": exchangeable,
            }
            location, map_notes = map_of(*pair, geometry, seed)
            notes += [*joint.notes, *map_notes]
            if holed := [
                column.name for column in continuous if filled[column.name][0] is not column.a
            ]:
                notes.append(
                    "In the joint test and the map, missing values stand at the median, in: "
                    f"{', '.join(holed)}."
                )
        tested = list(threaded_map(lambda c: tested_variable(c, call), chosen, "Testing variables"))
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
        n_a=len(given[0]),
        n_b=len(given[1]),
        effective_n_a=given[0].effective_size,
        effective_n_b=given[1].effective_size,
        variables=variables,
        joint=joint,
        map_pvalue=map_pvalue,
        location=location,
        unmatched=unmatched_names(left_out),
        notes=tuple(dict.fromkeys([*notes, *_stray_notes(variables)])),
        seed=seed.value,
        settings={
            "columns": [column.name for column in chosen],
            **(joint or variables[0].result).settings,
        },
    )


def _checked(table: Any, whole: Any, name: str) -> Sample:
    sample = checked_sample(table, name, keep_missing=True)
    return sample if table is whole else annotated(sample, event_numbers=event_numbers(whole))


def _filled(column: Column) -> tuple[Array, Array]:
    """A distance needs a value, so a missing one gets the median of both samples."""
    present = np.isfinite(column.a), np.isfinite(column.b)
    if all(rows.all() for rows in present):
        return column.a, column.b
    middle = np.median(np.concatenate([column.a[present[0]], column.b[present[1]]]))
    return np.where(present[0], column.a, middle), np.where(present[1], column.b, middle)


def _stray_notes(variables: tuple[Variable, ...]) -> list[str]:
    counted = [v.result for v in variables if v.result.method == "counted" and v.sigma > 3]
    return [result.notes[-1] for result in counted[:_NOTED_STRAYS]]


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
