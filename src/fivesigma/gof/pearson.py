"""Pearson's χ² against a model, less the part that the fitted parameters could take up.

That is the statistic of Dzhaparidze and Nikulin. It is χ²-distributed, with a degree of freedom
less for each parameter, whether the fit was binned or not.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.binning import MAX_BINS, boxes_holding, find_bins
from fivesigma.core.chi_square import chi2_result, deviance_roots, log_prob
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.result import Result
from fivesigma.core.seeds import Seed
from fivesigma.fitting.costs import Binned, LeastSquares, differences
from fivesigma.fitting.data import Counts, as_counts
from fivesigma.fitting.fitter import binned_cost
from fivesigma.fitting.model import Model, as_model
from fivesigma.fitting.rates import BinRates
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.gof.empirical import quantiles
from fivesigma.gof.hypothesis import Hypothesis, Source, fixed_note
from fivesigma.gof.measure import Measure, Options
from fivesigma.null.methods import Asymptotic, Method, Toys, check_method
from fivesigma.null.spectral import allowed_error, beyond_draws, within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

TITLE = "χ² test"
_FEWEST_EXPECTED = 5
_FULL_WEIGHTED_BIN = 10
_DRAWN_COUNTS = 20_000_000
_SAMPLE_RATIO = 20


def default_count(events: float, parameters: int) -> int:
    return int(max(min(2 * events**0.4, events / 8), 2 + parameters + parameters // 2))


class Table:
    """Counts against a model's shares, and the directions in which the fit moves those."""

    def __init__(
        self, counts: Floats, shares: Floats, slopes: Floats, variances: Floats | None = None
    ) -> None:
        self._used = shares > 1e-290
        if lost := np.flatnonzero(~self._used & (counts != 0)).tolist():
            raise InputError(
                f"bin {lost[0]} holds {counts[lost[0]]:g} events where the model has none."
            )
        self.counts, self._is_weighted = counts[self._used], variances is not None
        self.expected = shares[self._used] * counts.sum()
        self.errors = np.sqrt(self.expected)
        if variances is not None:
            if np.any(self.counts.clip(0) ** 2 <= _FULL_WEIGHTED_BIN * variances[self._used]):
                raise InputError(
                    f"a weighted histogram needs {_FULL_WEIGHTED_BIN} effective events in each "
                    "bin; rebin it, or give the events."
                )
            self.errors *= np.sqrt(variances[self._used] / self.counts)
        directions = (
            np.column_stack([self.expected, slopes[self._used] * counts.sum()])
            / self.errors[:, None]
        )
        vectors, sizes, _ = np.linalg.svd(directions, full_matrices=False)
        self._basis = vectors[:, sizes > 1e-4]
        self.ndf = len(self.counts) - self._basis.shape[1]
        if self.ndf < 1:
            raise InputError(f"{len(self.counts)} bins leave no degree of freedom; use more bins.")
        self.statistic = float(self._squares((self.counts - self.expected) / self.errors))

    def _squares(self, residuals: Floats) -> Floats:
        return np.asarray(((residuals - residuals @ self._basis @ self._basis.T) ** 2).sum(axis=-1))

    @property
    def pulls(self) -> Floats:
        pulls = np.full(len(self._used), np.nan)
        pulls[self._used] = (self.counts - self.expected) / self.errors
        return pulls

    def needs_refits(self, fit: Fit | None) -> bool:
        """A limit bends the fit, and a χ² fit of sparse bins is biased."""
        cost = None if fit is None else fit.problem.cost
        is_biased = (
            isinstance(cost, Binned) and cost.is_chi2 and self.expected.min() < _FEWEST_EXPECTED
        )
        return fit is not None and (is_biased or bool(fit.at_limit))

    def tail(self, is_asymptotic: bool, seed: Seed) -> Tail:
        log_pvalue = log_prob(self.statistic, self.ndf)
        effective = (self.expected / self.errors) ** 2
        # The first Edgeworth terms for Poisson counts, at the observed value or at 3σ.
        excess = max(self.statistic, special.chdtri(self.ndf, 0.00135)) / self.ndf - 1
        error = float((1 / effective).sum()) * (excess**2 / 8 + 5 * excess**3 / 24)
        is_right = error <= allowed_error(log_pvalue) and effective.min() >= _FEWEST_EXPECTED
        if is_asymptotic or is_right or (self._is_weighted and log_pvalue > math.log(1e-3)):
            tail = Tail.from_log(
                log_pvalue, min(error, 1.0) * min(1, log_pvalue / -6.6) ** 2, "asymptotic"
            )
            note = "The bins hold too few events for this; leave method=None."
            return (
                replace(tail, notes=(note,) * (not is_right))
                if is_asymptotic
                else within_bound(tail)
            )
        if self._is_weighted:
            return within_bound(
                Tail.from_log(min(self.log_bound(), math.log(1e-3)), 0, "asymptotic", 0, True)
            )
        return beyond_draws(self._sampled(seed), self.log_bound)

    def _sampled(self, seed: Seed) -> Tail:
        """The statistic is blind to the parameters, so its draws need no fits."""
        rng, size = seed.generator("counts"), len(self.counts)
        total, shares = round(self.counts.sum()), self.expected / self.expected.sum()
        count = reached = 0
        for wanted in (1999, int(np.clip(_DRAWN_COUNTS // size, 1999, 99_999))):
            for part in slices(wanted, (1 << 20) // size + 1, count) if reached < 100 else ():
                counts = rng.multinomial(total, shares, part.stop - part.start)
                squares = self._squares((counts - self.expected) / self.errors)
                count = part.stop
                reached = reached + int((squares >= self.statistic * (1 - 1e-9)).sum())
        return Tail.from_counts(reached, count)

    def log_bound(self) -> float:
        """From the signed roots of the deviance, whose tails are Gaussian at any count."""
        units = self.errors**2 / self.expected
        counts, expected = self.counts / units, self.expected / units
        roots = deviance_roots(counts, expected)
        inflation = 1 + min(0.2, 1 / (3 * expected.min())) + 0.2 * self._is_weighted
        return log_prob(float(self._squares(roots)) / inflation, self.ndf) + math.log(2)


def _slopes(rates: BinRates, fit: Fit | None) -> Floats:
    if fit is None:
        return np.zeros((len(rates.bounds), 0))
    steps = fit.problem.steps
    return differences(rates.shares, fit.theta, steps, fit.problem.limits) * (
        1e3 * steps[steps > 0]
    )


class Pearson(Measure):
    title = TITLE

    def __init__(self, name: str, hypothesis: Hypothesis, options: Options) -> None:
        super().__init__(name, hypothesis, options)
        self._bounds, source = self._choose_bins(), hypothesis.source
        count = len(hypothesis.data)
        self._rates = BinRates(source, self._bounds, count) if isinstance(source, Model) else None

    def _choose_bins(self) -> Floats:
        hypothesis, bins, source = self.hypothesis, self.options.bins, self.hypothesis.source
        fit, data = hypothesis.fit, hypothesis.data
        if bins is None and fit is not None and isinstance(fit.problem.cost, Binned):
            return fit.problem.cost.data.bounds
        if bins is None:
            bins = default_count(len(data), int(fit.problem.is_free.sum()) if fit else 0)
        is_line = isinstance(source, Model) and source.domain.dimensions == 1
        if np.isscalar(bins) and is_line:
            count = whole_number("bins", bins, 2, MAX_BINS)
            inner = quantiles(hypothesis.model(""), np.arange(1, count) / count)
            edges = np.concatenate([[-np.inf], inner, [np.inf]])
            return np.column_stack([edges[:-1], edges[1:]])[:, None]
        size = 20_000 + (20 * whole_number("bins", bins, 2, MAX_BINS) if np.isscalar(bins) else 0)
        drawn = source.draw(size, hypothesis.seed.generator("bins")).T
        bounds = find_bins(drawn, bins).bounds  # quantiles of the model, open at the ends
        bounds[bounds == drawn.min(axis=1)[:, None]] = -np.inf
        bounds[bounds == drawn.max(axis=1)[:, None]] = np.inf
        return bounds

    def _counts(self, events: Floats) -> Floats:
        cells = boxes_holding(events, self._bounds[..., 0], self._bounds[..., 1])
        return np.bincount(cells + 1, minlength=len(self._bounds) + 1)[1:].astype(float)

    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        if self._rates is not None and isinstance(source, Model):
            shares = self._rates.fresh().shares(source.theta)
        else:
            shares = self._counts(source.draw(max(_SAMPLE_RATIO * len(events), 2000), rng)) + 0.5
        return _pearson(self._counts(events), shares)

    def _table(self) -> Table:
        assert self._rates is not None
        counts, model = self._counts(self.hypothesis.data.values), self.hypothesis.model("")
        if not counts.any():
            raise InputError("no event lies inside the bins; check the edges.")
        return Table(
            counts, self._rates.shares(model.theta), _slopes(self._rates, self.hypothesis.fit)
        )

    def direct(self, method: Method | None) -> Result | None:
        check_method(method, (Toys, Asymptotic))
        if self._rates is None or (method is None and not self.hypothesis.may_project):
            return None
        table = self._table()
        if method is None and table.needs_refits(self.hypothesis.fit):
            return None
        tail = table.tail(method is not None, self.hypothesis.seed)
        if outside := len(self.hypothesis.data) - round(table.counts.sum()):
            tail = replace(
                tail, notes=(*tail.notes, f"Left out {outside:,} events outside the bins.")
            )
        return self.result(
            tail,
            table.statistic,
            "model",
            ndf=table.ndf,
            pulls=table.pulls,
            bin_bounds=self._bounds,
        )

    def log_bound(self) -> float:
        return 0.0 if self._rates is None else self._table().log_bound()


def _pearson(counts: Floats, shares: Floats) -> Floats:
    expected = np.maximum(shares * (counts.sum() / shares.sum()), 1e-200)
    return np.array([((counts - expected) ** 2 / expected).sum()])


def histogram_test(data: Any, model: Any, method: Any, seed: Seed) -> Result:
    check_method(method, (Toys, Asymptotic))
    counts: Counts = as_counts(data)
    fit = checked_fit(model) if isinstance(model, Fit) else None
    source = as_model(model) if fit is None else fit.model
    cost = binned_cost(source, counts)
    if not counts.sums.sum() > 0:
        raise InputError("the histogram is empty; fill it first.")
    table = Table(
        counts.sums, cost.rates.shares(source.theta), _slopes(cost.rates, fit), counts.variances
    )
    fitted = None if fit is None else fit.problem.cost
    may_refit = isinstance(fitted, Binned) and np.array_equal(fitted.counts, counts.sums)
    if fitted is not None and not np.isclose(fitted.size, cost.size, rtol=0.02):
        raise InputError(
            "the fit was made to other events than these; fit these, or give fit.model."
        )
    is_irregular = may_refit and not cost.is_weighted and table.needs_refits(fit)
    statistic, ndf, null, failed = table.statistic, table.ndf, "model", 0
    if isinstance(method, Toys) or (method is None and is_irregular):
        if fit is not None and not may_refit:
            raise InputError("toys of a histogram need a fit to that histogram; give the events.")
        throw = (fitted or cost).thrower(source.theta)

        def toy(rng: np.random.Generator) -> Floats:
            thrown = throw(rng)
            theta = source.theta if fit is None else fit.problem.on(thrown).minimum(fit.theta).theta
            return _pearson(thrown, cost.rates.fresh().shares(theta))

        run, observed = ToyRun(toy, seed), _pearson(counts.sums, cost.rates.shares(source.theta))
        tail = run.tail(observed, method)
        tail = tail if method else beyond_draws(tail, table.log_bound)
        statistic, null, failed = float(observed[0]), "toys", run.n_failed
    else:
        tail = table.tail(method is not None, seed)
    notes = (fixed_note("the fit"),) * (fit is None and bool(source.names))
    return tail.result(
        TITLE,
        statistic,
        null,
        n_a=round(counts.sums.sum()),
        effective_n_a=float(cost.size),
        n_failed=failed,
        ndf=ndf,
        pulls=table.pulls.reshape([len(each) - 1 for each in counts.edges]),
        bin_bounds=counts.bounds,
        seed=seed.value,
        notes=(*notes, *tail.notes),
    )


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
