"""The energy statistic as a matrix on standardised labels: whole, or shrunk for large samples."""

import math

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.null.statistic import Operator
from fivesigma.pairs.cells import Cells, cell_side, merged
from fivesigma.pairs.choice import engine_on
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.form import CentredForm
from fivesigma.pairs.fourier import Fourier
from fivesigma.pairs.kernels import Gaussian
from fivesigma.pairs.landmark import Landmark
from fivesigma.twosample.design import Design
from fivesigma.twosample.influence import Influence

_THINNED_UNITS = 16_384
_THINNED_UNITS_ON_MESH = 131_072
_MERGING_NOISE = 0.003


def whole_operator(form: CentredForm, design: Design) -> Operator:
    units = np.ones(design.labels.size)
    return _operator(form, design, design.amplitudes, design.groups, units, 0.0, design.influence)


def shrunk_operator(engine: Engine, design: Design, rng: np.random.Generator) -> Operator | None:
    """On merged or thinned events, or a coarser mesh; None where that would save little."""
    on_mesh = is_on_mesh(engine)
    if on_mesh and design.groups is None and (operator := _merged(engine, design)):
        return operator
    kept = _THINNED_UNITS_ON_MESH if on_mesh else _THINNED_UNITS
    if isinstance(engine, Fourier | Landmark) and design.labels.size > 1.5 * kept:
        return _thinned(engine, design, kept, rng)
    form = rough_form(engine, design)
    return None if form is None else whole_operator(form, design)


def is_on_mesh(engine: Engine) -> bool:
    return isinstance(engine, Fourier) and isinstance(engine.kernel, Gaussian)


def rough_form(engine: Engine, design: Design) -> CentredForm | None:
    """On a coarser mesh, where that saves much."""
    if not (is_on_mesh(engine) and len(engine.points) > 1 and engine.is_well_scaled):
        return None
    return CentredForm(engine_on(engine.points, engine), design.measure, design.groups)


def _merged(engine: Engine, design: Design) -> Operator | None:
    assert isinstance(engine.kernel, Gaussian)
    side = cell_side(engine.kernel.width, engine.spread, len(engine.points))
    influence = design.influence
    cells = merged(engine.points, side, design.amplitudes, design.measure, influence is not None)
    if cells is None or 2 * len(cells.mass) > engine.size:
        return None
    if (
        influence is not None
        and (influence := influence.on_cells(cells, design.amplitudes)) is None
    ):
        return None
    form, amplitudes = form_on_cells(cells, engine), np.sqrt(cells.mass)
    return _operator(form, design, amplitudes, None, cells.count, _MERGING_NOISE, influence)


def form_on_cells(cells: Cells, engine: Engine) -> CentredForm:
    inner = (engine.kernel.of_squared(2 * cells.variance), 1 - 1 / cells.count)
    return CentredForm(engine_on(cells.centroids, engine), cells.measure, inner=inner)


def _thinned(engine: Engine, design: Design, kept: int, rng: np.random.Generator) -> Operator:
    """Units drawn in proportion to their variance, each scaled up to stand for those left out."""
    if design.is_plain:
        rows = np.sort(rng.choice(engine.size, kept, replace=False))
        groups, units = None, np.full(kept, engine.size / kept)
    else:
        masses = design.unit_sums(np.abs(design.amplitudes)) ** 2
        chances = np.minimum(masses * (kept / masses.sum()), 1.0)
        # Evenly spaced along a random order, so that the total is not left to chance.
        order = rng.permutation(len(chances))
        is_drawn = np.zeros(len(chances), bool)
        is_drawn[order] = np.diff(np.floor(np.cumsum(chances[order]) + rng.random()), prepend=0) > 0
        rows = np.flatnonzero(is_drawn if design.groups is None else is_drawn[design.groups])
        groups = None if design.groups is None else (np.cumsum(is_drawn) - 1)[design.groups[rows]]
        units = 1 / chances[is_drawn]
    stands_for = units if groups is None else units[groups]
    measure = design.measure[rows] * stands_for
    form = CentredForm(engine_on(engine.points[:, rows], engine), measure / measure.sum(), groups)
    amplitudes = design.amplitudes[rows] * np.sqrt(stands_for)
    influence = None
    if design.influence is not None:
        part = design.influence.of_rows(rows, np.flatnonzero(is_drawn))
        influence = Influence(
            part.response * stands_for[:, None], part.causes * units[:, None] ** 0.5
        )
    return _operator(form, design, amplitudes, groups, units, 1 / math.sqrt(kept), influence)


def _operator(
    form: CentredForm,
    design: Design,
    amplitudes: Floats,
    groups: Indices | None,
    units: Floats,
    noise: float = 0.0,
    influence: Influence | None = None,
) -> Operator:
    labels, engine = design.labels, form.engine
    gain = 1.0
    if design.is_plain:  # a fixed total changes the variance at order 1/n; this makes it exact
        size, total = labels.size, round(labels.mean * labels.size)
        pairs = total * (total - 1) * (size - total) * (size - total - 1)
        gain = math.sqrt(pairs / math.perm(size, 4)) / labels.deviation**2
    # Amplitudes of order one keep products inside the range of single precision.
    unit = float(np.abs(amplitudes).max())
    scales = (amplitudes / unit).astype(np.float32)[:, None]
    order = np.argsort(groups, kind="stable") if groups is not None else None
    starts = None if groups is None else np.searchsorted(groups[order], np.arange(len(units)))

    def by_unit(values: Floats) -> Floats:
        return values if starts is None else np.add.reduceat(values[order], starts)

    def apply(vectors: Floats) -> Floats:
        charges = scales * (vectors if groups is None else vectors[groups])
        if influence is None:
            products = form.apply(charges)
            products *= scales * np.float32(gain * unit**2)
            return by_unit(products)
        products = form.apply(charges - influence.taken(vectors) / np.float32(unit))
        return unit**2 * by_unit(scales * products) - unit * influence.returned(products)

    peaks = np.abs(engine.close_pair_values() - 2 * form.offsets)
    largest = by_unit(np.abs(amplitudes) * np.sqrt(peaks)) ** 2 / units
    mean = 0.0 if influence is None else influence.mean_shift(form.apply, amplitudes, groups)
    rounding = 10 * float(amplitudes**2 @ form.rounding)
    return Operator(apply, units, largest, rounding, noise, mean=mean)
