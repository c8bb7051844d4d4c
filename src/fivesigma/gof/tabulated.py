"""χ² tests of data that come as a table: histograms, counts and points."""

from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.chi_square import chi2_result
from fivesigma.core.errors import InputError
from fivesigma.core.result import Result
from fivesigma.core.seeds import Seed
from fivesigma.fitting.combs import comb_notes, find_combs, on_grids, uncombed
from fivesigma.fitting.costs import Binned, Unbinned
from fivesigma.fitting.data import Counts, as_counts
from fivesigma.fitting.fitter import binned_cost
from fivesigma.fitting.least_squares import LeastSquares
from fivesigma.fitting.model import Model, as_model
from fivesigma.fitting.rates import BinRates
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.fitting.rounding import RoundedRates
from fivesigma.gof.counts import TITLE, Table, plain_chi2, share_slopes
from fivesigma.gof.hypothesis import check_same_counts, fixed_note
from fivesigma.gof.unlikely import unlikely_flow
from fivesigma.null.methods import Asymptotic, Toys, check_method
from fivesigma.null.spectral import beyond_draws
from fivesigma.null.toys import ToyRun

_SHAPE_ONLY = "Only the shape was tested; fs.pearson_test tests the total too."
# A misfit that rounding would explain is refused if it adds this much to χ².
_CONFOUNDED = 25


def histogram_test(data: Any, model: Any, method: Any, seed: Seed) -> Result:
    check_method(method, (Toys, Asymptotic))
    fit = checked_fit(model) if isinstance(model, Fit) else None
    source = as_model(model, lambda: as_counts(data).span) if fit is None else fit.model
    given = as_counts(data, source.domain.names)
    if not given.sums.sum() > 0:
        raise InputError("the histogram is empty; fill it first.")
    whole, source = source, _with_yields_in(source, given) if fit is None else source
    cost, rounding = _on_true_edges(source, given, fit, may_refuse=method is None)
    counts, shares = cost.data, cost.rates.shares(source.theta)
    table = Table(counts.sums, shares, share_slopes(cost.rates, fit), counts.variances)
    if fit is not None:
        check_same_counts(fit, counts)
    is_irregular = table.needs_refits(fit) and _may_refit(fit, cost) and not cost.is_weighted
    statistic, null, failed = table.statistic, "model", 0
    if isinstance(method, Toys) or (method is None and is_irregular):
        run, observed = _toys(cost, source.theta, fit, seed), plain_chi2(counts.sums, shares)
        tail = run.tail(observed, method)
        tail = tail if method else beyond_draws(tail, table.log_bound)
        statistic, null, failed = float(observed[0]), "toys", run.n_failed
    else:
        tail = table.tail(method is not None, seed)
    if method is None and (rival := unlikely_flow(data, given, whole)) is not None:
        tail = min(tail, rival, key=lambda each: each.log_pvalue)
    notes = [fixed_note("the fit")] * (fit is None and bool(source.names))
    notes += [_SHAPE_ONLY] * (fit is None and bool(source.yields))
    return tail.result(
        TITLE,
        statistic,
        null,
        n_a=round(counts.sums.sum()),
        effective_n_a=float(cost.size),
        n_failed=failed,
        ndf=table.ndf,
        pulls=table.pulls.reshape([len(each) - 1 for each in counts.edges]),
        bin_bounds=given.bounds,
        seed=seed.value,
        notes=(*notes, *rounding, *tail.notes),
    )


def _with_yields_in(model: Model, counts: Counts) -> Model:
    """A model's yields are of its whole domain, and a binned cost's of the histogram's range."""
    if len(model.yields) < 2 or len(counts.edges) != model.domain.dimensions:
        return model
    rates, theta = (
        BinRates(model, model.domain.within(counts.span).limits[None], counts.sums.sum()),
        model.theta.copy(),
    )
    with np.errstate(all="ignore"):
        theta[model.yield_indices] *= [
            rates.component(k, model.theta)[0] for k in range(len(model.yields))
        ]
    return model.nearby(theta)


def _on_true_edges(
    model: Model, counts: Counts, fit: Fit | None, may_refuse: bool
) -> tuple[Binned, tuple[str, ...]]:
    """Bins of rounded values hold whole steps. The fit may know the step, or the counts show it."""
    problem = None if fit is None else fit.problem
    fitted = None if problem is None else problem.cost
    if isinstance(fitted, Binned) and fitted.data.is_from(counts):
        if not np.array_equal(fitted.data.bounds, counts.bounds):
            return binned_cost(model, fitted.data), ()
    elif isinstance(fitted, Unbinned) and isinstance(fitted.rates, RoundedRates):
        return binned_cost(model, on_grids(counts, fitted.rates.grids, model.domain.limits)), ()
    cost = binned_cost(model, counts)
    combs = find_combs(cost, model.theta, problem)
    for comb in combs if may_refuse else ():
        is_explained = comb.gain > _CONFOUNDED and comb.rest < 1 + 4 / len(comb.edges) ** 0.5
        if is_explained and not comb.is_sure:
            raise InputError(
                f"the counts differ from the model just as they would in these bins if the values "
                f"were rounded to {comb.step:g}, and a histogram cannot tell that from a real "
                "shift. Give the events, or put the edges midway between the steps; if the values "
                "were not rounded, give method=fs.Asymptotic()."
            )
    if combs := [comb for comb in combs if comb.is_sure]:
        return binned_cost(*uncombed(model, counts, combs)), comb_notes(combs)
    return cost, ()


def _may_refit(fit: Fit | None, cost: Binned) -> bool:
    fitted = cost if fit is None else fit.problem.cost
    return isinstance(fitted, Binned) and np.array_equal(fitted.counts, cost.counts)


def _toys(cost: Binned, theta: Floats, fit: Fit | None, seed: Seed) -> ToyRun:
    if not _may_refit(fit, cost):
        raise InputError("toys of a histogram need a fit to that histogram; give the events.")
    throw = (cost if fit is None else fit.problem.cost).thrower(theta)

    def toy(rng: np.random.Generator) -> Floats:
        thrown = throw(rng)
        fitted = theta if fit is None else fit.problem.on(thrown).minimum(theta).theta
        return plain_chi2(thrown, cost.rates.fresh().shares(fitted))

    return ToyRun(toy, seed)


def points_test(data: Any, model: Any) -> Result:
    fit = checked_fit(model)
    cost = fit.problem.cost
    if not isinstance(cost, LeastSquares) or not cost.has_data_of(LeastSquares(cost.curve, data)):
        raise InputError("points are tested with their own fit; else use fs.covariance_chi2.")
    # A parameter on a limit takes up less than a degree of freedom, so it is not counted.
    if (ndf := len(cost.y) - int(fit.problem.is_free.sum()) + len(fit.at_limit)) < 1:
        raise InputError("the fit leaves no degree of freedom; there is nothing to test.")
    pulls = (cost.y - cost.curve.raw(cost.points.x, fit.theta)) / cost.points.errors
    return chi2_result(TITLE, fit.minimum, ndf, pulls)
