"""Background subtraction with mass sidebands."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, positive_number
from fivesigma.core.names import find_name
from fivesigma.core.sample import Sample

Window = tuple[float, float]

_END_EVENTS = 30  # which give the density at an end


def subtract_sidebands(
    events: Any,
    mass: str | ArrayLike,
    *,
    signal: Window,
    sidebands: Sequence[Window],
    factor: float | None = None,
) -> Sample:
    """The events of the signal window, less the background that the sidebands predict in it.

    `mass` is one value for each event, or the name of a column, which is then removed. Sideband
    events get negative weights that cancel a background linear in mass (a flat one, if there is
    one sideband). For any other shape give `factor`: the background in the signal window over
    that in all the sidebands. The background's variables must not depend on its mass.

    >>> events = {"pt": [1.0, 2.0, 3.0, 4.0], "m": [4.5, 5.2, 5.3, 6.1]}
    >>> bands = [(4.0, 5.0), (5.5, 6.5)]
    >>> subtract_sidebands(events, "m", signal=(5.0, 5.5), sidebands=bands).weights
    array([-0.25,  1.  ,  1.  , -0.25])
    """
    sample = Sample(events)
    columns = list(sample.table)
    if isinstance(mass, str):
        if (name := find_name(mass, sample.names)) is None or len(columns) == 1:
            raise InputError(
                f"mass={mass!r} must be one of several columns; here are {sample.names}."
            )
        masses = sample.table[name]
        columns.remove(name)
    else:
        masses = Sample({"mass": mass}).values[:, 0]
        if len(masses) != len(sample):
            raise InputError(f"mass has {len(masses)} values for {len(sample)} events.")
    windows = _windows(signal, sidebands)
    factors = _factors(windows) if factor is None else [positive_number("factor", factor)]
    signs = np.append(1.0, -np.broadcast_to(factors, len(windows) - 1))
    inside = (masses[:, None] >= windows[:, 0]) & (masses[:, None] < windows[:, 1])
    if not inside[:, 0].any():
        raise InputError(f"no event has a mass in signal={signal!r}; check the units.")
    if factor is None:
        _check_filled(windows, np.sort(masses))
    keep = np.asarray(inside.any(axis=1))
    weights = inside @ signs * (1.0 if sample.weights is None else sample.weights)
    return Sample(sample.select(columns, keep), weights=weights[keep])


def _check_filled(windows: Floats, masses: Floats) -> None:
    """A sideband that reaches past a cut predicts too little."""
    if len(masses) <= _END_EVENTS:
        return
    gaps = masses[0] - windows.min(), windows.max() - masses[-1]
    spans = masses[_END_EVENTS] - masses[0], masses[-1] - masses[-1 - _END_EVENTS]
    if any(gap > 2 * span > 0 for gap, span in zip(gaps, spans, strict=True)):
        raise InputError(
            f"the events span only {masses[0]:.6g} to {masses[-1]:.6g}, and the windows reach "
            "beyond that; narrow them to the cuts that the events passed."
        )


def _windows(signal: Window, sidebands: Sequence[Window]) -> Floats:
    try:
        windows = np.vstack([signal, sidebands]).astype(float)
        edges = windows[np.argsort(windows[:, 0])].ravel()
        is_valid = np.isfinite(edges).all() and (np.diff(edges) >= 0).all()
        if is_valid and windows.shape[1] == 2 and (windows[:, 1] > windows[:, 0]).all():
            return windows
    except TypeError, ValueError:
        pass
    raise InputError(
        f"signal={signal!r} and sidebands={sidebands!r} must be finite (low, high) windows that "
        "do not overlap."
    )


def _factors(windows: Floats) -> Floats:
    """Of least variance, among those that cancel a flat and a linear background."""
    lengths, middles = np.diff(windows)[:, 0], windows.mean(axis=1)
    moments = np.stack([np.ones(len(windows) - 1), middles[1:] - middles[0]])[: len(windows) - 1]
    wanted = np.array([lengths[0], 0.0])[: len(moments)]
    factors: Floats = np.linalg.solve((moments * lengths[1:]) @ moments.T, wanted) @ moments
    return factors
