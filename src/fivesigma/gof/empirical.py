"""Kolmogorov–Smirnov, Cramér–von Mises, Anderson–Darling and Watson, against a model."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.result import Result
from fivesigma.fitting.costs import Unbinned
from fivesigma.fitting.model import Model
from fivesigma.gof.hypothesis import Hypothesis, Source
from fivesigma.gof.measure import Measure, Options
from fivesigma.null.methods import Asymptotic, Method, Toys, check_method
from fivesigma.null.mixture import ChiSquareMixture
from fivesigma.null.spectral import within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.trials import log_union
from fivesigma.twosample.univariate import TITLES

# The Gaussian limit is used from this many events, and this many for each parameter.
_LIMIT_EVENTS, _EVENTS_PER_PARAMETER = 500, 100
_GRID = 200
_GAUSSIAN_DRAWS = 9999
_SAMPLE_RATIO = 20
# A Brownian path overshoots its highest grid point by this many root steps (Siegmund).
_OVERSHOOT = 0.5826


def statistic_of(name: str, sorted_levels: Floats) -> float:
    """From the model's distribution function at the events, in rising order."""
    count = len(sorted_levels)
    middles = (np.arange(count) + 0.5) / count
    gaps = sorted_levels - middles
    if name == "ks":
        return float(np.abs(gaps).max() + 0.5 / count)
    if name == "ad":
        levels = sorted_levels.clip(1e-300, 1 - 1e-16)
        return float(-count - 2 * (middles @ np.log(levels) + (1 - middles) @ np.log1p(-levels)))
    gaps = gaps - gaps.mean() if name == "watson" else gaps
    return float(gaps @ gaps + 1 / (12 * count))


class Empirical(Measure):
    def __init__(self, name: str, hypothesis: Hypothesis, options: Options) -> None:
        super().__init__(name, hypothesis, options)
        self.title = TITLES[name]
        if (dimensions := hypothesis.data.values.shape[1]) > 1:
            raise InputError(
                f"test={name!r} takes one variable, and here are {dimensions}; use 'energy'."
            )

    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        x = np.sort(events[:, 0])
        if isinstance(source, Model):
            levels = source.cdf(x)
        else:
            drawn = np.sort(source.draw(max(_SAMPLE_RATIO * len(x), 2000), rng)[:, 0])
            levels = (np.searchsorted(drawn, x) + 0.5) / (len(drawn) + 1)
        return np.array([statistic_of(self.name, levels)])

    def _observed(self) -> float:
        hypothesis = self.hypothesis
        rng = hypothesis.seed.generator("observed")
        return float(self.values(hypothesis.data.values, hypothesis.source, rng)[0])

    def direct(self, method: Method | None) -> Result | None:
        check_method(method, (Toys, Asymptotic))
        hypothesis, fit, count = self.hypothesis, self.hypothesis.fit, len(self.hypothesis.data)
        if self.name == "ks" and hypothesis.is_fixed and method is None:
            from scipy.stats import kstwo

            if (pvalue := float(kstwo.sf(self._observed(), count))) > 1e-290:
                return self.result(
                    Tail(pvalue, math.log(pvalue), 0, "exact"), self._observed(), "model"
                )
        # The limit below is that of an estimate as good as maximum likelihood.
        is_efficient = hypothesis.is_fixed or (
            fit is not None
            and isinstance(fit.problem.cost, Unbinned)
            and hypothesis.is_total_fitted
        )
        needed = max(_LIMIT_EVENTS, _EVENTS_PER_PARAMETER * fit.problem.is_free.sum() if fit else 0)
        is_right = is_efficient and count >= needed and not (fit and fit.at_limit)
        if not is_efficient or (method is None and not is_right):
            return None
        observed = self._observed()
        tail = self._limit(observed, is_projected=fit is not None)
        if not is_right:
            tail = replace(tail, notes=("The events are too few for this; leave method=None.",))
        return self.result(tail if method else within_bound(tail), observed, "model")

    def log_bound(self) -> float:
        ratio = 1 if isinstance(self.hypothesis.source, Model) else 1 + 1 / _SAMPLE_RATIO
        return self._limit(self._observed() / ratio, is_projected=False).log_pvalue + math.log(2)

    def _limit(self, observed: float, is_projected: bool) -> Tail:
        """The gap is a Brownian bridge, less what the fitted parameters can take up (Durbin)."""
        edges = np.sin(np.linspace(0, np.pi / 2, 2 * _GRID + 1)) ** 2
        levels, steps = edges[1::2], np.diff(edges[::2])
        covariance = np.minimum.outer(levels, levels) - np.outer(levels, levels)
        if is_projected:
            taken = self._fitted_directions(levels)
            covariance -= taken @ taken.T
        if self.name == "ks":
            root = math.sqrt(len(self.hypothesis.data))
            heights = root * observed + 1 / (6 * root) - _OVERSHOOT * np.sqrt(steps)
            return _highest(covariance, heights, self.hypothesis.seed.generator("limit"))
        weights = np.sqrt(steps / (levels * (1 - levels)) if self.name == "ad" else steps)
        if self.name == "watson":
            centring = np.eye(_GRID) - steps
            covariance = centring @ covariance @ centring.T
        scales = np.linalg.eigvalsh(covariance * np.outer(weights, weights))
        log_pvalue = ChiSquareMixture(scales, np.ones(_GRID)).log_tail(observed - scales.sum())
        return Tail.from_log(log_pvalue, 0.0, "asymptotic")

    def _fitted_directions(self, levels: Floats) -> Floats:
        model, count = self.hypothesis.model(self.name), len(self.hypothesis.data)
        x = quantiles(model, levels)
        slopes = self.hypothesis.slopes(lambda theta: model.nearby(theta, _GRID).cdf(x))
        roots = np.sqrt(np.diff(levels, prepend=0, append=1))[:, None]
        vectors, sizes, _ = np.linalg.svd(
            np.diff(slopes, axis=0, prepend=0, append=0) / roots, False
        )
        return np.cumsum(vectors[:, sizes * count**0.5 > 1e-3] * roots, axis=0)[:-1]


def quantiles(model: Model, levels: Floats) -> Floats:
    low, high = np.zeros(len(levels)), np.ones(len(levels))
    for _ in range(45):
        middle = (low + high) / 2
        x = model.domain.within(model.domain.limits).from_unit(middle[:, None])[0][:, 0]
        is_below = model.cdf(x) < levels
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return x


def _highest(covariance: Floats, heights: Floats, rng: np.random.Generator) -> Tail:
    """The chance that a Gaussian vector passes these heights somewhere, in either direction."""
    deviations = np.sqrt(covariance.diagonal().clip(1e-12))
    logs = special.log_ndtr(-heights / deviations)
    if logs.max() > math.log(1e-3):
        values, vectors = np.linalg.eigh(covariance)
        draws = rng.standard_normal((_GAUSSIAN_DRAWS, _GRID), np.float32) @ (
            vectors * np.sqrt(values.clip(0))
        ).T.astype(np.float32)
        tail = Tail.from_counts(int((np.abs(draws) >= heights).any(axis=1).sum()), _GAUSSIAN_DRAWS)
        return replace(tail, method="asymptotic", n_draws=0)
    near = logs > logs.max() - 12
    correlations = (covariance / np.outer(deviations, deviations))[np.ix_(near, near)]
    log_one_side = log_union(logs[near], correlations, np.full(near.sum(), np.inf), rng)
    return Tail.from_log(log_one_side + math.log(2), 0.05, "asymptotic")
