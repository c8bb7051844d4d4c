"""Any tests of a model, ranked on shared toys."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.result import Result
from fivesigma.gof.combination import Combination
from fivesigma.gof.hypothesis import Hypothesis
from fivesigma.gof.measure import Measure
from fivesigma.null.methods import Toys
from fivesigma.null.spectral import beyond_draws
from fivesigma.null.toys import ToyRun, local_pvalues, ranked_tail

_SHOWN_TOYS = 1_000_000


def by_toys(measures: list[Measure], hypothesis: Hypothesis, method: Toys | None) -> Result:
    for measure in measures:
        measure.prepare_toys()
    sizes, throw = [len(measure.shares) for measure in measures], hypothesis.toy

    def row(events: Floats, source: Any, rng: np.random.Generator) -> list[Floats]:
        """The members of all tests come first, as they alone are ranked."""
        each = [measure.values(events, source, rng) for measure in measures]
        return [x[:n] for x, n in zip(each, sizes, strict=True)] + [
            x[n:] for x, n in zip(each, sizes, strict=True)
        ]

    pieces = row(hypothesis.data.values, hypothesis.source, hypothesis.seed.generator("observed"))
    run = ToyRun(lambda rng: np.concatenate(row(*throw(rng), rng)), hypothesis.seed)
    shares = np.concatenate([measure.shares for measure in measures]) / len(measures)
    whole = run.tail(np.concatenate(pieces[: len(measures)]), method, shares)
    columns = np.split(run.values, np.cumsum([len(piece) for piece in pieces])[:-1], axis=1)
    bounds = [cache(measure.log_bound if method is None else float) for measure in measures]
    null, parts = "toys" if hypothesis.is_fixed else "refitted toys", []
    for index, measure in enumerate(measures):
        observed, toys = pieces[index], columns[index]
        tail = beyond_draws(ranked_tail(observed, toys, measure.shares), bounds[index])
        best = int((local_pvalues(observed, toys)[0] / measure.shares).argmin())
        result = measure.result(
            replace(tail, notes=whole.notes),
            observed[best],
            null,
            n_failed=run.n_failed,
            null_distribution=toys[:_SHOWN_TOYS, best],
        )
        extra = len(measures) + index
        parts.append(
            measure.described(
                result, best, np.append(observed, pieces[extra]), np.hstack([toys, columns[extra]])
            )
        )
    if len(parts) == 1:
        return parts[0]
    whole = beyond_draws(whole, lambda: min(bound() for bound in bounds) + math.log(len(parts)))
    return Combination.of(parts, whole, null)
