import numpy as np
import pytest
from scipy import ndimage, stats

import fivesigma as fs
from fivesigma.discovery.upcrossings import euler_characteristics
from validation import backgrounds, fit_models

GRID = np.linspace(0.2, 0.8, 25)


def hunt(x, **options):
    return fs.bump_hunt(
        x, fit_models.slope(), **{"width": 0.02, "positions": GRID, "rng": 1} | options
    )


def spectrum(signal, background, rng):
    return np.append(
        fit_models.slope().generate(background, rng=rng), rng.normal(0.5, 0.02, signal)
    )


@pytest.mark.parametrize(
    ("signal", "background", "bins"),
    [(30, 1000, None), (4, 15, None), (900, 1000, None), (30, 1000, 60)],
)
def test_the_scan_is_that_of_plain_fits(signal, background, bins, rng):
    x, model = spectrum(signal, background, rng), fit_models.spectrum(10, background)
    result = hunt(np.histogram(x, bins, (0, 1)) if bins else x, method=fs.Toys(5), extra_terms=0)
    null = fs.fit(model, x, bins=bins, fixed={"n_s": 0}).minimum
    expected = [
        null - fs.fit(model, x, bins=bins, fixed={"mu": mu, "width": 0.02}).minimum for mu in GRID
    ]
    assert result.statistic == pytest.approx(max(expected), rel=1e-4, abs=2e-3)
    assert np.sqrt(result.q[:, 0]) == pytest.approx(np.sqrt(np.clip(expected, 0, None)), abs=0.06)


def test_importance_sampling_and_upcrossings_agree_with_plain_toys(rng):
    x = stats.truncexpon(2, scale=0.5).ppf(np.arange(0.5, 2000) / 2000)
    x = np.append(x, stats.norm(0.5, 0.02).ppf(np.arange(0.5, 42) / 42))
    plain, tilted = (hunt(x, method=method, rng=rng) for method in (fs.Toys(4000), fs.Tilted(0.07)))
    assert tilted.method == "tilted"
    for pvalue in (tilted.pvalue, plain.upcrossing_pvalue):
        assert pvalue == pytest.approx(
            plain.pvalue, abs=3.5 * np.hypot(plain.pvalue_error, tilted.pvalue_error)
        )
    assert 8 < tilted.trials_factor < 25


def test_a_far_tail_of_a_few_events_is_poissons():
    """With a known background and a box for a peak, q only counts the events in its bin."""
    flat = fs.Sum({"b": fs.Model(lambda x: 1.0, [(0, 1)])})
    counts, edges = np.array([0, 1, 0, 0, 9, 1, 0, 0, 1, 0]), np.linspace(0, 1, 11)
    known = fs.fit(flat, (counts, edges), fixed={"b": 5})
    options = {
        "width": 0.005,
        "positions": edges[1:] - 0.05,
        "shape": lambda x, at, w: np.abs(x - at) < w,
        "rng": 1,
        "extra_terms": 0,
    }
    result = fs.bump_hunt((counts, edges), known, **options)
    assert result.local_pvalue == pytest.approx(stats.poisson.sf(8, 0.5), rel=0.35)
    assert result.pvalue == pytest.approx(10 * stats.poisson.sf(8, 0.5), rel=0.35)
    assert result.upcrossing_pvalue is None
    assert "not to be trusted" in result.notes[0]


def test_scanning_the_width_costs_more_and_is_stored(rng):
    x = spectrum(70, 1500, rng)
    one, three = hunt(x), hunt(x, width=[0.01, 0.02, 0.04])
    assert three.q.shape == (25, 3)
    assert three.trials_factor > one.trials_factor
    assert three.upcrossing_pvalue is None or 0.7 < three.upcrossing_pvalue / three.pvalue < 2.5
    assert fs.Bump.from_json(three.to_json()).q.tolist() == three.q.tolist()
    assert "global" in three.plot().get_title()


def test_a_million_events(rng):
    result = hunt(spectrum(1500, 1_000_000, rng))
    assert result.position == pytest.approx(0.5, abs=0.026)
    assert result.n_signal == pytest.approx(1500, abs=1000)
    assert result.sigma < result.local_sigma


def test_the_upsilon_and_the_higgs(data):
    upsilon = fs.read(data / "cms/upsilon.csv", columns="M")
    result = fs.bump_hunt(upsilon, "exponential", width=0.08, domain=(9, 9.7), rng=1)
    assert (result.position, result.sigma) == pytest.approx((9.45, 10), abs=0.03)
    masses = fs.read(data / "cms/four-lepton/*.csv", columns="M", cut="105 < M < 180")
    result = fs.bump_hunt(masses, "polynomial:1", width=2, domain=(105, 180), rng=1)
    assert result.position == pytest.approx(125, abs=1.5)
    assert 1 < result.sigma < result.local_sigma < 4.5


def test_euler_characteristics_count_pieces_less_holes(rng):
    field = ndimage.gaussian_filter(rng.normal(size=(40, 30)), 1) * 8
    above = np.pad(field > 1, 1)
    holes = ndimage.label(~above, np.ones((3, 3)))[1] - 1
    assert euler_characteristics(field)[0] == ndimage.label(above)[1] - holes


@pytest.mark.parametrize("shape", [(120,), (40, 24)])
def test_scans_made_elsewhere(shape, rng):
    z = ndimage.gaussian_filter(
        rng.normal(size=(12_000, *shape)), (0, *[3] * len(shape)), mode="wrap"
    )
    toys, scan = (z / z.std()).clip(0) ** 2, np.full(shape, 0.0)
    scan.flat[7] = np.quantile(toys.reshape(len(toys), -1).max(axis=1), 0.99)
    result = fs.look_elsewhere(scan, toys[:200])
    assert (result.method, result.index[-1]) == ("asymptotic", 7)
    assert 0.007 < result.pvalue < 0.016
    assert fs.look_elsewhere(scan, toys).pvalue == pytest.approx(0.01, abs=2e-4)
    both_signs = fs.look_elsewhere(scan, (z[:200] / z.std()) ** 2)
    assert (both_signs.method, both_signs.upcrossing_pvalue) == ("sampled", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 0}, "width=0"),
        ({"positions": [2.0]}, "within the background's range"),
        ({"shape": lambda x, at, w: -x}, "not negative"),
        ({"domain": (0, 1)}, "named background"),
        ({"extra_terms": -1}, "extra_terms"),
        ({"method": fs.Permutation()}, "does not apply"),
    ],
)
def test_bad_input_names_the_cause(options, message, rng):
    with pytest.raises(fs.InputError, match=message):
        hunt(spectrum(0, 100, rng), **options)


def test_weights_are_refused(rng):
    with pytest.raises(fs.InputError, match="without weights"):
        hunt(fs.Sample(spectrum(0, 100, rng), weights=rng.random(100)))


def test_a_handful_of_events():
    options = {"width": 2, "domain": (100, 200), "method": fs.Toys(60), "rng": 1}
    result = fs.bump_hunt([120, 121, 122, 150], "exponential", **options)
    assert (result.position, result.statistic) == pytest.approx((121, result.q.max()))
    assert result.null_distribution.max() < 30


def test_a_range_beyond_the_cuts_is_refused(rng):
    x = fit_models.gamma().generate(5000, rng=rng)
    with pytest.raises(fs.InputError, match="narrow the range"):
        fs.bump_hunt(x[x > 0.2], "exponential", width=0.02, domain=(0.1, 1))


def test_ten_billion_counts(rng):
    name = "the right one, an exponential"
    data = backgrounds.spectrum(name, 1e10, rng, 1e6)
    result = backgrounds.hunt(name, data, method=fs.Toys(30), rng=rng)
    assert result.n_signal == pytest.approx(1e6, rel=0.15)
    assert result.n_failed == 0
    assert 3 < result.null_distribution.mean() < 7


def test_rounded_events_are_binned_in_whole_steps(rng):
    x = fit_models.slope().generate(1_000_000, rng=rng).round(2)
    result = fs.bump_hunt(x, "exponential", width=0.005, domain=(0, 1), method=fs.Toys(1))
    assert result.statistic < 4.5**2
