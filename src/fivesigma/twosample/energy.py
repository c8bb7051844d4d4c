"""The energy test."""

import math
from dataclasses import replace
from typing import Any

from fivesigma.core.result import Result, ScanPoint
from fivesigma.core.seeds import RngLike
from fivesigma.core.significance import sigma_from_log
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.null.methods import Method
from fivesigma.null.solve import Verdict
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.device import explaining_gpu_errors
from fivesigma.pairs.metric import ScaleLike, plain_scale
from fivesigma.twosample.call import Call
from fivesigma.twosample.effects import energy_limit
from fivesigma.twosample.setup import KernelChoice, Setup, distance_notes, set_up
from fivesigma.twosample.statistic import EnergyStatistic


def energy_test(
    a: Any,
    b: Any,
    *,
    kernel: KernelChoice = None,
    scale: ScaleLike = "std",
    method: Method | None = None,
    engine: EngineName | None = None,
    device: Any = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Do two samples come from the same distribution?

    Compares shapes, not totals, and assumes independent events (or groups of them).
    Aslan and Zech, NIM A537 (2005) 626; Williams, Phys. Rev. D 84 (2011) 054015.

    Args:
        a, b: Anything that `Sample` takes, or a `Sample` with weights and groups.
        kernel: One of `fs.kernels`, a vectorised function of distance, or a list of them. The
            default is a scan of Gaussian widths. For several, p includes the trials factor.
            Beside the default scan, sentinels and stray clusters are counted.
        scale: Each variable's unit of distance. "std" is its pooled standard deviation, with far
            outliers winsorised; None keeps raw units; or give a number for each variable.
        method: `Permutation`, `Multiplier`, `Asymptotic` or `Tilted`. The default takes the
            cheapest that is right, and goes on by itself into the far tail.
        engine: "dense", "fourier" or "landmark". The default picks by size and dimension.
        device: "cuda" runs the dense and the landmark engine on a GPU; the choice of engine stays
            the same. "cupy" or "torch" also picks the library.
        exchangeable: Declares that weights and groups arise alike in both samples, so that
            weighted events may be permuted.
        rng: A seed or a numpy Generator. The result's `seed` repeats the call.
        executor: A `concurrent.futures` executor or a Dask client, for the draws and the tiles.

    >>> generator = np.random.default_rng(0)
    >>> a, b = generator.normal(size=(2, 500, 2))
    >>> energy_test(a, b + 0.4, rng=1).sigma > 5
    True
    """
    with running_on(executor), explaining_gpu_errors():
        call = Call.checked(a, b, method, exchangeable, rng).unweighted()
        setup = set_up(call, kernel, scale, engine, device)
        verdict = call.solved(EnergyStatistic(setup), setup.design, counts_strays=kernel is None)
        settings = {
            "kernel": kernel if kernel is None else [repr(each.kernel) for each in setup.engines],
            "scale": plain_scale(scale, setup.a.names),
            "engine": engine,
        }
        return energy_result(call, setup, verdict, settings)


def energy_result(call: Call, setup: Setup, verdict: Verdict, settings: dict[str, Any]) -> Result:
    best, statistic = setup.engines[verdict.best], verdict.observed[verdict.best]
    effect_size = effect_limit = None
    if best.kernel.width is not None and (overlap := setup.glance.mean(best.kernel)) > 1e-5:
        # 2T is the squared difference of the smoothed densities; the overlap is their square.
        effect_size = math.sqrt(2 * max(statistic, 0.0) / overlap)
        if (limit := energy_limit(statistic, verdict.null_distribution)) is not None:
            effect_limit = math.sqrt(2 * limit / overlap)
    notes = distance_notes(setup.a, setup.space)
    return replace(
        call.result("Energy test", setup.design, verdict, settings, notes),
        scales=setup.space.scales,
        kernel=repr(best.kernel),
        width=best.kernel.width,
        engine=best.name,
        kernel_kept=1 - best.kernel_error**2,
        effect_size=effect_size,
        effect_limit=effect_limit,
        effect_meaning="the densities differ by {} (rms) at this width",
        scan=_scan_points(setup, verdict),
    )


def _scan_points(setup: Setup, verdict: Verdict) -> tuple[ScanPoint, ...]:
    if verdict.local_log_pvalues is None:
        return ()
    columns = (setup.engines, setup.shares, verdict.observed, verdict.local_log_pvalues)
    return tuple(
        ScanPoint(repr(e.kernel), e.kernel.width, float(share), e.name, float(t), sigma_from_log(p))
        for e, share, t, p in zip(*columns, strict=True)
    )
