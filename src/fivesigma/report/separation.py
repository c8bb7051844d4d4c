"""The report that compares classifiers."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from fivesigma.core.summary import sigma_text
from fivesigma.report import page
from fivesigma.selection.classifiers import Classifier

_COLUMNS = ("classifier", "ROC area", "efficiency at 1% contamination", "at 10%", "overtraining")


def write_report(
    classifiers: Sequence[Classifier],
    facts: Sequence[tuple[str, str]],
    path: str | os.PathLike[str],
) -> None:
    """The classifiers come best first."""
    title = (
        f"Best separation: {classifiers[0].name}, with a ROC area of {classifiers[0].roc.area:.3f}"
    )
    page.write_page(path, title, [page.tag("h1", title), *_parts(classifiers, facts)])


def _parts(classifiers: Sequence[Classifier], facts: Sequence[tuple[str, str]]) -> Iterator[str]:
    yield page.tag(
        "p", "Every figure comes from events that the classifier never saw. Intervals are at 68%."
    )
    yield page.table(map(_row, classifiers), _COLUMNS)

    def curves(ax: Any) -> None:
        for each in classifiers:
            each.roc.plot(label=each.name, ax=ax)

    yield page.tag("h2", "ROC curves")
    yield page.figure(
        curves, "What a cut on each score keeps of the signal and of the background.", (6.4, 4.4)
    )
    yield page.tag("h2", "Scores")
    yield page.grid(page.figure(each.plot, each.name, (4.6, 3.4)) for each in classifiers)
    yield page.tag("h2", "To repeat this")
    yield page.table(facts)


def _row(classifier: Classifier) -> tuple[str, ...]:
    curve, test = classifier.roc, classifier.overtraining
    figures = (curve.area, curve.efficiency_at(0.01), curve.efficiency_at(0.1))
    return classifier.name, *map(repr, figures), sigma_text(test.log_pvalue, test.is_bound)
