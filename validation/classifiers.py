"""Does `classifier_test` find differences that no single cut shows, and no others?"""

from functools import partial

import numpy as np

import fivesigma as fs
from validation.harness import UNLIKELY, Table, covers, toys

DIFFERENCES = {
    "correlated": "one pair correlated by 0.4",
    "quadrants": "70% of events in two opposite quadrants of one pair",
    "shifted": "every mean moved by 0.07",
    "wider": "every width 6% larger",
}
REPEATS = ("every row twice", "one sample's rows 1 to 20 times", "1 to 5 rows to an event number")


def samples(kind, rng):
    a, b = rng.normal(size=(2, 3000, 30))
    if kind == "correlated":
        a[:, 1] = 0.4 * a[:, 0] + 0.84**0.5 * a[:, 1]
    elif kind == "quadrants":
        a[:, 1] = np.copysign(a[:, 1], a[:, 0]) * rng.choice([1, -1], len(a), p=[0.7, 0.3])
    return a * (1.06 if kind == "wider" else 1) + 0.07 * (kind == "shifted"), b


def _sigma(kind, estimator, rng):
    return fs.classifier_test(*samples(kind, rng), estimator=estimator, rng=rng).sigma


def repeated(kind, rng):
    """Samples of one distribution, whose rows are not independent."""
    a, b = rng.normal(size=(2, 400, 6))
    if kind == "every row twice":
        return a.repeat(2, axis=0), b.repeat(2, axis=0)
    if kind == "one sample's rows 1 to 20 times":
        return a.repeat(rng.geometric(0.25, 400).clip(1, 20), axis=0), b
    tables = []
    for first, events in ((0, a), (400, b)):
        numbers = np.arange(400).repeat(rng.integers(1, 6, 400))
        rows = events[numbers] + 0.05 * rng.normal(size=(len(numbers), 6))
        tables.append(dict(zip("uvwxyz", rows.T, strict=True)) | {"eventNumber": first + numbers})
    return tables


def _null(kind, estimator, rng):
    return fs.classifier_test(*repeated(kind, rng), estimator=estimator, rng=rng).pvalue


def run(count):
    title = "`classifier_test` of true nulls with repeated rows, 400 + 400 events in 6 variables"
    table = Table(title, "rows", "estimator", "toys", "at 5%", "at 1%", "smallest p")
    for kind in REPEATS:
        for estimator, number in (("quadratic", count), ("trees", count // 8)):
            pvalues = toys(f"{kind} {estimator}", partial(_null, kind, estimator), number)
            rates = {level: (pvalues <= level).sum() for level in (0.05, 0.01)}
            ok = all(covers(number - k, number, 1 - level) for level, k in rates.items())
            figures = (*(f"{k / number:.1%}" for k in rates.values()), f"{pvalues.min():.1g}")
            ok &= pvalues.min() * number > UNLIKELY
            table.row(kind, estimator, f"{number:,}", *figures, ok=ok)
    few = max(count // 200, 10)
    title = f"`classifier_test`, 3,000 + 3,000 events in 30 variables ({few} toys)"
    table = Table(title, "difference", "estimator", "median σ", "lowest σ", "over 5σ")
    for kind, meaning in DIFFERENCES.items():
        for estimator in ("trees", "network"):
            sigmas = toys(f"{kind} {estimator}", partial(_sigma, kind, estimator), few)
            found = (sigmas > 5).sum()
            figures = (f"{np.median(sigmas):.1f}", f"{sigmas.min():.1f}", f"{found / few:.0%}")
            table.row(meaning, estimator, *figures, ok=covers(found, few, 0.95))
