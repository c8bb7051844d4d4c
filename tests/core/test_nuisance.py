import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import fivesigma as fs
from validation import fit_models


def sweights(seed):
    model = fit_models.spectrum(500, 3000)
    mass = model.generate(3500, rng=seed)
    return fs.barlow_weights(mass, fs.fit(model, mass))


@pytest.fixture(scope="module")
def weights():
    return sweights(1)


def error(weights):
    found = fs.weighted_yield(weights)
    return found.upper - found.lower


def in_place(change):
    def changed(w):
        change(own := w.copy())
        return own

    return changed


ORDER = np.random.default_rng(0).permutation(3500)
IS_KEPT = ORDER < 2000


@pytest.mark.parametrize(
    "same",
    [
        lambda w: np.concatenate([w[:1000], w[1000:]]),
        lambda w: np.hstack([w[~IS_KEPT], w[IS_KEPT]]),
        lambda w: np.append(w, np.zeros(5)),
        lambda w: w.astype(np.float32),
        lambda w: w.clip(-99, 99),
        lambda w: np.nan_to_num(w),
        lambda w: np.where(IS_KEPT, w, w.copy()),
        lambda w: np.take(w, ORDER),
        lambda w: np.flip(w),
        lambda w: w[:, None].ravel(),
        lambda w: w * w / w,
        lambda w: pd.Series(np.full(3500, 2.0)) * w / 2,
        lambda w: w * pd.Series(np.ones(3500)),
        lambda w: in_place(lambda own: own.__imul__(4))(w) / 4,
        lambda w: pickle.loads(pickle.dumps(copy.deepcopy(w))),
    ],
)
def test_the_same_weights_by_another_route_have_the_same_error(same, weights):
    assert error(np.asarray(weights)) < 0.95 * error(weights)
    assert error(same(weights)) == pytest.approx(error(weights), rel=1e-5)


@pytest.mark.parametrize(
    "cut",
    [
        lambda w: np.where(IS_KEPT, w, 0),
        lambda w: w * IS_KEPT,
        lambda w: np.delete(w, ~IS_KEPT),
        in_place(lambda own: own.__setitem__(~IS_KEPT, 0)),
    ],
)
def test_a_weight_of_zero_is_a_cut(cut, weights):
    assert error(cut(weights)) == pytest.approx(error(weights[IS_KEPT]))


def test_the_errors_of_two_fits_add_in_quadrature(weights):
    other = sweights(2)
    assert error(np.concatenate([weights, other])) == pytest.approx(
        np.hypot(error(weights), error(other)), rel=0.01
    )


@pytest.mark.parametrize(
    "changed",
    [
        lambda w: w.clip(-0.1, 1),
        lambda w: np.clip(w, -0.1, 1)[:100] * 2,
        lambda w: np.concatenate([w + 1, w]),
        lambda w: np.abs(w),
        lambda w: w**2,
        lambda w: w.round(1),
        lambda w: np.sort(w),
        lambda w: w.take(ORDER),
        in_place(np.ndarray.sort),
        in_place(lambda own: own.__iadd__(1)),
        in_place(lambda own: own.__setitem__(0, 5)),
    ],
)
def test_weights_that_the_fit_no_longer_describes_are_refused(changed, weights):
    with pytest.raises(fs.InputError, match="cannot follow"):
        fs.weighted_yield(changed(weights))
    assert error(np.asarray(changed(weights))) > 0


@pytest.mark.parametrize(
    "stored",
    [pd.Series, lambda w: pd.DataFrame({"w": w}), lambda w: pd.DataFrame({"x": ORDER}).assign(w=w)],
)
def test_pandas_does_not_drop_the_fit_in_silence(stored, weights):
    with pytest.warns(UserWarning, match="pandas drops"):
        stored(weights)


@pytest.mark.parametrize("test", [fs.compare, fs.energy_test, fs.ad_test, fs.chi2_test])
def test_the_tests_own_handling_of_weights_is_not_refused(test, weights, rng):
    y = rng.normal(size=3500)
    sample = fs.Sample(y, weights=weights * np.exp(y / 2))
    assert test(sample, rng.normal(0.5, size=1000), rng=rng).sigma < 4
