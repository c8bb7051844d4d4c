import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import fivesigma as fs
from validation import fit_models

X, Y = np.random.default_rng(0).normal([[[1, 0]], [[0, 0]]], size=(2, 300, 2))
LAWS = stats.norm(1), stats.norm()


def response(momenta):
    return stats.norm(momenta)


def falling(x):
    return np.exp(-x)


def is_high(events):
    return events > 0


# Each call, and events for what it returns.
CALLABLES = {
    "laws": (lambda: fs.neyman_pearson(*LAWS, 0.1), X[:, 0]),
    "several": (lambda: fs.neyman_pearson(LAWS[0], [LAWS[1], stats.norm(3)], 0.1), X[:, 0]),
    "counts": (lambda: fs.neyman_pearson(stats.poisson(5), stats.poisson(2), 0.1), range(9)),
    "samples": (lambda: fs.neyman_pearson(X[:, 0], Y[:, 0], 0.1), X[:, 0]),
    "tables": (lambda: fs.neyman_pearson(X, Y, 0.1), X),
    "models": (lambda: fs.density_region(fit_models.slope(), 0.1), X[:, 0]),
    "function": (lambda: fs.density_region(falling, 0.1, domain=(0, 3)), X[:, 0]),
    "neighbours": (lambda: fs.density_region(X, 0.1), Y),
    "response": (lambda: fs.density_region(fs.Conditional(response, X[:, 1]), 0.1), Y),
    "slices": (lambda: fs.density_region(fs.Conditional(*X.T), 0.1), Y),
    "joined": (lambda: ~fs.Cut(1) & is_high, X[:, 0]),
    "fisher": (lambda: fs.fisher_discriminant(X, Y), Y),
    "network": (lambda: fs.train_classifier(X, Y, "network", folds=2), Y),
    "histogram": (lambda: fs.train_classifier(X, Y, "histogram", folds=2), Y),
    "estimator": (lambda: fs.train_classifier(X, Y, LogisticRegression(), folds=2), Y),
}
RESULTS = {
    "performance": lambda: fs.performance(fs.neyman_pearson(*LAWS, 0.1), X[:, 0], LAWS[1]),
    "best_cut": lambda: fs.best_cut(X, Y, n_signal=10, n_background=100),
    "roc": lambda: fs.roc(X[:, 0], LAWS[1]),
    "tail": lambda: fs.tail_probability(1.0, X[:, 0]),
    "efficiencies": lambda: fs.efficiency_in_bins(X[:, 0] > 1, X[:, 1], bins=3),
    "classifier": lambda: fs.train_classifier(X, Y, "fisher"),
    "test": lambda: fs.classifier_test(X, Y, estimator="fisher"),
    "bootstrap": lambda: fs.bootstrap(X, np.mean, n=99),
    "uniformity": lambda: fs.check_uniform(np.linspace(0, 1, 50)),
}


@pytest.mark.parametrize("name", CALLABLES)
def test_regions_and_scores_work_after_pickling(name):
    call, events = CALLABLES[name]
    made = call()
    expected = made(events)
    assert np.ptp(expected.astype(float)) > 0
    assert pickle.loads(pickle.dumps(made))(events).tolist() == expected.tolist()


@pytest.mark.parametrize("name", RESULTS)
def test_results_read_the_same_after_pickling(name):
    result = RESULTS[name]()
    text = repr(result)
    assert repr(pickle.loads(pickle.dumps(result))) == text


def test_a_posterior_keeps_its_errors():
    result = fs.posterior(dict(zip("sb", LAWS, strict=True)), "fit", readings=X[:, 0] - 0.5)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.errors["s"].tolist() == result.errors["s"].tolist()
    assert copy.priors["s"].error == result.priors["s"].error > 0
