import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from validation import fit_models

EDGES = np.linspace(0, 1, 61)
QUICK = {"method": fs.Toys(49), "rng": 1}


def smooth(*peaks):
    """A spectrum with no fluctuations but these, each a position and a yield."""
    sums = 3000 * fit_models.slope().cdf(EDGES)
    sums += sum(size * stats.norm(at, 0.02).cdf(EDGES) for at, size in peaks)
    return np.diff(sums).round(), EDGES


def fitted(data, mu):
    return fs.fit(fit_models.spectrum(40, 3000).at(mu=mu, width=0.02), data, fixed="width")


def test_a_rival_fluctuation_is_inside_the_interval_for_a_weak_peaks_mass():
    fit = fitted(smooth((0.35, 52), (0.65, 37)), 0.35)
    found = fs.interval(fit, "mu", cl=0.9, **QUICK)
    assert 0.35 in found
    assert 0.65 in found
    assert 0.65 not in fs.profile_interval(fit, "mu", cl=0.9)
    assert found.plot().get_xlabel() == "mu"


def test_a_peak_that_chance_often_gives_may_be_anywhere():
    peak = fs.Model(stats.norm(0.5, 0.02), [(0, 1)])
    fit = fs.fit(fs.Sum({"s": peak, "b": fit_models.slope()}), smooth((0.5, 18)), fixed="scale")
    found = fs.interval(fit, "loc", **QUICK)
    assert (found.lower, found.upper) == (0, 1)


def test_a_fit_in_a_local_minimum_gives_the_interval_of_the_lowest():
    found = fs.interval(fitted(smooth((0.35, 45), (0.65, 75)), 0.35), "mu", **QUICK)
    assert found.estimate == pytest.approx(0.65, abs=0.002)
    assert "local minimum" in found.notes[0]


def test_a_weak_peak_of_weighted_events_is_refused(rng):
    x = np.append(fit_models.slope().generate(1000, rng=rng), rng.normal(0.5, 0.02, 30))
    fit = fitted(fs.Sample(x, weights=rng.uniform(0.5, 1.5, len(x))), 0.5)
    with pytest.raises(fs.InputError, match="needs toys"):
        fs.interval(fit, "mu")


@pytest.mark.parametrize("bins", [None, 20])
def test_a_yield_that_may_be_negative(bins):
    flat = fs.Model(lambda x: 1.0, [(0, 1)])
    model = fs.Sum({"s": fit_models.peak(), "b": flat}, limits={"s": (-100, None)})
    x = np.append(np.linspace(0.02, 0.3, 9), np.linspace(0.7, 0.98, 9))
    fit = fs.fit(model, x, bins=bins, fixed=["mu", "width"])
    found = fs.interval(fit, "s", cl=0.9, method=fs.Toys(49), rng=1)
    assert -6 < found.lower < fit.values["s"] < found.upper < 2
