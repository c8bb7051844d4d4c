"""Picking the engine: the exact one while it is quick, then the best fast one."""

from typing import Literal, get_args

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.spreading import has_executor
from fivesigma.pairs.dense import Dense
from fivesigma.pairs.device import Device
from fivesigma.pairs.device_engines import DeviceDense, DeviceLandmark
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.fourier import Fourier
from fivesigma.pairs.kernels import Gaussian, Kernel, UserKernel
from fivesigma.pairs.landmark import TARGET_ERROR, Basis, Landmark, choose_basis
from fivesigma.pairs.metric import Space

EngineName = Literal["dense", "fourier", "landmark"]

MAX_DENSE_EVENTS = 500_000
# Pooled events up to which the dense engine beats the Fourier one, in 1, 2 and 3 dimensions.
_GAUSSIAN_CROSSOVER = {1: 1000, 2: 2500, 3: 8000}
_CUSP_CROSSOVER = {1: 6000, 2: 12_000, 3: 30_000}
# Pooled events up to which the dense engine is used: always, and where landmarks miss their aim.
# A scan pays for every width, and promises no particular T, so it gives up on exactness sooner.
_DENSE_LIMITS = {"given": (30_000, 100_000), "scan": (4000, 20_000)}
# Fewer events are summed on the CPU before a GPU has started on them.
_FEWEST_ON_DEVICE = 1000


def check_engine_name(name: object) -> None:
    if name is not None and name not in get_args(EngineName):
        raise InputError(f"engine={name!r} is unknown; use one of {get_args(EngineName)} or None.")


def choose_engine(
    space: Space,
    kernel: Kernel,
    name: EngineName | None,
    rng: np.random.Generator,
    purpose: Literal["given", "scan"] = "given",
    amplitudes: Floats | None = None,
    device: Device | None = None,
) -> Engine:
    """A device changes where the pairs are summed, and not which engine sums them."""
    dimensions, size = space.points.shape
    arguments = (space.points, kernel, space.spread)
    if kernel.stretch is not None:  # only the dense engine sees each pair
        name = "dense"
    suits_fourier = dimensions <= 3 and not isinstance(kernel, UserKernel)
    if name == "fourier" and not suits_fourier:
        raise InputError(
            "engine='fourier' needs a built-in kernel and at most 3 independent dimensions, but "
            f"here are {kernel!r} and {dimensions}; leave engine=None."
        )
    if device is not None and name == "fourier":
        raise InputError("engine='fourier' runs on the CPU; leave device=None.")
    if device is not None and isinstance(kernel, UserKernel):
        raise InputError(f"kernel {kernel!r} cannot run on a device; use a built-in one.")
    most = MAX_DENSE_EVENTS * (10 if device is not None or has_executor() else 1)
    if name == "dense" and size > most:
        raise InputError(
            f"engine='dense' takes up to {most:,} events, and here are {size:,}; leave engine=None."
        )
    always_dense, rather_dense = _DENSE_LIMITS[purpose]
    if name is None and suits_fourier:
        crossover = _GAUSSIAN_CROSSOVER if isinstance(kernel, Gaussian) else _CUSP_CROSSOVER
        name = "dense" if size <= crossover[dimensions] else "fourier"
    if name == "dense" or (name is None and size <= always_dense):
        return _dense(arguments, device)
    if name == "fourier":
        return Fourier(*arguments)
    basis = choose_basis(*arguments, rng)
    if name is None and basis.error > 1.5 * TARGET_ERROR and size <= rather_dense:
        return _dense(arguments, device)
    return _landmark(arguments, basis, amplitudes, device)


def _dense(arguments: tuple[Floats, Kernel, float], device: Device | None) -> Dense:
    if device is None or arguments[0].shape[1] < _FEWEST_ON_DEVICE:
        return Dense(*arguments)
    return DeviceDense(*arguments, device)


def _landmark(
    arguments: tuple[Floats, Kernel, float],
    basis: Basis,
    amplitudes: Floats | None,
    device: Device | None,
) -> Landmark:
    if device is None or not basis.landmarks.size:
        return Landmark(*arguments, basis, amplitudes)
    return DeviceLandmark(*arguments, basis, amplitudes, device)


def engine_on(points: Floats, original: Engine) -> Engine:
    """An engine for other points with the same kernel, or its approximation. It may be rougher."""
    arguments = (np.ascontiguousarray(points), original.kernel, original.spread)
    if isinstance(original, Landmark):
        return _landmark(arguments, original.basis, None, original.device)
    if isinstance(original, Fourier):
        return Fourier(*arguments, is_rough=len(points) > 1 and original.is_well_scaled)
    return _dense(arguments, original.device)
