import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.null.mixture import ChiSquareMixture
from fivesigma.null.spectrum import find_spectrum
from fivesigma.null.statistic import Operator
from fivesigma.null.trials import log_union
from fivesigma.twosample.call import Call
from fivesigma.twosample.setup import set_up
from fivesigma.twosample.statistic import EnergyStatistic
from tests import reference

Gaussian = fs.kernels.Gaussian


@pytest.mark.parametrize("degrees", [1, 2, 7, 300, 1e5])
@pytest.mark.parametrize("p", [0.999, 0.6, 0.05, 3e-7, 1e-200])
def test_one_term_is_scipys_chi_square(degrees, p):
    mixture = ChiSquareMixture(np.array([3e-9]), np.array([float(degrees)]))
    value = 3e-9 * (stats.chi2.isf(p, degrees) - degrees)
    assert mixture.log_tail(value) == pytest.approx(np.log(p), abs=1e-4)


@pytest.mark.parametrize("value", [-9.0, -2.0, 0.0, 3.0, 80.0])
def test_terms_of_both_signs_give_an_asymmetric_laplace(value):
    mixture = ChiSquareMixture(np.array([1.5, -0.5]), np.array([2.0, 2.0]))
    shifted = value + 2
    exact = 0.75 * np.exp(-shifted / 3) if shifted >= 0 else 1 - 0.25 * np.exp(shifted)
    assert np.exp(mixture.log_tail(value)) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("width", [0.1, 1.0])
def test_lanczos_agrees_with_the_full_eigendecomposition(width, rng):
    matrix = reference.kernel_matrix(rng.normal(size=(900, 2)), Gaussian(width))
    matrix = reference.centred(matrix, np.full(900, 1 / 900))
    spectrum = find_spectrum(Operator(matrix.__matmul__, np.ones(900), np.ones(900), 0.0), 16, rng)
    exact = ChiSquareMixture(np.linalg.eigvalsh(matrix), np.ones(900))
    value = exact.value_at(15.0)
    assert abs(
        spectrum.mixture.log_tail(value) - exact.log_tail(value)
    ) < 0.02 + 3 * spectrum.error(value)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("dimensions", "width", "name"), [(2, 0.3, "fourier"), (4, 2.0, "landmark")]
)
def test_merging_or_thinning_events_keeps_the_tail(dimensions, width, name, weighted, rng):
    a, b = rng.normal(size=(2, 20_000, dimensions))
    b = fs.Sample(b, weights=rng.uniform(-0.3, 2, len(b))) if weighted else b
    statistic = EnergyStatistic(
        set_up(Call.checked(a, b, None, False, 1), Gaussian(width), "std", name)
    )
    shrunk, whole = (find_spectrum(statistic.operator(0, c), 32, rng) for c in (True, False))
    assert len(shrunk.vectors) < len(whole.vectors) / 2
    value = whole.mixture.value_at(15.0)
    difference = shrunk.mixture.log_tail(value) - whole.mixture.log_tail(value)
    assert abs(difference) < 3 * np.hypot(shrunk.error(value), whole.error(value))


def test_trials_of_independent_and_of_identical_members(rng):
    logs, degrees = np.log([0.01, 0.02, 0.03]), np.full(3, 1e6)
    assert np.exp(log_union(logs, np.eye(3), degrees, rng)) == pytest.approx(
        1 - 0.99 * 0.98 * 0.97, rel=0.01
    )
    assert np.exp(log_union(logs, np.ones((3, 3)), degrees, rng)) == pytest.approx(0.03, rel=0.03)


def test_the_default_takes_it_only_where_events_are_enough(rng):
    def result(n_a, n_b, width, **options):
        return fs.energy_test(
            rng.random((n_a, 2)), rng.random((n_b, 2)), kernel=Gaussian(width), **options
        )

    assert result(3000, 3000, 0.7).method == "asymptotic"
    assert result(1100, 1100, 0.005).method != "asymptotic"
    assert result(50, 20_000, 0.2).method != "asymptotic"
    assert "too few" in result(50, 20_000, 0.2, method=fs.Asymptotic()).notes[0]


def test_awkward_spectra_against_sampling(rng):
    for _ in range(150):
        count = rng.integers(1, 30)
        scales = rng.lognormal(0, rng.uniform(0, 4), count) * rng.choice([1, 1, -1], count)
        rest = np.abs(scales).max() * 10 ** rng.uniform(-7, -1)
        mixture = ChiSquareMixture(
            np.append(scales, rest), np.append(np.ones(count), 10 ** rng.uniform(0, 6))
        )
        draws = mixture.sample(10_000, rng)
        for p in (0.99, 0.9, 0.7, 0.5, 0.2, 0.01):
            found = np.exp(mixture.log_tail(np.quantile(draws, 1 - p)))
            assert abs(found - p) < 4.5 * np.sqrt(p * (1 - p) / len(draws))
