"""Does a bump hunt on a background of the wrong shape find false peaks, or hide real ones?"""

from functools import partial

import numpy as np
from scipy import special, stats

import fivesigma as fs
from validation.harness import Table, covers, toys


def _dijet(m):
    x = m / 13_000
    return (1 - x) ** 9 / x ** (5 + 0.05 * np.log(x))


def _turn_on(m):
    return special.ndtr((m - 95) / 8) * np.exp(-m / 30)


def _tail_of_the_z(m):
    return 1 / ((m - 91.2) ** 2 + 1.6) + 3e-4 * np.exp(-(m - 110) / 60)


def _threshold(m):
    return (m - 0.9) ** 0.5 * np.exp(-2 * m)


# The true density, its range, the background that is assumed, and the peak's width.
SHAPES = {
    "the right one, an exponential": (lambda m: np.exp(-2 * m), (0, 1), "exponential", 0.02),
    "m^−4.5 as an exponential": (lambda m: m**-4.5, (1, 2), "exponential", 0.05),
    "dijet as a power law": (_dijet, (1100, 4000), "power", lambda m: 0.04 * m),
    "a trigger's turn-on as an exponential": (_turn_on, (100, 180), "exponential", 2.0),
    "the Z's tail as a line": (_tail_of_the_z, (110, 160), "polynomial:1", 2.0),
    "a threshold as a parabola": (_threshold, (1, 2), "polynomial:2", 0.03),
    "a symmetric hump as flat": (lambda m: 1.5 - m**2, (-1, 1), "flat", 0.08),
}


def spectrum(name, events, rng, signal=0.0):
    """A histogram of 200 bins. `signal` events peak at 40% of the range."""
    density, (low, high), _, width = SHAPES[name]
    edges, fine = np.linspace(low, high, 201), np.linspace(low, high, 4001)
    means = density((fine[1:] + fine[:-1]) / 2).reshape(200, -1).sum(axis=1)
    position = low + 0.4 * (high - low)
    peak = stats.norm(position, width(position) if callable(width) else width).cdf(edges)
    return rng.poisson(events * means / means.sum() + signal * np.diff(peak)), edges


def hunt(name, data, **options):
    return fs.bump_hunt(data, SHAPES[name][2], width=SHAPES[name][3], **options)


def _no_peak(name, events, rng):
    data = spectrum(name, events, rng)
    try:
        result = hunt(name, data, method=fs.Toys(19), rng=rng)
    except fs.InputError:
        return [np.nan] * 3
    return result.pvalue, result.statistic**0.5, result.extra_terms


def _with_peak(name, events, signal, rng):
    data = spectrum(name, events, rng, signal)
    try:
        found = [hunt(name, data, extra_terms=n, method=fs.Toys(1)) for n in (None, 0)]
    except fs.InputError:
        return [np.nan] * 3
    return [found[0].n_signal / signal, *(each.statistic**0.5 for each in found)]


def _signal_for(name, events, sigma):
    """The yield that has this significance on a background that is known exactly."""
    rng = np.random.default_rng(0)
    background, peak = (spectrum(name, n, rng, 1e14 - n)[0] / 1e14 for n in (1e14, 0))
    return sigma * (events / np.sum(peak**2 / background)) ** 0.5


def false_peaks(number):
    header = ("background", "events", "refused", "at 5%", "largest local σ", "terms added")
    table = Table(f"`bump_hunt` with no peak ({number} toys)", *header)
    for name in SHAPES:
        for events in (1e3, 1e5, 1e7):
            rows = toys(f"{name} {events}", partial(_no_peak, name, events), number)
            pvalues, sigmas, terms = rows[~np.isnan(rows[:, 0])].T
            assert len(pvalues), f"every toy of {name} was refused"
            ok = covers((pvalues > 0.05).sum(), len(pvalues), 0.95) and sigmas.max() < 5
            cells = f"{np.mean(pvalues <= 0.05):.1%}", f"{sigmas.max():.1f}", f"{terms.mean():.1f}"
            refused = number - len(pvalues)
            table.row(name, f"{events:.0e}", refused, *cells, ok=ok and refused < 0.05 * number)


def real_peaks(number):
    header = ("background", "events", "refused", "yield over the true one", "local σ")
    title = f"A peak that has 8σ if the background is known exactly: medians ({number} toys)"
    table = Table(title, *header, "with `extra_terms=0`")
    for name in SHAPES:
        for events in (1e4, 1e7):
            toy = partial(_with_peak, name, events, _signal_for(name, events, 8))
            rows = toys(f"peak {name} {events}", toy, number)
            (share, sigma, plain), refused = np.nanmedian(rows, axis=0), np.isnan(rows[:, 0]).sum()
            cells = refused, f"{share:.2f}", f"{sigma:.1f}", f"{plain:.1f}"
            ok = abs(share - 1) < 0.2 and sigma > 3 and covers(number - refused, number, 0.95)
            table.row(name, f"{events:.0e}", *cells, ok=ok)


def run(count):
    false_peaks(count // 10)
    real_peaks(count // 40)
