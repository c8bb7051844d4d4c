"""Inputs on which other tools have given wrong p-values, and inputs that must be refused."""

import numpy as np
import pytest

import fivesigma as fs
from fivesigma.kernels import Distance, Gaussian, Log
from tests import reference

KERNELS = [None, Gaussian(1), Log(), Distance()]


def test_p_is_never_zero(rng):
    result = fs.energy_test(rng.random(20), rng.random(20) + 100, method=fs.Permutation(50), rng=1)
    assert (result.pvalue, result.is_bound) == (1 / 51, True)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("size", [4, 300, 8000])
def test_ties_count(kernel, size):
    ones = np.ones(size)
    assert fs.energy_test(ones, np.append(ones[1:], 9), kernel=kernel, rng=1).pvalue == 1
    assert fs.energy_test(ones, ones, kernel=kernel, rng=1).pvalue == 1


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_rounding_does_not_break_ties(kernel):
    assert fs.energy_test([0.1, 0.2, 0.3], [0.3, 0.2, 0.1], kernel=kernel).pvalue == 1
    assert fs.energy_test([1] * 5, [2] * 5, kernel=kernel).pvalue == 2 / 252


@pytest.mark.parametrize("engine", ["dense", "fourier", "landmark"])
def test_ties_survive_single_precision(engine):
    a, b = (np.arange(900) < 12).astype(float), (np.arange(900) < 6).astype(float)
    result = fs.energy_test(
        a, b, kernel=Gaussian(1), method=fs.Permutation(4000), engine=engine, rng=1
    )
    assert abs(result.pvalue - 0.2355) < 4 * result.pvalue_error  # 0.095 if ties were lost


def test_a_sample_against_its_copy_earns_a_note(rng):
    a = rng.normal(size=(200, 2))
    result = fs.energy_test(a, a, rng=1)
    assert result.pvalue > 0.99
    assert "share no events" in result.notes[0]


def test_close_float32_values_stay_apart():
    a, b = np.float32([5279.6] * 3), np.float32([5279.7] * 3)
    value = fs.energy_test(a, b, kernel=lambda d: -(d**2), scale=None).statistic
    assert value == pytest.approx(0.01, rel=0.01)


def test_a_constant_column_is_left_out_and_a_tiny_one_stays(rng):
    a, b = ({"x": rng.normal(size=500), "flat": np.full(500, 14.62)} for _ in range(2))
    a["tiny"], b["tiny"] = rng.normal(1e-15, 1e-15, 500), rng.normal(0, 1e-15, 500)
    result = fs.energy_test(a, b, rng=1)
    assert "Left out as constant: flat." in result.notes
    assert result.sigma > 5


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("size", [400, 8000])
def test_an_outlier_hides_no_difference(kernel, size, rng):
    a, b = rng.normal(size=(2, size, 2))
    a[:, 0] += 20 / size**0.5
    b[0, 0] = 1e6
    assert fs.energy_test(a, b, kernel=kernel, rng=1).sigma > 5


def test_a_common_sentinel_or_the_largest_float_hides_no_difference(rng):
    a, b = rng.normal(size=(2, 500, 2))
    b[:, 0] += 0.6
    a[0, 1] = 3.4e38
    assert fs.energy_test(a, b, kernel=Distance(), rng=1).sigma > 5
    a[:100, 0] = b[:100, 0] = -999
    assert fs.energy_test(a, b, kernel=Gaussian(1), rng=1).sigma > 5


def test_a_kernel_that_reaches_no_neighbour_sees_nothing(rng):
    a, b = rng.normal(size=(2, 1500, 2))
    assert fs.energy_test(a, b, kernel=Gaussian(1e-9), rng=1).pvalue == 1
    assert fs.energy_test(a, b, kernel=np.zeros_like, rng=1).pvalue == 1


def test_the_smallest_samples(rng):
    a, b = rng.normal(size=(2, 2, 3))
    result = fs.energy_test(a, b, kernel=Log(), scale=None)
    assert result.statistic == pytest.approx(reference.energy(a, b, Log()))
    assert fs.energy_test(a, b).pvalue >= 1 / 3


X = np.arange(12.0).reshape(6, 2) ** 2


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (X, [], {}, "sample b: there are no events"),
        (X[:1], X, {}, "sample a has 1 event"),
        (X, X * [1, np.nan], {}, "sample b: column '1' has 6 NaN"),
        (X.T, X[:5].T, {}, "transpose"),
        (X, X.T, {}, "transpose"),
        (np.ones((2, 5000)), np.ones((2, 5000)), {}, "transpose"),
        ({"x": X[:, 0]}, {"y": X[:, 0]}, {}, r"only in a: \[x\]; only in b: \[y\]"),
        (X, fs.Sample(X, weights=[1, -1] * 3), {}, "sample b: the weights sum to 0"),
        (X, fs.Sample(X, weights=[-1] * 6), {}, "the sum must be positive"),
        (X, fs.Sample(X, weights=[1e6, 1, 1, 1, 1, 1]), {}, "leave 1 effective events"),
        (X, fs.Sample(X, groups=[1] * 6), {}, "same ID"),
        (X, fs.Sample(X, weights=[1, 2] * 3), {"method": fs.Permutation()}, "exchangeable=True"),
        (X, X, {"kernel": Gaussian}, "is not a kernel"),
        (X, X, {"kernel": []}, "lists 0 kernels"),
        (X, X, {"kernel": lambda d: 1.0}, "one value for each distance"),
        (X, X, {"kernel": lambda d: 1 / d}, "not finite at distance 0"),
        (X, X, {"kernel": lambda d: d, "engine": "fourier"}, "needs a built-in kernel"),
        (X, X, {"scale": [1, 2, 3]}, "each of the 2 columns"),
        (X, X, {"scale": 0}, "positive number"),
        (X, X, {"method": "permutation"}, "does not apply"),
        (X, X, {"engine": "gpu"}, "is unknown"),
        (X, X, {"rng": -1}, "out of range"),
        (np.arange(3e5), np.arange(3e5), {"engine": "dense"}, "up to 500,000 events"),
    ],
)
def test_bad_input_names_the_cause(a, b, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.energy_test(a, b, **options)


@pytest.mark.parametrize(
    ("make", "value"),
    [
        (Gaussian, 0),
        (Gaussian, np.nan),
        (Log, -1),
        (fs.Permutation, 0),
        (fs.Permutation, 1e12),
        (fs.Multiplier, 2.5),
        (fs.Tilted, 0),
    ],
)
def test_bad_settings_are_refused_at_once(make, value):
    with pytest.raises(fs.InputError, match="="):
        make(value)
