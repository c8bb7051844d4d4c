"""Selection, at 1e7 events."""

from functools import partial

import numpy as np

import fivesigma as fs
from benchmarks.harness import row, timed

EVENTS = 10_000_000


def _roc(who, is_weighted):
    rng = np.random.default_rng(1)
    labels = np.arange(EVENTS) < EVENTS // 2
    scores, weights = rng.normal(labels), rng.random(EVENTS) if is_weighted else None
    if who == "peer":
        from sklearn.metrics import roc_curve

        return partial(roc_curve, labels, scores, sample_weight=weights, drop_intermediate=False)
    halves = (slice(EVENTS // 2), slice(EVENTS // 2, None))
    return lambda: fs.roc(
        *(fs.Sample(scores[h], weights=weights[h] if is_weighted else None) for h in halves)
    )


def _fisher(who):
    events = np.random.default_rng(1).standard_normal((EVENTS, 5))
    events[: EVENTS // 2] += 0.3
    if who == "peer":
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        labels = np.arange(EVENTS) < EVENTS // 2
        return partial(LinearDiscriminantAnalysis(solver="lsqr").fit, events, labels)
    return partial(fs.fisher_discriminant, *np.split(events, 2))


def _weights(who):
    from numba_stats import truncexpon, truncnorm

    def signal(x):
        return truncnorm.pdf(x, 0.0, 1.0, 0.5, 0.05)

    def background(x):
        return truncexpon.pdf(x, 0.0, 1.0, 0.0, 0.5)

    x = np.random.default_rng(1).random(EVENTS)
    if who == "peer":
        from sweights import SWeight

        options = {"method": "integration", "checks": False, "verbose": False}
        return lambda: SWeight(x, [signal, background], [1, 4], ((0, 1),), **options).get_weight(
            0, x
        )
    return partial(fs.barlow_weights, x, signal, background, 0.25, domain=(0, 1))


def run():
    for is_weighted in (False, True):
        ours, peer = (timed(_roc, who, is_weighted) for who in ("ours", "peer"))
        row(f"`roc`, 1e7{' weighted' * is_weighted}; against `roc_curve`", ours, peer, faster=2)
    name = "`fisher_discriminant`, 1e7 × 5; against scikit-learn's, with `lsqr`"
    row(name, timed(_fisher, "ours"), timed(_fisher, "peer"), faster=2)
    name = "`barlow_weights`, 1e7; against `sweights`, by integration"
    row(name, timed(_weights, "ours"), timed(_weights, "peer"), faster=2)
