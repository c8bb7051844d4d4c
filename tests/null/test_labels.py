import numpy as np
import pytest
from scipy import stats

from fivesigma.null.labels import Relabelling, SignFlips

KEY = np.uint64(7)
SCHEMES = [Relabelling(np.arange(7) < 3), Relabelling(np.arange(12) < 2), SignFlips(5)]


def state_counts(labels, states, weights=None):
    codes = 2 ** np.arange(labels.size)
    known = np.sort(labels.every_state() @ codes)
    assert np.isin(states @ codes, known).all()
    return np.bincount(np.searchsorted(known, states @ codes), weights, len(known))


@pytest.mark.parametrize("labels", SCHEMES)
def test_every_state_is_equally_likely_before_and_after_a_move(labels):
    states = labels.draw(KEY, slice(0, 50_000))
    moved = (labels.moved(np.uint64(8), 0, states, 1.7, nearby) for nearby in (False, True))
    for each in (states, *moved):
        assert stats.chisquare(state_counts(labels, each)).pvalue > 1e-3


def test_a_tiny_share_is_spread_evenly():
    states = Relabelling(np.arange(1000) < 3).draw(KEY, slice(0, 20_000))
    assert (states.sum(axis=1) == 3).all()
    assert stats.chisquare(states.sum(axis=0, dtype=int)).pvalue > 1e-3


@pytest.mark.parametrize("labels", SCHEMES)
def test_weights_undo_the_tilt(labels, rng):
    count = 200_000
    fields = np.tile(rng.normal(0, 0.3, labels.size).astype(np.float32), (count, 1))
    states, log_weights = labels.draw_tilted(KEY, 0, fields)
    weights = np.exp(log_weights)
    sums, squares = (state_counts(labels, states, w) for w in (weights, weights**2))
    assert np.abs((sums - count / len(sums)) / np.sqrt(squares)).max() < 4.5
    assert (states @ fields[0]).mean() > labels.mean * fields[0].sum()


def test_a_draw_does_not_depend_on_its_batch():
    labels = Relabelling(np.arange(101) < 40)
    assert np.array_equal(labels.draw(KEY, slice(0, 30))[17:], labels.draw(KEY, slice(17, 30)))
