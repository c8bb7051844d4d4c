"""A result in words."""

from typing import TYPE_CHECKING

from fivesigma.core.significance import format_from_log
from fivesigma.core.tables import Rows

if TYPE_CHECKING:
    from fivesigma.core.result import Result

_METHODS = {
    "exact": "exact, over all {:,} possibilities",
    "sampled": "sampled, {:,} draws",
    "asymptotic": "asymptotic, from the kernel's eigenvalues",
    "tilted": "tilted, {:,} draws",
    "splitting": "multilevel splitting, {:,} steps",
}


def result_rows(result: "Result") -> Rows:
    used = [name for name, scale in zip(result.columns, result.scales, strict=True) if scale]
    rows = [
        ("p-value", _pvalue(result)),
        ("significance", _significance(result)),
        ("statistic", f"{result.statistic:.6g}"),
        ("kernel", _kernel(result)),
    ]
    if result.effect_size is not None:
        size = f"{100 * result.effect_size:.2g}%" if result.effect_size < 0.995 else "100% or more"
        rows.append(("effect size", f"the densities differ by {size} (rms) at this width"))
    engine = result.engine
    if engine == "landmark":
        engine += f", which kept {result.kernel_kept:.2%} of the kernel"
    a, b = _size(result.n_a, result.effective_n_a), _size(result.n_b, result.effective_n_b)
    rows += [
        ("events", f"a: {a}; b: {b}"),
        ("columns", ", ".join(used) or "none that varies"),
        ("null", f"{result.null}; {_METHODS[result.method].format(result.n_draws)}"),
        ("engine", engine),
        ("seed", str(result.seed)),
    ]
    return rows + [("note", note) for note in result.notes]


def _pvalue(result: "Result") -> str:
    value = format_from_log(result.log_pvalue)
    if result.is_bound:
        return f"< {value} (a bound)"
    if not result.pvalue_error or result.log_pvalue < -700:
        return value
    return f"{value} ± {result.pvalue_error:.2g}"


def _significance(result: "Result") -> str:
    if result.pvalue > 0.5:
        return "none (p is above 0.5)"
    return f"{'> ' if result.is_bound else ''}{result.sigma:.2f}σ, one-sided"


def _kernel(result: "Result") -> str:
    if not result.scan:
        return result.kernel
    widths = [point.width for point in result.scan if point.width is not None]
    among = f"{len(result.scan)} kernels"
    if len(widths) == len(result.scan):
        among = f"{len(widths)} widths from {min(widths):.3g} to {max(widths):.3g}"
    return f"{result.kernel} saw most, of {among}; p includes the trials factor"


def _size(count: int, effective: float) -> str:
    return f"{count:,}" if effective == count else f"{count:,} ({effective:,.0f} effective)"
