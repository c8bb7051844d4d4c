import dataclasses
import json
import pickle

import numpy as np
import pytest

import fivesigma as fs


@pytest.fixture
def samples(rng):
    return rng.normal(size=(2, 60, 2))


def test_json_and_pickle_keep_everything(samples):
    result = fs.energy_test(*samples)
    for copy in (fs.Result.from_json(result.to_json()), pickle.loads(pickle.dumps(result))):
        assert copy.to_json() == result.to_json()
        assert (copy.scan, copy.notes, copy.sigma) == (result.scan, result.notes, result.sigma)


def test_the_stored_seed_repeats_the_call(samples):
    for rng in (None, np.random.default_rng(5)):
        result = fs.energy_test(*samples, rng=rng)
        again = fs.energy_test(*samples, rng=json.loads(result.to_json())["seed"])
        assert again.to_json() == result.to_json()


def test_json_is_valid_at_p_of_one():
    text = fs.energy_test([1, 1, 1, 1], [1, 1, 1, 9]).to_json()
    assert json.loads(text, parse_constant=pytest.fail)["sigma"] is None
    assert fs.Result.from_json(text).pvalue == 1


def test_other_json_is_refused():
    with pytest.raises(fs.InputError, match="upgrade fivesigma"):
        fs.Result.from_json('{"format_version": 99}')
    with pytest.raises(fs.InputError, match="not the JSON"):
        fs.Result.from_json("[1]")


def test_it_is_frozen(samples):
    result = fs.energy_test(*samples)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.pvalue = 0
    with pytest.raises(ValueError, match="read-only"):
        result.null_distribution[0] = 0


def test_the_table_says_how_p_was_got(samples):
    text = repr(fs.energy_test(samples[0], samples[1] + 9, method=fs.Permutation(50)))
    assert "< 0.0196 (a bound)" in text
    assert "> 2.06σ, one-sided" in text
    assert "permutation; sampled, 50 draws" in text


def test_names_stay_text(samples):
    a, b = ({"<script>": x[:, 0], "\x1b[31m": x[:, 1]} for x in samples)
    result = fs.energy_test(a, b)
    assert "&lt;script&gt;" in result._repr_html_()
    assert "<script>" not in result._repr_html_()
    assert "\x1b" not in repr(result)
