"""Cross-fitted classifiers, and the two-sample test that one gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.pairing import check_weights, input_notes, paired_samples
from fivesigma.core.renderers import renderer
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on, spread
from fivesigma.core.summary import sigma_text
from fivesigma.core.tables import Rows, Tabulated
from fivesigma.gof.combination import Combination
from fivesigma.null.methods import Method
from fivesigma.selection.built_in import Scorer
from fivesigma.selection.folds import EVERY_FOLD, Folds, with_copies_grouped
from fivesigma.selection.learners import check_estimator, trained
from fivesigma.selection.populations import as_points
from fivesigma.selection.roc import Roc, roc
from fivesigma.twosample.call import Call
from fivesigma.twosample.univariate import of_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEWEST_IN_A_FOLD = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(Tabulated):
    """Call it on events for their scores; high is signal.

    `signal_scores` and `background_scores` are samples, each event scored by a model that never saw
    it. A new event gets one of those models too, so the efficiencies measured on them apply.
    """

    name: str
    signal_scores: Sample
    background_scores: Sample
    seed: int
    samples: tuple[Sample, Sample]
    folds: Folds
    models: list[Scorer]

    def __call__(self, events: Any) -> Floats:
        first = self.samples[0]
        return self.of_points(as_points(events, len(first.names), first.columns))

    def of_points(self, points: Floats) -> Floats:
        return _scored(self.models, points, self.folds.of(points))

    @cached_property
    def roc(self) -> Roc:
        curve = roc(self.signal_scores, self.background_scores)
        # With little to learn, what one fold's noise teaches shows again in the others, which
        # up to doubles the variance.
        pull = abs(curve.area - 0.5) / max(curve.area.error, 1e-300)
        return curve.inflated(1 + (3 / max(pull, 3)) ** 2)

    @cached_property
    def training_scores(self) -> list[tuple[Sample, Sample]]:
        """For signal and for background, one model's scores of its own events and of the others."""
        return [
            (
                _scores_of(self.models[0], sample, own != 0),
                _scores_of(self.models[0], sample, own == 0),
            )
            for sample, own in zip(self.samples, self.folds.homes, strict=True)
        ]

    @cached_property
    def overtraining(self) -> Result:
        """Does a model score the events that it was trained on unlike those that it never saw?"""
        parts = [
            replace(_of_scores(Call(*pair, None, False, Seed(self.seed))), test=name)
            for name, pair in zip(("signal", "background"), self.training_scores, strict=True)
        ]
        return replace(Combination.by_bonferroni(parts), test="Overtraining test")

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The scores of signal and background, for events that were and were not trained on."""
        axes: Axes = renderer("plot.selection", "plot_classifier")(self, ax=ax)
        return axes

    def table(self) -> tuple[str, Rows]:
        test = self.overtraining
        verdict = (
            "; it wastes some power, but the figures here are held out" if test.sigma > 3 else ""
        )
        rows = [("overtraining", sigma_text(test.log_pvalue, test.is_bound) + verdict)]
        rows += [("folds", str(len(self.models))), ("seed", str(self.seed))]
        rows += [("note", note) for note in input_notes(*self.samples)]
        return f"Classifier: {self.name}", self.roc.table()[1] + rows


def train_classifier(
    signal: Any,
    background: Any,
    estimator: Any = "trees",
    *,
    folds: int = 5,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Classifier:
    """Learn to tell signal from background, so that every score comes from an unseen event.

    `estimator` is "trees" (boosted), "network", "fisher", "quadratic", "histogram", or any object
    with scikit-learn's interface. The two samples count equally in training. Copies of an event,
    and groups, stay in one fold. Negative weights are smoothed into positive ones for training,
    and kept as they are for every figure.

    >>> generator = np.random.default_rng(0)
    >>> signal, background = generator.normal(size=(2, 5000, 3))
    >>> round(train_classifier(signal + 1, background, "fisher", rng=1).roc.area, 2)
    0.89
    """
    name = check_estimator(estimator)
    seed = Seed.of(rng)
    count = whole_number("folds", folds, 2, 100)
    samples = with_copies_grouped(*paired_samples(signal, background))
    split = _checked_split(samples, count, seed)
    homes = split.homes
    with running_on(executor, limit_threads=False):
        models = list(
            spread(
                lambda fold: _trained_without(estimator, samples, homes, fold, seed), range(count)
            )
        )
    first, second = (
        sample.with_columns({"score": _scored(models, sample.values, own)})
        for sample, own in zip(samples, homes, strict=True)
    )
    return Classifier(
        name=name,
        signal_scores=first,
        background_scores=second,
        seed=seed.value,
        samples=samples,
        folds=split,
        models=models,
    )


def classifier_test(
    a: Any,
    b: Any,
    *,
    estimator: Any = "trees",
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Can a classifier tell two samples apart? Good where there are many variables.

    It is trained on half the events, and its scores of the other half go to `ad_test`, whose
    options these are. So p is right however badly it was trained. `estimator` is as in
    `train_classifier`.

    >>> generator = np.random.default_rng(0)
    >>> a, b = generator.normal(size=(2, 1000, 20))
    >>> classifier_test(a + 0.3, b, estimator="fisher", rng=1).sigma > 5
    True
    """
    name, call = check_estimator(estimator), Call.checked(a, b, method, exchangeable, rng)
    samples = call.a, call.b
    homes = _checked_split(samples, 2, call.seed).homes
    with running_on(executor):
        model = _trained_without(estimator, samples, homes, 0, call.seed)
        first, second = (
            _scores_of(model, s, own == 0) for s, own in zip(samples, homes, strict=True)
        )
        result = _of_scores(replace(call, a=first, b=second))
    notes = (
        f"These events were held out; as many again trained the classifier ({name}).",
        *input_notes(*samples),
        *(each for each in result.notes if not each.startswith("p is above")),
    )
    return replace(
        result,
        test="Classifier test",
        columns=call.a.names,
        notes=tuple(dict.fromkeys(notes)),
        settings={**result.settings, "estimator": name},
    )


def _of_scores(call: Call) -> Result:
    """`ad_test`, less its checks of the input: equal scores are no sign of copies or rounding."""
    call = call.unweighted()
    return of_values(call, "ad", *call.one_variable())


def _checked_split(samples: tuple[Sample, Sample], count: int, seed: Seed) -> Folds:
    folds = Folds(*samples, count, seed)
    if min(np.bincount(own, minlength=count).min() for own in folds.homes) < _FEWEST_IN_A_FOLD:
        sizes = " and ".join(f"{len(sample):,}" for sample in samples)
        raise InputError(f"{sizes} events are too few to train on {count} folds; use more events.")
    return folds


def _trained_without(
    estimator: Any, samples: tuple[Sample, Sample], homes: list[Indices], fold: int, seed: Seed
) -> Scorer:
    first, second = (s.select(s.names, own != fold) for s, own in zip(samples, homes, strict=True))
    for sample in (first, second):
        check_weights(sample, "the events to train on")
    return trained(estimator, first, second, int(seed.numbered("training", fold).integers(2**31)))


def _scores_of(model: Scorer, sample: Sample, rows: Array) -> Sample:
    kept = sample.select(sample.names, rows)
    return kept.with_columns({"score": model(kept.values)})


def _scored(models: list[Scorer], points: Floats, folds: Indices) -> Floats:
    scores, is_shared = np.zeros(len(points)), folds == EVERY_FOLD
    for fold, model in enumerate(models):
        if (rows := (folds == fold) | is_shared).any():
            scores[rows] += model(points[rows])
    scores[is_shared] /= len(models)
    return scores
