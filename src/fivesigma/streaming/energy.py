"""`stream_test`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError
from fivesigma.core.result import Result
from fivesigma.core.rounding import same_precision
from fivesigma.core.sample import Sample, with_history
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.io.lazy import Files
from fivesigma.null.methods import Asymptotic, Multiplier
from fivesigma.null.solve import solve
from fivesigma.null.spectral import LOG_BOUND, within_bound
from fivesigma.null.statistic import Operator, Statistic
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.form import CentredForm
from fivesigma.pairs.fourier import Fourier
from fivesigma.pairs.glance import Glance
from fivesigma.pairs.kernels import Gaussian, Kernel
from fivesigma.pairs.landmark import Landmark, choose_basis
from fivesigma.pairs.metric import (
    FLATNESS,
    ScaleLike,
    Space,
    metric_space,
    plain_scale,
    principal_axes,
)
from fivesigma.streaming.lattice import Lattice
from fivesigma.streaming.sums import Frame, landmark_grams, lattice_grams
from fivesigma.streaming.survey import KEPT_EVENTS, Survey, survey
from fivesigma.twosample.design import Design, choose_design
from fivesigma.twosample.energy import energy_result, energy_test
from fivesigma.twosample.operators import whole_operator
from fivesigma.twosample.setup import MAX_SCAN_ERROR, KernelChoice, Setup, given_kernels
from fivesigma.twosample.widths import default_shares, default_widths

_FEWEST_EFFECTIVE = 20_000
# One event may carry no more than this share of its sample's variance.
_HEAVIEST = 1e-3
_LANDMARK_EVENTS = 12_288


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

    The files are read twice, one to a thread or worker at a time. The null is the asymptotic one,
    so each sample needs 20,000 effective events and no dominant weight; samples that are small
    enough are simply tested in memory.
    """
    if not (isinstance(a, Files) and isinstance(b, Files)) or len(a.columns) != len(b.columns):
        raise InputError("stream_test takes two fs.Files, with the same number of columns.")
    if sorted(a.columns) == sorted(b.columns) and a.columns != b.columns:
        raise InputError(f"the columns are {a.columns} and {b.columns}; list them in one order.")
    seed, kernels = Seed.of(rng), given_kernels(kernel)
    with running_on(executor):
        surveys = survey(a, "a", seed), survey(b, "b", seed)
        parts = [
            each.sample(a.columns, files.weights is not None)
            for each, files in zip(surveys, (a, b), strict=True)
        ]
        if max(each.count for each in surveys) <= KEPT_EVENTS:
            return energy_test(parts[0], parts[1], kernel=kernel, scale=scale, rng=seed)
        _check_asymptotic(surveys, parts)
        setup, frame, lattice = _set_up(parts, surveys, kernels, scale, seed)
        grams = (
            landmark_grams((a, b), frame, setup.engines)
            if lattice is None
            else lattice_grams((a, b), frame, lattice, setup.engines)
        )
        verdict = solve(_Streamed(setup, surveys, grams), Asymptotic(), seed)
        if verdict.tail.notes and verdict.tail.log_pvalue > 3 * LOG_BOUND:
            raise InputError(
                "the events are too few for so fine a kernel's asymptotic null; use a wider one."
            )
        verdict = replace(verdict, tail=within_bound(replace(verdict.tail, notes=())))
        settings: dict[str, Any] = {
            "kernel": kernels and [repr(each) for each in kernels],
            "scale": plain_scale(scale, a.columns),
        }
        result = energy_result(setup, verdict, None, False, settings)
    first, second = surveys
    return replace(
        result,
        n_a=first.count,
        n_b=second.count,
        effective_n_a=first.effective_size,
        effective_n_b=second.effective_size,
        engine=f"{result.engine}, streamed",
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


def _set_up(
    parts: list[Sample],
    surveys: tuple[Survey, Survey],
    kernels: list[Kernel] | None,
    scale: ScaleLike,
    seed: Seed,
) -> tuple[Setup, Frame, Lattice | None]:
    """As `energy_test` would, from a part of the events in which each sample has its true share."""
    rng, whole = seed.generator("pooling"), surveys[0] + surveys[1]
    largest = max(each.count for each in surveys)
    pooled = [
        p.values[: max(2, KEPT_EVENTS * s.count // largest)]
        for p, s in zip(parts, surveys, strict=True)
    ]
    space = metric_space(pooled[0], pooled[1], scale, parts[0].names)
    scales, exact = np.array(space.scales), np.sqrt(whole.scatter / whole.count)
    if np.any((scales == 0) & (exact > 1e-12 * np.abs(whole.mean))):
        raise InputError(
            "a column is constant for all but a few events; leave it out, or use fs.compare."
        )
    if isinstance(scale, str):  # where outliers were winsorised, the part's estimate stands
        scales = np.where(np.abs(exact - scales) < 0.03 * scales, exact, scales)
    glance = Glance(space.points[:, rng.choice(space.points.shape[1], 768, replace=False)])
    scanned = kernels or [
        Gaussian(w) for w in default_widths(space, _design(parts, surveys), glance)
    ]
    finest = min(each.width or 0.03 * space.spread for each in scanned)
    _check_precision(parts, scales * finest)
    frame = _frame(np.vstack(pooled), scales, space.spread, finest)
    lattice = None
    if frame.kept <= 3 and all(isinstance(each, Gaussian) for each in scanned):
        seen = frame.points(np.vstack(pooled))
        while not (
            lattice := Lattice.around(seen, min(k.width or 0 for k in scanned), whole.count)
        ):
            if kernels or len(scanned) == 1:
                raise InputError("this kernel is too narrow to stream; use a wider one.")
            scanned = scanned[:-1]
    else:
        parts = [
            with_history(p.select(p.names, np.arange(_LANDMARK_EVENTS)), p.dropped, {}, ())
            for p in parts
        ]
    space = Space(
        frame.points(np.vstack([p.values for p in parts])), space.spread, tuple(scales.tolist())
    )
    engines: list[Engine] = []
    for each in scanned:
        arguments = (space.points, each, space.spread)
        engine = (
            Fourier(*arguments) if lattice else Landmark(*arguments, choose_basis(*arguments, rng))
        )
        if not kernels and engines and engine.kernel_error > MAX_SCAN_ERROR:
            break
        engines.append(engine)
    shares = (
        np.full(len(engines), 1 / len(engines))
        if kernels
        else default_shares(len(engines), frame.kept)
    )
    return (
        Setup(parts[0], parts[1], seed, space, _design(parts, surveys), glance, engines, shares),
        frame,
        lattice,
    )


def _check_precision(parts: list[Sample], widths: Floats) -> None:
    for name, x, y, width in zip(parts[0].names, *(p.values.T for p in parts), widths, strict=True):
        moves = (np.abs(new - old) for new, old in zip(same_precision(x, y), (x, y), strict=True))
        if max(np.median(each) for each in moves) > 0.03 * width:
            raise InputError(
                f"column {name!r} is rounded more coarsely in one sample than in the other; round "
                "both alike with floor(), or use a wider kernel."
            )


def _frame(values: Floats, scales: Floats, spread: float, finest: float) -> Frame:
    if not scales.any():
        raise InputError("every column is constant; there is nothing to test.")
    matrix = (np.eye(len(scales)) / np.where(scales > 0, scales, 1))[scales > 0]
    thin = FLATNESS * min(finest, 0.1 * spread)
    frame = Frame(np.median(values, axis=0), matrix, len(matrix), thin, spread)
    if (axes := principal_axes(frame.points(values), spread, thin)) is None:
        return frame
    frame = replace(
        frame, matrix=axes[1] @ matrix, middle=frame.middle + np.linalg.pinv(matrix) @ axes[0][:, 0]
    )
    return replace(frame, kept=max(1, int((np.ptp(frame.points(values), axis=1) >= thin).sum())))


def _design(parts: list[Sample], surveys: tuple[Survey, Survey]) -> Design:
    """Of the part in memory, with each event scaled to stand for those left out."""
    design = choose_design(parts[0], parts[1], None, Multiplier(), False)
    sizes = np.array([each.effective_size for each in surveys])
    counts = [len(part) for part in parts]
    thinning = np.array(design.effective_sizes) / sizes
    return replace(
        design,
        amplitudes=design.amplitudes * np.sqrt(thinning).repeat(counts),
        measure=np.concatenate(
            [part.shares * n for part, n in zip(parts, sizes / sizes.sum(), strict=True)]
        ),
        effective_sizes=(sizes[0], sizes[1]),
    )


class _Streamed(Statistic):
    def __init__(self, setup: Setup, surveys: tuple[Survey, Survey], grams: list[Floats]) -> None:
        self._setup, self._surveys = setup, surveys
        self.labels, self.shares = setup.design.labels, setup.shares
        self._values = np.array(
            [self._value(*each) for each in zip(setup.engines, grams, strict=True)]
        )

    def _value(self, engine: Engine, gram: Floats) -> float:
        setup, surveys = self._setup, self._surveys
        units = np.array([each.weights[0] ** -power for each in surveys for power in (1, 2)])
        gram, sizes = gram * np.outer(units, units), np.array(setup.design.effective_sizes)
        squares = np.split(setup.design.amplitudes**2, [len(setup.a)])
        diagonals = np.split(engine.close_pair_values() * np.ones(engine.size), [len(setup.a)])
        own = (
            np.array([np.average(d, weights=w) for d, w in zip(diagonals, squares, strict=True)])
            / sizes
        )
        if all(each.effective_size == each.count for each in surveys):  # T itself
            return float(
                ((gram.diagonal()[::2] - own) * sizes / (sizes - 1)).sum() / 2 - gram[0, 2]
            )
        difference, pooled = np.array([1, 0, -1, 0]), np.kron(sizes / sizes.sum(), [1, 0])
        centring = (
            2 * np.array([0, 1, 0, 1]) @ gram @ pooled - pooled @ gram @ pooled * (1 / sizes).sum()
        )
        return float(difference @ gram @ difference - own.sum() + centring) / 2

    def observed(self, coarse: bool = False) -> Floats:
        return self._values

    def evaluate(self, states: Array) -> Floats:
        raise NotImplementedError("streamed events cannot be relabelled")

    def operator(self, member: int, coarse: bool = False) -> Operator:
        setup = self._setup
        counts = np.array([len(setup.a), len(setup.b)])
        units = ([each.count for each in self._surveys] / counts).repeat(counts)
        whole = whole_operator(
            CentredForm(setup.engines[member], setup.design.measure), setup.design
        )
        return replace(
            whole, units=units, largest=whole.largest / units, noise=counts.sum() ** -0.5
        )

    def correlations(self) -> Floats:
        return self._setup.glance.correlations([engine.kernel for engine in self._setup.engines])
