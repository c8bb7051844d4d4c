"""Training one classifier on one set of events."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.functions import one_for_each, parameters
from fivesigma.core.interrupts import interruptible
from fivesigma.core.sample import Sample
from fivesigma.core.threads import foreign_threads
from fivesigma.selection.built_in import Events, Scorer, built_in, log_odds
from fivesigma.selection.fisher import fisher_discriminant
from fivesigma.selection.folds import units_of
from fivesigma.selection.smoothing import Smoothed, find_atoms

NAMES = ("trees", "network", "fisher", "quadratic", "histogram")


def check_estimator(estimator: Any) -> str:
    if isinstance(estimator, str) and estimator in NAMES:
        return estimator
    can_score = hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and can_score):
        raise InputError(
            f"estimator={estimator!r} must be one of {', '.join(NAMES)}, or an object with "
            "scikit-learn's fit, and predict_proba or decision_function."
        )
    return type(estimator).__name__


def trained(estimator: Any, signal: Sample, background: Sample, seed: int) -> Scorer:
    """High scores are signal. The built-in ones give log(signal/background density)."""
    if estimator in ("fisher", "quadratic"):
        return fisher_discriminant(signal, background, quadratic=estimator == "quadratic").of_points
    if estimator == "histogram":
        atoms = find_atoms([signal.values, background.values])
        high, low = (Smoothed(s.values, s.shares, atoms) for s in (signal, background))
        return partial(_log_ratio, high, low)
    try:
        import_module("sklearn")  # its OpenMP can be held only once it is loaded
    except ImportError:
        raise InputError(
            "this classifier needs scikit-learn; run pip install scikit-learn."
        ) from None
    with foreign_threads(), interruptible():
        shares = np.concatenate([_positive_shares(s, seed) for s in (signal, background)])
        events = Events(
            np.vstack([signal.values, background.values]),
            np.arange(len(shares)) < len(signal),
            shares * len(shares) / 2,
        )
        if isinstance(estimator, str):
            return built_in(estimator, events, units_of(signal, background), seed)
        is_weighted = any(np.ptp(s.shares) > 0 for s in (signal, background))
        return partial(_scores, _fitted(estimator, events, is_weighted, seed))


def _fitted(estimator: Any, events: Events, is_weighted: bool, seed: int) -> Any:
    from sklearn.base import clone

    model = clone(estimator, safe=False)
    for number, part in enumerate(_parts(model)):
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed + number
    keyword = _weight_keyword(model, is_weighted)
    if keyword is None and is_weighted:
        raise InputError(
            f"{type(model).__name__} takes no sample_weight, and these events are weighted; use "
            "another."
        )
    options = {} if keyword is None else {keyword: events.weights}
    model.fit(events.points, events.is_signal.astype(int), **options)
    return model


def _parts(thing: Any) -> Iterator[Any]:
    """An estimator and all inside it: steps, candidates in a grid, and splitters."""
    yield thing
    if hasattr(thing, "get_params") and not isinstance(thing, type):
        thing = thing.get_params(deep=False)
    if isinstance(thing, dict | list | tuple):
        for part in thing.values() if isinstance(thing, dict) else thing:
            yield from _parts(part)


def _weight_keyword(model: Any, is_needed: bool) -> str | None:
    """By which `fit` passes weights to the estimator that classifies."""
    if hasattr(model, "steps"):
        name, last = model.steps[-1]
        return (inner := _weight_keyword(last, is_needed)) and f"{name}__{inner}"
    if "sample_weight" in parameters(model.fit):
        return "sample_weight"
    # Some of a search's candidates may take none.
    if is_needed and (hasattr(model, "param_grid") or hasattr(model, "param_distributions")):
        return _weight_keyword(model.estimator, is_needed)
    return None


def _log_ratio(high: Scorer, low: Scorer, points: Floats) -> Floats:
    return high(points) - low(points)


def _scores(model: Any, points: Floats) -> Floats:
    with foreign_threads():
        if hasattr(model, "decision_function"):
            return one_for_each(model.decision_function(points), len(points), "the estimator")
        return log_odds(model, np.asarray, points)


def _positive_shares(sample: Sample, seed: int) -> Floats:
    """Weights of both signs leave a classifier's loss without a minimum.

    Each is replaced by its size times the mean sign of the weights around it, which describes the
    same distribution (Nachman and Thaler, Phys. Rev. D 102 (2020) 076004).
    """
    shares = sample.shares
    if shares.min() >= 0:
        return shares
    from sklearn.ensemble import HistGradientBoostingRegressor

    sizes = np.abs(shares)
    smoother = HistGradientBoostingRegressor(
        min_samples_leaf=50, early_stopping=len(shares) > 200, random_state=seed
    )
    smoother.fit(sample.values, np.sign(shares), sample_weight=sizes * len(sizes))
    signs = smoother.predict(sample.values)
    smoothed = sizes * signs.clip(1e-3, 1)
    return np.asarray(smoothed / smoothed.sum())
