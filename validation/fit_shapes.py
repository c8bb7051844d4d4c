"""Do fits of the shapes that analyses use converge from poor starts, with the right errors?"""

import warnings
from functools import cache, partial

import numpy as np
from scipy import special

import fivesigma as fs
from validation.fit_models import falling, gaussian
from validation.harness import Table, covers, toys

BINS = 100
# Each is (events, is binned, share of the toys).
SIZES = [
    (1e3, False, 3),
    (1e4, False, 0.5),
    (1e5, False, 0.1),
    (1e3, True, 3),
    (1e5, True, 1),
    (1e8, True, 1),
]
# A start is 30% off. For a position that is meaningless, so it is off by one of these widths.
POSITIONS = {"mu": "width", "mass": "width"}


def dijet(m, p1, p2, p3):
    x = m / 13000
    return (1 - x) ** p1 / x ** (p2 + p3 * np.log(x))


def diphoton(m, b, a):
    x = m / 13000
    return (1 - x ** (1 / 3)) ** b * x**a


def double_crystal_ball(x, mu, width, left, n_left, right, n_right):
    z = (x - mu) / width
    start, power = np.where(z < 0, left, right), np.where(z < 0, n_left, n_right)
    beyond = (np.abs(z) - start).clip(0)
    return np.exp(-0.5 * np.minimum(np.abs(z), start) ** 2) * (1 + start / power * beyond) ** -power


def voigt(x, mass, width, gamma):
    return special.voigt_profile(x - mass, width, gamma / 2)


def argus(m, c, p):
    u = 1 - (m / 5.29) ** 2
    return m * u**p * np.exp(c * u)


def bernstein(x, b1, b2, b3):
    t = (x - 100) / 60
    return (1 - t) ** 3 + 3 * b1 * t * (1 - t) ** 2 + 3 * b2 * t**2 * (1 - t) + b3 * t**3


def raw_exponent(m, a, b, c):
    return np.exp(a * (m - 5300) + b * (m**2 - 5300**2) + c * (m**3 - 5300**3))


def raw_polynomial(x, a, b):
    return 1 + a * x + b * x**2


def lifetime(t, tau, resolution):
    z = resolution / tau - t / resolution
    return np.exp(0.5 * (resolution / tau) ** 2 - t / tau + special.log_ndtr(-z))


def mixing(t, tau, dilution, frequency):
    return np.exp(-t / tau) * (1 + dilution * np.cos(frequency * t))


def angular(cosine, fl, afb):
    return 0.75 * fl * (1 - cosine**2) + 0.375 * (1 - fl) * (1 + cosine**2) + afb * cosine


def tsallis(pt, temperature, n):
    return pt * (1 + pt / (n * temperature)) ** -n


def _sum(peak, background, share):
    return fs.Sum({"n_s": peak, "n_b": background}, {"n_s": share, "n_b": 1 - share})


@cache
def models():
    higgs, beauty, positive = [(100, 160)], [(5.2, 5.29)], (0, None)
    tails = {"left": 1.0, "n_left": 3.0, "right": 1.3, "n_right": 3.0}
    return {
        "dijet": fs.Model(dijet, [(1100, 7800)], {"p1": 9, "p2": 5, "p3": 0.05}),
        "diphoton": fs.Model(diphoton, [(200, 2500)], {"b": 10, "a": -2.5}),
        "double Crystal Ball": fs.Model(
            double_crystal_ball,
            [(60, 120)],
            {"mu": 91, "width": 1.5, **tails},
            limits={"width": positive, **{n: (0.1, 100 if "n_" in n else 5) for n in tails}},
        ),
        "Voigt": fs.Model(
            voigt,
            [(60, 120)],
            {"mass": 91.19, "width": 1.8, "gamma": 2.5},
            limits={"width": positive, "gamma": positive},
        ),
        "Gaussian on ARGUS": _sum(
            fs.Model(gaussian, beauty, {"mu": 5.279, "width": 0.0027}, limits={"width": positive}),
            fs.Model(argus, beauty, {"c": -25, "p": 0.5}),
            0.3,
        ),
        "Gaussian on Bernstein": _sum(
            fs.Model(gaussian, higgs, {"mu": 125, "width": 1.7}, limits={"width": positive}),
            fs.Model(bernstein, higgs, {"b1": 0.5, "b2": 0.35, "b3": 0.25}),
            0.3,
        ),
        "Gaussian on exponential, in eV": _sum(
            fs.Model(gaussian, [(5e9, 5.6e9)], {"mu": 5.28e9, "width": 2e7}),
            fs.Model(falling, [(5e9, 5.6e9)], {"tau": 2e8}),
            0.3,
        ),
        "raw polynomial": fs.Model(raw_polynomial, [(0, 5000)], {"a": -2e-4, "b": 4e-8}),
        "exponential of a raw cubic": fs.Model(
            raw_exponent, [(5000, 5600)], {"a": -4e-3, "b": 2e-7, "c": -2e-11}
        ),
        "lifetime with resolution, in s": fs.Model(
            lifetime, [(-2e-12, 15e-12)], {"tau": 1.5e-12, "resolution": 3e-13}
        ),
        "B⁰ mixing": fs.Model(mixing, [(0, 15)], {"tau": 1.5, "dilution": 0.6, "frequency": 2.0}),
        "angular": fs.Model(angular, [(-1, 1)], {"fl": 0.5, "afb": 0.15}),
        "Tsallis": fs.Model(tsallis, [(0, 20)], {"temperature": 0.15, "n": 7}),
    }


@cache
def _truth(shape, events):
    model = models()[shape]
    model = model.at(**{name: events * model.params[name] for name in model.yields})
    edges = np.linspace(*model.domain.limits[0], BINS + 1)
    return model, edges, events * -np.diff(model.sf(edges))


def poor_start(truth, rng):
    sizes = {
        name: truth[POSITIONS[name]] if name in POSITIONS else 0.3 * x for name, x in truth.items()
    }
    return {name: x + rng.choice([-1, 1]) * sizes[name] for name, x in truth.items()}


def pulls(shape, events, is_binned, rng):
    """NaN for a fit that fails, or ends above the cost of the true values."""
    model, edges, expected = _truth(shape, events)
    if is_binned:
        data = rng.poisson(expected.clip(0)), edges
    else:
        data = model.generate(None if model.yields else int(events), rng=rng)
    with warnings.catch_warnings(action="ignore", category=fs.FitWarning):
        fit = fs.fit(model, data, start=poor_start(model.params, rng))
    if not fit.valid or fit.minimum > fit.problem.cost(model.theta) + 0.01:
        return np.full(len(model.theta), np.nan)
    return (fit.theta - model.theta) / np.sqrt(fit.covariance.diagonal())


def run(count):
    count //= 5
    header = [f"{n:.0e}{' in bins' * is_binned}".replace("e+0", "e") for n, is_binned, _ in SIZES]
    table = Table(
        f"From starts 30% off: converged; pull widths ({count // 10:,} to {3 * count:,} toys)",
        "shape",
        *header,
    )
    for shape in models():
        cells, ok = [], True
        for events, is_binned, share in SIZES:
            number = max(int(count * share), 10)
            found = toys(
                f"{shape} {events} {is_binned}", partial(pulls, shape, events, is_binned), number
            )
            found = found[~np.isnan(found).any(axis=1)]
            widths = np.sqrt((found**2).mean(axis=0))  # about zero, so that a bias counts
            ok &= covers(len(found), number, 0.99)
            ok &= np.abs(widths - 1).max() < max(0.1, 3.5 / (2 * number) ** 0.5)
            cells.append(f"{len(found) / number:.1%}; {widths.min():.2f}–{widths.max():.2f}")
        table.row(shape, *cells, ok=ok)
