"""Control samples as people bring them: in any column order, discrete, tied, or small."""

import pickle

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from validation import fit_models


def table(mean, count, rng):
    return {"pt": rng.normal(40 + 8 * mean, 5, count), "eta": rng.normal(mean, 1, count)}


def reversed_columns(events):
    return dict(reversed(events.items()))


CALLS = {
    "weights": lambda s, b, x: np.sum(np.asarray(fs.barlow_weights(x, s, b, 1.0))),
    "performance": lambda s, b, x: fs.performance(fs.Cut(45), s, b).contamination,
    "posterior": lambda s, b, x: fs.posterior({"s": s, "b": b}, {"s": 1, "b": 1}, readings=x)["s"],
    "tail": lambda s, b, x: fs.tail_probability(x, s, side="density"),
    "region": lambda s, b, x: fs.density_region(s, 0.3)(x),
    "fisher": lambda s, b, x: fs.fisher_discriminant(s, b)(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_columns_are_matched_by_name(name, rng):
    signal, background, events = table(1, 500, rng), table(0, 500, rng), table(0.5, 100, rng)
    turned = CALLS[name](signal, reversed_columns(background), reversed_columns(events))
    assert turned == pytest.approx(CALLS[name](signal, background, events))


def test_the_cut_that_is_printed_is_the_one_that_was_judged(rng):
    signal, background = ({"jets": rng.poisson(mean, 5000)} for mean in (1, 5))
    best = fs.best_cut(signal, background, n_signal=100, n_background=1000, rng=1)
    assert repr(best.region) == f"jets ≤ {int(best.region.high)}"
    assert np.mean(signal["jets"] <= best.region.high) == pytest.approx(best.efficiency, abs=0.02)


def test_counts_in_several_detectors(rng):
    means, readings = {"s": [3, 2], "b": [1, 1]}, np.array([[0, 0], [2, 1], [4, 3]])
    samples = {name: rng.poisson(mean, (20_000, 2)) for name, mean in means.items()}
    exact = {name: stats.poisson.pmf(readings, mean).prod(axis=1) for name, mean in means.items()}
    priors = {"s": 1, "b": 1}
    found = fs.posterior(samples, priors, readings=readings)["s"]
    assert found == pytest.approx(fs.posterior(exact, priors)["s"], abs=0.04)


def test_a_spike_at_zero_beside_a_continuous_column(rng):
    def events(share):
        isolation = rng.exponential(size=20_000) * (rng.random(20_000) > share)
        return np.column_stack([isolation, rng.normal(size=20_000)])

    samples, readings = {"s": events(0.6), "b": events(0.1)}, np.zeros((400, 2))
    readings[200:, 0], readings[:, 1] = rng.exponential(size=200), rng.normal(size=400)
    found = fs.posterior(samples, {"s": 1, "b": 1}, readings=readings)["s"].reshape(2, -1)
    assert found.mean(axis=1) == pytest.approx([0.6 / 0.7, 0.4 / 1.3], abs=0.03)


def test_fitted_priors_know_the_errors_of_their_control_samples(rng):
    tracks = np.append(rng.normal(1, 1, 4000), rng.normal(0, 1, 16_000))
    laws = {"s": stats.norm(1), "b": stats.norm(0)}
    samples = {name: law.rvs(500, random_state=rng) for name, law in laws.items()}
    exact, sampled = (fs.posterior(x, "fit", readings=tracks).priors["s"] for x in (laws, samples))
    assert sampled.error > 2 * exact.error
    assert abs(sampled - 0.2) < 3 * sampled.error


def test_a_classifier_of_tied_events_scores_none_that_it_saw(rng):
    signal, background = rng.poisson(3, (2, 3000, 4))
    trained = fs.train_classifier(signal, background, folds=2, rng=1)
    assert fs.roc(trained(signal), trained(background)).area == trained.roc.area


@pytest.mark.parametrize("estimator", ["network", "histogram", "fisher"])
def test_a_classifier_can_be_pickled(estimator, rng):
    signal, background = rng.normal(size=(2, 100, 2))
    trained = fs.train_classifier(signal, background, estimator, folds=2, rng=1)
    assert pickle.loads(pickle.dumps(trained))(signal).tolist() == trained(signal).tolist()


def test_fisher_from_densities():
    signal, background = stats.norm(2, 1), stats.norm(0, 3)
    assert fs.fisher_discriminant(signal, background).direction == pytest.approx([2 / 5], 1e-3)


def test_perfect_separation_counts_groups_not_rows():
    groups = np.repeat(np.arange(10), 50)
    sides = (fs.Sample(groups + shift, groups=groups) for shift in (20, 0))
    assert fs.roc(*sides).area.lower == pytest.approx(fs.roc(range(20, 30), range(10)).area.lower)


def test_densities_that_reach_beyond_the_window_are_refused(rng):
    x = fit_models.spectrum(1000, 4000).generate(rng=rng)
    laws = stats.norm(0.5, 0.05), stats.expon(scale=0.5)
    with pytest.raises(fs.InputError, match="give the window"):
        fs.barlow_weights(x, *laws)
    total = fs.weighted_yield(fs.barlow_weights(x, *laws, domain=(0, 1)))
    assert abs(total - 1000) < 4 * total.error


def test_independence_with_weights_of_the_events_own(rng):
    peak, slope = fit_models.peak(), fit_models.slope()
    mass = np.append(peak.generate(10_000, rng=rng), slope.generate(40_000, rng=rng))
    y = rng.normal(np.repeat([0, 3], [10_000, 40_000]))
    sample = fs.Sample(mass, weights=rng.uniform(0.5, 1.5, len(mass)))
    weights = fs.barlow_weights(sample, peak, slope, 0.25)
    assert fs.independence_test(sample, y, weights).pvalue > 1e-3
    assert fs.independence_test(sample, y + mass, weights).sigma > 5
    with pytest.raises(fs.InputError, match="no function of x alone"):
        fs.independence_test(mass, y, weights)


def test_an_empty_bin_has_an_interval():
    assert fs.weighted_histogram([0.5], [2.0], [0, 1, 2]).upper[1] == pytest.approx(2 * 1.841, 1e-3)


@pytest.mark.parametrize("digits", [0, 2])
def test_one_control_sample_is_rounded(digits, rng):
    controls = {"pi": rng.normal(100, 10, 5000).round(digits), "K": rng.normal(120, 10, 5000)}
    tracks = rng.normal(100 + 20 * (rng.random(20_000) < 0.2), 10)
    found = fs.posterior(controls, "fit", readings=tracks).priors["K"]
    assert abs(found - 0.2) < 4 * found.error < 0.05


def test_readings_beyond_every_count_and_a_sentinel_in_single_precision(rng):
    controls, priors = {"pi": rng.poisson(2, 5000), "K": rng.poisson(8, 5000)}, {"pi": 1, "K": 1}
    assert fs.posterior(controls, priors, readings=[40, 9.5])["K"].min() > 0.6
    controls = {
        n: np.where(rng.random(5000) < x, -99.9, rng.random(5000))
        for n, x in (("pi", 0.3), ("K", 0.1))
    }
    found = fs.posterior(controls, priors, readings=np.float32([-99.9]))["K"]
    assert found == pytest.approx(0.25, abs=0.03)
