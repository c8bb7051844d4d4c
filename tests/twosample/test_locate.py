import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import fivesigma as fs
from fivesigma.kernels import Gaussian, Log
from tests import reference


@pytest.mark.parametrize("kernel", [Gaussian(0.5), Log()], ids=repr)
@pytest.mark.parametrize("sizes", [(40, 90), (90, 40)])
def test_contributions_are_williams(kernel, sizes, rng):
    a, b = (rng.normal(size=(n, 2)) for n in sizes)
    matrix = reference.kernel_matrix(np.vstack([a, b]), kernel)
    location = fs.locate(a, b, kernel=kernel, scale=None, rng=1)
    assert location.contributions == pytest.approx(
        reference.shares(matrix, np.arange(130) < len(a))
    )


def test_weighted_contributions_sum_to_the_statistic(rng):
    a, b = rng.normal(size=(2, 100, 2))
    b = fs.Sample(b, weights=rng.uniform(-0.2, 1, 100))
    assert fs.locate(a, b, kernel=Log()).statistic == pytest.approx(
        fs.energy_test(a, b, kernel=Log()).statistic
    )


@pytest.mark.parametrize(
    ("n_a", "n_b", "weighted"),
    [(800, 800, False), (1500, 500, False), (800, 800, True), (40_000, 40_000, False)],
)
def test_a_bump_is_marked_for_the_right_sample(n_a, n_b, weighted, rng):
    a, b = rng.random((n_a, 2)), rng.random((n_b, 2))
    count = int(3 * n_b**0.5)
    b[:count] = rng.normal(0.3, 0.02, (count, 2))
    b = fs.Sample(b, weights=rng.uniform(0.5, 1.5, n_b)) if weighted else b
    location = fs.locate(a, b, kernel=[Gaussian(0.1), Gaussian(1)], rng=1)
    bump = slice(n_a, n_a + count)
    assert np.mean((location.bands * location.excess)[bump] == -3) > 0.8
    is_far = np.linalg.norm(location.values - 0.3, axis=1) > 0.2
    assert np.mean(location.bands[is_far] >= 2) < 0.01


def test_a_true_null_is_marked_at_the_stated_rate(rng):
    options = {"method": fs.Permutation(99), "rng": rng}
    marked = sum(
        fs.locate(*rng.normal(size=(2, 50, 2)), **options).pvalue <= 0.2 for _ in range(300)
    )
    assert stats.binomtest(marked, 300, 0.2).pvalue > 1e-3


def test_identical_events_are_not_marked():
    assert fs.locate(np.ones(200), np.ones(200), rng=1).bands.max() == 0


def test_the_plot_shows_every_event_and_names_as_text(rng):
    a, b = (
        {name: rng.normal(size=300) for name in ("$x_1", "noise", r"$\bad{$")} for _ in range(2)
    )
    a["$x_1"] += 1
    a[r"$\bad{$"] += 1
    location, figure = fs.locate(a, b, rng=1), Figure()
    ax = location.plot(ax=figure.subplots())
    figure.draw_without_rendering()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$x_1", r"$\bad{$")
    assert sum(len(points.get_offsets()) for points in ax.collections) == 600
    assert location.plot(y="noise", ax=Figure().subplots()).get_ylabel() == "noise"
    with pytest.raises(fs.InputError, match="no column 'pt'"):
        location.plot("pt")
