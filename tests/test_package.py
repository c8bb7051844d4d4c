import doctest
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.datasets import toy_dalitz

PUBLIC = """
Asymptotic BestCut BinnedEstimate Bootstrap Box Bump Callbacks Classifier Combination Comparison
Conditional Coverage Cut DalitzPlot Discriminant Estimate Excess Files Fit FitError FitWarning
InputError Interval KResult Location Model Multiplier Performance Permutation Points Posterior
Region Result Roc Sample Sum Tilted Toys Uniformity ad_test barlow_weights best_cut bootstrap
bump_hunt calibrate check_uniform chi2_test classifier_test compare counting_test covariance_chi2
coverage cvm_test datasets density_region efficiency efficiency_in_bins energy_test
feldman_cousins_gaussian feldman_cousins_poisson fisher_discriminant fit gof_test hessian_interval
independence_test interval k_function kernels knn_test ks_test largest_pull_test
likelihood_ratio_test locate look_elsewhere merge named_background neyman_pearson pearson_test
performance permutation_test posterior prob profile_interval pull_test purity pvalue read roc sigma
stream_test subtract_sidebands tail_probability train_classifier watson_test weighted_histogram
weighted_yield wilks_test
"""


def test_the_public_names():
    assert fs.__all__ == PUBLIC.split()
    assert all(getattr(fs, name).__doc__ for name in fs.__all__)


def test_the_import_loads_nothing_heavy():
    code = "import sys, fivesigma; print({'numba', 'scipy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def dalitz_pvalue(ab, ac):
    edges = np.linspace(0.04, 0.81, 16)
    fine = np.linspace(0.04, 0.81, 3001)[:-1] + 0.77 / 6000
    x, y = np.meshgrid(fine, fine, indexing="ij")
    expected = (
        (toy_dalitz.density(x, y) * toy_dalitz.is_allowed(x, y))
        .reshape(15, 200, 15, 200)
        .sum((1, 3))
    )
    seen = np.histogram2d(ab, ac, [edges, edges])[0]
    filled = expected / expected.sum() * len(ab) > 10
    return stats.chisquare(
        seen[filled], expected[filled] * seen[filled].sum() / expected[filled].sum()
    ).pvalue


def test_the_toy_decays_follow_their_density():
    events = fs.datasets.dalitz(200_000, rng=1).values
    assert events.sum(axis=1) == pytest.approx(1.03)
    assert dalitz_pvalue(events[:, 0], events[:, 1]) > 1e-3


def test_the_toy_model_describes_the_public_sample(data):
    events = fs.read(data / "dalitz/sample1.txt").values
    assert dalitz_pvalue(events[:, 0], events[:, 2]) > 1e-3


@pytest.mark.parametrize("name", [name for name in PUBLIC.split() if name != "kernels"])
def test_the_examples_in_docstrings_run(name):
    item = fs.datasets.dalitz if name == "datasets" else getattr(fs, name)
    examples = doctest.DocTestFinder(recurse=False).find(item, name, extraglobs={"np": np})
    assert not any(doctest.DocTestRunner().run(example).failed for example in examples)
