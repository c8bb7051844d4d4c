import numpy as np
import pytest
from scipy import stats

import fivesigma as fs


@pytest.mark.parametrize("size", [40, 1000])
def test_against_scipy(size, rng):
    x = rng.exponential(size=size)
    result = fs.bootstrap(x, np.var, n=20_000, cl=0.9, rng=1)
    for name, interval in (("percentile", result.percentile), ("BCa", result.bca)):
        expected = stats.bootstrap(
            (x,), np.var, n_resamples=20_000, confidence_level=0.9, method=name, rng=rng
        )
        assert interval == pytest.approx(
            tuple(expected.confidence_interval), abs=0.15 * result.error
        )
    assert result.error == pytest.approx(expected.standard_error, rel=0.03)
    assert result.bias == pytest.approx(-x.var() / size, abs=4 * result.error / 20_000**0.5)


def test_weights_against_the_delta_method(rng):
    x, w = rng.normal(size=2000), rng.uniform(-0.3, 2, 2000)
    expected = np.linalg.norm(w * (x - np.average(x, weights=w))) / w.sum()
    assert fs.bootstrap(fs.Sample(x, weights=w), np.average, rng=1).error == pytest.approx(
        expected, rel=0.06
    )
    with pytest.raises(fs.InputError, match="must take weights"):
        fs.bootstrap(fs.Sample(x, weights=w), lambda x: x.mean())


def test_groups_are_redrawn_whole(rng):
    x = rng.normal(size=200)
    repeated = fs.Sample(np.tile(x, 4), groups=np.tile(np.arange(200), 4))
    assert fs.bootstrap(repeated, np.mean, rng=1).variance == pytest.approx(
        fs.bootstrap(x, np.mean, rng=1).variance
    )


def test_a_statistic_with_several_values(rng):
    x = rng.normal(size=(400, 2)) * [1, 10]
    result = fs.bootstrap(x, lambda x: x.mean(axis=0), rng=1)
    assert result.error == pytest.approx(x.std(axis=0) / 20, rel=0.06)
    assert np.all(result.bca.lower < result.statistic)


def test_a_constant_sample_has_no_error():
    result = fs.bootstrap(np.ones(20), np.mean, rng=1)
    assert (result.error, result.bca) == (0, (1, 1))
    assert "may not cover" in repr(result)


def _ratio(x, y):
    return x.mean() / y.mean()


@pytest.mark.parametrize(("paired", "size"), [(False, 25), (False, 60), (True, 60)])
def test_several_samples_against_scipy(paired, size, rng):
    x = rng.exponential(size=60)
    y = x[:size] + rng.exponential(size=size)
    result = fs.bootstrap((x, y), _ratio, paired=paired, n=9999, cl=0.9, rng=rng)
    expected = stats.bootstrap((x, y), _ratio, paired=paired, confidence_level=0.9, rng=rng)
    assert result.statistic == _ratio(x, y)
    assert result.error == pytest.approx(expected.standard_error, rel=0.05)
    assert result.bca == pytest.approx(expected.confidence_interval, abs=0.2 * result.error)


def test_a_sequence_is_samples_or_rows_as_the_function_asks(rng):
    x, y = rng.normal(size=(2, 30))

    def error(data, statistic):
        return fs.bootstrap(data, statistic, n=99, rng=1).error

    assert error((x,), np.mean) == error([x], np.mean) == error(x, np.mean)
    assert error([list(x), list(y)], _ratio) == error((x, y), _ratio)
    assert error(list(zip(x, y, strict=True)), np.mean) == error(np.c_[x, y], np.mean)
    with pytest.raises(fs.InputError, match="same rows"):
        fs.bootstrap((x, y[1:]), _ratio, paired=True)


def test_weights_and_shared_ids_follow_their_samples(rng):
    x, weights = rng.random((2, 40))
    a, b = (fs.Sample(x[::k], weights=weights[::k], groups=np.arange(40)[::k]) for k in (1, -1))

    def gap(x, y, weights_a, weights_b):
        return x @ weights_a - y @ weights_b

    assert fs.bootstrap((a, b), gap, n=99, rng=rng).error < 1e-12
