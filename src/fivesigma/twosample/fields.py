"""The smoothed difference between the samples at each event, for any labelling.

This is T_i for unit weight, with the sign of the first sample. Without that division the
extremes would belong to the smaller sample, or to the heaviest events, wherever they lay.
"""

import numpy as np

from fivesigma.core.arrays import Array, Floats, slices
from fivesigma.core.residence import beside
from fivesigma.core.sums import weighted_sums
from fivesigma.core.threads import threaded_each
from fivesigma.pairs.cells import Cells, cell_side, merged
from fivesigma.pairs.form import CentredForm
from fivesigma.pairs.fourier import Fourier
from fivesigma.twosample.design import add_charges
from fivesigma.twosample.operators import form_on_cells, rough_form
from fivesigma.twosample.setup import Setup
from fivesigma.twosample.statistic import EnergyStatistic

_BATCH_VALUES = 1 << 21
_BATCH_LABELS = 1 << 27


class Fields:
    """On the events or, for large samples, on cells far smaller than the finest kernel.

    The cells are blind to the labels and serve observed and drawn ones alike.
    """

    def __init__(self, setup: Setup, statistic: EnergyStatistic) -> None:
        self._design, self._cells = setup.design, _shared_cells(setup)
        self._forms = [
            (rough_form(engine, setup.design) or statistic.form(member))
            if self._cells is None
            else form_on_cells(self._cells, engine)
            for member, engine in enumerate(setup.engines)
        ]
        self._measure = setup.design.measure if self._cells is None else self._cells.measure
        self._offsets = [kernel_offsets(form, self._measure) for form in self._forms]
        self.size = len(self._measure)
        affordable = min(_BATCH_VALUES // self.size, _BATCH_LABELS // setup.design.labels.size)
        # A mesh likes batches that stay in cache; the others remake the kernel for each batch.
        on_mesh = all(isinstance(form.engine, Fourier) for form in self._forms)
        self.batch = int(np.clip(affordable if on_mesh else 16 * affordable, 16, 512)) // 16 * 16
        self.device = setup.device
        if self.device is not None:
            self.batch = int(np.clip(self.device.batch_values // self.size, 1, 512))

    def charges(self, states: Array) -> Floats:
        design = self._design
        if self._cells is None:
            return design.vectors(states, device=self.device)
        index, units = np.asarray(self._cells.index), design.units
        scales = (design.amplitudes / design.labels.deviation).astype(np.float32)
        sums = np.zeros((len(states), self.size), np.float32)

        def add(part: slice) -> None:
            add_charges(states[part], units, scales, design.labels.mean, index, sums[part])

        threaded_each(add, slices(len(states), 4), "Resampling")
        return np.ascontiguousarray(sums.T)

    def at_points(self, member: int, charges: Floats) -> Floats:
        # The form is centred on both sides. Undoing one makes the field zero far from any excess.
        field = self._forms[member].apply(charges)
        field += beside(field, weighted_sums(self._offsets[member], charges))
        return field

    def rounding(self, member: int) -> float:
        """How far rounding can move the field."""
        size = np.linalg.norm(self._design.amplitudes)
        return float(10 * size * (self._measure @ self._forms[member].rounding))

    def at_events(self, values: Floats) -> Floats:
        return values if self._cells is None else values[self._cells.index]

    def influence(self, member: int, point: int) -> Floats:
        """What a unit charge at each event adds to the field at this point."""
        unit = np.zeros((self.size, 1))
        unit[point] = 1.0
        return self.at_events(self._forms[member].apply(unit)[:, 0] + self._offsets[member])


def kernel_offsets(form: CentredForm, measure: Floats) -> Floats:
    """The t of ψ_ij = K̃_ij + t_i + t_j + constant."""
    offsets = form.offsets + form.engine.offsets
    centred: Floats = offsets - measure @ offsets
    return centred


def _shared_cells(setup: Setup) -> Cells | None:
    widths = [e.kernel.width for e in setup.engines if isinstance(e, Fourier) and e.kernel.width]
    if len(widths) < len(setup.engines) or setup.design.influence is not None:
        return None
    points, design = setup.space.points, setup.design
    side = cell_side(min(widths), setup.space.spread, len(points))
    cells = merged(points, side, design.amplitudes, design.measure, keep_index=True)
    return cells if cells is not None and 1.5 * len(cells.mass) < points.shape[1] else None
