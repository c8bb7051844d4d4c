"""Training one classifier on one set of events."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.functions import one_for_each, parameters
from fivesigma.core.sample import Sample
from fivesigma.core.threads import foreign_threads
from fivesigma.selection.fisher import fisher_discriminant
from fivesigma.selection.smoothing import Smoothed, find_atoms

Scorer = Callable[[Floats], Floats]

NAMES = ("trees", "network", "fisher", "quadratic", "histogram")
# With fewer events than this, none can be spared to decide when to stop training.
_STOPPED_EARLY = 400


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
        from sklearn.base import clone
    except ImportError:
        raise InputError(
            "this classifier needs scikit-learn; run pip install scikit-learn."
        ) from None
    points = np.vstack([signal.values, background.values])
    labels = np.repeat([1, 0], [len(signal), len(background)])
    weights = (
        np.concatenate([_positive_shares(s, seed) for s in (signal, background)]) * len(labels) / 2
    )
    prepare = _softening(points) if estimator == "network" else np.asarray
    model = (
        _built_in(estimator, min(len(signal), len(background)), len(labels), seed)
        if isinstance(estimator, str)
        else clone(estimator, safe=False)
    )
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    if getattr(last, "random_state", 0) is None:
        last.random_state = seed
    options = {}
    if "sample_weight" in parameters(last.fit):
        step = "" if last is model else f"{model.steps[-1][0]}__"
        options = {f"{step}sample_weight": weights}
    elif any(s.weights is not None and np.ptp(s.weights) > 0 for s in (signal, background)):
        raise InputError(
            f"{type(last).__name__} takes no sample_weight, and these events are weighted; use "
            "another."
        )
    with warnings.catch_warnings(), foreign_threads():
        if isinstance(estimator, str):  # a network that could train on is judged like any other
            warnings.filterwarnings("ignore", ".*Maximum iterations")
        model.fit(prepare(points), labels, **options)
    return partial(_scores, model, prepare)


def _log_ratio(high: Scorer, low: Scorer, points: Floats) -> Floats:
    return high(points) - low(points)


def _scores(model: Any, prepare: Callable[[Floats], Floats], points: Floats) -> Floats:
    if hasattr(model, "decision_function"):
        return one_for_each(model.decision_function(prepare(points)), len(points), "the estimator")
    chances = np.asarray(model.predict_proba(prepare(points)), float)[:, 1]
    return np.asarray(special.logit(chances.clip(1e-15, 1 - 1e-15)))


def _built_in(name: str, fewest: int, events: int, seed: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.neural_network import MLPClassifier

    stops = fewest >= _STOPPED_EARLY // 2
    if name == "trees":
        rounds, leaves = (500, 31) if stops else (30, 6)
        return HistGradientBoostingClassifier(
            max_iter=rounds,
            max_leaf_nodes=leaves,
            learning_rate=0.08,
            l2_regularization=1.0,
            early_stopping=stops,
            n_iter_no_change=15,
            random_state=seed,
        )
    return MLPClassifier(
        (64, 64),
        learning_rate_init=0.003,
        batch_size=int(np.clip(events // 50, min(32, events // 2), 1024)),
        max_iter=150 if stops else 40,
        early_stopping=stops,
        random_state=seed,
    )


def _softening(points: Floats) -> Callable[[Floats], Floats]:
    """Centred, scaled, and with long tails drawn in."""
    low, middle, high = np.quantile(
        points[:: len(points) // 100_000 + 1], [0.16, 0.5, 0.84], axis=0
    )
    unit = np.where(
        high > low, (high - low) / 2, np.where(points.std(axis=0) > 0, points.std(axis=0), 1.0)
    )
    return partial(_softened, middle, unit)


def _softened(middle: Floats, unit: Floats, x: Floats) -> Floats:
    return np.asarray(2 * np.arcsinh((x - middle) / (2 * unit)), np.float32)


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
    with foreign_threads():
        smoother.fit(sample.values, np.sign(shares), sample_weight=sizes * len(sizes))
        signs = smoother.predict(sample.values)
    smoothed = sizes * signs.clip(1e-3, 1)
    return np.asarray(smoothed / smoothed.sum())
