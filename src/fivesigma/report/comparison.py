"""The report of a comparison."""

import json
import os
from collections.abc import Iterator

from fivesigma.comparing.comparison import Comparison, Variable
from fivesigma.core.progress import progress
from fivesigma.core.significance import format_from_log
from fivesigma.core.summary import sigma_text
from fivesigma.plot.style import WIDE
from fivesigma.report import page

_MAX_PLOTS = 60
_COLUMNS = ("variable", "significance", "corrected p", "effect size", "shift of the mean", "test")


def write_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    page.write_page(path, _headline(comparison), list(_parts(comparison)))


def _headline(comparison: Comparison) -> str:
    if comparison.sigma < 3:
        where = " in the shared columns" * bool(comparison.unmatched)
        return f"No significant difference{where} (p = {comparison.pvalue:.2g})"
    strength = "The samples differ" if comparison.sigma >= 5 else "Evidence that the samples differ"
    return f"{strength}: {sigma_text(comparison.log_pvalue, comparison.is_bound)}"


def _parts(comparison: Comparison) -> Iterator[str]:
    yield page.tag("h1", _headline(comparison))
    yield page.table([*comparison.summary_rows(), *(("note", note) for note in comparison.notes)])
    yield page.tag("h2", "Variables")
    yield page.tag(
        "p",
        "Most significant first, corrected for their number. The effect size is how much more of "
        "one sample than of the other a cut on that variable can keep; below 3σ, its upper limit "
        "at 95% confidence is shown. The shift is a − b.",
    )
    yield page.table(map(_row, comparison.variables), _COLUMNS)
    yield page.tag("h2", "Histograms")
    yield page.tag(
        "p", "Both samples are scaled to a sum of 1. The end bins hold what lies beyond them."
    )
    shown = comparison.variables[:_MAX_PLOTS]
    with progress("Drawing", len(shown)) as advance:
        figures = []
        for variable in shown:
            caption = f"{variable.name}: {sigma_text(variable.log_pvalue, variable.is_bound)}"
            figures.append(page.figure(variable.plot, caption, (4.6, 3.8)))
            advance(1)
    yield page.grid(figures)
    if (joint := comparison.joint) is not None:
        yield page.tag("h2", "The joint test")
        yield page.table(joint.table()[1])
        if len(joint.null_distribution):
            yield page.figure(
                joint.plot, "The null distribution, before any trials factor.", (6, 3.4)
            )
    if (location := comparison.location) is not None:
        yield page.tag("h2", "Where they differ")
        caption = (
            "The bands are global: with no real difference, 5% of such maps show any event at 2σ."
        )
        yield page.figure(location.plot, caption, WIDE)
    yield page.tag("h2", "To repeat this")
    settings = {"fivesigma": comparison.version, "seed": comparison.seed, **comparison.settings}
    yield page.table(
        (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for name, value in settings.items()
    )


def _row(variable: Variable) -> tuple[str, ...]:
    return (
        variable.name,
        sigma_text(variable.log_pvalue, variable.is_bound),
        "< " * variable.is_bound + format_from_log(variable.log_pvalue),
        variable.effect_text,
        "" if variable.shift is None else f"{variable.shift:+.2g} std",
        variable.result.test,
    )
