"""Binned tests of events against a model: χ², and the largest pull."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import MAX_BINS, boxes_holding, find_bins, per_axis
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.result import Result
from fivesigma.fitting.costs import Binned
from fivesigma.fitting.model import Model
from fivesigma.fitting.rates import BinRates
from fivesigma.gof.counts import TITLE, Table, plain_chi2, share_slopes
from fivesigma.gof.empirical import quantiles
from fivesigma.gof.hypothesis import Hypothesis, Source
from fivesigma.gof.measure import Measure, Options
from fivesigma.gof.pulls import TITLE as PULL_TITLE
from fivesigma.gof.pulls import Pulls
from fivesigma.null.methods import Asymptotic, Method, Toys, check_method

_SAMPLE_RATIO = 20


def default_count(events: float, parameters: int) -> int:
    return int(max(min(2 * events**0.4, events / 8), 2 + parameters + parameters // 2))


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
        bounds = find_bins(drawn, self._with_flow(bins)).bounds  # quantiles are open at the ends
        bounds[bounds == drawn.min(axis=1)[:, None]] = -np.inf
        bounds[bounds == drawn.max(axis=1)[:, None]] = np.inf
        return bounds

    def _with_flow(self, bins: Any) -> Any:
        """Edges that stop short of some events, or of the model, get under- and overflow bins."""
        if np.isscalar(bins):
            return bins
        values, source = self.hypothesis.data.values, self.hypothesis.source
        ends = (
            source.domain.limits
            if isinstance(source, Model)
            else np.stack([values.min(0), values.max(0)], 1)
        )
        return [
            axis
            if np.ndim(axis) != 1 or len(axis) < 2
            else [*[-np.inf] * bool(low < axis[0]), *axis, *[np.inf] * bool(high > axis[-1])]
            for axis, (low, high) in zip(per_axis(bins, len(ends)), ends, strict=True)
        ]

    def _counts(self, events: Floats) -> Floats:
        cells = boxes_holding(events, self._bounds[..., 0], self._bounds[..., 1])
        return np.bincount(cells + 1, minlength=len(self._bounds) + 1)[1:].astype(float)

    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        if self._rates is not None and isinstance(source, Model):
            shares = self._rates.fresh().shares(source.theta)
        else:
            shares = self._counts(source.draw(max(_SAMPLE_RATIO * len(events), 2000), rng)) + 0.5
        return self._of_counts(self._counts(events), shares)

    def _of_counts(self, counts: Floats, shares: Floats) -> Floats:
        return plain_chi2(counts, shares)

    def _observed(self) -> tuple[Floats, Floats]:
        """The counts, and the model's shares."""
        assert self._rates is not None
        counts, model = self._counts(self.hypothesis.data.values), self.hypothesis.model("")
        if not counts.any():
            raise InputError("no event lies inside the bins; check the edges.")
        return counts, self._rates.shares(model.theta)

    def _table(self) -> Table:
        assert self._rates is not None
        return Table(*self._observed(), share_slopes(self._rates, self.hypothesis.fit))

    def direct(self, method: Method | None) -> Result | None:
        check_method(method, (Toys, Asymptotic))
        if self._rates is None or (method is None and not self.hypothesis.may_project):
            return None
        table = self._table()
        if method is None and table.needs_refits(self.hypothesis.fit):
            return None
        tail = table.tail(method is not None, self.hypothesis.seed)
        result = self.result(tail, table.statistic, "model", ndf=table.ndf)
        return self._with_bins(result, table.pulls)

    def _with_bins(self, result: Result, pulls: Floats) -> Result:
        data = self.hypothesis.data
        outside = len(data) - round(self._counts(data.values).sum())
        notes = (f"Left out {outside:,} events outside the bins.",) * bool(outside)
        return replace(result, pulls=pulls, bin_bounds=self._bounds, notes=(*result.notes, *notes))

    def log_bound(self) -> float:
        return 0.0 if self._rates is None else self._table().log_bound()


class LargestPull(Pearson):
    """A fit draws the pulls in, so it needs toys."""

    title = PULL_TITLE

    def _of_counts(self, counts: Floats, shares: Floats) -> Floats:
        return np.array([Pulls(counts, shares.clip(1e-200)).statistic])

    def direct(self, method: Method | None) -> Result | None:
        if self._rates is None or self.hypothesis.fit is not None or method is not None:
            return None
        pulls = Pulls(*self._observed())
        result = self.result(pulls.tail(self.hypothesis.seed), pulls.statistic, "model")
        return self._with_bins(result, pulls.pulls)

    def described(self, result: Result, best: int, observed: Floats, toys: Floats) -> Result:
        if self._rates is None:
            return result
        return self._with_bins(result, Pulls(*self._observed()).pulls)

    def log_bound(self) -> float:
        return 0.0 if self._rates is None else Pulls(*self._observed()).log_bound()
