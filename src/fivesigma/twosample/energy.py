"""The energy test."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fivesigma.core.result import Result, ScanPoint
from fivesigma.core.seeds import RngLike
from fivesigma.core.significance import sigma_from_log
from fivesigma.core.threads import workers
from fivesigma.core.version import __version__
from fivesigma.null.methods import Method
from fivesigma.null.solve import Verdict, solve
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample.setup import KernelChoice, Setup, set_up
from fivesigma.twosample.statistic import EnergyStatistic


def energy_test(
    a: Any,
    b: Any,
    *,
    kernel: KernelChoice = None,
    scale: ScaleLike = "std",
    method: Method | None = None,
    engine: EngineName | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
) -> Result:
    """Do two samples come from the same distribution?

    Compares shapes, not totals, and assumes independent events (or groups of them).
    Aslan and Zech, NIM A537 (2005) 626; Williams, Phys. Rev. D 84 (2011) 054015.

    Args:
        a, b: Anything that `Sample` takes, or a `Sample` with weights and groups.
        kernel: One of `fs.kernels`, a vectorised function of distance, or a list of them. The
            default is a scan of Gaussian widths. For several, p includes the trials factor.
        scale: Each variable's unit of distance. "std" is its pooled standard deviation, with far
            outliers winsorised; None keeps raw units; or give a number for each variable.
        method: `Permutation`, `Multiplier`, `Asymptotic` or `Tilted`. The default takes the
            cheapest that is right, and goes on by itself into the far tail.
        engine: "dense", "fourier" or "landmark". The default picks by size and dimension.
        exchangeable: Declares that weights and groups arise alike in both samples, so that
            weighted events may be permuted.
        rng: A seed or a numpy Generator. The result's `seed` repeats the call.

    >>> generator = np.random.default_rng(0)
    >>> a, b = generator.normal(size=(2, 500, 2))
    >>> energy_test(a, b + 0.4, rng=1).sigma > 5
    True
    """
    with workers():
        setup = set_up(a, b, kernel, scale, method, engine, exchangeable, rng)
        verdict = solve(EnergyStatistic(setup), method, setup.seed)
        settings = {
            "kernel": kernel if kernel is None else [repr(each.kernel) for each in setup.engines],
            "scale": _plain_scale(scale, setup),
            "method": method if method is None else repr(method),
            "engine": engine,
            "exchangeable": bool(exchangeable),
        }
        return _result(setup, verdict, settings)


def _plain_scale(scale: ScaleLike, setup: Setup) -> str | list[float] | None:
    if scale is None or isinstance(scale, str):
        return scale
    listed = [scale[name] for name in setup.a.names] if isinstance(scale, Mapping) else scale
    return [float(x) for x in np.broadcast_to(np.asarray(listed, dtype=float), len(setup.a.names))]


def _result(setup: Setup, verdict: Verdict, settings: dict[str, Any]) -> Result:
    tail, engine = verdict.tail, setup.engines[verdict.best]
    statistic = float(verdict.observed[verdict.best])
    notes = setup.notes + tail.notes
    if tail.pvalue > 0.99:
        notes += (
            "p is above 0.99: the samples agree better than independent ones usually do. "
            "Check that they share no events.",
        )
    effect_size = None
    if engine.kernel.width is not None and (overlap := setup.glance.mean(engine.kernel)) > 1e-5:
        # 2T is the squared difference of the smoothed densities; the overlap is their square.
        effect_size = math.sqrt(2 * max(statistic, 0.0) / overlap)
    return Result(
        test="Energy test",
        statistic=statistic,
        pvalue=tail.pvalue,
        log_pvalue=tail.log_pvalue,
        pvalue_error=tail.pvalue * tail.rel_error,
        is_bound=tail.is_bound,
        null=setup.design.labels.name,
        method=tail.method,
        n_draws=tail.n_draws,
        n_a=len(setup.a),
        n_b=len(setup.b),
        effective_n_a=setup.a.effective_size,
        effective_n_b=setup.b.effective_size,
        columns=setup.a.names,
        scales=setup.space.scales,
        kernel=repr(engine.kernel),
        width=engine.kernel.width,
        engine=engine.name,
        kernel_kept=1 - engine.kernel_error**2,
        effect_size=effect_size,
        scan=_scan_points(setup, verdict),
        notes=notes,
        seed=setup.seed.value,
        settings=settings,
        version=__version__,
        null_distribution=verdict.null_distribution,
    )


def _scan_points(setup: Setup, verdict: Verdict) -> tuple[ScanPoint, ...]:
    if verdict.local_log_pvalues is None:
        return ()
    columns = (setup.engines, setup.shares, verdict.observed, verdict.local_log_pvalues)
    return tuple(
        ScanPoint(repr(e.kernel), e.kernel.width, float(share), e.name, float(t), sigma_from_log(p))
        for e, share, t, p in zip(*columns, strict=True)
    )
