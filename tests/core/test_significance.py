import math

import pytest

import fivesigma as fs
from fivesigma.core.significance import format_from_log, log_from_sigma, sigma_from_log


def test_known_values():
    assert fs.sigma(1e-20) == pytest.approx(9.262, abs=5e-4)
    assert fs.pvalue(math.sqrt(9)) == pytest.approx(0.00135, abs=1e-6)
    assert fs.pvalue(2, two_sided=True) == pytest.approx(0.0455, abs=1e-4)
    assert fs.sigma([0.05, 1.0], two_sided=True) == pytest.approx([1.96, 0], abs=1e-3)


def test_forty_sigma_has_a_finite_logarithm():
    assert sigma_from_log(log_from_sigma(40)) == pytest.approx(40)
    assert format_from_log(log_from_sigma(40)) == "3.66e-350"


@pytest.mark.parametrize("p", [-0.1, 1.1, math.nan])
def test_non_probabilities_are_refused(p):
    with pytest.raises(fs.InputError, match="not a probability"):
        fs.sigma(p)
