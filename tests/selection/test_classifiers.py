import numpy as np
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fivesigma as fs


def correlated(rng, size=2000):
    return rng.normal(size=(size, 3)) @ rng.normal(size=(3, 3)) + 1, rng.normal(size=(2 * size, 3))


def test_fishers_direction_is_scikit_learns(rng):
    signal, background = correlated(rng)
    events, labels = np.vstack([signal, background]), np.arange(6000) < 2000
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(events, labels).coef_[0]
    assert fs.fisher_discriminant(signal + 1e8, background + 1e8).direction == pytest.approx(
        expected, rel=1e-6
    )
    theirs = (
        QuadraticDiscriminantAnalysis(priors=[0.5, 0.5])
        .fit(events, labels)
        .decision_function(events[:50])
    )
    assert fs.fisher_discriminant(signal, background, quadratic=True)(events[:50]) == pytest.approx(
        theirs, abs=0.02, rel=0.01
    )


def test_fisher_fails_where_only_the_widths_differ(rng):
    signal, background = rng.normal(size=(2, 5000, 2)) * [[[1]], [[3]]]
    areas = [
        fs.train_classifier(signal, background, name, rng=rng).roc.area
        for name in ("fisher", "quadratic")
    ]
    assert areas == pytest.approx([0.5, 0.9], abs=0.03)


def test_columns_are_matched_by_name_and_constraints_do_no_harm(rng):
    signal, background = (
        {"u": x[:, 0], "v": x[:, 1], "sum": x[:, 0] + x[:, 1], "one": x[:, 0] * 0}
        for x in correlated(rng)
    )
    found = fs.fisher_discriminant(signal, background)
    plain = fs.fisher_discriminant(*({"u": s["u"], "v": s["v"]} for s in (signal, background)))
    assert found(dict(reversed(signal.items()))) == pytest.approx(plain(signal), abs=1e-6)


@pytest.mark.parametrize(("name", "least"), [("fisher", 0.835), ("network", 0.92), ("trees", 0.93)])
def test_the_magic_telescope(data, name, least):
    table = fs.read(data / "magic/magic04.csv")
    signal, background = (table.select(table.names, table.text["class"] == label) for label in "gh")
    assert fs.train_classifier(signal, background, name, rng=1).roc.area >= least


def test_a_memorising_classifier_gains_nothing_and_is_caught(rng):
    signal, background = (np.tile(x, (2, 1)) for x in rng.normal(size=(2, 1000, 3)))
    found = fs.train_classifier(signal, background, DecisionTreeClassifier(), rng=rng)
    assert found.roc.area == pytest.approx(0.5, abs=0.05)
    assert found.overtraining.sigma > 5
    assert found(signal).tolist() == found.signal_scores.values[:, 0].tolist()
    assert found.plot().get_xlabel() == "score"


def test_groups_stay_in_one_fold(rng):
    events = rng.normal(size=(2, 500, 3)).repeat(4, axis=1) + 1e-3 * rng.normal(size=(2, 2000, 3))
    signal, background = (
        fs.Sample(x, groups=np.arange(2000) // 4 + 1000 * k) for k, x in enumerate(events)
    )
    found = fs.train_classifier(signal, background, KNeighborsClassifier(1), rng=rng)
    assert found.roc.area == pytest.approx(0.5, abs=0.07)
    assert found(signal).tolist() == found.signal_scores.values[:, 0].tolist()


@pytest.mark.parametrize(
    "estimator", ["trees", make_pipeline(StandardScaler(), LogisticRegression())]
)
def test_negative_weights_subtract(estimator, rng):
    """Dropping them, or their signs, would teach the classifier that y matters."""
    impostor = rng.normal([0, 3], size=(2, 4000, 2))
    events = np.vstack([rng.normal([1.5, 0], size=(4000, 2)), *impostor])
    signal = fs.Sample(events, weights=np.repeat([1, 1, -1], 4000))
    found = fs.train_classifier(signal, rng.normal(size=(4000, 2)), estimator, folds=2, rng=rng)
    pure = found(rng.normal([1.5, 0], size=(4000, 2))), found(rng.normal(size=(4000, 2)))
    assert fs.roc(*pure).area == pytest.approx(stats.norm.cdf(1.5 / 2**0.5), abs=0.035)


def test_an_estimator_without_weights_is_refused(rng):
    signal, background = correlated(rng)
    with pytest.raises(fs.InputError, match="no sample_weight"):
        fs.train_classifier(
            fs.Sample(signal, weights=rng.random(2000)), background, KNeighborsClassifier()
        )


def test_the_classifier_test_sees_a_correlation_and_no_overtraining(rng):
    a, b = rng.normal(size=(2, 3000, 6))
    assert fs.classifier_test(a, b, estimator=DecisionTreeClassifier(), rng=rng).sigma < 3.7
    a[:, 1] = 0.6 * a[:, 0] + 0.8 * a[:, 1]
    assert fs.classifier_test(a, b, rng=rng).sigma > 5
