"""Do intervals cover, also at a boundary and with a handful of events?"""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation import fit_models
from validation.harness import Table, covers, is_binomial, toys

LEVEL = 0.9
# The signal and the background. The peak's shape is known, and the background is fitted.
CASES = ((0, 100), (4, 100), (2, 4), (0, 6))


def _covered(signal, background, rng):
    model = fit_models.spectrum(signal, background)
    fixed = ["mu", "width", *["tau"] * (background < 10)]
    fit = fs.fit(model.at(n_s=signal + 1), model.generate(rng=rng), fixed=fixed)
    by_toys = fs.interval(fit, "n_s", cl=LEVEL, method=fs.Toys(99), rng=rng)
    return signal in by_toys, signal in fs.profile_interval(fit, "n_s", cl=LEVEL)


def _regular(is_weighted, rng):
    model = fit_models.gamma()
    x = model.generate(1000, rng=rng)
    fit = fs.fit(model, fs.Sample(x, weights=rng.normal(1, 0.8, 1000)) if is_weighted else x)
    return [
        0.12 in call(fit, "tau", cl=LEVEL) for call in (fs.profile_interval, fs.hessian_interval)
    ]


def _weighted(case, rng):
    if case == "a yield of 1 on 30":
        model = fit_models.spectrum(1, 30)
        x = model.generate(rng=rng)
        data = fs.Sample(x, weights=rng.uniform(0.9, 1.1, len(x)))
        return 1 in fs.interval(fs.fit(model, data, fixed=["mu", "width", "tau"]), "n_s", cl=LEVEL)
    return 1 in fs.interval(
        fs.fit(fit_models.decay(), fit_models.weighted_up(rng)), "tau", cl=LEVEL
    )


def _weak_peak(signal, name, rng):
    """On 500 events. The fit starts where the peak truly is, as it would in a real analysis."""
    model = fit_models.spectrum(signal, 500).at(width=0.02)
    fit = fs.fit(model.at(n_s=signal + 1), model.generate(rng=rng), fixed="width")
    if not fit.valid:
        return [np.nan] * 2
    by_toys, truth = fs.interval(fit, name, method=fs.Toys(18), rng=rng), model.params[name]
    try:
        return truth in by_toys, truth in fs.profile_interval(fit, name)
    except fs.FitError:  # it met a lower minimum
        return truth in by_toys, False


# How weights are drawn, and their mean.
WEIGHTS = {
    "0.5 to 1.5": (lambda rng, n: rng.uniform(0.5, 1.5, n), 1.0),
    "exponential": (lambda rng, n: rng.exponential(1, n), 1.0),
    "log-normal, σ = 1": (lambda rng, n: rng.lognormal(0, 1, n), np.exp(0.5)),
    "log-normal, σ = 1.5": (lambda rng, n: rng.lognormal(0, 1.5, n), np.exp(1.125)),
    "±1, a quarter negative": (lambda rng, n: rng.choice([1.0, -1.0], n, p=[0.75, 0.25]), 0.5),
}


def _weighted_count(name, events, rng):
    draw, mean = WEIGHTS[name]
    weights = draw(rng, max(rng.poisson(events), 1))
    summed = fs.weighted_yield(weights)
    hits = [summed.lower <= events * mean <= summed.upper]
    hits.append(abs(weights.sum() - events * mean) <= np.linalg.norm(weights))
    if not weights.sum() > 0 or np.all(weights == 1):  # no fit of weights
        return [*hits, np.nan]
    model = fs.Sum({"n": fit_models.slope()})
    data = fs.Sample(rng.random(len(weights)), weights=weights)
    try:
        return [*hits, events * mean in fs.interval(fs.fit(model, data, fixed="tau"), "n")]
    except fs.InputError:  # too few effective events
        return [*hits, np.nan]


def weak_peaks(count):
    header = ("parameter", "signal", "toys", "`interval`", "profile")
    table = Table("A weak peak on 500 events, at 68%", *header)
    for name, signal in (("mu", 8), ("mu", 20), ("n_s", 4)):
        rows = toys(f"weak {name} {signal}", partial(_weak_peak, signal, name), count)
        rows = rows[~np.isnan(rows[:, 0])]
        rates = (f"{x:.1%}" for x in rows.mean(axis=0))
        table.row(name, signal, len(rows), *rates, ok=covers(rows[:, 0].sum(), len(rows), 0.6827))


def weighted_counts(count):
    header = ("weights", "events", "`weighted_yield`", "± √Σw²", "`interval` of a fit")
    table = Table(f"A weighted count, at 68% ({count:,} toys)", *header)
    for name in WEIGHTS:
        for events in (10, 100):
            rows = toys(f"count {name} {events}", partial(_weighted_count, name, events), count)
            columns = [each[~np.isnan(each)] for each in rows.T]
            ok = all(covers(each.sum(), len(each), 0.6827) for each in columns[::2])
            table.row(name, events, *(f"{each.mean():.1%}" for each in columns), ok=ok)


def run(count):
    weak_peaks(count // 4)
    weighted_counts(count)
    table = Table(
        f"Coverage at {LEVEL:.0%} ({count // 8} toys)", "signal", "background", "by toys", "profile"
    )
    for case in CASES:
        hits = toys(f"interval {case}", partial(_covered, *case), count // 8).sum(axis=0)
        rates = (f"{k / (count // 8):.1%}" for k in hits)
        table.row(*case, *rates, ok=covers(hits[0], count // 8, LEVEL))
    table = Table(
        f"Coverage at {LEVEL:.0%}, 1,000 events ({count:,} toys)", "events", "profile", "Hessian"
    )
    for name in ("plain", "weighted"):
        hits = toys(f"regular {name}", partial(_regular, name == "weighted"), count).sum(axis=0)
        ok = all(is_binomial(k, count, LEVEL) for k in hits)
        table.row(name, *(f"{k / count:.1%}" for k in hits), ok=ok)
    table = Table(f"`interval` with weights, at {LEVEL:.0%} ({count:,} toys)", "case", "covers")
    for case in ("a yield of 1 on 30", "weights that grow in the tail"):
        hits = toys(case, partial(_weighted, case), count).sum()
        table.row(case, f"{hits / count:.1%}", ok=covers(hits, count, LEVEL))
    table = Table(
        f"Feldman–Cousins at {LEVEL:.0%}, exactly, for signals up to 15",
        "background",
        "lowest coverage",
    )
    counts, means = np.arange(70), np.arange(0, 15, 0.01)[:, None]
    for background in (0, 0.5, 3, 10):
        each = [fs.feldman_cousins_poisson(n, background, cl=LEVEL) for n in counts]
        is_inside = ([x.lower for x in each] <= means) & (means <= [x.upper for x in each])
        lowest = (stats.poisson.pmf(counts, means + background) * is_inside).sum(axis=1).min()
        table.row(background, f"{lowest:.2%}", ok=lowest >= LEVEL - 1e-9)
