"""The metric, widths and engines, chosen from the part of the events that is in memory."""

from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.precision import same_precision
from fivesigma.core.sample import Sample, with_history
from fivesigma.core.seeds import Seed
from fivesigma.null.methods import Multiplier
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.fourier import Fourier
from fivesigma.pairs.glance import Glance
from fivesigma.pairs.kernels import Gaussian, Kernel
from fivesigma.pairs.landmark import Landmark, choose_basis
from fivesigma.pairs.metric import (
    FLATNESS,
    ScaleLike,
    Space,
    metric_space,
    principal_axes,
)
from fivesigma.streaming.lattice import Lattice
from fivesigma.streaming.sums import Frame
from fivesigma.streaming.survey import KEPT_EVENTS, Survey
from fivesigma.twosample.design import Design, choose_design
from fivesigma.twosample.setup import MAX_SCAN_ERROR, Setup
from fivesigma.twosample.widths import default_widths, scan_shares

_LANDMARK_EVENTS = 12_288


def set_up_stream(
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
            with_history(p.select(p.names, np.arange(_LANDMARK_EVENTS)), p.dropped, {}, {})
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
    shares = scan_shares(len(engines), frame.kept, is_default=not kernels)
    return (
        Setup(parts[0], parts[1], seed, space, _design(parts, surveys), glance, engines, shares),
        frame,
        lattice,
    )


def _check_precision(parts: list[Sample], widths: Floats) -> None:
    for name, x, y, width in zip(parts[0].names, *(p.values.T for p in parts), widths, strict=True):
        moves = (
            np.abs(new - old) for new, old in zip(same_precision(x, y)[:2], (x, y), strict=True)
        )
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
