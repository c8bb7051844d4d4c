import numpy as np
import pytest
from scipy import stats

import fivesigma as fs


@pytest.mark.parametrize("compare", ["shape", "rate"])
def test_one_bad_bin_among_many_is_found(compare, rng):
    means = np.full((40, 50), 100.0)
    counts = rng.poisson(means)
    counts[3, 4] = 180
    assert fs.pearson_test(counts, means, compare=compare, rng=rng).sigma < 5
    result = fs.pull_test(counts, means, compare=compare, rng=rng)
    assert result.sigma > 5
    assert result.pulls[3, 4] == result.statistic


@pytest.mark.parametrize("kind", ["law", "fit", "sample"])
def test_gof_test_finds_a_narrow_peak_by_its_pull(kind, rng):
    x = np.append(rng.normal(size=5000), rng.normal(1, 0.001, 120))
    model = {"law": stats.norm(), "fit": fs.fit(stats.norm, x), "sample": rng.normal(size=50_000)}
    assert fs.gof_test(x, model[kind], test="largest_pull", bins=100, rng=rng).sigma > 5


@pytest.mark.parametrize("offset", [1, 10])
def test_agreement_that_is_too_good_is_noted(offset):
    means = np.full(20, 100)
    counts = means + offset * (-1) ** np.arange(20)
    for result in (
        fs.pearson_test(counts, means, compare="rate"),
        fs.covariance_chi2(counts, means, means),
    ):
        assert any("above 0.99" in note for note in result.notes) == (offset == 1)
