import hist
import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from validation import backgrounds, fit_models


def rounded(x, step):
    return np.round(x / step) * step


def decay(low, high):
    return fs.Model(fit_models.falling, [(low, high)], {"tau": 1.3})


def assert_near(fit, **truth):
    for name, value in truth.items():
        assert fit.values[name] == pytest.approx(value, abs=4 * fit.errors[name])


@pytest.mark.parametrize("model", [stats.expon(scale=1.3), decay(0, 30)])
def test_rounded_lifetimes_give_the_likelihood_of_their_steps(model, rng):
    t = rounded(rng.exponential(1, 100_000), 0.5)
    values, counts = np.unique(t, return_counts=True)
    taus = np.linspace(0.97, 1.03, 6001)
    shares = np.exp(-(values - 0.25).clip(0) / taus[:, None]) - np.exp(
        -(values + 0.25) / taus[:, None]
    )
    fit = fs.fit(model, t)
    assert fit.theta == pytest.approx(taus[(np.log(shares) @ counts).argmax()], abs=1e-4)
    assert "rounded" in fit.notes[0]
    assert fs.gof_test(t, fit, test="chi2", rng=rng).pvalue > 1e-3
    assert fs.gof_test(t, stats.expon(scale=0.97), test="ad", rng=rng).sigma > 5


@pytest.mark.parametrize("bins", [None, 13])
@pytest.mark.parametrize("cut", ["before", "inclusive", "strict"])
def test_a_cut_on_a_step(cut, bins, rng):
    exact = rng.exponential(1, 100_000)
    t = rounded(exact, 0.5)
    seen = exact if cut == "before" else t
    t = t[(seen > 1) & (seen < 5) if cut == "strict" else (seen >= 1) & (seen <= 5)]
    fit = fs.fit(decay(1, 5), t, bins=bins, cost="poisson" if bins else "extended")
    assert_near(fit, tau=1)
    assert fit.model.domain.limits[0, 0] == {"before": 1, "inclusive": 0.75, "strict": 1.25}[cut]
    assert bins or fit.values["n"] == pytest.approx(len(t), abs=1)
    assert fs.gof_test(t, fit, test="chi2", rng=rng).pvalue > 1e-4


@pytest.mark.parametrize("steps", [(0.5, 0.5), (1, 1e-12), (1, 1, 1)])
def test_rounding_in_several_variables(steps, rng):
    def density(x, width):
        return np.exp(-(x**2).sum(axis=1) / (2 * width**2))

    x = rounded(rng.normal(size=(30_000, len(steps))), np.array(steps))
    assert_near(fs.fit(fs.Model(density, [(-6.5, 6.5)] * len(steps), {"width": 1.2}), x), width=1)


def test_plots_have_bins_of_whole_steps(rng):
    for model, x in (
        (stats.norm(0, 1), rng.normal(size=100_000).round(1)),
        (stats.poisson(20), rng.poisson(20, 100_000)),
    ):
        low, high = fs.fit(model, x).plot(bins=23).child_axes[0].dataLim.intervaly
        assert max(-low, high) < 5


def test_a_sum_keeps_its_edges_and_its_shares_in_part_of_the_range(rng):
    model = fit_models.spectrum(20_000, 80_000)
    x = model.generate(rng=rng)
    for kept in (x, x[::20], x[1::20], x[2::20], x[3::20], x[4::20]):
        fit = fs.fit(model, rounded(kept, 0.05))
        assert fit.model.domain.limits[0, 0] == 0
        assert_near(fit, width=0.05, tau=0.5)
    edges = np.linspace(0.3, 0.6, 16)
    assert fs.gof_test(x, model, test="chi2", bins=edges, rng=rng).pvalue > 1e-3
    assert fs.gof_test(np.histogram(x, edges), model, rng=rng).pvalue > 1e-3


def test_toys_are_rounded_like_the_data(rng):
    fit = fs.fit(decay(0, 10), rounded(decay(0, 10).generate(2000, rng=rng), 1))
    toy = fit.problem.on(fit.problem.cost.thrower(fit.theta)(rng))
    assert not np.any(toy.cost.rates.points % 1)
    assert toy.minimum(fit.theta).theta == pytest.approx(fit.theta, abs=4 * fit.errors["tau"])


@pytest.mark.parametrize(
    "filled",
    [
        lambda x: np.histogram(x.round(1), 40, (-4, 4)),
        lambda x: np.histogram(x.round(1), 200),
        lambda x: np.histogram(x.round(2), 64, (-4, 4)),
        lambda x: np.histogram(rounded(x, 0.25), 20, (-4, 4)),
        lambda x: hist.Hist.new.Reg(40, -4, 4).Double().fill(x.round(1).astype("f4")),
    ],
    ids=["last bit", "finer than the step", "12.5 steps", "quarters", "single precision"],
)
def test_a_histogram_of_rounded_values(filled, rng):
    counts = filled(rng.normal(size=200_000))
    fit = fs.fit(stats.norm(0.1, 1.1), counts)
    assert_near(fit, loc=0, scale=1)
    for model in (fit, stats.norm(0, 1)):
        assert fs.gof_test(counts, model, rng=rng).pvalue > 1e-4
    assert fs.gof_test(counts, stats.norm(0, 1.03), rng=rng).sigma > 5


def test_a_histogram_whose_first_bin_lost_a_step_to_the_cut(rng):
    m = (15 + rng.exponential(5, 600_000)).round(1)
    counts = np.histogram(m[m > 20], 80, (20, 60))
    model = fs.Model(fit_models.falling, [(20, 60)], {"tau": 5})
    assert_near(fs.fit(model, counts), tau=5)
    assert fs.gof_test(counts, model, rng=rng).pvalue > 1e-4
    counts[0][0] *= 0.5
    assert fs.gof_test(counts, model, rng=rng).sigma > 5


def test_half_a_step_of_shift_is_refused_unless_the_events_tell(rng):
    x = rng.normal(100, 10, 200_000).round()
    counts = np.histogram(x, np.arange(40, 161, 2))
    with pytest.raises(fs.InputError, match="rounded to 1,"):
        fs.gof_test(counts, stats.norm(100, 10), rng=rng)
    assert fs.gof_test(counts, stats.norm(100, 10), method=fs.Asymptotic()).sigma > 5
    assert fs.gof_test(counts, fs.fit(stats.norm(100, 10), x), rng=rng).pvalue > 1e-4


@pytest.mark.parametrize("events", [1e6, 1e9])
@pytest.mark.parametrize("name", backgrounds.SHAPES)
def test_a_wrong_shape_does_not_pass_for_rounding(name, events, rng):
    _, domain, shape, _ = backgrounds.SHAPES[name]
    fit = fs.fit(fs.named_background(shape, domain), backgrounds.spectrum(name, events, rng))
    assert not [note for note in fit.notes if "rounded" in note]
