"""A result in words."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fivesigma.core.significance import format_from_log, sigma_from_log
from fivesigma.core.tables import Rows

if TYPE_CHECKING:
    from fivesigma.core.result import Result

_EVIDENCE_SIGMA = 3.0
_METHODS = {
    "exact": "exact",
    "sampled": "sampled, {:,} draws",
    "asymptotic": "asymptotic",
    "counted": "a count of stray events",
    "tilted": "tilted, {:,} draws",
    "splitting": "multilevel splitting, {:,} steps",
}


def result_rows(result: Result) -> Rows:
    scales = result.scales or (1.0,) * len(result.columns)
    used = [name for name, scale in zip(result.columns, scales, strict=True) if scale]
    engine = result.engine
    if engine and engine.startswith("landmark"):
        engine += f", which kept {result.kernel_kept:.2%} of the kernel"
    ndf = "" if result.ndf is None else f" for {result.ndf} degrees of freedom"
    rows = [
        *verdict_rows(result.log_pvalue, result.pvalue_error, result.is_bound),
        ("statistic", f"{result.statistic:.6g}{ndf}"),
        ("kernel", _kernel(result)),
        ("largest pull", _largest_pull(result)),
        ("effect size", effect_text(result)),
        ("events", events_text(result)),
        ("columns", ", ".join(used)),
        ("null", f"{result.null}; {_METHODS[result.method].format(result.n_draws)}"),
        ("engine", engine),
        ("seed", None if result.seed is None else str(result.seed)),
        *(("note", note) for note in result.notes),
    ]
    return [(label, text) for label, text in rows if text]


def verdict_rows(log_pvalue: float, error: float, is_bound: bool) -> Rows:
    value = format_from_log(log_pvalue)
    if is_bound:
        value = f"< {value} (a bound)"
    elif error and log_pvalue > -700:
        value += f" ± {error:.2g}"
    significance = sigma_text(log_pvalue, is_bound)
    remark = " (p is above 0.5)" if significance == "none" else ", one-sided"
    return [("p-value", value), ("significance", significance + remark)]


def sigma_text(log_pvalue: float, is_bound: bool) -> str:
    sigma = sigma_from_log(log_pvalue)
    return "none" if sigma < 0 else f"{'> ' if is_bound else ''}{sigma:.2f}σ"


def with_error(value: float, error: float) -> str:
    """Rounded to two digits of the error."""
    if not 0 < error < math.inf:
        return f"{value:.6g} ± {error:g}"
    return f"{rounded(value, error)} ± {rounded(error, error)}"


def rounded(value: float, error: float) -> str:
    if not (0 < error < math.inf and math.isfinite(value)):
        return f"{value:.6g}"
    decimals = 1 - math.floor(math.log10(error))
    if -5 < decimals < 8:
        return f"{round(value, decimals):.{max(decimals, 0)}f}"
    return f"{value:.{max(1, decimals + math.floor(math.log10(abs(value) or error)))}e}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.995 else f"{fraction:.0%}"


def effect_text(result: Result) -> str | None:
    if result.effect_size is None or result.effect_meaning is None:
        return None
    if is_noise(result.log_pvalue, result.effect_limit):
        size = f"under {percent(result.effect_limit or 0.0)}"
        return f"{result.effect_meaning.format(size)}, at 95% confidence"
    return result.effect_meaning.format(percent(result.effect_size))


def is_noise(log_pvalue: float, effect_limit: float | None) -> bool:
    """Whether to show the limit on an effect in place of its size."""
    return effect_limit is not None and sigma_from_log(log_pvalue) < _EVIDENCE_SIGMA


def events_text(result: Result) -> str | None:
    a, b = size_text(result.n_a, result.effective_n_a), size_text(result.n_b, result.effective_n_b)
    return f"a: {a}; b: {b}" if result.n_b else a if result.n_a else None


def _largest_pull(result: Result) -> str | None:
    if result.pulls is None or np.isnan(result.pulls).all():
        return None
    index = int(np.nanargmax(np.abs(result.pulls)))
    return f"{result.pulls.flat[index]:+.2f} in bin {index}, before any trials factor"


def _kernel(result: Result) -> str | None:
    if not result.scan:
        return result.kernel
    widths = [point.width for point in result.scan if point.width is not None]
    among = f"{len(result.scan)} kernels"
    if len(widths) == len(result.scan):
        among = f"{len(widths)} widths from {min(widths):.3g} to {max(widths):.3g}"
    return f"{result.kernel} saw most, of {among}; p includes the trials factor"


def size_text(count: int, effective: float) -> str:
    return f"{count:,}" if effective == count else f"{count:,} ({effective:,.0f} effective)"
