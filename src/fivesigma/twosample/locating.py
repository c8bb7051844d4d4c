"""Where do two samples differ?"""

from functools import partial
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.conversion import on_host
from fivesigma.core.pairing import input_notes
from fivesigma.core.residence import namespace
from fivesigma.core.seeds import RngLike
from fivesigma.core.threads import threaded_map, workers
from fivesigma.null.blocks import run_blocks, run_saved, shard_notes
from fivesigma.null.checkpoint import Block, Identity
from fivesigma.null.labels import SignFlips
from fivesigma.null.methods import Multiplier, Permutation, Sampled, check_method
from fivesigma.null.skew import evidence_ratio
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.device import explaining_gpu_errors
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample.call import Call
from fivesigma.twosample.fields import Fields, kernel_offsets
from fivesigma.twosample.location import Location
from fivesigma.twosample.setup import KernelChoice, Setup, set_up
from fivesigma.twosample.statistic import EnergyStatistic

# Relative to the largest field: closer values are ties.
_TIE = 1e-4
_DRAWS_PER_BLOCK = 512


def locate(
    a: Any,
    b: Any,
    kernel: KernelChoice = None,
    scale: ScaleLike = "std",
    method: Permutation | Multiplier | None = None,
    engine: EngineName | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    device: Any = None,
) -> Location:
    """`fs.locate`, for two samples."""
    check_method(method, (Permutation, Multiplier))
    with workers(), explaining_gpu_errors():
        setup = set_up(Call.checked(a, b, method, exchangeable, rng), kernel, scale, engine, device)
        statistic = EnergyStatistic(setup)
        fields = Fields(setup, statistic)
        observed = _observed_fields(setup, fields)
        extremes = np.array([_extremes(field) for field in observed])
        drawn = _null_extremes(setup, fields, method or Permutation(), extremes)
        best, pvalues = _global_pvalues(observed, drawn)
        contributions = _contributions(setup, statistic, best)
    sign = 1 if setup.design.marks_a else -1
    return Location(
        contributions=contributions,
        pvalues=fields.at_events(pvalues),
        excess=np.where(sign * fields.at_events(observed[best]) > 0, 1, -1).astype(np.int8),
        statistic=float(contributions.sum()),
        values=np.vstack([setup.a.values, setup.b.values]),
        columns=setup.a.names,
        n_a=len(setup.a),
        n_b=len(setup.b),
        kernel=repr(setup.engines[best].kernel),
        width=setup.engines[best].kernel.width,
        null=setup.design.labels.name,
        n_draws=len(drawn),
        seed=setup.seed.value,
        notes=(*input_notes(setup.a, setup.b), *setup.notes, *shard_notes(method)),
    )


def _observed_fields(setup: Setup, fields: Fields) -> list[Floats]:
    design = setup.design
    charges = fields.charges(design.labels.observed[None])
    members = range(len(setup.engines))
    observed = [on_host(fields.at_points(k, charges))[:, 0].astype(float) for k in members]
    if isinstance(design.labels, SignFlips):  # heavy events must not fake an extreme
        for member, field in enumerate(observed):
            for sign in (1, -1):
                influence = fields.influence(member, int((sign * field).argmax()))
                ratio = evidence_ratio(design.terms(sign * influence))
                field[sign * field > 0] *= min(ratio, 1.0) ** 0.5
    return observed


def _extremes(field: Floats) -> Floats:
    """The height of the largest value and the depth of the smallest, along the last axis."""
    xp = namespace(field)
    both = xp.stack([xp.max(field, axis=0), -xp.min(field, axis=0)], axis=-1)
    return np.asarray(on_host(both), float)


def _null_extremes(setup: Setup, fields: Fields, method: Sampled, observed: Floats) -> Floats:
    """Shape (draws, kernels, 2), rounded up so that ties count."""
    labels, members = setup.design.labels, range(len(setup.engines))
    roundings = np.array([fields.rounding(member) for member in members])

    def of_batch(key: np.uint64, draws: slice) -> Floats:
        charges = fields.charges(labels.draw(key, draws))
        extremes = [_extremes(fields.at_points(k, charges)) for k in members]
        return np.asarray(np.stack(extremes, axis=1) + roundings[:, None])

    def job(draws: slice) -> Block:
        batches = slices(draws.stop, fields.batch, draws.start)
        work = partial(of_batch, key)  # on a device, one batch may fill the memory
        values = map(work, batches) if fields.device else threaded_map(work, batches, "Mapping")
        return Block(draws.start, draws.stop, np.concatenate(list(values)))

    key, step = setup.seed.key("draws"), fields.batch * -(-_DRAWS_PER_BLOCK // fields.batch)
    if method.checkpoint is None:
        blocks = run_blocks(job, slices(method.n, step), "Mapping")
    else:
        probes = of_batch(setup.seed.key("probes"), slice(0, 4)).ravel().tolist()
        identity = Identity("map", setup.seed.value, step, observed.ravel().tolist(), probes)
        blocks = run_saved(job, method, setup.seed, identity, "Mapping")
    return np.concatenate([block.values for block in blocks])


def _global_pvalues(observed: list[Floats], drawn: Floats) -> tuple[int, Floats]:
    """The kernel with the most extreme point, and the p-value of each point with it."""
    extremes = np.concatenate([[[_extremes(field) for field in observed]], drawn])
    # The observation helps to set the units, as each draw does, which keeps the test exact.
    low, middle, high = np.quantile(extremes, [0.2, 0.6, 0.95], axis=0)
    unit = np.maximum(high - low, 1e-2 * np.abs(high) + 1e-300)
    best = int(((extremes[0] - middle) / unit).max(axis=1).argmax())
    lenient = drawn + _TIE * np.abs(drawn).max(axis=(0, 2), keepdims=True) + 1e-6 * unit
    null_scores = np.sort(((lenient - middle) / unit).max(axis=(1, 2)))
    side = (observed[best] <= 0).astype(np.intp)
    scores = (np.abs(observed[best]) - middle[best, side]) / unit[best, side]
    return best, (1 + len(drawn) - np.searchsorted(null_scores, scores)) / (1 + len(drawn))


def _contributions(setup: Setup, statistic: EnergyStatistic, member: int) -> Floats:
    design, form = setup.design, statistic.form(member)
    vector, offsets = design.observed_vector(), kernel_offsets(form, design.measure)
    if not design.is_plain:
        balanced: Floats = vector - vector.sum() * design.measure
        return vector * form.field + balanced * float(offsets @ vector)
    # Williams' T_i: the mean kernel to the rest of its own sample, less that to the other, over 2n.
    own_sums = form.field * np.sign(vector) * design.labels.deviation / design.amplitudes[0]
    sides = (slice(0, len(setup.a)), slice(len(setup.a), None))
    shares = []
    for own, other in (sides, sides[::-1]):
        n, m = len(offsets[own]), len(offsets[other])
        to_own = (own_sums[own] + offsets[own].sum() - offsets[own]) / (n - 1)
        shares.append((to_own + own_sums[own] / m - offsets[other].mean()) / (2 * n))
    return np.concatenate(shares)
