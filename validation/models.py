"""Pairs of weighted or grouped samples for which the null hypothesis is true."""

import numpy as np
from scipy import stats

import fivesigma as fs


def negative_weights(rng, n_a=400, n_b=200, dimensions=2):
    """Unit-weight data against simulation with a quarter of its weights at −1."""
    signs = np.where(rng.random(n_b) < 0.25, -1.0, 1.0)
    a, b = rng.normal(size=(n_a, dimensions)), rng.normal(size=(n_b, dimensions))
    return a, fs.Sample(b, weights=signs)


def reweighted(rng, width=1.0, shift=0.0, n=300):
    """Simulation drawn from the wrong Gaussian and weighted to the right one."""
    x = rng.normal(size=(n, 2)) * width + [shift, 0]
    log_weights = -0.5 * (x**2).sum(axis=1) + 0.5 * (((x - [shift, 0]) / width) ** 2).sum(axis=1)
    return rng.normal(size=(n, 2)), fs.Sample(x, weights=np.exp(log_weights))


def scattered_weights(rng, spread=1.0, n=300):
    """Log-normal weights that have nothing to do with position."""
    a, b = rng.normal(size=(2, n, 2))
    return a, fs.Sample(b, weights=rng.lognormal(0, spread, n))


def heavy_stripe(rng, n=300, thinning=5.0):
    """A stripe that the simulation undersamples and weights up: no quadratic can follow it."""
    a, x = rng.random((n, 2)), rng.random((2 * n, 2))
    inside = np.abs(x[:, 0] - 0.3) < 0.1
    kept = np.flatnonzero(~inside | (rng.random(2 * n) < 1 / thinning))[:n]
    return a, fs.Sample(x[kept], weights=np.where(inside[kept], thinning, 1.0))


def _peak_on_background(rng, n_signal, n_background, centre):
    n_signal, n_background = rng.poisson([n_signal, n_background])
    events = np.vstack([rng.normal(size=(n_signal, 2)), rng.normal(centre, 1.3, (n_background, 2))])
    return events, np.append(rng.normal(0, 0.1, n_signal), rng.uniform(-1, 1, n_background))


_BACKGROUNDS = ((250, (1.0, 0.0)), (400, (-0.5, 1.0)))


def sidebands(rng):
    """The same signal over different backgrounds."""
    return tuple(
        fs.subtract_sidebands(
            *_peak_on_background(rng, 200, count, centre),
            signal=(-0.3, 0.3),
            sidebands=[(-1, -0.5), (0.5, 1)],
        )
        for count, centre in _BACKGROUNDS
    )


def sweighted(rng):
    """The same, with weights from the sweights package and yields fitted in each toy."""
    from iminuit import Minuit
    from iminuit.cost import ExtendedUnbinnedNLL
    from sweights import SWeight

    def peak(mass):
        return np.exp(-0.5 * (mass / 0.1) ** 2) / (0.1 * np.sqrt(2 * np.pi))

    def flat(mass):
        return np.full(np.shape(mass), 0.5)

    def model(mass, signal, background):
        return signal + background, signal * peak(mass) + background * flat(mass)

    samples = []
    for count, centre in _BACKGROUNDS:
        events, mass = _peak_on_background(rng, 200, count, centre)
        fit = Minuit(ExtendedUnbinnedNLL(mass, model), signal=200, background=count)
        fit.limits = (0, None)
        yields = list(fit.migrad().values)
        weighter = SWeight(mass, [peak, flat], yields, ((-1, 1),), verbose=False, checks=False)
        samples.append(fs.Sample(events, weights=weighter.get_weight(0, mass)))
    return tuple(samples)


def candidates(rng, most=(2, 2), fewest=2, n=150):
    """Several candidates for each event, close to one another."""
    samples = []
    for side, limit in enumerate(most):
        ids = np.repeat(np.arange(n), rng.integers(min(fewest, limit), limit + 1, n))
        jitter = 0.0 if fewest == 2 else 0.1
        events = rng.normal(size=(n, 2))[ids] + rng.normal(0, jitter, (len(ids), 2))
        samples.append(fs.Sample(events, groups=ids + side * n))
    return tuple(samples)


def shared_events(rng, n=250):
    """Each event gives one row to each sample, back to back."""
    a = rng.normal(size=(n, 2))
    b = -0.8 * a + 0.6 * rng.normal(size=(n, 2))
    return fs.Sample(a, groups=np.arange(n)), fs.Sample(b, groups=np.arange(n))


def alike_weights(rng, n=300):
    """Both samples weighted in the same way."""
    return tuple(fs.Sample(x, weights=np.exp(x[:, 0] / 2)) for x in rng.normal(size=(2, n, 2)))


def two_points(count_a, count_b, n, fraction, simulated):
    """`count` events of each sample lie in a region that the simulation undersamples."""
    a, b = (np.arange(n) < count for count in (count_a, count_b))
    weights = np.where(b, fraction / simulated, (1 - fraction) / (1 - simulated))
    return a.astype(float), fs.Sample(b.astype(float), weights=weights)


def hypergeometric_tail(count_a, count_b, n_a, n_b):
    """The exact permutation p-value for events at two points, `count` of them at the first."""
    total = count_a + count_b
    k = np.arange(max(0, total - n_b), min(total, n_a) + 1)

    def statistic(k):
        rest = total - k
        within = k * (n_a - k) / (n_a * (n_a - 1)) + rest * (n_b - rest) / (n_b * (n_b - 1))
        return (k * (n_b - rest) + rest * (n_a - k)) / (n_a * n_b) - within

    reached = statistic(k) >= statistic(count_a) - 1e-12
    return stats.hypergeom.pmf(k[reached], n_a + n_b, total, n_a).sum()
