"""Does `classifier_test` find differences that no single cut shows, and no others?"""

from functools import partial

import numpy as np

import fivesigma as fs
from validation.harness import Table, covers, toys

DIFFERENCES = {
    "correlated": "one pair correlated by 0.4",
    "quadrants": "70% of events in two opposite quadrants of one pair",
    "shifted": "every mean moved by 0.07",
    "wider": "every width 6% larger",
}


def samples(kind, rng):
    a, b = rng.normal(size=(2, 3000, 30))
    if kind == "correlated":
        a[:, 1] = 0.4 * a[:, 0] + 0.84**0.5 * a[:, 1]
    elif kind == "quadrants":
        a[:, 1] = np.copysign(a[:, 1], a[:, 0]) * rng.choice([1, -1], len(a), p=[0.7, 0.3])
    return a * (1.06 if kind == "wider" else 1) + 0.07 * (kind == "shifted"), b


def _sigma(kind, estimator, rng):
    return fs.classifier_test(*samples(kind, rng), estimator=estimator, rng=rng).sigma


def run(count):
    few = max(count // 200, 10)
    title = f"`classifier_test`, 3,000 + 3,000 events in 30 variables ({few} toys)"
    table = Table(title, "difference", "estimator", "median σ", "lowest σ", "over 5σ")
    for kind, meaning in DIFFERENCES.items():
        for estimator in ("trees", "network"):
            sigmas = toys(f"{kind} {estimator}", partial(_sigma, kind, estimator), few)
            found = (sigmas > 5).sum()
            figures = (f"{np.median(sigmas):.1f}", f"{sigmas.min():.1f}", f"{found / few:.0%}")
            table.row(meaning, estimator, *figures, ok=covers(found, few, 0.95))
