import signal as signals

import numpy as np
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.tree import DecisionTreeClassifier

import fivesigma as fs
from validation import classifiers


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


@pytest.mark.parametrize(
    ("kind", "estimator"),
    [(kind, "trees") for kind in classifiers.DIFFERENCES] + [("correlated", "network")],
)
def test_a_difference_that_no_single_cut_shows_is_found(kind, estimator, rng):
    a, b = classifiers.samples(kind, rng)
    assert fs.classifier_test(a, b, estimator=estimator, rng=rng).sigma > 5


def test_training_finds_one_correlation_among_skewed_and_useless_variables(rng):
    events = classifiers.samples("correlated", rng)
    a, b = (np.c_[np.exp(x), x[:, 9] > 0, x[:, 0] * 0] for x in events)
    ideal = fs.train_classifier(*(x[:, :2] for x in events), "quadratic", rng=rng).roc.area
    assert fs.train_classifier(a, b, folds=2, rng=rng).roc.area > ideal - 0.03


FOREST = RandomForestClassifier(3, max_depth=3)
SHUFFLED = KFold(2, shuffle=True)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(GaussianRandomProjection(2), LogisticRegression()),
        GridSearchCV(make_pipeline(FOREST), {"randomforestclassifier": [FOREST]}, cv=SHUFFLED),
        make_pipeline(RandomizedSearchCV(FOREST, {"max_depth": range(1, 9)}, n_iter=1, cv=2)),
    ],
)
def test_nested_estimators_are_seeded_and_get_the_weights(estimator, rng):
    events = rng.normal(size=(2, 400, 3))
    a = fs.Sample(events[0], weights=np.exp(events[0].sum(axis=1) / 2))
    first, second = (fs.train_classifier(a, events[1], estimator, folds=2, rng=1) for _ in "ab")
    assert first(events[1]).tolist() == second(events[1]).tolist()
    assert fs.roc(first.signal_scores, first.background_scores).area > 0.5
    assert FOREST.random_state is SHUFFLED.random_state is None


@pytest.mark.parametrize("estimator", ["network", GridSearchCV(MLPClassifier(), {"alpha": [1]})])
def test_ctrl_c_stops_a_network(estimator, rng, monkeypatch):
    monkeypatch.setattr(MLPClassifier, "_backprop", lambda *_: signals.raise_signal(signals.SIGINT))
    before = signals.signal(signals.SIGINT, signals.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fs.train_classifier(*rng.normal(size=(2, 100, 2)), estimator)
        assert signals.getsignal(signals.SIGINT) is signals.default_int_handler
    finally:
        signals.signal(signals.SIGINT, before)


@pytest.mark.parametrize("kind", classifiers.REPEATS)
def test_repeated_rows_are_calibrated(kind, rng):
    def test(a, b, rng):
        return fs.classifier_test(a, b, estimator="quadratic", method=fs.Multiplier(99), rng=rng)

    found = fs.calibrate(test, lambda rng: tuple(classifiers.repeated(kind, rng)), n=60, rng=rng)
    assert found.pvalue > 0.002
    assert not found.n_failed


def test_unequal_groups_do_not_cap_the_tail(rng):
    a, b = (x.repeat(rng.integers(1, 4, 1000), axis=0) for x in rng.normal(size=(2, 1000, 4)))
    assert fs.classifier_test(a + 0.4, b, rng=rng).sigma > 6


@pytest.mark.parametrize("has_groups", [False, True])
def test_an_event_in_both_samples_stays_in_one_fold(has_groups, rng):
    """Else the copy that is held out is scored as the other sample's, which is a difference."""
    events = rng.normal(size=(1000, 3)).repeat(2, axis=0)
    a = fs.Sample(events, groups=np.arange(2000) // 4 if has_groups else None)
    assert fs.classifier_test(a, events, estimator=DecisionTreeClassifier(), rng=rng).sigma < 3


def test_copies_are_not_memorised_however_many(rng):
    signal, background = rng.normal(size=(2, 90, 3)).repeat(30, axis=1)
    found = fs.train_classifier(signal, background, DecisionTreeClassifier(), rng=rng)
    assert abs(found.roc.area - 0.5) < 3 * found.roc.area.error < 0.25
    assert found(signal).tolist() == found.signal_scores.values[:, 0].tolist()


def test_the_best_cut_does_not_judge_itself_on_copies(rng):
    signal, background = rng.normal(size=(2, 200, 5)).repeat(10, axis=1)
    best = fs.best_cut(signal, background, n_signal=100, n_background=100, cl=0.999, rng=rng)
    assert best.efficiency.lower < best.contamination.upper


def test_event_numbers_are_not_learnt(rng):
    signal, background = (
        {"eventNumber": np.arange(500) + 500 * k, "x": x + k, "y": y}
        for k, (x, y) in enumerate(rng.normal(size=(2, 2, 500)))
    )
    assert fs.classifier_test(signal, background, estimator="fisher", rng=rng).columns == ("x", "y")
    region = fs.neyman_pearson(signal, background, 0.1, rng=rng)
    assert fs.performance(region, signal, background).contamination == pytest.approx(0.61, abs=0.15)
