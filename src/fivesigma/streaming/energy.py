"""`stream_test`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.errors import InputError
from fivesigma.core.event_numbers import with_related_rows_grouped
from fivesigma.core.pairing import paired_samples
from fivesigma.core.precision import same_precision
from fivesigma.core.repeats import with_repeats_grouped
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.io.lazy import Files
from fivesigma.null.methods import Asymptotic
from fivesigma.null.solve import solve
from fivesigma.null.spectral import LOG_BOUND, within_bound
from fivesigma.pairs.metric import (
    ScaleLike,
    plain_scale,
)
from fivesigma.streaming.damping import DampedFiles, damping_of
from fivesigma.streaming.extremes import detached_events
from fivesigma.streaming.setup import set_up_stream
from fivesigma.streaming.statistic import Streamed
from fivesigma.streaming.sums import landmark_grams, lattice_grams
from fivesigma.streaming.survey import KEPT_EVENTS, Survey, survey
from fivesigma.twosample.call import Call
from fivesigma.twosample.damping import NOTE as DAMPING_NOTE
from fivesigma.twosample.energy import energy_result, energy_test
from fivesigma.twosample.setup import KernelChoice, given_kernels
from fivesigma.twosample.strays import count_strays

_FEWEST_EFFECTIVE = 20_000
# One event may carry no more than this share of its sample's variance.
_HEAVIEST = 1e-3
_HARMLESS_ROUNDING = 0.005  # of the central 68%


def stream_test(
    a: Files,
    b: Files,
    *,
    kernel: KernelChoice = None,
    scale: ScaleLike = "std",
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """`energy_test` for samples larger than memory, each given as `Files`.

    The files are read twice, or three times if weights need damping, one to a thread or worker at
    a time. The null is the asymptotic one, so each sample needs 20,000 effective events and no
    dominant weight; samples that are small enough are simply tested in memory.
    """
    if not (isinstance(a, Files) and isinstance(b, Files)) or len(a.columns) != len(b.columns):
        raise InputError("stream_test takes two fs.Files, with the same number of columns.")
    if sorted(a.columns) == sorted(b.columns) and a.columns != b.columns:
        raise InputError(f"the columns are {a.columns} and {b.columns}; list them in one order.")
    seed, kernels = Seed.of(rng), given_kernels(kernel)
    with running_on(executor):
        surveys, parts = _surveyed(a, b, seed)
        _check_unrelated(a, b)
        if max(each.count for each in surveys) <= KEPT_EVENTS:
            return energy_test(parts[0], parts[1], kernel=kernel, scale=scale, rng=seed)
        given, notes = surveys, tuple[str, ...]()
        _check_no_copies(parts)
        _check_same_precision(parts)
        if (damping := damping_of(parts, surveys)) is not None:
            a, b, notes = DampedFiles(a, damping), DampedFiles(b, damping), (DAMPING_NOTE,)
            surveys, parts = _surveyed(a, b, seed)
        _check_asymptotic(surveys, parts)
        setup, frame, lattice = set_up_stream(parts, surveys, kernels, scale, seed)
        grams = (
            landmark_grams((a, b), frame, setup.engines)
            if lattice is None
            else lattice_grams((a, b), frame, lattice, setup.engines)
        )
        verdict = solve(Streamed(setup, surveys, grams), Asymptotic(), seed)
        if verdict.tail.notes and verdict.tail.log_pvalue > 3 * LOG_BOUND:
            raise InputError(
                "the events are too few for so fine a kernel's asymptotic null; use a wider one."
            )
        tail, call = (
            within_bound(replace(verdict.tail, notes=())),
            Call(parts[0], parts[1], None, False, seed),
        )
        if kernels is None or notes:
            alike = Call(*paired_samples(call.a, call.b), None, False, seed)
            strays = count_strays(alike.a, alike.b, lambda: alike.design(None))
            ends = detached_events(
                [s.extremes for s in given], [s.weights for s in given], a.columns
            )
            tail = min(tail, strays or tail, ends or tail, key=lambda each: each.log_pvalue)
        settings: dict[str, Any] = {
            "kernel": kernels and [repr(each) for each in kernels],
            "scale": plain_scale(scale, a.columns),
        }
        result = energy_result(call, setup, replace(verdict, tail=tail), settings)
    first, second = given
    return replace(
        result,
        n_a=first.count,
        n_b=second.count,
        effective_n_a=first.effective_size,
        effective_n_b=second.effective_size,
        engine=f"{result.engine}, streamed",
        notes=(*notes, *result.notes),
    )


def _surveyed(a: Files, b: Files, seed: Seed) -> tuple[tuple[Survey, Survey], list[Sample]]:
    surveys = survey(a, "a", seed), survey(b, "b", seed)
    parts = [
        each.sample(a.columns, files.weights is not None)
        for each, files in zip(surveys, (a, b), strict=True)
    ]
    return surveys, parts


def _check_unrelated(*sides: Files) -> None:
    """A random part seldom has two rows of one event, so this looks at the first rows."""
    for name, files in zip("ab", sides, strict=True):
        head = next(files.pieces(0, with_numbers=True), 0)
        if isinstance(head, Sample) and with_related_rows_grouped(head) is not head:
            raise InputError(
                f"sample {name} has like rows with one event number, which streaming cannot "
                "group; cut to one row of each event, or use energy_test."
            )


def _check_no_copies(parts: list[Sample]) -> None:
    for side, name in enumerate("ab"):
        if with_repeats_grouped(parts[side], parts[1 - side]).groups is not None:
            raise InputError(
                f"sample {name} has copies of some events, which streaming cannot group; look for "
                "a file that is there twice, or use energy_test on a part."
            )


def _check_same_precision(parts: list[Sample]) -> None:
    for name, x, y in zip(parts[0].names, *(part.values.T for part in parts), strict=True):
        matched = same_precision(x, y)
        moved = max(np.abs(matched.x - x).max(), np.abs(matched.y - y).max())
        is_coarse = moved > _HARMLESS_ROUNDING * np.ptp(np.quantile(x, [0.16, 0.84])) > 0
        if is_coarse or len(matched.divided):
            raise InputError(
                f"column {name!r} has fewer digits in one sample, which streaming cannot match; "
                "round both, as in 'floor(10 * x + 0.5)', or use energy_test on a part."
            )


def _check_asymptotic(surveys: tuple[Survey, Survey], parts: list[Sample]) -> None:
    for name, whole, part in zip("ab", surveys, parts, strict=True):
        if whole.effective_size < _FEWEST_EFFECTIVE:
            raise InputError(
                f"sample {name} has {whole.effective_size:,.0f} effective events, and streaming "
                f"needs {_FEWEST_EFFECTIVE:,}. Use energy_test, on a part of the other: beyond "
                "100 times this one, it adds nothing."
            )
        seen = part.effective_size / len(part) / (whole.effective_size / whole.count)
        if whole.weights[2] ** 2 > _HEAVIEST * whole.weights[1] or not 0.9 < seen < 1.1:
            raise InputError(
                f"sample {name} has rare, heavy weights, which only energy_test can allow for; "
                "use it on a part."
            )
