"""Is the global p-value uniform where the local one is not, and are its shortcuts right?"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy import stats

import fivesigma as fs
from validation import fit_models
from validation.gof import flat_row
from validation.harness import Table, covers, generator, toys

POSITIONS, WIDTH = np.linspace(0.05, 0.95, 40), 0.02


def _hunt(x, **options):
    return fs.bump_hunt(x, fit_models.slope(), **{"width": WIDTH, "positions": POSITIONS} | options)


def _background_only(events, rng):
    x = fit_models.slope().generate(rng.poisson(events), rng=rng)
    result = _hunt(x, method=fs.Toys(39), rng=rng)
    return result.pvalue, fs.wilks_test(result.statistic, bounded=True).pvalue


def _ratio(case, rng):
    events = 30 if case == "30 events" else 3000 if case == "a yield on its boundary" else 300
    x, model = fit_models.slope().generate(events, rng=rng), fit_models.spectrum(5, events)
    null = fs.fit(fit_models.slope(), x)
    if case == "not nested":
        other = fs.fit(fs.Model(lambda x, k: (1 + x) ** -k, [(0, 1)], {"k": 2}), x)
    else:
        other = fs.fit(model, x, fixed=["width", *["mu"] * (case != "a free position")])
    method = None if case == "a yield on its boundary" else fs.Toys(19)
    return (
        fs.likelihood_ratio_test(null, other, method=method, rng=rng).pvalue
        if other.valid
        else np.nan
    )


def _weighted_ratio(rng):
    data, model = fit_models.weighted_up(rng), fit_models.decay()
    try:
        return fs.likelihood_ratio_test(
            fs.fit(model, data, fixed="tau"), fs.fit(model, data)
        ).pvalue
    except fs.InputError:  # refused, as too heavy
        return np.nan


def _at_significance(events, sigma, width):
    """A smooth spectrum with a peak of about this global significance."""
    smooth = stats.truncexpon(2, scale=0.5).ppf(np.arange(0.5, events) / events)
    for signal in range(1, 999):
        x = np.append(smooth, stats.norm(POSITIONS[20], WIDTH).ppf(np.arange(0.5, signal) / signal))
        if _hunt(x, width=width, method=fs.Toys(1), rng=1).statistic > sigma**2 + 7:
            return x
    raise RuntimeError("no such peak")


def _far_row(table, pool, events, sigma, width, count):
    x, rng = _at_significance(events, sigma, width), generator(f"far {events} {sigma} {width}")
    options = {"width": width, "rng": rng, "executor": pool}
    tilted = _hunt(x, method=fs.Tilted(0.04), **options)
    plain = _hunt(
        x,
        method=fs.Toys(20 * count if sigma == 3 and events == 1000 and width == WIDTH else 999),
        **options,
    )
    cells, ok = ["", "not trusted"], True
    if plain.n_draws > 999:
        cells[0] = f"{plain.pvalue / tilted.pvalue:.2f} ± {plain.pvalue_error / tilted.pvalue:.2f}"
        ok = abs(plain.pvalue - tilted.pvalue) < 3 * np.hypot(
            plain.pvalue_error, tilted.pvalue_error
        )
    if plain.upcrossing_pvalue is not None:
        cells[1] = f"{plain.upcrossing_pvalue / tilted.pvalue:.2f}"
        ok &= 0.85 < plain.upcrossing_pvalue / tilted.pvalue < (1.4 if width == WIDTH else 2.5)
    table.row(f"{events:,}", np.size(width), f"{tilted.sigma:.2f}σ", *cells, ok=ok)


def _floated(case):
    """Two fits of a smooth spectrum with a peak, whose p plain toys can still reach."""
    edges, model = np.linspace(0, 1, 41), fit_models.spectrum(100, 5000)
    counts = np.diff(5000 * fit_models.slope().cdf(edges) + 115 * fit_models.peak().cdf(edges))
    data, fixed = (counts.round(), edges), ["width"] * (case != "position and width")
    limits = {"width": (0.03, 0.1), "n_s": (None if "either" in case else 0, None)}
    return fs.fit(fit_models.slope(), data), fs.fit(model, data, fixed=fixed, limits=limits)


def floated_peaks(count):
    header = ("free", "global", "plain toys", "their p over it")
    table = Table("`likelihood_ratio_test` by importance sampling", *header)
    for case in ("position", "position and width", "position, and a yield of either sign"):
        fits, rng = _floated(case), generator(f"floated {case}")
        tilted, plain = (
            fs.likelihood_ratio_test(*fits, method=method, rng=rng)
            for method in (fs.Tilted(), fs.Toys(count))
        )
        error = np.hypot((tilted.pvalue / count) ** 0.5, tilted.pvalue_error)
        ratio = f"{plain.pvalue / tilted.pvalue:.2f} ± {error / tilted.pvalue:.2f}"
        ok = tilted.method == "tilted" and abs(plain.pvalue - tilted.pvalue) < 3 * error
        table.row(case, f"{tilted.sigma:.2f}σ", f"{count:,}", ratio, ok=ok)


def run(count):
    floated_peaks(5 * count)
    table = Table("Background only", "events", "p-value", "toys", "at 5%", "mean p")
    for events, number in ((20, count // 5), (1000, count // 2)):
        whole, local = toys(f"bump {events}", partial(_background_only, events), number).T
        flat_row(table, f"{events:,}", "global", values=whole)
        table.row(
            f"{events:,}",
            "local",
            f"{len(local):,}",
            f"{np.mean(local <= 0.05):.1%}",
            f"{local.mean():.2f}",
        )
    table = Table("`likelihood_ratio_test`, true nulls", "alternative", "toys", "at 5%")
    for case in ("a yield on its boundary", "30 events", "a free position", "not nested"):
        values = toys(
            f"ratio {case}", partial(_ratio, case), count // (2 if "boundary" in case else 5)
        )
        values = values[~np.isnan(values)]
        rejected = int((values <= 0.05).sum())
        ok = covers(len(values) - rejected, len(values), 0.95)
        table.row(case, f"{len(values):,}", f"{rejected / len(values):.1%}", ok=ok)
    values = toys("ratio weighted", _weighted_ratio, count)
    values = values[~np.isnan(values)]
    ok = all(covers((values > x).sum(), len(values), 1 - x) for x in (0.05, 0.01, 0.00135))
    table.row(
        "weights that grow in the tail", f"{len(values):,}", f"{np.mean(values <= 0.05):.1%}", ok=ok
    )
    header = ("events", "widths", "global", "plain toys", "upcrossings")
    table = Table("p over that of importance sampling (±4%)", *header)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for events, sigma in ((1000, 3), (1000, 4), (1000, 5), (20_000, 4), (20, 4)):
            _far_row(table, pool, events, sigma, WIDTH, count)
        _far_row(table, pool, 5000, 4, [0.02, 0.025, 0.032, 0.04], count)
