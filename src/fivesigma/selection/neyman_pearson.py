"""The best regions: by one density, or by the ratio of two."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, fraction
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.selection.classifiers import Classifier, train_classifier
from fivesigma.selection.performance import alternatives, weighted_level
from fivesigma.selection.populations import Domain, Population, population, populations
from fivesigma.selection.regions import Acceptance, Threshold

_DRAWN = 100_000
_ROUNDS = 60
_SEARCHED_POINTS = 40_000
_LARGEST_LOG = 1e6


def density_region(signal: Any, alpha: float, *, domain: Domain = None) -> Acceptance:
    """The smallest region that rejects no more than `alpha` of the signal: its densest part.

    `signal` is as in `performance`, in any dimension.

    >>> from scipy import stats
    >>> density_region(stats.norm(), 0.05)([1.9, 2.0])
    array([ True, False])
    """
    source = population(signal, domain)
    return _region("log density", source.log_density, source, fraction("alpha", alpha))


def neyman_pearson(
    signal: Any, background: Any, alpha: float, *, domain: Domain = None, rng: RngLike = None
) -> Acceptance:
    """The region that accepts least background, of all that reject `alpha` of the signal.

    It is a cut on the ratio of the densities. For a list of backgrounds it is the region whose
    worst contamination is smallest. From control samples the ratio is learnt with cross-fitting,
    so `performance` may be measured on those same samples; over one variable that needs
    scikit-learn. Where values tie, less than `alpha` is rejected.

    >>> from scipy import stats
    >>> neyman_pearson(stats.norm(0, 1), stats.norm(0, 3), 0.05)([-2.0, 0.0, 1.9, 2.0])
    array([False,  True,  True, False])
    """
    size, seed = fraction("alpha", alpha), Seed.of(rng)
    source, *others = populations(domain, signal=signal, **alternatives(background))
    if not others:
        raise InputError("give a background; with only a signal, use fs.density_region.")
    each = partial(_finite, [_log_ratio(source, other, seed) for other in others])
    mixture = _least_favourable(each, source, others, size) if len(others) > 1 else np.ones(1)
    return _region("log likelihood ratio", partial(_score, each, mixture), source, size)


def _finite(ratios: list[Callable[[Floats], Floats]], points: Floats) -> Floats:
    logs = [ratio(points) for ratio in ratios]
    return np.nan_to_num(logs, nan=-_LARGEST_LOG, posinf=_LARGEST_LOG, neginf=-_LARGEST_LOG)


def _score(each: Callable[[Floats], Floats], mixture: Floats, points: Floats) -> Floats:
    return _mixed(each(points), mixture)


def _region(
    name: str, score: Callable[[Floats], Floats], source: Population, alpha: float
) -> Threshold:
    points, shares = source.weighted_points
    level = weighted_level(score(points), shares, 1 - alpha)
    return Threshold(
        name, score, level - 1e-12 * (1 + abs(level)), source.dimensions, source.columns
    )


def _log_ratio(
    signal: Population, background: Population, seed: Seed
) -> Callable[[Floats], Floats]:
    if signal.sample is None and background.sample is None:
        return partial(_exact, signal, background)
    samples = [each.sample or _drawn(each, seed) for each in (signal, background)]
    estimator = "histogram" if signal.dimensions == 1 else "trees"
    classifier = train_classifier(samples[0], samples[1], estimator, rng=seed)
    names = signal.columns or classifier.samples[0].names
    return partial(_of_columns, classifier, [*map(names.index, classifier.samples[0].names)])


def _of_columns(classifier: Classifier, columns: list[int], points: Floats) -> Floats:
    """Event numbers and the like were not trained on."""
    return classifier.of_points(points[:, columns])


def _exact(signal: Population, background: Population, points: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return signal.log_density(points) - background.log_density(points)


def _drawn(source: Population, seed: Seed) -> Sample:
    (points, shares), rng = source.weighted_points, seed.generator("drawn")
    if source.model is not None:
        return Sample(source.model.generate(_DRAWN, rng=rng), columns=source.columns)
    return Sample(points[rng.choice(len(points), _DRAWN, p=shares.clip(0) / shares.clip(0).sum())])


def _mixed(log_ratios: Floats, mixture: Floats) -> Floats:
    if len(mixture) == 1:
        return np.asarray(log_ratios[0])
    return np.asarray(-special.logsumexp(np.log(mixture)[:, None] - log_ratios, axis=0))


def _least_favourable(
    each: Callable[[Floats], Floats],
    signal: Population,
    backgrounds: list[Population],
    alpha: float,
) -> Floats:
    """The mixture of the backgrounds whose own best region has the smallest worst case."""
    tables = []
    for source in (signal, *backgrounds):
        points, shares = source.weighted_points
        step = len(points) // _SEARCHED_POINTS | 1
        tables.append((each(points[::step]), shares[::step] / shares[::step].sum()))
    mixture = best = np.full(len(backgrounds), 1 / len(backgrounds))
    lowest = np.inf
    for attempt in range(_ROUNDS):
        level = weighted_level(_mixed(tables[0][0], mixture), tables[0][1], 1 - alpha)
        rates = np.array([shares @ (_mixed(logs, mixture) >= level) for logs, shares in tables[1:]])
        if rates.max() < lowest:
            best, lowest = mixture, rates.max()
        mixture = mixture * np.exp(3 * rates / max(rates.max(), 1e-300) / (1 + attempt / 6))
        mixture = (mixture / mixture.sum()).clip(1e-12)
    return best
