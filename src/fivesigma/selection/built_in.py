"""The trees and the network. Each learns what the moments leave over."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.threads import foreign_threads
from fivesigma.selection.moments import Moments

Scorer = Callable[[Floats], Floats]

# With fewer events than this in a sample, none can be spared to decide when to stop training.
_STOPPED_EARLY = 200
_SPARED_ONE_IN = 10
_TREE_PATIENCE, _NETWORK_PATIENCE = 15, 10
# Moments describe a small difference well. A large one is left to the learner.
_WIDEST_START = 0.5
# What the learner's score may be multiplied by. Never 0: the spared events can miss a weak signal.
_SCALES = np.geomspace(1, 1 / 8, 7)


class Events(NamedTuple):
    points: Floats
    is_signal: Array
    weights: Floats

    def only(self, rows: Array) -> Events:
        return Events(*(each[rows] for each in self))

    def loss(self, scores: Floats) -> float:
        return float(self.weights @ np.logaddexp(0, np.where(self.is_signal, -scores, scores)))


@dataclass(frozen=True)
class _Stages:
    moments: Moments
    learner: Scorer
    scales: tuple[float, float]

    def __call__(self, points: Floats) -> Floats:
        with foreign_threads():
            first = self.scales[0] * self.moments(points)
            return first + self.scales[1] * self.learner(np.column_stack([points, first]))


def built_in(name: str, events: Events, units: Indices, seed: int) -> Scorer:
    """Rows of one unit are all trained on, or all spared."""
    moments = Moments(*events)
    first = moments(events.points)
    scale = _WIDEST_START / max(float(first.std()), _WIDEST_START)
    first *= scale
    # Weighted by the chance of the other label, the samples' log ratio is the true one less the
    # first score (Fithian and Hastie, Ann. Statist. 42 (2014) 1693).
    weights = events.weights * special.expit(np.where(events.is_signal, -first, first))
    left = Events(
        np.column_stack([events.points, first]), events.is_signal, weights / weights.mean()
    )
    is_spared = (
        np.random.default_rng(seed).permutation(units.max() + 1)[units] % _SPARED_ONE_IN == 0
    )
    learn = _trees if name == "trees" else _network
    counts = np.bincount(events.is_signal + 2 * is_spared, events.weights > 0, 4).reshape(2, 2)
    if counts.sum(axis=0).min() < _STOPPED_EARLY or not counts.all():
        return _Stages(moments, learn(left, None, seed), (scale, 1.0))
    spared = left.only(is_spared)
    learner = learn(left.only(~is_spared), spared, seed)
    second = learner(spared.points)
    return _Stages(moments, learner, (scale, min(_SCALES, key=lambda x: spared.loss(x * second))))


def _trees(events: Events, spared: Events | None, seed: int) -> Scorer:
    from sklearn.ensemble import HistGradientBoostingClassifier

    model = HistGradientBoostingClassifier(
        max_iter=30 if spared is None else 500,
        max_leaf_nodes=6 if spared is None else 31,
        min_samples_leaf=int(np.clip(len(events.points) // 8, 1, 20)),
        learning_rate=0.08,
        l2_regularization=1.0,
        early_stopping=spared is not None,
        n_iter_no_change=_TREE_PATIENCE,
        random_state=seed,
    )
    judges = dict(zip(("X_val", "y_val", "sample_weight_val"), spared or (), strict=False))
    scorer: Scorer = model.fit(*events, **judges).decision_function
    return scorer


def _network(events: Events, spared: Events | None, seed: int) -> Scorer:
    """Trained an epoch at a time, since scikit-learn would spare events without their copies."""
    from sklearn.neural_network import MLPClassifier

    count, soften = len(events.points), _softening(events.points)
    model = best = MLPClassifier(
        (64, 64),
        learning_rate_init=0.003,
        batch_size=int(np.clip(count // 50, min(32, count // 2), 1024)),
        random_state=np.random.RandomState(seed),  # a number would repeat one order of the events
    )
    points, lowest, waited = soften(events.points), np.inf, 0
    for _ in range(40 if spared is None else 150):
        model.partial_fit(points, events.is_signal, events.weights, classes=[False, True])
        if spared is None:
            continue
        # A network grows too sure of itself while its ranking still improves.
        scores = log_odds(model, soften, spared.points)
        loss, waited = min(spared.loss(x * scores) for x in _SCALES), waited + 1
        if loss < lowest:
            best, lowest, waited = deepcopy(model), loss, 0
        if waited > _NETWORK_PATIENCE:
            break
    return partial(log_odds, best, soften)


def log_odds(model: Any, prepare: Callable[[Floats], Floats], points: Floats) -> Floats:
    chances = np.asarray(model.predict_proba(prepare(points)), float)[:, 1]
    return np.asarray(special.logit(chances.clip(1e-15, 1 - 1e-15)))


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
