"""The statistic against outside values, and its invariances."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import fivesigma as fs
from fivesigma.kernels import Distance, Gaussian, Log
from tests import reference

ONE_DRAW = {"scale": None, "method": fs.Permutation(1)}


@pytest.fixture
def samples(rng):
    return rng.normal(size=(130, 3)), rng.normal(0.15, 1, size=(90, 3))


@pytest.mark.parametrize(
    ("rows", "width", "value", "low", "high"),
    [
        (10_000, 0.054, 1.34645e-5, 0.20, 0.24),
        (50_000, 0.1, 2.35796e-5, 0.0027 * 0.88, 0.0027 * 1.12),
        (50_000, 0.2, 4.56006e-5, 0.00063 * 0.88, 0.00063 * 1.12),
        (50_000, 0.5, 2.2991e-5, 0.0061 * 0.88, 0.0061 * 1.12),
    ],
)
def test_against_barter_burr_and_parkes(data, rows, width, value, low, high):
    a, b = (fs.read(data / f"dalitz/sample{n}.txt").values[:rows, :3] for n in (1, 2))
    result = fs.energy_test(a, b, kernel=Gaussian(width), scale=None, rng=1)
    assert result.statistic == pytest.approx(value, rel=1e-5)
    assert low < result.pvalue < high


def test_against_r(data):
    events = fs.read(data / "cms/zmumu.csv", columns=["pt1", "eta1", "M"]).values
    a, b = events[:400], events[400:1000]
    value = fs.energy_test(a, b, kernel=Distance(), **ONE_DRAW).statistic
    diagonal = pdist(a).mean() / 400 + pdist(b).mean() / 600
    assert (2 * value + diagonal) * 400 * 600 / 1000 == pytest.approx(9.82052447568, rel=1e-10)


def test_against_pted_and_dcor(samples):
    import dcor
    from pted import pted

    value = fs.energy_test(*samples, kernel=Distance(), **ONE_DRAW).statistic
    assert pted(*samples, permutations=5, return_all=True)[0] == pytest.approx(
        2 * value * 130 * 90 / 220
    )
    assert dcor.energy_distance(*samples, estimation_stat="u_statistic") == pytest.approx(2 * value)


@pytest.mark.parametrize("kernel", [Gaussian(0.5), Log(0.01), Distance(), lambda d: 1 / (1 + d)])
def test_against_the_definition(samples, kernel):
    value = fs.energy_test(*samples, kernel=kernel, **ONE_DRAW).statistic
    assert value == pytest.approx(reference.energy(*samples, kernel), rel=1e-10)


def test_a_users_kernel_may_be_infinite_for_an_event_with_itself(samples):
    result = fs.energy_test(*samples, kernel=lambda d: 1 / d, scale=None, rng=1)
    assert result.statistic == pytest.approx(reference.energy(*samples, lambda d: 1 / (d + 1e-300)))


def test_the_default_scale_is_the_pooled_deviation(samples):
    deviations = np.vstack(samples).std(axis=0)
    expected = reference.energy(*(x / deviations for x in samples), Log())
    for scale in ("std", deviations, dict(zip("012", deviations, strict=True))):
        assert fs.energy_test(*samples, kernel=Log(), scale=scale).statistic == pytest.approx(
            expected
        )


@pytest.mark.parametrize("sizes", [(5, 6), (9, 3)])
def test_enumeration_against_the_definition(sizes, rng):
    a, b = (rng.normal(size=(n, 2)) for n in sizes)
    values = reference.every_statistic(a, b, Log())
    result = fs.energy_test(a, b, kernel=Log(), scale=None)
    assert (result.method, result.pvalue_error) == ("exact", 0)
    assert result.pvalue == np.mean(values >= values[0] - 1e-12)
    assert np.sort(result.null_distribution) == pytest.approx(np.sort(values))


def test_a_tiny_sample_is_summed_pair_by_pair_to_the_same_values(rng, monkeypatch):
    a, b = rng.normal(size=(12, 2)), rng.normal(size=(1500, 2))
    options = {"kernel": Log(), "method": fs.Permutation(200), "rng": 1}
    by_pairs = fs.energy_test(a, b, **options)
    monkeypatch.setattr("fivesigma.pairs.engine.Engine.pair_cost", np.inf)
    by_tiles = fs.energy_test(a, b, **options)
    assert by_pairs.null_distribution == pytest.approx(by_tiles.null_distribution, abs=1e-6)
    assert by_pairs.pvalue == by_tiles.pvalue


@pytest.mark.parametrize(
    "change", [lambda x: x * [1, 1000, 1], lambda x: x + np.array([0, 1e9, 0]), lambda x: x * 1e-15]
)
def test_units_and_origin_do_not_matter(samples, change):
    plain, changed = fs.energy_test(*samples, rng=1), fs.energy_test(*map(change, samples), rng=1)
    assert changed.statistic == pytest.approx(plain.statistic, rel=1e-5)
    assert changed.pvalue == pytest.approx(plain.pvalue, rel=1e-3)


def test_row_order_and_swapping_leave_the_statistic(samples):
    a, b = samples
    values = [fs.energy_test(*pair, kernel=Log()).statistic for pair in ((a, b), (b, a[::-1]))]
    assert values[0] == pytest.approx(values[1])


def test_columns_are_matched_by_name(samples):
    a, b = (pd.DataFrame(x, columns=["x", "y", "z"]) for x in samples)
    assert (
        fs.energy_test(a, b[["z", "x", "y"]], rng=1).to_json()
        == fs.energy_test(a, b, rng=1).to_json()
    )


@pytest.mark.parametrize("engine", ["dense", "fourier", "landmark"])
def test_batches_and_threads_change_no_draw(samples, engine, monkeypatch):
    options = {"kernel": Gaussian(1), "method": fs.Permutation(300), "engine": engine, "rng": 4}
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first = fs.energy_test(*samples, **options)
    monkeypatch.setattr("fivesigma.pairs.engine.Engine.batch_values", 7 * 220)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    second = fs.energy_test(*samples, **options)
    assert second.pvalue == first.pvalue
    assert second.null_distribution == pytest.approx(first.null_distribution, abs=1e-7)
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_a_scan_finds_the_width_and_pays_for_its_trials(rng):
    a, b = rng.random((2, 800, 2))
    a[:30] = rng.normal(0.5, 0.01, (30, 2))
    result = fs.energy_test(a, b, rng=1)
    assert result.width < 0.3
    assert result.pvalue > fs.energy_test(a, b, kernel=Gaussian(result.width), rng=1).pvalue
    assert sum(point.share for point in result.scan) == pytest.approx(1)


def test_the_effect_size_is_the_relative_difference_of_the_densities(rng):
    a, b = (rng.random(100_000) < share for share in (0.55, 0.45))
    assert fs.energy_test(a, b, kernel=Gaussian(0.1), rng=1).effect_size == pytest.approx(
        0.2, abs=0.02
    )


@pytest.mark.parametrize(("sizes", "points"), [((40, 40), None), ((6, 120), None), ((40, 40), 4)])
def test_p_is_uniform_under_the_null(sizes, points, rng):
    def pvalue():
        a, b = (
            rng.integers(points, size=(n, 2)) if points else rng.normal(size=(n, 2)) for n in sizes
        )
        return fs.energy_test(a, b, method=fs.Permutation(99), rng=rng).pvalue

    assert stats.binomtest(sum(pvalue() <= 0.2 for _ in range(300)), 300, 0.2).pvalue > 1e-3
